"""The connected pieces of a mesh."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .arrays import Floats, Ints


def label_shells(faces: Ints, vertex_count: int) -> Ints:
    """For each vertex, the number of its connected shell."""
    # Faces are nodes too, after the vertices: the face list is then the graph's rows as it stands, with no sort.
    nodes = vertex_count + len(faces)
    starts = np.concatenate([np.zeros(vertex_count, np.int32), np.arange(0, faces.size + 1, 3, dtype=np.int32)])
    graph = csr_array((np.ones(faces.size), faces.ravel().astype(np.int32), starts), shape=(nodes, nodes))
    return np.asarray(connected_components(graph, directed=False)[1][:vertex_count])


def split_by_label(vertices: Floats, faces: Ints, labels: Ints, count: int) -> list[tuple[Floats, Ints]]:
    """A mesh for each label under `count`, given labels [V] that no face straddles."""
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
