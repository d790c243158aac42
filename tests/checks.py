"""Assertions and small tools that several test files use."""

import json
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import trimesh
from manifold3d import Manifold, Mesh64, OpType

from st_core.weights import EXAMPLE_PICTURES

ROOT = Path(__file__).parent.parent
VECTORS = ROOT / "tests" / "vectors"
BLOCKS = EXAMPLE_PICTURES["blocks"]
SMALL = ("--model", "mini", "--device", "cpu", "--steps", "4", "--resolution", "24")
QUICK = (*SMALL, "--no-colour")  # for generate

_VALIDATE = """
const bytes = new Uint8Array(require("fs").readFileSync(process.argv[1]));
require("gltf-validator").validateBytes(bytes).then((report) => console.log(JSON.stringify(report.issues)));
"""


def relative_error(actual, wanted):
    return float((actual.cpu() - wanted.cpu()).norm() / wanted.norm())


def manifest(folder):
    return json.loads((Path(folder) / "manifest.json").read_bytes())


def assert_valid_glb(path):
    validator = subprocess.run(["node", "-e", _VALIDATE, path], cwd=ROOT / ".testenv", capture_output=True, check=True)
    issues = json.loads(validator.stdout)
    assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues["messages"][:5]


def assert_solid(mesh):
    """Closed and outward, also once another tool has welded it by position."""
    assert mesh.is_volume
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).is_volume


def assert_refused(result, *words):
    code, _, errors = result
    assert code != 0
    assert len(errors.splitlines()) == 1, errors
    for word in words:
        assert str(word) in errors


def solid(part):
    return Manifold(Mesh64(np.array(part.vertices), np.array(part.faces, np.uint64)))


def union_volume(scene):
    return Manifold.batch_boolean([solid(part) for part in scene.parts], OpType.Add).volume()


def worst_overlap(scene):
    """As a share of the smaller part."""
    pairs = combinations([solid(part) for part in scene.parts], 2)
    return max(((a ^ b).volume() / min(a.volume(), b.volume()) for a, b in pairs), default=0)


def rebuilt_from_files(folder, suffix):
    """Each part's mesh in scene coordinates, from its own file and the manifest alone."""
    return {
        part["name"]: trimesh.load_mesh(folder / part["files"][suffix]).apply_transform(part["transform"])
        for part in manifest(folder)["parts"]
    }
