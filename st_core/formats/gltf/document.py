"""A glTF file's JSON and its bytes."""

import json
import struct
from base64 import b64decode
from typing import Any
from urllib.parse import unquote

import numpy as np

from ...errors import SceneError
from ...geometry.arrays import box_of
from ...limits import MAX_LOADED_FACES
from ..source import ModelFile

Json = dict[str, Any]
COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
VERTICES, INDICES = 34962, 34963  # what a buffer view is for


class Document:
    """For reading."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        text, binary = _chunks(memoryview(file.data)) if file.data[:4] == b"glTF" else (file.data, None)
        self.tree: Json = json.loads(bytes(text).rstrip(b"\0"))
        if not (version := str(self.tree["asset"]["version"])).startswith("2."):
            raise SceneError(f"{file.name} is glTF {version}, and only glTF 2 can be read.")
        self._binary = binary
        self._buffers: dict[int, memoryview] = {}

    def item(self, kind: str, index: int) -> Json:
        if not 0 <= index < len(self.tree.get(kind, ())):
            raise ValueError(f"it refers to number {index} of its {kind}, which is missing")
        return self.tree[kind][index]

    def linked(self, uri: str) -> bytes:
        return b64decode(uri.partition(",")[2]) if uri.startswith("data:") else self.file.companion(unquote(uri))

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        if (number := view["buffer"]) not in self._buffers:
            uri = self.item("buffers", number).get("uri")
            self._buffers[number] = memoryview(self.linked(uri) if uri else self._binary or b"")
        data = self._buffers[number][view.get("byteOffset", 0) :][: view["byteLength"]]
        if len(data) < view["byteLength"]:
            raise ValueError("its data is cut short")
        return data

    def array(self, index: int, decoded: Any = None) -> Any:
        """An accessor's values [N, width], as floats if they are normalised. `decoded` stands in for its bytes."""
        accessor = self.item("accessors", index)
        dtype, shape = np.dtype(COMPONENTS[accessor["componentType"]]), (accessor["count"], WIDTHS[accessor["type"]])
        if shape[0] > 3 * MAX_LOADED_FACES:
            self.file.check_size(1, shape[0] // 3 + 1)
        if decoded is not None:
            values = np.asarray(decoded).reshape(-1, shape[1])
        else:
            values = self._strided(accessor, dtype, shape) if "bufferView" in accessor else np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            values, count = values.copy(), sparse["count"]
            rows = self._strided(
                sparse["indices"], np.dtype(COMPONENTS[sparse["indices"]["componentType"]]), (count, 1)
            )
            values[rows[:, 0]] = self._strided(sparse["values"], dtype, (count, shape[1]))
        return np.maximum(values / np.iinfo(dtype).max, -1) if accessor.get("normalized") else values

    def _strided(self, where: Json, dtype: np.dtype[Any], shape: tuple[int, int]) -> Any:
        stride = self.item("bufferViews", where["bufferView"]).get("byteStride") or shape[1] * dtype.itemsize
        data = self.view(where["bufferView"])
        return np.ndarray(shape, dtype, data, where.get("byteOffset", 0), (stride, dtype.itemsize))


def _chunks(data: memoryview) -> tuple[memoryview, memoryview]:
    version, total, length = struct.unpack_from("<3I", data, 4)
    if version != 2 or total > len(data):
        raise ValueError("it is cut short" if version == 2 else f"its version is {version}, not 2")
    return data[20 : 20 + length], data[28 + length :]


class Builder:
    """For writing."""

    def __init__(self, asset: Json) -> None:
        self.tree: Json = {"asset": {"version": "2.0", **asset}}
        self._chunks: list[bytes] = []
        self._length = 0
        self._known: dict[tuple[str, str], int] = {}

    def add(self, kind: str, item: Any) -> int:
        self.tree.setdefault(kind, []).append(item)
        return len(self.tree[kind]) - 1

    def once(self, kind: str, item: Any) -> int:
        """Adds the item unless an equal one is there."""
        if (key := (kind, repr(item))) not in self._known:
            self._known[key] = self.add(kind, item)
        return self._known[key]

    def view(self, data: bytes, **fields: int) -> int:
        view = {"buffer": 0, "byteOffset": self._length, "byteLength": len(data), **fields}
        self._chunks += [data, bytes(-len(data) % 4)]
        self._length += len(data) + -len(data) % 4
        return self.add("bufferViews", view)

    def accessor(self, values: Any, bounded: bool = False) -> int:
        """Indices [N], or vertex values [N, width]."""
        component, width, target = (5125, 1, INDICES) if values.ndim == 1 else (5126, values.shape[1], VERTICES)
        values = values.astype(COMPONENTS[component])
        accessor = {
            "bufferView": self.view(values.tobytes(), target=target),
            "componentType": component,
            "count": len(values),
            "type": list(WIDTHS)[width - 1],
        }
        if bounded:
            accessor["min"], accessor["max"] = box_of(values).tolist()
        return self.add("accessors", accessor)

    def glb(self) -> bytes:
        text = json.dumps({**self.tree, "buffers": [{"byteLength": self._length}]}, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        if (total := 28 + len(text) + self._length) >= 2**32:
            raise SceneError("The scene is too large for a GLB, which holds 4 GB. Simplify it first.")
        header = struct.pack("<4s3I4s", b"glTF", 2, total, len(text), b"JSON")
        return b"".join([header, text, struct.pack("<I4s", self._length, b"BIN\0"), *self._chunks])
