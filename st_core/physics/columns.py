"""Parts as vertical rays meet them. Ground, walls, contacts and insides are all read from this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry.arrays import Flags, Floats, Ints, dot, face_normals
from ..geometry.part import Part, bare_mesh, bounds_of
from ..geometry.raster import cast_in_bands


class Crossings(NamedTuple):
    column: Ints  # [C]
    height: Floats  # [C]
    upwardness: Floats  # [C]: the height of the face's unit normal
    owner: Ints  # [C]: a place among the parts

    @classmethod
    def joined(cls, several: Iterable["Crossings"]) -> "Crossings":
        return cls(*map(np.concatenate, zip(*several, strict=True)))

    def only(self, chosen: Flags | Ints) -> "Crossings":
        return Crossings(self.column[chosen], self.height[chosen], self.upwardness[chosen], self.owner[chosen])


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

    def crossings(self, parts: Sequence[Part]) -> Iterator[Crossings]:
        """Whole columns, each from the bottom up, some rows at a time: memory must not grow with the layers."""
        whole, owners = bare_mesh(parts)
        x, y, z = whole.vertices.T
        on_grid = np.array([(x - self.corner[0]) / self.cell, (z - self.corner[1]) / self.cell, y])
        signs = np.array([-1 if part.shape.volume < 0 and part.is_closed else 1 for part in parts])
        for hits in cast_in_bands(on_grid.T, whole.faces, self.side):
            hits = hits.only(np.argsort(stacked(hits.pixel, hits.depth, bounds_of(parts)[:, 1])))
            normals, owner = face_normals(whole.vertices, whole.faces.take(hits.face, axis=0)), owners.take(hits.face)
            upwardness = signs.take(owner) * normals[1] / np.sqrt(dot(normals, normals)).clip(min=1e-300)
            yield Crossings(hits.pixel, hits.depth, upwardness, owner)


def stacked(column: Ints, height: Floats, span: Floats) -> Floats:
    """One number that sorts by column, and then from the bottom up. `span` is the lowest and the highest height."""
    return column + 0.25 + 0.5 * ((height - span[0]) / max(span[1] - span[0], 1e-30)).clip(-0.4, 1.4)
