"""To and from trimesh, whose vertex colours and factors are taken as it writes them to glTF: linear."""

from dataclasses import replace
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from trimesh.visual import ColorVisuals, TextureVisuals
from trimesh.visual.material import PBRMaterial

from ..errors import SceneError
from .arrays import Floats, at_corners, split_at_seams
from .colours import to_bytes, to_linear, to_rgba
from .flattening import from_bottom, simple_texture, single_texture
from .materials import BASE, GLOW, METAL_ROUGH, SLOTS, Bitmap, Material, Texture
from .paint import UNSTATED, Paint
from .shape import Shape


def to_trimesh(shape: Shape, name: str) -> trimesh.Trimesh:
    """trimesh has one material and one set of UVs, so several materials become one base texture."""
    vertices, faces = shape.vertices.copy(), shape.faces
    visual: Any = None
    if shape.paint is not None:
        material, uv, colours = _flattened(shape.paint)
        corners, faces = split_at_seams(shape.faces, uv, colours)
        vertices = shape.vertices[shape.faces.ravel()[corners]]
        vertex_colours = None if colours is None else to_bytes(at_corners(colours, corners))
        if material is None:
            visual = ColorVisuals(vertex_colors=vertex_colours)
        else:
            visual = TextureVisuals(None if uv is None else from_bottom(at_corners(uv, corners)), material)
            if vertex_colours is not None:
                visual.vertex_attributes["color"] = vertex_colours
    return trimesh.Trimesh(vertices, faces, visual=visual, process=False, metadata={"name": name})


def _flattened(paint: Paint) -> tuple[PBRMaterial | None, Floats | None, Floats | None]:
    """One material, and the UVs and the colours of the corners."""
    uv = paint.uvs[0] if paint.uvs else None
    if not paint.materials:
        return None if uv is None else PBRMaterial(), uv, None
    groups = list(paint.by_material())
    material, faces = max(groups, key=lambda group: len(group[1]))
    if not any(each.textures for each, _ in groups) and (len(groups) > 1 or paint.colours is not None):
        factors = np.array([each.colour for each in paint.materials])[paint.face_materials, None].repeat(3, axis=1)
        return None, None, factors if paint.colours is None else factors * paint.colours
    bitmaps, factor = {}, material.colour
    if len(groups) > 1:
        (bitmaps[BASE], uv), factor = single_texture(paint), Material.colour
    elif material.textures:
        leading = material.textures.get(BASE) or next(iter(material.textures.values()))
        uv = places = paint.places(leading, faces)
        if BASE in material.textures:
            (bitmaps[BASE], uv), factor = simple_texture(paint, material, faces), Material.colour
        if np.array_equal(uv, places):
            others = ((slot, each) for slot, each in material.textures.items() if slot in SLOTS and slot != BASE)
            bitmaps |= {slot: each.bitmap for slot, each in others if np.array_equal(paint.places(each, faces), uv)}
    lost = material.textures.keys() - bitmaps.keys()  # whose factors, alone, would be far too strong
    converted = PBRMaterial(
        name=material.name,
        baseColorFactor=to_bytes(np.array(factor)),
        metallicFactor=0.0 if METAL_ROUGH in lost else material.metallic,
        roughnessFactor=material.roughness,
        emissiveFactor=None if GLOW in lost else material.glow,
        alphaMode=material.alpha_mode,
        alphaCutoff=material.alpha_cutoff if material.alpha_mode == "MASK" else None,
        doubleSided=material.double_sided,
        **{slot: _image(bitmap) for slot, bitmap in bitmaps.items()},
    )
    return converted, uv, paint.colours


def _image(bitmap: Bitmap) -> Image.Image:
    image = Image.fromarray(bitmap.pixels)
    return image.convert("RGB") if bitmap.pixels[..., 3].min() == 255 else image.copy()


def from_trimesh(mesh: trimesh.Trimesh, name: str) -> Shape:
    """A copy, not yet welded."""
    vertices, faces, visual = np.asarray(mesh.vertices), np.asarray(mesh.faces), mesh.visual
    if not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
        raise SceneError(f"The mesh for {name!r} has no faces, or faces that name missing vertices.")
    if not np.isfinite(vertices).all():
        raise SceneError(f"The mesh for {name!r} has NaN or infinite vertices.")
    return Shape(vertices, faces, _paint(visual, faces))


def _paint(visual: Any, faces: Any) -> Paint:
    def colours(values: Any) -> Floats:
        return to_rgba(values / (np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1))

    kind = getattr(visual, "kind", None)
    if kind == "face":
        return Paint.of(UNSTATED, len(faces), colours=colours(visual.face_colors)[:, None].repeat(3, axis=1))
    if kind != "texture":
        return Paint.of(UNSTATED, len(faces), colours=colours(visual.vertex_colors)[faces] if kind else None)
    uvs = () if visual.uv is None else (np.nan_to_num(from_bottom(visual.uv[:, :2]))[faces],)
    several = hasattr(visual.material, "materials") and visual.face_materials is not None
    theirs = visual.material.materials if several else [visual.material]
    materials = map(_material, theirs)
    tint = visual.vertex_attributes.get("color")
    return Paint(
        tuple(replace(each, textures={}) if each.textures and not uvs else each for each in materials),
        visual.face_materials if several else np.zeros(len(faces), int),
        uvs,
        None if tint is None else colours(np.asarray(tint))[faces],
    )


def _material(theirs: Any) -> Material:
    def texture(image: Image.Image) -> Texture:
        return Texture(Bitmap.of(np.asarray(image.convert("RGBA"))))

    if not isinstance(theirs, PBRMaterial):  # as in an OBJ, whose colours are sRGB and whose texture replaces them
        if getattr(theirs, "image", None) is not None:
            return Material(textures={BASE: texture(theirs.image)})
        return Material(colour=tuple(to_linear(theirs.main_color / 255).tolist()))
    textures = {slot: texture(image) for slot in SLOTS if (image := getattr(theirs, slot)) is not None}
    stated = {
        "colour": None if theirs.baseColorFactor is None else tuple((theirs.baseColorFactor / 255).tolist()),
        "metallic": theirs.metallicFactor,
        "roughness": theirs.roughnessFactor,
        "glow": None if theirs.emissiveFactor is None else tuple(theirs.emissiveFactor.tolist()),
        "alpha_mode": theirs.alphaMode,
        "alpha_cutoff": theirs.alphaCutoff,
        "double_sided": theirs.doubleSided or None,
        "textures": textures or None,
    }
    given: dict[str, Any] = {key: value for key, value in stated.items() if value is not None}
    unscaled: dict[str, Any] = {"metallic": 1.0, "roughness": 1.0} if METAL_ROUGH in textures else {}
    return Material(theirs.name, **unscaled | given) if given else UNSTATED
