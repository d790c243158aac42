"""Parts as vertical rays meet them. Ground, walls, contacts and insides are all read from this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry.arrays import Floats, Ints, face_normals
from ..geometry.part import Part
from ..geometry.raster import cast_in_bands


class Crossings(NamedTuple):
    column: Ints  # [C]
    height: Floats  # [C]
    upwardness: Floats  # [C]: the height of the face's unit normal


@dataclass(frozen=True)
class Grid:
    """Square cells on the ground plan."""

    corner: Floats  # [2]: x and z
    cell: float
    side: int

    @classmethod
    def over(cls, bounds: Floats, side: int) -> "Grid":
        # The odd margin keeps rays off the round coordinates where modelled edges lie.
        extents = np.ptp(bounds, axis=0)
        cell = max(float(extents[::2].max()), 1e-6 * float(extents.max()), 1e-30) / (side - 0.77)
        return cls(bounds[0, ::2] - 0.37 * cell, cell, side)

    def columns(self, points: Floats) -> Ints:
        """[P], for points [P, 3]."""
        x, z = ((points[:, ::2] - self.corner) / self.cell).clip(0, self.side - 1).astype(int).T
        return np.asarray(z * self.side + x)

    def centres(self, columns: Ints) -> Floats:
        """[C, 2]: x and z."""
        return self.corner + self.cell * (np.stack([columns % self.side, columns // self.side], axis=1) + 0.5)

    def crossings(self, part: Part) -> Crossings:
        """In no order."""
        return Crossings(*map(np.concatenate, zip(*self._bands(part), strict=True)))

    def _bands(self, part: Part) -> Iterator[Crossings]:
        on_grid = np.column_stack([(part.vertices[:, ::2] - self.corner) / self.cell, part.vertices[:, 1]])
        sign = -1 if part.posed.volume < 0 and part.is_closed else 1
        normals = face_normals(part.vertices, part.faces)
        upwardness = sign * normals[1] / np.sqrt(np.einsum("xf,xf->f", normals, normals)).clip(min=1e-300)
        for hits in cast_in_bands(on_grid, part.faces, self.side):
            yield Crossings(hits.pixel.astype(np.int64), hits.depth, upwardness[hits.face])


def stacked(column: Ints, height: Floats, span: Sequence[float] | Floats) -> Floats:
    """One number that sorts by column, and then from the bottom up. `span` is the lowest and the highest height."""
    return column + 0.25 + 0.5 * ((height - span[0]) / max(span[1] - span[0], 1e-30)).clip(-0.4, 1.4)
