"""Objects' masks through `generate`, as a command and from Python."""

import shutil

import pytest
from checks import assert_refused, manifest
from PIL import Image

import st_core as st
from st_core.analysis.objects import makers
from st_core.image.assignment import assign_volumes
from st_core.image.reading import EXAMPLE_MASKS, read_mask
from st_core.weights import EXAMPLE_PICTURES
from training.bundled import SCENES
from training.examples import true_scene
from training.scenes import random_scene

PICTURE, MASKS = EXAMPLE_PICTURES["pillars"], EXAMPLE_MASKS["pillars"]


def test_python_makes_each_object_in_the_volume_that_it_was_given(mini):
    masks = [read_mask(path) for path in sorted(MASKS.glob("*.png"))]
    objects = [true_scene([each]).parts[0] for each in random_scene(SCENES["pillars"][0])[1:]]
    plain, masked = (mini.generate(PICTURE, steps=20, resolution=32, **more) for more in ({}, {"object_masks": masks}))
    wanted = [{volume} for volume in assign_volumes(st.prepare_image(PICTURE), masks).volumes[1:]]
    assert makers(masked.parts, objects) == wanted != makers(plain.parts, objects)


def test_the_command_says_and_shows_where_they_went_and_resumes_by_them(cli, mini, monkeypatch, tmp_path):
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)
    masks = shutil.copytree(MASKS, tmp_path / "masks")
    command = (
        "generate",
        PICTURE,
        "--out",
        tmp_path,
        "--model",
        "mini",
        "--steps",
        4,
        "--resolution",
        16,
        "--no-colour",
    )
    assert "Volume A: 3 (3.png), 4 (4.png)." in cli(*command, "--object-masks", masks)[1]
    assert manifest(tmp_path / "pillars")["settings"]["gating"]["painted"] == ["A", "B"]
    assert Image.open(tmp_path / "pillars" / "volumes.png").width == 518
    assert "done before" in cli(*command, "--object-masks", masks / "*.png")[1]
    (masks / "4.png").unlink()
    assert "done before" not in cli(*command, "--object-masks", masks)[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--object-masks", MASKS, "--paint-a", PICTURE), "cannot go with"),
        (("--object-masks", MASKS, "--no-gate"), "--strength 0"),
        (("--object-masks", MASKS, MASKS / "absent.png"), "absent.png"),
        (("--masks-from", "prepared"), "needs --object-masks"),
    ],
)
def test_what_cannot_work_is_refused_before_weights_load(cli, tmp_path, options, words):
    assert_refused(cli("generate", PICTURE, "--out", tmp_path, "--model", tmp_path / "none", *options), words)
