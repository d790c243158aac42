"""What counts as finished work."""

import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from checks import BLOCKS, QUICK, ROOT, SMALL, VECTORS, manifest

import st_core as st
from st_core import resuming
from st_core.formats import atomic
from st_core.recipe import Finishing
from st_core.settings import Gating, Settings
from st_core.settings.spec import switch

# Release 0.1.0 made these keys from this picture and these options, with the files below standing for its weights.
PICTURE = ("/tmp/pictures/room.png", "c40f13e46202afc50b3865a7ab609f8f43c724de87c6cbf97615188e16a9275b")
WEIGHTS = {"flow": VECTORS / "flow.pt", "vae": VECTORS / "vae.pt", "encoder": VECTORS / "expected.safetensors"}
OPTIONS = "--model mini --device cpu --steps 4 --resolution 24 --cfg 1.5 --tokens 16"
STORED_JOBS = {
    "5c28f616875c545d31fb": "",
    "adb7d892a6ad42d12fd9": "--seed 3 --strength 1 --no-edges --size 2 --faces 3000 --formats stl",
}
STORED_ABLATION = "f.4/room_seed0_488c939d785a6e7515b1.json"


@pytest.fixture(autouse=True)
def loaded_once(mini, monkeypatch):
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)


@pytest.fixture
def as_in_0_1_0(mini, monkeypatch, tmp_path):
    """The picture. A key holds its absolute path, which is all that a test cannot bring along."""
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: replace(mini, files=WEIGHTS))
    monkeypatch.setattr(resuming, "identity", lambda file: file and PICTURE)
    return shutil.copy(BLOCKS, tmp_path / "room.png")


def rewrite_manifest(folder, change):
    (folder / "manifest.json").write_text(json.dumps(change(manifest(folder))))


@pytest.mark.parametrize("job", STORED_JOBS)
def test_a_scene_that_0_1_0_finished_is_not_redone(cli, tmp_path, as_in_0_1_0, job):
    folder = shutil.copytree(ROOT / "tests/releases/0.1.0/scene", tmp_path / "out/renamed since")
    rewrite_manifest(folder, lambda stored: stored | {"job": job})
    command = ("generate", as_in_0_1_0, "--out", tmp_path / "out", *OPTIONS.split(), *STORED_JOBS[job].split())
    assert f"{folder}: done before" in cli(*command)[1]
    assert f"{folder}: done before" in cli(*command, "--no-colour")[1]
    assert f"{folder}: done before" in cli(*command, "--no-tidy")[1]
    assert "faces" in cli(*command, "--floor", 0.5, "--no-colour")[1]


def test_nor_is_its_ablation(cli, tmp_path, as_in_0_1_0):
    stored = tmp_path / STORED_ABLATION
    stored.parent.mkdir()
    figures = {"seconds": 0.29, "megabytes": 854.52, "iou_max": 0.01887, "iou_mean": 0.00096, "parts": 777}
    stored.write_text(json.dumps({"row": "f.4", "picture": PICTURE[0], "seed": 0, **figures}))
    assert "777.0" in cli("ablate", as_in_0_1_0, "--out", tmp_path, *OPTIONS.split(), "--rows", "f.4")[1]
    assert list(stored.parent.iterdir()) == [stored]


@dataclass(frozen=True)
class LaterGating(Gating):
    gentle: bool = switch(True, "A setting that a later release adds.")


@dataclass(frozen=True)
class Polishing(Settings):
    wax: bool = switch(False, "A setting of a stage that a later release adds.")


@dataclass(frozen=True)
class LaterFinishing(Finishing):
    usually_on: Polishing | None = Polishing()
    usually_off: Polishing | None = None


def test_a_setting_or_stage_added_later_counts_only_off_its_default():
    def key(gating, finishing):
        recipe = st.Recipe(gating=gating)
        return resuming.Keys(({"digest": "0"},)).of([BLOCKS], [recipe, finishing], recipe)[0]

    today = key(Gating(), Finishing())
    assert key(LaterGating(), LaterFinishing()) == today
    changes = ({"usually_on": None}, {"usually_on": Polishing(wax=True)}, {"usually_off": Polishing()})
    others = [key(LaterGating(gentle=False), Finishing()), *(key(Gating(), LaterFinishing(**c)) for c in changes)]
    assert len({today, *others}) == 5


def test_weights_that_differ_anywhere_are_other_work(cli, tmp_path, mini, monkeypatch):
    command = ("generate", BLOCKS, "--out", tmp_path, *QUICK, "--formats")
    cli(*command)
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: replace(mini, weights=mini.weights | {"flow": "renamed.pt"}))
    assert "done before" in cli(*command)[1]
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: replace(mini, weights=mini.weights | {"digest": "other"}))
    assert "blocks_2" in cli(*command)[1]


@pytest.mark.parametrize("with_sizes", [True, False], ids=["now", "as 0.1.0 wrote it"])
def test_done_means_whole(cli, tmp_path, with_sizes):
    command = ("generate", BLOCKS, "--out", tmp_path, *QUICK, "--formats", "glb", "obj", "ply", "stl", "preview")
    cli(*command)
    folder = tmp_path / "blocks"
    if not with_sizes:
        (folder / "picture.png").unlink()  # 0.1.0 did not write it
    keys, files = [manifest(folder)["job"]], [file for file in folder.rglob("*") if file.is_file()]
    if not with_sizes:
        rewrite_manifest(folder, lambda stored: {key: value for key, value in stored.items() if key != "sizes"})
        files = [file for file in files if file.suffix in (".glb", ".obj", ".stl", ".png", ".json")]
    assert len(files) >= 6
    for file in files:
        whole = file.read_bytes()
        for damage in (b"", whole.rstrip()[:-9]):
            file.write_bytes(damage)
            assert not resuming.is_done(folder, keys), file
        file.unlink()
        assert not resuming.is_done(folder, keys), file
        file.write_bytes(whole)
    assert "blocks: done before" in cli(*command)[1]
    (folder / "scene.glb").write_bytes(b"")
    assert "faces" in cli(*command)[1]
    assert "blocks_2: done before" in cli(*command)[1]


@pytest.mark.parametrize("suffix", ["json", "npy"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_an_ablation_mends_a_damaged_run(cli, tmp_path, suffix, kept):
    command = ("ablate", BLOCKS, "--out", tmp_path, *SMALL, "--no-score", "--rows", "a.3", "--clouds")
    cli(*command)
    (file,) = tmp_path.glob(f"a.3/*.{suffix}")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert "| 0/1 |" in cli(*command)[1]
    figures, cloud = sorted(tmp_path.glob("a.3/*"))
    assert (json.loads(figures.read_bytes())["row"], np.load(cloud).shape) == ("a.3", (10000, 6))


def test_the_same_command_twice_at_once_gives_one_whole_scene(cli, tmp_path, monkeypatch):
    """The second runs from start to end while the first has written all of its files but not yet published them."""
    command, said = ("generate", BLOCKS, "--out", tmp_path, *QUICK), []
    rename = atomic._rename

    def run_the_second_first(staged, path):
        monkeypatch.setattr(atomic, "_rename", rename)
        said.append(cli(*command))
        assert (staged / "manifest.json").exists(), "the second cleared the first one's files"
        return rename(staged, path)

    monkeypatch.setattr(atomic, "_rename", run_the_second_first)
    first, second = cli(*command), said[0]
    assert (first[0], second[0], "done before" in first[1], "faces" in second[1]) == (0, 0, True, True)
    assert [path.name for path in tmp_path.iterdir()] == ["blocks"]
    assert resuming.is_done(tmp_path / "blocks", [manifest(tmp_path / "blocks")["job"]])


def test_staging_clears_what_a_killed_run_left_and_nothing_else(tmp_path):
    for name in (".partial-a[1]-dead", ".partial-other-dead"):
        (tmp_path / name).mkdir(), (tmp_path / f"{name}.lock").touch()
    with atomic.staging_folder(tmp_path, "a[1]") as first, atomic.staging_folder(tmp_path, "a[1]") as second:
        assert (first.is_dir(), second.is_dir(), first != second) == (True, True, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-other-dead", ".partial-other-dead.lock"]
