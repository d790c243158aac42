"""Reading OBJ. trimesh keeps one material for an object, and loses vertex colours where there is a material."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import manifold3d
import numpy as np

from ..errors import SceneError
from ..geometry.arrays import Floats, Ints, face_normals, ragged_range, unit
from ..geometry.colours import to_linear, to_rgba
from ..geometry.flattening import from_bottom
from ..geometry.materials import BASE, Material, Texture
from ..geometry.paint import UNSTATED, Paint
from ..geometry.shape import Shape
from .source import ModelFile
from .textures import checked_bitmap

LISTS = ("v", "vt", "vn")
# An option of a map, with its values, which come before the file's name.
_MAP_OPTIONS = re.compile(r"^(-\w+(\s+(on|off|[-+.\d]+)(?=\s))*\s+)*")


def _statements(data: bytes) -> Iterator[tuple[str, str]]:
    for line in re.sub(r"\\\r?\n", " ", data.decode("utf-8-sig", "replace")).splitlines():
        key, _, rest = line.strip().replace("\t", " ").partition(" ")
        yield key, rest.strip()


def read_obj(file: ModelFile) -> list[tuple[str, Shape]]:
    """Each object, or each group if there are no objects, with its name. The shapes are not yet welded."""
    rows: dict[str, list[list[str]]] = {key: [] for key in LISTS}
    materials: dict[str, Material] = {}
    # For each name and material: the polygons, each with how long the lists were, which negative indices count from.
    polygons: dict[str, dict[str, list[tuple[list[str], list[int]]]]] = defaultdict(lambda: defaultdict(list))
    name, material, naming = "", "", "o" if re.search(rb"(?m)^o\s", file.data) else "g"
    for key, rest in _statements(file.data):
        if key in rows:
            rows[key].append(rest.partition("#")[0].split())
        elif key == "f" and len(corners := rest.partition("#")[0].split()) >= 3:
            polygons[name][material].append((corners, [len(each) for each in rows.values()]))
        elif key == "mtllib":
            materials |= _read_mtl(file, rest)
        name, material = rest if key == naming else name, rest if key == "usemtl" else material

    def table(key: str, width: int) -> Floats:
        return np.array([[*row, "0"][:width] for row in rows[key]], float).reshape(-1, width)

    lists = table("v", 3), from_bottom(table("vt", 2)), unit(table("vn", 3))
    if not np.isfinite(lists[0]).all():
        raise ValueError("it has NaN or infinite vertices")
    colours = np.array([row[3:6] if len(row) >= 6 else ["nan"] * 3 for row in rows["v"]], float)
    shapes = []
    for name, groups in polygons.items():
        pieces = [_shape(each, materials.get(key, UNSTATED), lists, colours) for key, each in groups.items()]
        shapes.append((name, Shape.joined(pieces)))
    return shapes


def _shape(polygons: list[tuple[list[str], list[int]]], material: Material, lists: Any, colours: Floats) -> Shape:
    counts = np.array([len(corners) for corners, _ in polygons])
    written = np.array([[int(i or 0) for i in f"{c}//".split("/")[:3]] for corners, _ in polygons for c in corners])
    indices = np.where(
        written < 0, written + np.repeat([lengths for _, lengths in polygons], counts, axis=0), written - 1
    )
    corners = _triangulated(lists[0][indices[:, 0]], counts)
    faces, uv, normals = (indices[corners, k] if written[:, k].all() else None for k in range(3))
    if faces is None:
        raise ValueError("a face names vertex 0")
    if uv is None and material.textures:
        material = replace(material, textures={})
    tint = None if np.isnan(colours[faces]).any() else to_rgba(to_linear(colours[faces]))
    paint = Paint.of(
        UNSTATED if tint is not None and not material.textures else material,
        len(faces),
        uvs=() if uv is None else (lists[1][uv],),
        colours=None if material.textures else tint,
        normals=None if normals is None else lists[2][normals],
    )
    used, faces = np.unique(faces, return_inverse=True)
    return Shape(lists[0][used], faces.reshape(-1, 3), paint, faceted=normals is None)


def _triangulated(points: Floats, counts: Ints) -> Ints:
    """[F, 3]: places in `points`, which lists polygons of `counts` corners one after the other."""
    (owners, nth), starts = ragged_range(counts - 2), np.cumsum(counts) - counts
    triangles = starts[owners, None] + np.column_stack([0 * nth, nth + 1, nth + 2])
    normals = face_normals(points, triangles).T
    whole = np.add.reduceat(normals, np.flatnonzero(nth == 0))
    # A fan folds over itself where its polygon is concave.
    for polygon in np.unique(owners[np.einsum("fx,fx->f", normals, whole[owners]) < 0]):
        axis, start, first = np.abs(whole[polygon]).argmax(), starts[polygon], np.searchsorted(owners, polygon)
        plane = [(axis + 1) % 3, (axis + 2) % 3][:: 1 if whole[polygon, axis] > 0 else -1]
        outline = np.ascontiguousarray(points[start : start + counts[polygon], plane])
        triangles[first : first + counts[polygon] - 2] = start + manifold3d.triangulate([outline])
    return triangles


def _read_mtl(file: ModelFile, reference: str) -> dict[str, Material]:
    """Like a viewer, this goes without a library that is not there: Load 3D uploads the OBJ alone."""
    entries: dict[str, dict[str, str]] = {}
    entry: dict[str, str] = {}
    with suppress(SceneError):
        for key, rest in _statements(file.companion(reference)):
            entry = entries.setdefault(rest, {}) if key == "newmtl" else entry
            entry[key] = rest
    texture = cache(lambda name: Texture(checked_bitmap(file.companion(name), f"{name}, of {file.name},")))
    materials = {}
    for name, entry in entries.items():
        textures = {BASE: texture(_MAP_OPTIONS.sub("", entry["map_Kd"]))} if "map_Kd" in entry else {}
        rgb = np.resize(np.array(("1" if textures else entry.get("Kd", "1")).split(), float), 3).clip(0, 1)
        alpha = float(np.clip(float(entry.get("d", "1").split()[-1]), 0, 1))
        colour, mode = (*to_linear(rgb).tolist(), alpha), "BLEND" if alpha < 1 else "OPAQUE"
        materials[name] = Material(name, colour, alpha_mode=mode, textures=textures)
    return materials
