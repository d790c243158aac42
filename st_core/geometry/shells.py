"""The connected pieces of a mesh."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..threads import in_blocks
from .arrays import Floats, Ints, by_corner

FEW_FACES = 5000


def label_shells(faces: Ints, vertex_count: int) -> Ints:
    """For each vertex, the number of its connected shell. Shells come in the order of their first vertices."""
    # SciPy's search is slow and holds the interpreter's lock, so it gets only the faces between trees of vertices.
    roots = _roots(faces, vertex_count)
    is_root = roots == np.arange(vertex_count)
    trees, tree_count = (np.cumsum(is_root, dtype=np.int32) - 1).take(roots), int(is_root.sum())

    def bridges(block: slice) -> Ints:
        a, b, c = corners = trees.take(by_corner(faces[block]))
        return corners.take(np.flatnonzero((a != b) | (a != c)), axis=1).T

    faces = np.concatenate(in_blocks(bridges, len(faces)))
    if 0 < 4 * tree_count < vertex_count and len(faces) > FEW_FACES:
        return label_shells(faces, tree_count).take(trees)
    # Faces are nodes too, after the trees: the face list is then the graph's rows as it stands, with no sort.
    nodes = tree_count + len(faces)
    starts = np.concatenate([np.zeros(tree_count, np.int32), np.arange(0, faces.size + 1, 3, dtype=np.int32)])
    graph = csr_array((np.ones(faces.size), faces.ravel(), starts), shape=(nodes, nodes))
    return np.asarray(connected_components(graph, directed=False)[1].take(trees))


def _roots(faces: Ints, vertex_count: int) -> Ints:
    """[V]: where each vertex gets to by stepping to some lower neighbour for as long as it finds one."""
    parents = np.arange(vertex_count)

    def point_down(block: slice) -> None:
        a, b, c = corners = by_corner(faces[block])
        lowest = np.minimum(np.minimum(a, b), c)
        for corner in corners:
            higher = np.flatnonzero(corner != lowest)
            parents[corner.take(higher)] = lowest.take(higher)  # whichever face writes last will do

    in_blocks(point_down, len(faces))
    while not np.array_equal(further := parents.take(parents), parents):
        parents = further
    return parents


def split_by_label(vertices: Floats, faces: Ints, labels: Ints, count: int) -> list[tuple[Floats, Ints]]:
    """A mesh for each label under `count`, given labels [V] that no face straddles."""
    if count == 1:
        return [(vertices, faces)]
    labels = labels.astype(np.min_scalar_type(count))  # short integers sort in linear time
    face_labels = labels.take(faces[:, 0])
    vertex_order, face_order = np.argsort(labels, kind="stable"), np.argsort(face_labels, kind="stable")
    sizes = np.bincount(labels, minlength=count)
    new_index = np.empty(len(vertices), np.int32)
    new_index[vertex_order] = np.arange(len(vertices)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    face_ends = np.cumsum(np.bincount(face_labels, minlength=count))
    vertex_groups = np.split(vertices.take(vertex_order, axis=0), np.cumsum(sizes)[:-1])
    face_groups = np.split(new_index.take(faces.take(face_order, axis=0)), face_ends[:-1])
    return list(zip(vertex_groups, face_groups, strict=True))
