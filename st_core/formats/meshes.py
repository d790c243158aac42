"""OBJ, PLY and STL. They hold names only as safe stems, since none of them can escape text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from ..geometry.arrays import Floats, Ints
from ..geometry.part import Part
from .naming import distinct, safe_stem


def write_obj(parts: Sequence[Part], path: Path) -> None:
    """An object for each part, with a .mtl file and any textures beside it."""
    stem = safe_stem(path.stem)
    objects, materials, vertices_before, uvs_before = [f"mtllib {stem}.mtl\n"], [], 0, 0
    for part, name in zip(parts, distinct(safe_stem(part.name) for part in parts), strict=True):
        uv, texture = getattr(part.visual, "uv", None), _texture(part)
        tint = np.ones(3) if texture is not None else np.array(part.colour) / 255
        materials.append(f"newmtl {name}\n" + _lines("Kd %.4f %.4f %.4f\n", tint[None]))
        if texture is not None:
            image_name = f"{stem}.png" if len(parts) == 1 else f"{stem}_{name}.png"
            texture.save(path.with_name(image_name))
            materials.append(f"map_Kd {image_name}\n")
        objects.append(f"o {name}\nusemtl {name}\n" + obj_geometry(part, uv, vertices_before, uvs_before))
        vertices_before, uvs_before = vertices_before + len(part.vertices), uvs_before + (0 if uv is None else len(uv))
    path.write_text("".join(objects), encoding="utf-8", newline="\n")
    path.with_name(f"{stem}.mtl").write_text("".join(materials), encoding="utf-8", newline="\n")


def obj_geometry(part: Part, uv: Floats | None = None, vertices_before: int = 0, uvs_before: int = 0) -> str:
    text = _lines("v %.9g %.9g %.9g\n", part.vertices) + _lines("vn %.4f %.4f %.4f\n", part.vertex_normals)
    corners = part.faces + 1 + vertices_before
    if uv is None:
        return text + _lines("f %d//%d %d//%d %d//%d\n", corners.repeat(2, axis=1))
    indices = np.stack([corners, part.faces + 1 + uvs_before, corners], axis=-1).reshape(-1, 9)
    return text + _lines("vt %.7g %.7g\n", uv) + _lines("f %d/%d/%d %d/%d/%d %d/%d/%d\n", indices)


def _lines(template: str, rows: Floats | Ints) -> str:
    """One format call for the whole array is several times quicker than trimesh's or numpy's writers."""
    return template * len(rows) % tuple(rows.ravel().tolist())


def _texture(part: Part) -> Image.Image | None:
    material = getattr(part.visual, "material", None)
    return getattr(material, "baseColorTexture", None) or getattr(material, "image", None)


def write_ply(parts: Sequence[Part], path: Path) -> None:
    whole = Part.joined(parts)
    colours = np.concatenate([_vertex_colours(part) for part in parts])
    mesh = trimesh.Trimesh(
        whole.vertices, whole.faces, vertex_normals=whole.vertex_normals, vertex_colors=colours, process=False
    )
    path.write_bytes(trimesh.exchange.ply.export_ply(mesh, vertex_normal=True))


def _vertex_colours(part: Part) -> Ints:
    if _texture(part) is not None and part.visual.uv is not None:
        return np.asarray(trimesh.visual.uv_to_color(part.visual.uv, _texture(part)))
    if getattr(part.visual, "kind", None) == "vertex":
        return np.asarray(part.visual.vertex_colors)
    return np.full((len(part.vertices), 4), (*part.colour, 255), np.uint8)


def write_stl(parts: Sequence[Part], path: Path) -> None:
    path.write_bytes(trimesh.exchange.stl.export_stl(Part.joined(parts).mesh))
