"""A part's mesh and pose just as our own GLB held them.

Reading welds vertices, and writing works normals and pivots out again, which changes last digits. A part that nothing
has touched is therefore written from these.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..geometry.arrays import Floats, Ints


class Stored(NamedTuple):
    pose: Mapping[str, Sequence[float]] | None  # its node's translation, rotation and scale, unless it had a parent
    primitives: Sequence[tuple[dict[str, Floats], Ints]]  # each material's attributes and faces; or none, if not known
