"""A solid as a graph of voxels, in which the smallest cut between two regions is found."""

from itertools import product

import numpy as np
from manifold3d import Manifold
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, dijkstra, maximum_flow

from ..geometry.arrays import Flags, Floats, Ints
from ..geometry.part import Part
from ..geometry.raster import cast_rays
from .samples import Samples

COUNT, LONGEST = 25_000, 160  # about so many voxels in the solid, unless that takes more along a side
MARGIN = 3


class Voxels:
    """The N voxels that a closed part fills or passes through, so that nothing thin comes apart."""

    def __init__(self, part: Part) -> None:
        self.cell = max(float(np.cbrt(part.volume / COUNT)), float(part.size.max()) / LONGEST)
        self.origin = part.bounds[0] - (MARGIN + 0.5) * self.cell
        shape = tuple((part.size / self.cell).astype(int) + 2 * MARGIN + 2)
        hits = cast_rays((part.vertices - self.origin) / self.cell, part.faces, max(shape))
        crossings = np.zeros(shape, np.uint8)
        rows, columns = np.divmod(hits.pixel, max(shape))
        np.add.at(crossings, (columns, rows, np.ceil(hits.depth - 0.5).astype(int)), 1)
        solid = crossings.cumsum(axis=2, dtype=np.uint8) % 2 == 1
        self.numbers = np.full(shape, -1, np.int32)
        solid[self._indices(Samples.of(part, self.cell / 3).points)] = True

        self.places = np.argwhere(solid)  # [N, 3]
        self.numbers[solid] = np.arange(len(self.places))
        ahead = np.stack([self.numbers[tuple((self.places + step).T)] for step in np.eye(3, dtype=int)], axis=1)
        self.starts, self.axes = np.nonzero(ahead >= 0)  # [E]: each link, and the axis that it runs along
        self.ends = ahead[self.starts, self.axes]

    def __len__(self) -> int:
        return len(self.places)

    def _indices(self, points: Floats) -> tuple[Ints, ...]:
        """Points beyond the grid land in its empty margin."""
        return tuple(((points - self.origin) / self.cell).astype(int).clip(0, np.array(self.numbers.shape) - 1).T)

    def at(self, points: Floats) -> Flags:
        """[N]: the voxels that hold any of these points of the surface."""
        return np.isin(np.arange(len(self)), self.numbers[self._indices(points)])

    def steps_from(self, voxels: int | Ints) -> Floats:
        """[N]: how far each voxel is through the solid. Those that cannot be reached count as neither near nor far."""
        steps = dijkstra(self._graph(self.starts, self.ends), unweighted=True, indices=voxels, min_only=True)
        return np.where(np.isinf(steps), np.median(steps[np.isfinite(steps)]), steps)

    def bulk(self) -> Flags:
        """[N]: the largest connected piece."""
        labels = connected_components(self._graph(self.starts, self.ends), directed=False)[1]
        return np.asarray(labels == np.bincount(labels).argmax())

    def border(self, side: Flags) -> Flags:
        """[E]: the links that leave those voxels."""
        return side[self.starts] != side[self.ends]

    def _graph(self, starts: Ints, ends: Ints) -> csr_array:
        """An entry counts the links between two voxels."""
        links = np.stack([starts, ends]).astype(np.int32)[:, starts != ends]
        graph = csr_array((np.ones(links.shape[1], np.int32), tuple(links)), shape=(len(self),) * 2)
        return graph + graph.T

    def smallest_cut(self, inner: Flags, outer: Flags, leanings: Ints | None = None) -> Flags:
        """[N]: the side that holds `inner`, of the cut with the least area that parts it from `outer`.

        `leanings` [N] is 1 where a voxel is likely inner and -1 where outer. Overruling one costs a voxel's face.
        """
        source, sink = int(inner.argmax()), int(outer.argmax())
        nodes = np.where(inner, source, np.where(outer, sink, np.arange(len(self))))
        starts, ends = nodes[self.starts], nodes[self.ends]
        if leanings is not None:
            starts = np.append(starts, nodes[leanings != 0])
            ends = np.append(ends, np.where(leanings[leanings != 0] > 0, source, sink))
        graph = self._graph(starts, ends)
        spare = (graph - maximum_flow(graph, source, sink).flow) > 0
        sides = ((spare, source), (spare.T, sink))
        near, far = (np.isin(nodes, breadth_first_order(g, end, return_predecessors=False)) for g, end in sides)
        # Between the two lie cuts that are just as small, as along a bar. The one in the middle is taken.
        return self._spread(near, far)[tuple(self.places.T)] if (~near & ~far).any() else near

    def _spread(self, inner: Flags, outer: Flags) -> Flags:
        """For the whole grid: whether the nearest voxel of either is of `inner`."""
        sides = np.zeros(self.numbers.shape, np.int8)
        sides[tuple(self.places.T)] = inner.astype(np.int8) - outer
        nearest = ndimage.distance_transform_edt(sides == 0, return_distances=False, return_indices=True)
        return np.asarray(sides[tuple(nearest)] > 0)

    def section(self, side: Flags) -> tuple[float, Floats]:
        """The area of the cut around those voxels, in voxels' faces, and its mean normal [3]."""
        leaving = side[self.starts].astype(int) - side[self.ends]
        faces, normal = (np.bincount(self.axes, weights, 3) for weights in (np.abs(leaving), leaving))
        return float(np.linalg.norm(faces)), normal.astype(float)

    def wrapper(self, side: Flags) -> Manifold:
        """A smooth solid that holds those voxels' share of the part, and crosses the part only at the cut."""
        region = self._spread(side, ~side) & ndimage.binary_dilation(self.numbers >= 0, np.ones((3, 3, 3)), 2)
        low, high = self.places[side].min(axis=0) - MARGIN, self.places[side].max(axis=0) + MARGIN
        # The odd level keeps the surface off the grid's points.
        field = (ndimage.gaussian_filter(region.astype(np.float32), 0.6) - 0.4987).tolist()
        last = [length - 2 for length in region.shape]

        def value(x: float, y: float, z: float) -> float:
            i, j, k = min(int(x), last[0]), min(int(y), last[1]), min(int(z), last[2])
            if abs(field[i][j][k]) > 0.49:
                return float(field[i][j][k])
            u, v, w = (i + 1 - x, x - i), (j + 1 - y, y - j), (k + 1 - z, z - k)
            return float(sum(u[a] * v[b] * w[c] * field[i + a][j + b][k + c] for a, b, c in product((0, 1), repeat=3)))

        solid = Manifold.level_set(value, [*low.tolist(), *high.tolist()], 1.0)
        return solid.translate((0.5,) * 3).scale((self.cell,) * 3).translate(tuple(self.origin))
