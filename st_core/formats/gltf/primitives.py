"""A glTF primitive as a shape, in the pose that the file shows at rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import optional_module
from ...geometry.arrays import Floats, Ints, unit
from ...geometry.colours import to_rgba
from ...geometry.materials import Material
from ...geometry.paint import Paint
from ...geometry.shape import Shape
from .document import Document, Json

DRACO = "KHR_draco_mesh_compression"
TRIANGLES, STRIP, FAN = 4, 5, 6
MOST_UV_SETS = 16


def is_surface(primitive: Json) -> bool:
    return primitive.get("mode", TRIANGLES) >= TRIANGLES and "POSITION" in primitive["attributes"]


def face_count(document: Document, primitive: Json) -> int:
    """From the JSON alone."""
    count = int(document.item("accessors", primitive.get("indices", primitive["attributes"]["POSITION"]))["count"])
    return count // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else max(count - 2, 0)


def read_primitive(
    document: Document,
    primitive: Json,
    material: Material,
    morph_weights: Sequence[float],
    joints: Floats | None,
    keep_normals: bool,
) -> Shape:
    """`joints` [J, 4, 4] take a skinned mesh into the scene's coordinates."""
    values, faces = _decoded(document, primitive)
    for weight, target in zip(morph_weights, primitive.get("targets", ()), strict=False):
        for name in values.keys() & target.keys() if weight else ():
            change, values[name] = document.array(target[name]), values[name].astype(float)
            values[name][:, : change.shape[1]] += weight * change
    if joints is not None and "JOINTS_0" in values:
        _skin(values, joints)
    if not np.isfinite(values["POSITION"]).all():
        raise ValueError("a mesh has NaN or infinite vertices")
    if faces.max(initial=0) >= len(values["POSITION"]):
        raise ValueError("a face names a missing vertex")

    def channel(name: str) -> Any:
        return np.nan_to_num(values[name].astype(np.float32)).take(faces, axis=0) if name in values else None

    normals, tangents = (channel(name) if keep_normals else None for name in ("NORMAL", "TANGENT"))
    sets = [texture.uv_set for texture in material.textures.values()]
    sets += [int(name[9:]) for name in values if name.startswith("TEXCOORD_")]
    if not all(0 <= number < MOST_UV_SETS for number in sets):
        raise ValueError("a UV set's number is out of range")
    uvs = (channel(f"TEXCOORD_{number}") for number in range(max(sets, default=-1) + 1))
    paint = Paint.of(
        material,
        len(faces),
        uvs=tuple(np.zeros((len(faces), 3, 2)) if uv is None else uv for uv in uvs),
        colours=to_rgba(channel("COLOR_0")) if "COLOR_0" in values else None,
        normals=None if normals is None else unit(normals),
        tangents=None if normals is None else tangents,
    )
    return Shape(values["POSITION"], faces, paint, faceted="NORMAL" not in values)


def _decoded(document: Document, primitive: Json) -> tuple[dict[str, Any], Ints]:
    """Each attribute's values by vertex, and the faces."""
    attributes, draco = primitive["attributes"], primitive.get("extensions", {}).get(DRACO)
    if draco and "bufferView" not in document.item("accessors", attributes["POSITION"]):
        library = optional_module("DracoPy", "DracoPy", f"{document.file.name}, which is Draco-compressed,")
        try:
            mesh = library.decode(bytes(document.view(draco["bufferView"])))
        except Exception as error:  # DracoPy's own classes
            raise ValueError(f"its Draco data cannot be decoded: {error}") from error
        unpacked = {name: mesh.get_attribute_by_unique_id(key)["data"] for name, key in draco["attributes"].items()}
        values = {name: document.array(index, unpacked.get(name)) for name, index in attributes.items()}
        return values, np.asarray(mesh.faces).reshape(-1, 3)
    values = {name: document.array(index) for name, index in attributes.items() if not name.startswith("_")}
    indices = (
        document.array(primitive["indices"])[:, 0] if "indices" in primitive else np.arange(len(values["POSITION"]))
    )
    mode = primitive.get("mode", TRIANGLES)
    if mode == TRIANGLES:
        return values, indices[: len(indices) // 3 * 3].reshape(-1, 3)
    nth = np.arange(max(len(indices) - 2, 0))
    corners = (nth, nth + 1 + nth % 2, nth + 2 - nth % 2) if mode == STRIP else (nth + 1, nth + 2, 0 * nth)
    return values, indices[np.column_stack(corners)]


def _skin(values: dict[str, Any], joints: Floats) -> None:
    sets = [name[7:] for name in values if name.startswith("JOINTS_")]
    chosen, weights = (np.hstack([values[f"{kind}_{number}"] for number in sets]) for kind in ("JOINTS", "WEIGHTS"))
    weights = weights / weights.sum(axis=1, keepdims=True).clip(min=1e-30)
    matrices: Any = sum(
        joints[joint] * weight[:, None, None] for joint, weight in zip(chosen.T, weights.T, strict=True)
    )
    for name in values.keys() & {"POSITION", "NORMAL", "TANGENT"}:
        values[name] = values[name].astype(float)
        values[name][:, :3] = np.einsum("vij,vj->vi", matrices[:, :3, :3], values[name][:, :3])
    values["POSITION"] += matrices[:, :3, 3]
