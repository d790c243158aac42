import json
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from checks import (
    BLOCKS,
    QUICK,
    SMALL,
    assert_refused,
    assert_solid,
    assert_valid_glb,
    manifest,
    rebuilt_from_files,
    worst_overlap,
)
from PIL import Image
from safetensors.torch import load_file, save_file
from setting_cases import CHANGES
from shapes import DECODING_CASES, FIELDS, room, textured, yard
from test_simulators import load_mjcf, simulate
from user_files import BAD_PICTURES, BAD_WEIGHTS, PICTURES, cut_out, full_frame, write_mini_folder, write_picture

import st_core as st
from st_core.commands.generation import recipe_and_seeds
from st_core.commands.parser import build_parser
from st_core.partpacker.vae import Decoder
from st_core.settings import Rendering
from st_core.weights import MINI_VAE


@pytest.fixture
def sampled(monkeypatch):
    """The conditioning of each scene that the command samples."""
    seen, sample = [], st.Pipeline.sample
    monkeypatch.setattr(
        st.Pipeline, "sample", lambda self, first, *rest: seen.append(first) or sample(self, first, *rest)
    )
    return seen


@pytest.fixture
def saved(tmp_path):
    return yard().save(tmp_path / "yard.glb")


def test_generate_writes_a_separated_scene_with_its_settings_and_preview(cli, tmp_path):
    assert cli("generate", BLOCKS, "--out", tmp_path, *QUICK, "--seed", 7, "--size", 4, "--faces", 3000)[0] == 0
    record, scene = manifest(tmp_path / "blocks"), st.load_scene(tmp_path / "blocks/scene.glb")
    assert_valid_glb(tmp_path / "blocks/scene.glb")
    assert (record["seed"], record["settings"]["sampling"]["steps"], record["settings"]["gating"]["strength"]) == (
        7,
        4,
        2.5,
    )
    assert scene.size == pytest.approx(4)
    assert sum(len(part.faces) for part in scene.parts) <= 3000
    assert worst_overlap(scene) <= 1e-3
    assert str(tmp_path) not in json.dumps(record)
    assert str(BLOCKS.parent) not in json.dumps(record)
    assert np.asarray(Image.open(tmp_path / "blocks/preview.png")).min() < 128


@pytest.mark.parametrize("name", PICTURES)
def test_an_ordinary_picture_is_prepared_like_the_clean_one(cli, tmp_path, sampled, name):
    path, clean, tolerance = write_picture(tmp_path, name)
    assert cli("generate", path, "--out", tmp_path / "out", *QUICK, "--formats")[0] == 0
    assert (sampled[0].picture.pixels - st.prepare_image(clean).pixels).abs().mean() <= tolerance


@pytest.mark.parametrize("name", BAD_PICTURES)
def test_a_bad_picture_is_named_with_its_cause(cli, tmp_path, name):
    write, cause = BAD_PICTURES[name]
    write(tmp_path / name)
    assert_refused(cli("generate", tmp_path / name, "--out", tmp_path / "out", *QUICK), name, cause)
    assert not list((tmp_path / "out").iterdir())


def test_a_full_frame_is_kept_whole(cli, tmp_path, sampled):
    Image.fromarray(full_frame()).save(tmp_path / "room.jpg")
    cli("generate", tmp_path / "room.jpg", "--out", tmp_path / "out", *QUICK, "--formats")
    assert sampled[0].picture.mask.sum() == pytest.approx(466 * 350, rel=1e-3)


def test_masks_of_either_polarity_and_paint_at_another_size(cli, tmp_path, sampled):
    rgb, alpha = Image.fromarray(cut_out()[..., :3]), Image.fromarray(cut_out()[..., 3])
    files = {
        "a": rgb,
        "inverse": Image.eval(alpha, lambda v: 255 - v),
        "half": alpha.reduce(2),
        "square": alpha.resize((99, 99)),
    }
    for name, image in files.items():
        image.save(tmp_path / f"{name}.png")
    command = ("generate", tmp_path / "a.png", "--out", tmp_path / "out", *QUICK, "--mask", tmp_path / "inverse.png")
    assert cli(*command, "--paint-a", tmp_path / "half.png")[0] == 0
    assert torch.equal(sampled[0].picture.pixels, st.prepare_image(cut_out()).pixels)
    assert (sampled[0].paint_a - sampled[0].picture.mask).abs().mean() < 5e-3
    assert_refused(cli(*command, "--paint-a", tmp_path / "square.png"), "not the shape")


@pytest.mark.parametrize("case", BAD_WEIGHTS)
def test_bad_weights_are_named_with_what_was_expected(cli, tmp_path, case):
    name, write, words = BAD_WEIGHTS[case]
    folder = write_mini_folder(tmp_path / "models")
    (folder / "dinov2-giant.safetensors").symlink_to(folder / "dinov2-small.safetensors")
    write(folder / name)
    assert_refused(cli("generate", BLOCKS, "--out", tmp_path / "out", "--model", folder), name, words)


def test_weights_placed_by_hand_need_no_network(cli, tmp_path, monkeypatch):
    folder = write_mini_folder(tmp_path / "mes modèles")
    monkeypatch.delattr(socket, "socket")
    monkeypatch.delattr(st.weights.HubFile, "cached")
    assert cli("generate", BLOCKS, "--out", tmp_path / "out", *QUICK, "--model", folder)[0] == 0
    weights = manifest(tmp_path / "out/blocks")["settings"]["weights"]
    assert {weights[role] for role in ("flow", "vae", "encoder")} == {file.name for file in folder.iterdir()}
    assert st.load_scene(tmp_path / "out/blocks/scene.glb").parts


def test_missing_weights_give_their_address_and_never_fall_back(cli, tmp_path):
    result = cli("generate", BLOCKS, "--out", tmp_path / "out", "--model", tmp_path)
    assert_refused(result, tmp_path, "https://huggingface.co/nvidia/PartPacker/resolve/main/flow.pt")


@pytest.mark.parametrize(("first", "second", "outcome"), DECODING_CASES)
def test_awkward_fields(cli, tmp_path, monkeypatch, first, second, outcome):
    fields = iter([FIELDS[first], FIELDS[second]])
    monkeypatch.setattr(Decoder, "field", lambda *_: next(fields))
    result = cli("generate", BLOCKS, "--out", tmp_path, *QUICK, "--resolution", 64, "--formats")
    if isinstance(outcome, str):
        assert_refused(result, outcome)
        return
    parts = st.load_scene(tmp_path / "blocks/scene.glb").parts
    assert len(parts) == outcome
    for part in parts:
        assert_solid(part.mesh)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (("--cfg", 1), {"cfg": 1}),
        (("--preset", "fast", "--resolution", 40), {"preset": "fast", "resolution": 40}),
        (("--no-gate", "--no-split", "--no-separate"), {"gate": False, "split": False, "separate": False}),
    ],
)
def test_other_ways_to_sample_give_the_librarys_scene(cli, tmp_path, mini, options, settings):
    assert cli("generate", BLOCKS, "--out", tmp_path, *QUICK, *options)[0] == 0
    record, wanted = manifest(tmp_path / "blocks"), mini.generate(BLOCKS, **{"steps": 4, "resolution": 24} | settings)
    assert [part["volume"] for part in record["parts"]] == pytest.approx([part.volume for part in wanted.parts])
    assert record["settings"] == {**wanted.settings, "picture": BLOCKS.name}


def test_every_setting_is_an_option_that_reaches_the_recipe():
    for name, spec in st.Recipe.specs().items():
        value, option = CHANGES[name][0], name.replace("_", "-")
        words = [f"--{'' if value else 'no-'}{option}"] if spec.kind is bool else [f"--{option}", str(value)]
        recipe, seeds = recipe_and_seeds(build_parser().parse_args(["generate", "a.png", "--out", "out", *words]))
        assert recipe.changed(seed=seeds[0]) == st.Recipe.of(**{name: value}) != st.Recipe()


@pytest.mark.parametrize(
    "option",
    ["--cfg nan", "--epsilon inf", "--steps 0", "--steps 2.5", "--seed -1", "--size 0", "--faces 1", "--device abacus"],
)
def test_a_bad_setting_is_named(cli, tmp_path, option):
    assert_refused(cli("generate", BLOCKS, "--out", tmp_path, *QUICK, *option.split()), option.split()[0][2:])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--resolution", "100000"), "from 16 to 1024"),
        (("--tokens", "99999999"), "from 1 to 16384"),
        ((), "256 megapixels"),
    ],
)
def test_past_a_limit_it_refuses_at_once_in_little_memory(tmp_path, options, words):
    """The picture would take 1.2 GB as RGBA alone; the cap leaves room for the imports and the mini model only."""
    Image.new("1", (20000, 15000)).save(tmp_path / "huge.png")
    command = [sys.executable, "-m", "st_core", "generate", tmp_path / "huge.png", "--out", tmp_path, *QUICK, *options]
    capped = subprocess.run(
        ["prlimit", "--data=1500000000", "--cpu=60", *command], capture_output=True, text=True, check=False
    )
    assert_refused((capped.returncode, capped.stdout, capped.stderr), words)


def test_edit_does_every_operation(cli, tmp_path, saved):
    textured(yard().part("lamp").mesh).export(tmp_path / "lamp.glb")
    edits = (
        "--replace",
        "lamp",
        tmp_path / "lamp.glb",
        "--merge",
        "1,ball",
        "--rename",
        1,
        "a pile",
        "--drop",
        0,
        "--separate",
    )
    assert (
        cli("edit", saved, "--out", tmp_path / "edited", *edits, "--size", 4, "--faces", 500, "--formats", "stl")[0]
        == 0
    )
    scene, record = st.load_scene(tmp_path / "edited/scene.glb"), manifest(tmp_path / "edited")
    assert [(part.name, part.is_painted) for part in scene.parts] == [("a pile", False), ("lamp", True)]
    assert (scene.size, [entry["name"] for entry in record["dropped"]]) == (pytest.approx(4), ["ground"])
    assert record["parts"][0]["file"] == "parts/a_pile.stl"
    assert_refused(cli("edit", saved, "--out", tmp_path / "edited"), "never overwritten")
    assert_refused(cli("edit", saved, "--out", tmp_path / "other", "--keep", "sofa"), "sofa")


def test_an_absent_package_is_named_before_any_work(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pxr.Usd", None)
    assert_refused(cli("generate", BLOCKS, "--out", tmp_path, "--model", "nowhere", "--formats", "usd"), "usd-core")


def test_every_format_at_4_metres_with_a_ball_in_an_l_shaped_room(cli, tmp_path):
    formats = ("--formats", "glb", "obj", "ply", "stl", "usd", "mjcf")
    edits = ("--merge", "floor,wall", "--free", "ball", "--size", 4)
    assert cli("edit", room().save(tmp_path / "room.glb"), "--out", tmp_path / "out", *edits, *formats)[0] == 0
    for suffix in formats[1:5]:
        assert rebuilt_from_files(tmp_path / "out", suffix)["floor"].bounds.ravel() == pytest.approx(
            [-2, -0.2, -2, 2, 2.1, 2]
        )
    model, data = load_mjcf(tmp_path / "out/scene.xml")
    simulate(model, data)
    assert data.body("ball").xipos == pytest.approx([0, 0, 0.2], abs=0.04)


def test_ctrl_c_stops_a_decode_and_leaves_nothing(cli, tmp_path, monkeypatch):
    def press_ctrl_c(points):
        raise KeyboardInterrupt

    monkeypatch.setattr(Decoder, "field", lambda *_: press_ctrl_c)
    assert_refused(cli("generate", BLOCKS, "--out", tmp_path, *QUICK), "interrupted")
    assert not list(tmp_path.iterdir())


def test_render(cli, tmp_path, saved):
    assert cli("render", saved, "--out", tmp_path / "a.png", "--explode", 1, "--image-size", 100)[0] == 0
    wanted = st.render(st.load_scene(saved), Rendering(image_size=100, explode=1)).pixels
    assert np.array_equal(Image.open(tmp_path / "a.png"), wanted)
    assert_refused(cli("render", tmp_path / "absent.glb", "--out", tmp_path / "b.png"), "absent.glb")


def test_metrics_are_those_before_separating(cli, tmp_path, monkeypatch):
    fields = iter([FIELDS["ball"], FIELDS["hollow"]])
    monkeypatch.setattr(Decoder, "field", lambda *_: next(fields))
    cli("generate", BLOCKS, "--out", tmp_path, *QUICK, "--resolution", 64, "--formats")
    printed = json.loads(cli("metrics", tmp_path / "blocks/scene.glb", "--cloud", tmp_path / "cloud.npy")[1])
    assert printed["iou_max"] == pytest.approx((0.5**3 - 0.3**3) / 0.6**3, abs=0.02)
    assert worst_overlap(st.load_scene(tmp_path / "blocks/scene.glb")) <= 1e-3
    assert np.load(tmp_path / "cloud.npy").shape == (10000, 6)


def test_probe_decodes_the_groups(cli, tmp_path):
    code, printed, _ = cli("probe", BLOCKS, "--out", tmp_path / "probe", *SMALL, "--groups", 3, "--no-split")
    assert (code, "Shared directions removed" in printed) == (0, True)
    assert {part["source_volume"] for part in manifest(tmp_path / "probe")["parts"]} == {0, 1, 2}


def test_ablate_prints_every_row_and_resumes(cli, tmp_path, sampled):
    command = ("ablate", BLOCKS, "--out", tmp_path, *SMALL, "--no-score", "--resolution", 16)
    _, first, _ = cli(*command, "--rows", "a.1", "a.3", "--seed", 0, 1)
    assert (len(sampled), first.count("±") >= 8) == (4, True)
    assert cli(*command, "--rows", "a.1", "a.3", "--seed", 0, 1)[1] == first
    assert len(cli(*command)[1].splitlines()) == 2 + 19
    assert len(sampled) == 4 + 17


def test_doctor_tells_sound_weights_from_damaged_ones(cli, tmp_path):
    code, report, _ = cli("doctor")
    assert (code, "Device: " in report, "Kernels:" in report, "mini flow: sound" in report) == (0, True, True, True)
    (tmp_path / "flow.pt").write_text("<html>")
    save_file({**load_file(MINI_VAE), "proj_out.bias": torch.tensor([torch.nan])}, tmp_path / "vae.safetensors")
    code, report, _ = cli("doctor", tmp_path)
    assert (code, report.count("FAULT"), "proj_out.bias holds NaN" in report) == (1, 2, True)
