"""glTF files as other tools write them, and what glTF-Transform sees in a file."""

import json
import os
import subprocess
from io import BytesIO

import numpy as np
from checks import ROOT
from PIL import Image
from shapes import block

from st_core.formats.gltf.document import Builder

_BOX = block((0.1, 0.2, 0.3), (1, 1.2, 0.8))
CORNERS, FACES = np.array(_BOX.vertices, "f4"), np.array(_BOX.faces, "u2")
COMPONENT_TYPES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
TURN = [0.1825742, 0.3651484, 0.5477226, 0.7302967]


class Foreign(Builder):
    def __init__(self):
        super().__init__({})
        self.tree |= {"scene": 0, "scenes": [{"nodes": []}]}
        self.rng = np.random.default_rng(0)

    def values(self, array, **fields):
        """Rows lie 4 bytes apart or more, so that every reader has to mind the stride."""
        array = np.asarray(array, "f4") if isinstance(array, list) else np.ascontiguousarray(array)
        if array.ndim == 1:
            view, kind = self.view(array.tobytes()), "SCALAR"
        else:
            rows = array.view("u1").reshape(len(array), -1)
            rows = np.pad(rows, ((0, 0), (0, 4 + -rows.shape[1] % 4)), constant_values=99)
            view = self.view(rows.tobytes(), byteStride=rows.shape[1])
            kind = "MAT4" if array.shape[1] == 16 else f"VEC{array.shape[1]}"
        entry = {"bufferView": view, "componentType": COMPONENT_TYPES[array.dtype.str[1:]], "count": len(array)}
        return self.add("accessors", entry | {"type": kind} | fields)

    def primitive(self, faces=FACES, material=None, mode=4, **attributes):
        attributes = {"POSITION": CORNERS} | attributes
        entry = {"mode": mode, "attributes": {}}
        for name, array in attributes.items():
            is_scaled = array.dtype.kind != "f" and not name.startswith("JOINTS")
            entry["attributes"][name] = self.values(array, normalized=is_scaled)
        optional = {"indices": None if faces is None else self.values(faces.ravel()), "material": material}
        return entry | {key: value for key, value in optional.items() if value is not None}

    def mesh(self, *primitives, **fields):
        return self.add("meshes", {"primitives": list(primitives) or [self.primitive()], **fields})

    def node(self, is_root=True, **fields):
        index = self.add("nodes", fields)
        self.tree["scenes"][0]["nodes"] += [index] * is_root
        return index

    def uv(self, scale=1):
        return (scale * self.rng.random((8, 2))).astype("f4")

    def texture(self, kind="png", sampler=None, size=8, **info):
        file = BytesIO()
        Image.fromarray(self.rng.integers(0, 256, (size, size, 3), dtype="u1")).save(file, kind)
        entry = {"source": self.add("images", {"bufferView": self.view(file.getvalue()), "mimeType": f"image/{kind}"})}
        if kind == "webp":
            entry = self.extended(EXT_texture_webp=entry)
        if sampler:
            entry["sampler"] = self.add("samplers", sampler)
        return {"index": self.add("textures", entry), **info}

    def material(self, pbr=None, **fields):
        return self.add("materials", {"pbrMetallicRoughness": pbr or {}, **fields})

    def extended(self, **extensions):
        for name in extensions:
            self.once("extensionsUsed", name)
            self.once("extensionsRequired", name)
        return {"extensions": extensions}

    def saved(self, path):
        path.write_bytes(self.glb())
        return path


def gltf_transform(*arguments):
    environment = os.environ | {"NODE_PATH": str(ROOT / ".testenv" / "node_modules")}
    command = ["node", ROOT / "tests" / "gltf_oracle.cjs", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def seen_in(*paths):
    """For each file, its triangles as glTF-Transform reads them: each a material, and values [3, C] by name."""
    return [
        [triangle for primitive in file for triangle in _triangles(**primitive)]
        for file in json.loads(gltf_transform("describe", *paths))
    ]


def _triangles(matrix, material, corners):
    matrix, values = np.reshape(matrix, (4, 4)).T, {name: np.array(rows, float) for name, rows in corners.items()}
    linear, sign = matrix[:3, :3], np.sign(np.linalg.det(matrix)) or 1
    values["POSITION"] = values["POSITION"] @ linear.T + matrix[:3, 3]
    for name in values.keys() & {"NORMAL", "TANGENT"}:
        turned = values[name][:, :3] @ (np.linalg.inv(linear) if name == "NORMAL" else linear.T)
        values[name] = np.hstack([turned / np.linalg.norm(turned, axis=1, keepdims=True), sign * values[name][:, 3:]])
    for start in range(0, len(values["POSITION"]), 3):
        yield material, {name: rows[start : start + 3][:: int(sign)] for name, rows in values.items()}


def glb_tree(path):
    data = path.read_bytes()
    return json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
