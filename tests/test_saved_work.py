"""What each release stored must open whole. tests/comfy/test_workflows.py runs the workflows."""

import numpy as np
import pytest
from checks import ROOT, manifest

import st_core as st

RELEASES = sorted((ROOT / "tests" / "releases").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_saved_scene_opens_whole(release, tmp_path):
    stored = manifest(release / "scene")
    again = manifest(st.load_scene(release / "scene/scene.glb").export(tmp_path / "again", formats=[]))
    for key in ("seed", "settings", "dropped", "overlap", "separated", "ground", "units", "axes"):
        assert again[key] == stored[key]
    for key in stored.keys() & {"score", "seen"}:
        assert again[key] == stored[key]
    if "latent" in stored:
        assert again["latent"] == stored["latent"]
        assert (tmp_path / "again/latent.safetensors").read_bytes() == (
            release / "scene/latent.safetensors"
        ).read_bytes()
    for key, value in stored.get("camera", {}).items():
        np.testing.assert_allclose(again["camera"][key], value, atol=1e-5)
    for part, stored_part in zip(again["parts"], stored["parts"], strict=True):
        for key, value in stored_part.items():
            if key in ("transform", "bounds", "size", "volume"):
                np.testing.assert_allclose(part[key], value, atol=1e-5)
            else:
                assert part[key] == value
