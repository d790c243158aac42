"""Which part the others stand on."""

from collections.abc import Sequence

from ..geometry.arrays import face_normals
from ..geometry.part import Part, bounds_of


def find_ground(parts: Sequence[Part]) -> Part:
    """The one with the most underside in the scene's lower half.

    Boxes would not do: two walls that meet span as much as their floor.
    """
    middle, best, most = bounds_of(parts)[:, 1].mean(), parts[0], 0.0
    for part in sorted(parts, key=lambda part: -part.size[0] * part.size[2]):
        if part.size[0] * part.size[2] > most and (area := _underside_area(part, middle)) > most:
            best, most = part, area
    return best


def _underside_area(part: Part, below: float) -> float:
    """The area, as seen from beneath, of the faces that look down from under that height."""
    low = part.faces[part.vertices[:, 1].take(part.faces[:, 0]) <= below]
    upward = face_normals(part.vertices, low)[1]
    is_inside_out = part.shape.volume < 0 and part.is_closed
    return float((upward if is_inside_out else -upward).clip(min=0).sum() / 2)
