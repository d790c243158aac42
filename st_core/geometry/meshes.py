"""Making sound shapes of the meshes that other tools hand over."""

from dataclasses import replace

import numpy as np

from .arrays import distinct_rows, face_normals
from .colours import Colour
from .part import Part
from .shape import Shape
from .shells import label_shells

# As shares of the coordinates: about float32's rounding; and well above that, but far below anything visible.
SAME_SPOT, NUDGE = 3e-7, 1e-5


def welded(shape: Shape) -> Shape:
    """With the vertices joined that exporters split along seams and sharp edges, and none that no face uses."""
    if not shape.is_closed or not np.ptp(shape.bounds, axis=0).any():
        step = SAME_SPOT / 3 * np.abs(shape.vertices[shape.faces]).max(initial=1e-30)
        first, kind = distinct_rows(np.rint(shape.vertices / step))
        shape = replace(shape, vertices=shape.vertices[first], faces=kind[shape.faces])
    elif np.bincount(shape.faces.ravel(), minlength=len(shape.vertices)).all():
        return shape
    return shape.of_faces((shape.faces != np.roll(shape.faces, 1, axis=1)).all(axis=1))


def settled(shape: Shape) -> tuple[Shape, Colour | None]:
    """The shape without its flat colour, which is the part's own; and that colour, if it had one."""
    if shape.paint is None or not len(shape.faces):
        return shape, None
    paint, colour = shape.paint.settled()
    return replace(shape, paint=paint), colour


def outward(part: Part) -> Part:
    """With each solid that is inside out turned the right way. Cavities stay cavities."""
    shape = part.shape
    # Decoding never mixes directions, so its parts are spared the search for shells.
    if (part.source_volume is not None and shape.volume > 0) or not shape.is_closed:
        return part
    shells = label_shells(shape.faces, len(shape.vertices))
    face_shells = shells[shape.faces[:, 0]]
    volumes = np.bincount(face_shells, shape.face_volumes(), shells.max() + 1)
    if (volumes >= 0).all():
        return part
    low, high = np.full((len(volumes), 3), np.inf), np.full((len(volumes), 3), -np.inf)
    np.minimum.at(low, shells, shape.vertices)
    np.maximum.at(high, shells, shape.vertices)
    wrong = np.zeros(len(volumes), bool)
    for shell in np.flatnonzero(volumes < 0):
        around = (low < low[shell]).all(axis=1) & (high > high[shell]).all(axis=1)
        if not around.any():
            wrong |= (low > low[shell]).all(axis=1) & (high < high[shell]).all(axis=1)
            wrong[shell] = True
    if not wrong.any():
        return part
    shape = shape.rewound(wrong[face_shells])
    if shape.paint is not None and (normals := shape.paint.normals) is not None:
        against = np.einsum("fkx,xf->f", normals, face_normals(shape.vertices, shape.faces)) < 0
        normals = np.where((against & wrong[face_shells])[:, None, None], -normals, normals)
        shape = replace(shape, paint=replace(shape.paint, normals=normals))
    return part.changed(shape=shape)


def with_distinct_vertices(part: Part) -> Part:
    """Moves vertices that share a spot a little towards their neighbours. A tool that welds would pinch them."""
    scale = np.abs(part.bounds).max()
    order = np.argsort(part.vertices @ [1, np.pi, np.e**2])  # along a slant, so that only near twins end up adjacent
    gaps = np.diff(part.vertices.take(order, axis=0), axis=0)
    twins = np.flatnonzero(np.einsum("vx,vx->v", gaps, gaps) < (SAME_SPOT * scale) ** 2)
    if not len(twins):
        return part
    crowded = np.zeros(len(order), bool)
    crowded[order[twins]] = crowded[order[twins + 1]] = True
    faces = part.faces[crowded[part.faces].any(axis=1)]
    pull = np.zeros_like(part.vertices)
    np.add.at(pull, faces, part.vertices[faces].mean(axis=1, keepdims=True) - part.vertices[faces])
    # Twins may be pulled the same way, or not at all, so some chance is mixed in.
    pull = pull[crowded] / np.linalg.norm(pull[crowded], axis=1, keepdims=True).clip(min=1e-30)
    vertices = part.vertices.copy()
    vertices[crowded] += NUDGE * scale * (pull + np.random.default_rng(0).normal(0, 0.3, pull.shape))
    return part.with_shape(replace(part.posed, vertices=vertices))
