"""Light proxies for solids that are to be cut by one another: a boolean costs as much as both its meshes.

On a grid, a face stays within the box of its corners' cells when the corners move to those cells' centres. Where no
other solid has a face in that box, the move changes no intersection, and nothing about what is inside what. So a
proxy has its solid's own faces near the other surfaces, and elsewhere one vertex, a cluster, for each cell. After
the boolean, the faces that the clusters stood for are put back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..threads import each, in_blocks
from .arrays import Flags, Floats, Ints, are_paired, box_of, by_corner, compacted, distinct_rows
from .shape import Shape

# Each grid has 2^n cells a side. A finer one looks only at the faces that the one before left as they were.
GRIDS = (5, 7)
OWN = -1  # in place of a cluster's number


class SeamError(Exception):
    """The faces that were put back do not meet the boolean's."""


class Patch(NamedTuple):
    """Some faces of a solid."""

    vertices: Floats
    faces: Ints
    ids: Ints  # [F], as `solid_from` takes them
    seam: Ints = np.empty(0, int)  # the vertices that the boolean saw too


class Proxy(NamedTuple):
    whole: Shape
    ids: Ints  # of its faces
    light: Patch
    centres: Floats  # [C, 3]: the clusters
    vertex_clusters: Ints  # [V], of the whole
    face_clusters: Ints  # [F]: that of any corner which has one

    def put_back(self, chosen: Flags, is_reversed: bool) -> Patch:
        """The faces that those clusters stand for."""
        if not chosen.all():  # no surface passes through these faces, so each must be wholly in or wholly out
            a, b, c = np.append(np.where(chosen, 1, 2), 0).astype(np.uint8)[self.vertex_clusters][self.whole.faces].T
            if ((a | b | c) == 3).any():
                raise SeamError
        kept = np.flatnonzero(np.append(chosen, False)[self.face_clusters])
        used, faces = compacted(self.whole.faces.take(kept, axis=0), len(self.vertex_clusters))
        vertices = self.whole.vertices.take(used, axis=0).astype(np.float32)
        seam = np.flatnonzero(self.vertex_clusters.take(used) == OWN)
        return Patch(vertices, faces[:, ::-1] if is_reversed else faces, self.ids.take(kept), seam)


class _Footprint(NamedTuple):
    """Where a shape's near faces lie on one grid."""

    cells: Ints  # [V]: each vertex's
    firsts: Ints  # [N]: the cell of each face's first corner
    straddling: Ints  # [S]: which of the N have corners in other cells too
    boxes: Ints  # [8, S]: the cells of their boxes


class _Coarsening:
    """One shape on its way to a proxy."""

    def __init__(self, shape: Shape, ids: Ints, corner: Floats, size: float) -> None:
        self.shape, self.ids, self.corner, self.size = shape, ids, corner, size
        self.near = shape.faces  # those that may yet meet another surface
        self.unmoved = np.arange(len(shape.vertices))  # their vertices, which `near` counts among
        self.clusters, self.centres = np.full(len(shape.vertices), OWN, np.int32), np.empty((0, 3), np.float32)

    def footprint(self, bits: int) -> _Footprint | None:
        """None if a face is too large for this grid."""
        points = self.shape.vertices.take(self.unmoved, axis=0).T.astype(np.float32, order="C")
        x, y, z = ((points - self.corner[:, None]) * (2**bits / self.size)).astype(np.int32).clip(0, 2**bits - 1)
        cells = x << 2 * bits | y << bits | z

        def of_block(block: slice) -> tuple[Ints, Ints, Ints] | None:
            a, b, c = corners = cells.take(by_corner(self.near[block]))
            straddling = np.flatnonzero((a != b) | (a != c))
            corners, ends = corners.take(straddling, axis=1), []
            for shift in (2 * bits, bits, 0):
                along = corners & (2**bits - 1 << shift)
                ends.append(np.stack([along.min(axis=0), along.max(axis=0)]))
                if (ends[-1][1] - ends[-1][0]).max(initial=0) > 1 << shift:
                    return None
            return a, straddling + block.start, (ends[0][:, None, None] | ends[1][:, None] | ends[2]).reshape(8, -1)

        blocks = in_blocks(of_block, len(self.near))
        if not all(blocks):
            return None
        return _Footprint(cells, *(np.concatenate(column, axis=-1) for column in zip(*blocks, strict=True)))

    def move_far_vertices(self, footprint: _Footprint, is_shared: Flags, numbers: Ints, bits: int) -> None:
        """`numbers` has room for one in each cell. Shapes may share it, since no cluster's cell is shared."""
        is_near = is_shared[footprint.firsts]
        is_near[footprint.straddling] = is_shared[footprint.boxes].any(axis=0)
        staying, self.near = compacted(self.near.take(np.flatnonzero(is_near), axis=0), len(self.unmoved))
        moving = np.delete(np.arange(len(self.unmoved)), staying)
        cells = footprint.cells.take(moving)
        ordered = np.sort(cells)
        distinct = ordered[np.diff(ordered, prepend=-1) > 0]
        numbers[distinct] = len(self.centres) + np.arange(len(distinct))
        self.clusters[self.unmoved.take(moving)] = numbers[cells]
        places = distinct[:, None] >> np.array([2 * bits, bits, 0]) & 2**bits - 1
        self.centres = np.vstack([self.centres, self.corner + (places + 0.5) * (self.size / 2**bits)], dtype=np.float32)
        self.unmoved = self.unmoved.take(staying)

    def proxy(self) -> Proxy:
        count, numbers = len(self.unmoved), self.clusters + np.int32(len(self.unmoved))
        numbers[self.unmoved] = np.arange(count)

        def of_block(block: slice) -> tuple[Ints, Ints, Ints]:
            a, b, c = corners = numbers.take(by_corner(self.shape.faces[block]))
            kept = np.flatnonzero((a != b) & (b != c) & (c != a))
            return corners.take(kept, axis=1).T, self.ids[block].take(kept), (corners.max(axis=0) - count).clip(OWN)

        blocks = in_blocks(of_block, len(self.shape.faces))
        faces, ids, face_clusters = map(np.concatenate, zip(*blocks, strict=True))
        vertices = np.vstack([self.shape.vertices.take(self.unmoved, axis=0), self.centres], dtype=np.float32)
        return Proxy(self.shape, self.ids, Patch(vertices, faces, ids), self.centres, self.clusters, face_clusters)


def proxies_of(shapes: Sequence[Shape], ids: Sequence[Ints], grids: Sequence[int]) -> list[Proxy]:
    """Each is good against all the others. With no `grids`, each has all its faces."""
    box = box_of(np.concatenate([shape.bounds for shape in shapes]))
    size = 1.013 * float(np.ptp(box, axis=0).max())  # the odd margins keep flat sides off the cells' walls
    growing = [_Coarsening(*own, box[0] - 0.0047 * size, size) for own in zip(shapes, ids, strict=True)]
    for bits in grids:
        if not _coarsen(growing, bits):
            break
    return each(_Coarsening.proxy, growing, lambda one: len(one.shape.faces))


def _coarsen(growing: Sequence[_Coarsening], bits: int) -> bool:
    """Whether all faces were small enough for this grid."""

    def rows(index: int) -> int:
        return len(growing[index].near)

    indices = range(len(growing))
    footprints = list(filter(None, each(lambda index: growing[index].footprint(bits), indices, rows)))
    if len(footprints) < len(growing):
        return False
    owners, is_shared = np.empty(8**bits, np.int32), np.zeros(8**bits, bool)

    def claim(index: int) -> None:
        owners[footprints[index].cells] = owners[footprints[index].boxes] = index

    def dispute(index: int) -> None:
        for cells in (footprints[index].cells, footprints[index].boxes):
            is_shared[cells[owners[cells] != index]] = True

    each(claim, indices, rows)
    each(dispute, indices, rows)
    each(lambda index: growing[index].move_far_vertices(footprints[index], is_shared, owners, bits), indices, rows)
    return True


def without_clusters(cut: Patch, proxies: Sequence[Proxy]) -> Patch:
    """Of a boolean between these proxies, the faces that are the solids' own, or pieces of them."""
    centres = np.concatenate([proxy.centres for proxy in proxies])
    is_own = np.asarray((_places_among(centres, cut.vertices) < 0)[cut.faces].all(axis=1))
    shape = Shape(cut.vertices, cut.faces).of_faces(is_own)
    return Patch(shape.vertices, shape.faces, cut.ids[is_own])


def sewn(near: Patch, far: Sequence[Patch]) -> tuple[Shape, Ints]:
    """The solid that they make together, and its faces' ids."""
    starts = np.cumsum([0, *(len(patch.vertices) for patch in far)]).tolist()
    vertices = np.concatenate([*(patch.vertices for patch in far), near.vertices])
    seam = np.concatenate([near.seam, *(patch.seam + start for patch, start in zip(far, starts, strict=False))])
    places = _places_among(vertices[seam], near.vertices)
    is_new = places < 0
    joined = np.where(is_new, starts[-1] + np.cumsum(is_new) - 1, np.append(seam, 0)[places])[near.faces]
    is_face = (joined != np.roll(joined, 1, axis=1)).all(axis=1)  # manifold3d undoes a pinch with empty ones
    shifted = (patch.faces + start for patch, start in zip(far, starts, strict=False))
    faces = np.concatenate([*shifted, joined[is_face]], dtype=np.int32)
    vertices = np.concatenate([vertices[: starts[-1]], near.vertices[is_new]])

    # The edges at a cluster's vertices are as they were. All others must pair up.
    is_met = np.arange(len(vertices)) >= starts[-1]
    is_met[seam] = True
    a, b, c = is_met[faces].T
    start = faces[a | b | c]
    end = np.roll(start, -1, axis=1)
    is_checked = is_met[start] & is_met[end]
    if not are_paired(start[is_checked], end[is_checked]):
        raise SeamError
    return Shape.closed(vertices, faces), np.concatenate([*(patch.ids for patch in far), near.ids[is_face]])


def _places_among(known: Floats, points: Floats) -> Ints:
    """[P]: which of the known points each is, or -1."""
    places, suspects = np.full(len(points), -1), np.flatnonzero(np.isin(points[:, 0], known[:, 0]))
    first, kinds = distinct_rows(np.vstack([known, points[suspects]]))
    places[suspects] = first[kinds[len(known) :]]
    return np.where(places < len(known), places, -1)
