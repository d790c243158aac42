"""New textures for faces that no old UVs fit: a patch for each face, drawn from the old surface."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt

from .arrays import Flags, Floats, Ints, blend, face_normals, ragged_range, unit
from .colours import to_bytes, to_srgb
from .flattening import shelved
from .materials import BASE, CLAMP, NORMAL, Bitmap, Material, Texture
from .nearest import Nearest
from .paint import Paint
from .shape import Shape

MARGIN = 1  # texels around a patch, for filtering
# Inside one material's patches. The least is what draws the border between two flat colours.
FEWEST_TEXELS, MOST_TEXELS = 20_000, 1_000_000
LINEAR = 9729


def with_patches(shape: Shape, chosen: Flags, old: Paint, nearest: Nearest) -> Shape:
    """The chosen faces get a copy of their material, whose textures show what `old` does where `nearest` leads."""
    paint, patched = shape.paint, np.flatnonzero(chosen)
    if paint is None or not len(patched):
        return shape
    materials, face_materials = list(paint.materials), paint.face_materials.copy()
    uv = paint.uvs[0].copy() if paint.uvs else np.zeros((len(chosen), 3, 2))
    tangents = None if paint.tangents is None else paint.tangents.copy()
    for material, own in paint.by_material(patched):
        faces = patched[own]
        triangles = shape.vertices[shape.faces[faces]]
        normals = unit(face_normals(shape.vertices, shape.faces[faces]).T)
        patches = _Patches(triangles, _density(material, old, nearest))
        sources = nearest(
            blend(triangles[patches.owners], patches.weights), normals[patches.owners], 0.3 * patches.texel
        )
        frames = _tangent_frames(triangles, patches.uv)
        textures = {}
        for slot in dict.fromkeys([BASE, *material.textures]):
            texels = _texels(slot, old, *sources, nearest, frames, patches.owners)
            strength = material.textures[slot].strength if slot in material.textures else 1.0
            # Without mipmaps, which would mix patches that have nothing to do with each other.
            textures[slot] = Texture(
                patches.bitmap(texels), wrap=(CLAMP, CLAMP), filters=(LINEAR, LINEAR), strength=strength
            )
        name = f"{(material.name or 'paint').removesuffix(' patches')} patches"
        face_materials[faces], uv[faces] = len(materials), patches.uv
        materials.append(replace(material, name=name, colour=Material.colour, textures=textures))
        if tangents is not None:
            hand = np.sign(np.einsum("fx,fx->f", np.cross(normals, frames[:, 0]), frames[:, 1]))
            tangents[faces] = np.column_stack([frames[:, 0], hand])[:, None]
    # The patches hold the vertex colours too.
    colours = None if paint.colours is None else np.where(chosen[:, None, None], 1, paint.colours)
    used, face_materials = np.unique(face_materials, return_inverse=True)
    kept = tuple(materials[index] for index in used)
    paint = replace(
        paint,
        materials=kept,
        face_materials=face_materials,
        uvs=(uv, *paint.uvs[1:]),
        colours=colours,
        tangents=tangents,
    )
    return replace(shape, paint=paint)


def _doubled_areas(triangles: Floats) -> Floats:
    u, v = triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]
    return np.sqrt(((u * u).sum(axis=1) * (v * v).sum(axis=1) - (u * v).sum(axis=1) ** 2).clip(min=0))


def _density(material: Material, old: Paint, nearest: Nearest) -> float:
    """Texels to a unit of length, in the material's finest texture."""
    faces = np.flatnonzero(old.face_materials == old.materials.index(material))
    faces = faces[:: 1 + len(faces) // 10_000]
    area = max(_doubled_areas(nearest.triangles[faces]).sum(), 1e-300)
    texels = (
        _doubled_areas(old.places(t, faces)).sum() * t.bitmap.pixels[..., 0].size for t in material.textures.values()
    )
    return float(np.sqrt(max(texels, default=0) / area))


class _Patches:
    """Triangles [F, 3, 3] laid flat on their longest edges, in rows, and the texels that each one needs."""

    def __init__(self, triangles: Floats, density: float) -> None:
        areas, each = _doubled_areas(triangles), np.arange(len(triangles))
        density = np.clip(density, *np.sqrt(2 * np.array([FEWEST_TEXELS, MOST_TEXELS]) / max(areas.sum(), 1e-30)))
        self.texel, edges = float(1 / density), np.roll(triangles, -1, axis=1) - triangles
        first = np.linalg.norm(edges, axis=2).argmax(axis=1)
        base, side = edges[each, first], -edges[each, first - 1]
        length = np.linalg.norm(base, axis=1).clip(min=1e-30)
        sizes = np.ceil(np.column_stack([length, areas / length]) * density).clip(1, 4096).astype(int)
        flat = np.zeros((len(each), 3, 2))
        flat[each, (first + 1) % 3, 0] = sizes[:, 0]
        flat[each, first - 1] = sizes * np.column_stack([(base * side).sum(axis=1) / length**2, np.ones(len(each))])
        flat += MARGIN
        boxes = sizes + 2 * MARGIN
        corners, self.size = shelved(boxes)
        self.uv = (flat + corners[:, None]) / self.size

        owners, nth = ragged_range(boxes.prod(axis=1))
        texels = np.column_stack(np.divmod(nth, boxes[owners, 0])[::-1])
        to_weights = np.linalg.inv(np.concatenate([flat, np.ones((len(each), 3, 1))], axis=2))  # from (x, y, 1)
        weights = blend(to_weights.take(owners, axis=0), np.column_stack([texels + 0.5, np.ones(len(owners))]))
        # A corner's weight falls by this much for each texel beyond the opposite edge.
        slopes = np.linalg.norm(to_weights[:, :2], axis=1)
        needed = (weights > -1.5 * MARGIN * slopes[owners]).all(axis=1)
        weights = weights[needed].clip(min=1e-3)
        self.owners, self.weights = owners[needed], weights / weights.sum(axis=1, keepdims=True)
        columns, rows = (texels[needed] + corners[self.owners]).T
        shown = np.full(self.size[::-1], -1, np.int32)
        shown[rows, columns] = np.arange(len(rows))
        self._shown = shown[tuple(distance_transform_edt(shown < 0, return_distances=False, return_indices=True))]

    def bitmap(self, texels: Floats) -> Bitmap:
        return Bitmap.of(to_bytes(texels).take(self._shown, axis=0))


def _texels(
    slot: str, old: Paint, faces: Ints, weights: Floats, nearest: Nearest, frames: Floats, owners: Ints
) -> Floats:
    """[P, 4]: what a texture in that slot must hold at those old points, on new faces [P] with those tangent frames."""
    if slot == BASE:
        return to_srgb(old.base_colours(faces, weights))
    is_normal_map = slot.lower().endswith(NORMAL.lower())
    texels = np.tile([0.5, 0.5, 1.0, 1.0] if is_normal_map else np.ones(4), (len(faces), 1))
    for material, own in old.by_material(faces):
        if texture := material.textures.get(slot):
            texels[own] = old.sample(texture, faces[own], weights[own])
            if is_normal_map:  # its x and y follow the UVs, which have turned
                before = _tangent_frames(nearest.triangles[faces[own]], old.places(texture, faces[own]))
                texels[own, :2] = 0.5 + np.einsum("pi,pix,pjx->pj", texels[own, :2] - 0.5, before, frames[owners[own]])
    return texels


def _tangent_frames(triangles: Floats, uv: Floats) -> Floats:
    """[F, 2, 3]: the directions on each face that are right and up in its texture."""
    edges, (first, second) = triangles[:, 1:] - triangles[:, :1], (uv[:, 1:] - uv[:, :1]).transpose(1, 2, 0)
    hand = np.sign(first[0] * second[1] - first[1] * second[0])[:, None]
    right = second[1, :, None] * edges[:, 0] - first[1, :, None] * edges[:, 1]
    up = second[0, :, None] * edges[:, 0] - first[0, :, None] * edges[:, 1]
    return unit(np.stack([right * hand, up * hand], axis=1))
