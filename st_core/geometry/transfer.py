"""Carrying paint from a shape to the faces that an edit made of it."""

from dataclasses import replace

import numpy as np

from .arrays import Flags, Floats, Ints, barycentric, blend, face_normals, unit
from .baking import with_patches
from .nearest import Nearest
from .paint import Paint
from .shading import mean_normals
from .shape import Shape

# Weights of points just inside a face's corners, which tell what side of a seam the face is on.
INSETS = 0.94 * np.eye(3) + 0.02
# Where a new face is compared with the old surface: its centre, and near its corners and its edges.
PROBES = np.vstack([[1 / 3] * 3, 0.7 * np.eye(3) + 0.1, 0.48 - 0.44 * np.eye(3)])
# How far a texture may slide, as a share of its side: a texel and a half of 1024.
SLIDE = 1.5 / 1024
# Or in texels, if that is more; but a texture as small as a palette counts as this large.
SLIDE_IN_TEXELS, PALETTE = 0.75, 64
# Or as a share of the part's size, if that is more, as it is where a texture tiles.
SLIDE_ON_PART = 1e-3
# The mean cosine between normals and their faces above which they say nothing that the faces do not.
PLAIN = 0.95
# By a channel's width: how far apart two values at one vertex are still the same value.
ALIKE = {2: SLIDE, 3: 0.3, 4: 0.1}


def after_cutting(old: Shape, new: Shape, origins: Ints) -> Shape:
    """`new` with the old paint. Each face is a piece of the old face that `origins` [F] names, or -1 on a cut.

    A face on a cut takes the flat colour of the nearest old surface.
    """
    if old.paint is None or not len(new.faces):
        return new
    origins, triangles, is_cut = origins.copy(), new.vertices[new.faces], origins < 0
    weights = barycentric(old.vertices[old.faces[origins]].repeat(3, axis=0), triangles.reshape(-1, 3))
    weights[weights < 1e-4] = 0  # so that old corners keep their exact values, and stay joined in a file
    weights = (weights / weights.sum(axis=1, keepdims=True)).reshape(-1, 3, 3)
    if is_cut.any():
        origins[is_cut], nearest = Nearest(old)(triangles[is_cut].mean(axis=1))
        weights[is_cut] = nearest[:, None]
    paint = old.paint.mapped(origins, lambda values: weights @ values[origins])
    if paint.normals is not None:
        flat = face_normals(new.vertices, new.faces).T[:, None]
        paint = replace(paint, normals=np.where(is_cut[:, None, None], flat, paint.normals))
    return replace(new, paint=_normalised(paint))


def after_decimating(old: Shape, new: Shape) -> Shape:
    """`new`, which lies close to `old`, with its paint.

    Faces keep the old UVs and textures wherever those still fit. One that spans a seam, or two
    materials, cannot; it gets a patch in a new texture, drawn from the old surface.
    """
    old = _without_plain_normals(old)
    if old.paint is None:
        return new
    nearest, triangles = Nearest(old), new.vertices[new.faces]
    normals = unit(face_normals(new.vertices, new.faces).T)

    def located(weights: Floats, slack: float = 0) -> tuple[Ints, Floats]:
        return nearest((weights @ triangles).reshape(-1, 3), normals.repeat(len(weights), axis=0), slack)

    at_vertices, (inset_faces, inset_weights), probes = (
        nearest(new.vertices, mean_normals(normals.T, new.faces, len(new.vertices))),
        located(INSETS),
        located(PROBES, SLIDE_ON_PART * nearest.reach / 5),
    )
    reaching = barycentric(nearest.triangles[inset_faces], triangles.reshape(-1, 3))

    def carried(values: Floats) -> Floats:
        width = values.shape[2]
        shared = blend(values[at_vertices[0]], at_vertices[1])[new.faces]
        # UVs run on to the corner itself; colours and directions would overshoot.
        own = blend(values[inset_faces], reaching if width == 2 else inset_weights).reshape(shared.shape)
        return np.where(np.abs(own - shared).max(axis=2, keepdims=True) < ALIKE[width], shared, own)

    painted = replace(new, paint=_normalised(old.paint.mapped(probes[0][:: len(PROBES)], carried)))
    assert painted.paint is not None
    # A corner may just reach across the border between two materials.
    crossing = (painted.paint.face_materials != old.paint.face_materials[inset_faces].reshape(-1, 3).T).any(axis=0)
    return with_patches(painted, crossing | _misfits(old.paint, painted.paint, *probes, nearest), old.paint, nearest)


def _without_plain_normals(shape: Shape) -> Shape:
    """Normals that only follow the old faces would make pillows of larger ones, so those get their own."""
    paint, some = shape.paint, slice(None, None, 1 + len(shape.faces) // 10_000)
    if paint is None or paint.normals is None or paint.tangents is not None:
        return shape
    crosses = face_normals(shape.vertices, shape.faces[some])
    if np.einsum("fkx,xf->", paint.normals[some], crosses) < 3 * PLAIN * np.linalg.norm(crosses, axis=0).sum():
        return shape
    return replace(shape, paint=replace(paint, normals=None) if paint.materials or paint.uvs else None)


def _misfits(old: Paint, new: Paint, faces: Ints, weights: Floats, nearest: Nearest) -> Flags:
    """[F]: the new faces whose probes, which lie at those old faces and weights, show something else."""
    wrong = (old.face_materials[faces].reshape(-1, len(PROBES)) != new.face_materials[:, None]).any(axis=1)
    for material, own in new.by_material() if new.materials else ():
        for texture in {(t.uv_set, t.scale): t for t in material.textures.values()}.values():
            there = blend(old.uvs[texture.uv_set][faces], weights).reshape(-1, len(PROBES), 2)[own]
            slide = np.abs((PROBES @ new.uvs[texture.uv_set][own] - there) * texture.scale)
            under = faces[:: len(PROBES)][own]
            spans = np.ptp(old.places(texture, under), axis=1).max(axis=1)
            lengths = np.ptp(nearest.triangles[under], axis=1).max(axis=1).clip(min=1e-30)
            allowed = max(SLIDE, SLIDE_IN_TEXELS / max(*texture.bitmap.pixels.shape[:2], PALETTE))
            wrong[own] |= slide.max(axis=(1, 2)) > np.maximum(allowed, SLIDE_ON_PART * nearest.reach * spans / lengths)
    return wrong


def _normalised(paint: Paint) -> Paint:
    normals, tangents = paint.normals, paint.tangents
    if tangents is not None:
        tangents = np.concatenate([unit(tangents[..., :3]), np.sign(tangents[..., 3:])], axis=-1)
    return replace(paint, normals=None if normals is None else unit(normals), tangents=tangents)
