import os
import shutil
import subprocess
import sys

import psutil
from checks import BLOCKS, QUICK, manifest

import st_core as st
from st_core.weights import EXAMPLE_PICTURES

GENERATE = ("-m", "st_core", "generate")


def copies(folder, count):
    folder.mkdir()
    for index in range(count):
        shutil.copy(BLOCKS, folder / f"{index:03}.png")
    return folder


def scenes_in(out):
    """The names of the visible folders, each of which must be a whole scene."""
    folders = sorted(path for path in out.iterdir() if not path.name.startswith("."))
    for folder in folders:
        record = manifest(folder)
        assert len(st.load_scene(folder / "scene.glb").parts) == len(record["parts"])
        assert all((folder / part["file"]).stat().st_size for part in record["parts"])
    return [folder.name for folder in folders]


def test_folders_and_seeds_load_the_models_once_and_go_past_a_bad_picture(cli, tmp_path, monkeypatch):
    folder, loads, load = copies(tmp_path / "in", 2), [], st.Pipeline.load
    (folder / "000 bad.jpg").write_text("no"), (folder / "notes.txt").write_text("no"), (folder / "._001.png").touch()
    monkeypatch.setattr(st.Pipeline, "load", lambda *arguments: loads.append(1) or load(*arguments))
    code, _, errors = cli("generate", "typo.png", folder, "--out", tmp_path / "out", *QUICK, "--seed", 1, 2)
    assert (code, len(loads)) == (1, 1)
    assert scenes_in(tmp_path / "out") == ["000_seed1", "000_seed2", "001_seed1", "001_seed2"]
    assert "4 of 8 scenes failed" in errors
    assert "typo.png does not exist" in errors
    assert "000 bad.jpg is not a picture" in errors


def test_only_the_same_work_counts_as_finished(cli, tmp_path):
    picture, out = copies(tmp_path / "in", 1) / "000.png", tmp_path / "out"
    command = ("generate", picture, "--out", out, *QUICK)
    assert "done before" not in cli(*command)[1]
    assert "done before" in cli(*command)[1]
    for change in (("--seed", 1), ("--strength", 1), ("--size", 2), ("--formats", "stl")):
        assert "done before" not in cli(*command, *change)[1]
    shutil.copy(EXAMPLE_PICTURES["trio"], picture)
    assert "done before" not in cli(*command)[1]
    assert scenes_in(out) == ["000", *(f"000_{number}" for number in range(2, 7))]


def test_two_pictures_with_one_stem_both_get_a_scene(cli, tmp_path):
    folders = copies(tmp_path / "a", 1), copies(tmp_path / "b", 1)
    shutil.copy(BLOCKS, folders[0] / "000.jpg")
    for _ in range(2):
        assert cli("generate", *folders, "--out", tmp_path / "out", *QUICK)[0] == 0
        assert scenes_in(tmp_path / "out") == ["000", "000_2", "000_3"]


def test_a_pattern_is_expanded_where_the_shell_did_not(cli, tmp_path):
    cli("generate", copies(tmp_path / "in", 3) / "00[01].png", "--out", tmp_path / "out", *QUICK)
    assert scenes_in(tmp_path / "out") == ["000", "001"]


def test_killing_one_of_two_workers_as_it_writes_loses_nothing(tmp_path):
    folder, out = copies(tmp_path / "in", 10), tmp_path / "out"
    (folder / "000 bad.png").touch()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = [*torchrun, *GENERATE, folder, "--out", out, *QUICK]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as first:
        assert first.stdout.readline()
        workers = psutil.Process(first.pid).children()
        while first.poll() is None and not list(out.glob(".partial-*/scene.glb")):
            pass
        workers[1].kill()
    finished = scenes_in(out)
    assert (len(workers), 1 <= len(finished) < 10) == (2, True)

    second = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert second.stdout.count("done before") == len(finished)
    assert "1 of 11 scenes failed" in second.stderr
    assert scenes_in(out) == sorted(path.name for path in out.iterdir()) == [f"{index:03}" for index in range(10)]


def test_memory_stays_flat_over_200_pictures(tmp_path):
    options = (*QUICK, "--steps", "2", "--resolution", "16", "--formats")
    command = [sys.executable, *GENERATE, copies(tmp_path / "in", 202), "--out", tmp_path / "out", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        sizes = [psutil.Process(run.pid).memory_info().rss for _ in range(200) if run.stdout.readline()]
        run.stdout.read()
    assert (run.returncode, len(sizes)) == (0, 200)
    # Keeping one prepared picture a scene would add 640 MB.
    assert min(sizes[-30:]) - min(sizes[20:50]) < 40e6
