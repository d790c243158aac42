"""OBJ, PLY and STL. They hold names only as safe stems, since none of them can escape text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry.arrays import Floats, Ints, at_corners, face_normals, split_at_seams, unit
from ..geometry.colours import to_bytes, to_srgb
from ..geometry.flattening import corner_colours, from_bottom, simple_texture
from ..geometry.materials import BASE, Material
from ..geometry.paint import Paint
from ..geometry.part import Part, bare_mesh
from ..geometry.shape import Shape
from .naming import companion_stem, distinct, safe_stem
from .textures import TextureFiles


def write_obj(parts: Sequence[Part], path: Path) -> None:
    """An object for each part, with a .mtl file and any textures beside it."""
    stem = companion_stem(path.stem)
    textures, text = TextureFiles(path.parent, f"{stem}."), ObjText()
    objects, library = [f"mtllib {stem}.mtl\n"], []
    for part, name in zip(parts, distinct(safe_stem(part.name) for part in parts), strict=True):
        paint, groups = part.look, {}
        uv = paint.uvs[0].copy() if paint.uvs else None
        for number, (material, faces) in enumerate(paint.by_material()):
            label = f"{name}.{number}" if number else name
            groups[f"usemtl {label}\n"], file = faces, None
            if uv is not None and BASE in material.textures:
                bitmap, uv[faces] = simple_texture(paint, material, faces)
                file = textures.name(bitmap.as_kind("png", "jpeg"))
            library.append(f"newmtl {label}\n{_mtl(material, file)}")
        objects.append(f"o {name}\n" + text.of(part.posed, uv, _obj_colours(paint), groups))
    path.write_text("".join(objects), encoding="utf-8", newline="\n")
    path.with_name(f"{stem}.mtl").write_text("".join(library), encoding="utf-8", newline="\n")


def _obj_colours(paint: Paint) -> Floats | None:
    """Programs show an OBJ's vertex colours instead of its material, so they hold the whole colour."""
    return None if paint.colours is None else to_srgb(corner_colours(paint))[..., :3]


def _mtl(material: Material, texture_file: str | None) -> str:
    """A texture has its material's colour worked in."""
    text = _lines("Kd %.4f %.4f %.4f\n", np.ones((1, 3)) if texture_file else to_srgb([material.colour[:3]]))
    if material.alpha_mode == "BLEND" and not texture_file:
        text += f"d {material.colour[3]:.4f}\n"
    return text + (f"map_Kd {texture_file}\n" if texture_file else "")


class ObjText:
    """OBJ numbers positions, UVs and normals apart from each other, and on through the file."""

    def __init__(self) -> None:
        self._counts = {"v": 0, "vt": 0, "vn": 0}

    def of(
        self, shape: Shape, uv: Floats | None, colours: Floats | None = None, groups: dict[str, Ints] | None = None
    ) -> str:
        """`groups` gives the faces that follow each line of text."""
        rows, faces = shape.vertices, shape.faces
        if colours is not None:
            corners, faces = split_at_seams(shape.faces, colours)
            rows = np.hstack([shape.vertices[shape.faces.ravel()[corners]], at_corners(colours, corners)])
        lists = {"v": (" %.9g" * 3 + " %.4f" * (rows.shape[1] - 3), rows, faces)}
        if uv is not None:
            corners, faces = split_at_seams(shape.faces, uv)
            lists["vt"] = " %.7g" * 2, from_bottom(at_corners(uv, corners)), faces
        if not shape.faceted or shape.has_authored_normals:
            normals, _, faces = shape.split_normals()
            lists["vn"] = " %.4f" * 3, normals, faces
        text = [_lines(f"{key}{template}\n", rows) for key, (template, rows, _) in lists.items()]
        indices = np.stack([faces + 1 + self._counts[key] for key, (*_, faces) in lists.items()], axis=-1)
        self._counts |= {key: self._counts[key] + len(rows) for key, (_, rows, _) in lists.items()}
        corner = "/".join("%d" * (key in lists) for key in self._counts).rstrip("/")
        for line, chosen in (groups or {"": np.arange(len(indices))}).items():
            text.append(line + _lines(f"f {corner} {corner} {corner}\n", indices.take(chosen, axis=0)))
        return "".join(text)


def _lines(template: str, rows: Floats | Ints) -> str:
    """One format call for the whole array is several times quicker than trimesh's or numpy's writers."""
    return template * len(rows) % tuple(rows.ravel().tolist())


def write_ply(parts: Sequence[Part], path: Path) -> None:
    """A vertex is repeated for each of its normals. Where colours meet at one it has their mean, in sRGB."""
    blocks: list[Any] = []
    triangles = []
    for part in parts:
        normals, owners, corners = part.posed.split_normals()
        block = np.empty(len(owners), [("position", "<f4", 3), ("normal", "<f4", 3), ("colour", "u1", 4)])
        block["position"], block["normal"] = part.vertices.take(owners, axis=0), normals
        block["colour"] = _vertex_colours(part).take(owners, axis=0)
        triangles.append(corners + sum(map(len, blocks)))
        blocks.append(block)
    vertices = np.concatenate(blocks)
    faces = np.empty(sum(map(len, triangles)), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, np.concatenate(triangles)
    header = [
        *("ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"),
        *(f"property float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")),
        *(f"property uchar {name}" for name in ("red", "green", "blue", "alpha")),
        *(f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    path.write_bytes("\n".join(header).encode() + vertices.tobytes() + faces.tobytes())


def _vertex_colours(part: Part) -> Ints:
    if not part.is_painted:
        return np.full((len(part.vertices), 4), (*part.colour, 255), np.uint8)
    corners, count = part.faces.ravel(), len(part.vertices)
    sums = np.stack([np.bincount(corners, each, count) for each in corner_colours(part.look).reshape(-1, 4).T], axis=1)
    return to_bytes(to_srgb(sums / np.bincount(corners, minlength=count).clip(min=1)[:, None]))


def write_stl(parts: Sequence[Part], path: Path) -> None:
    whole = bare_mesh(parts)[0]
    faces = np.zeros(len(whole.faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
    faces["normal"] = unit(face_normals(whole.vertices, whole.faces).T)
    faces["corners"] = whole.vertices.astype(np.float32).take(whole.faces, axis=0)
    path.write_bytes(bytes(80) + len(faces).to_bytes(4, "little") + faces.tobytes())
