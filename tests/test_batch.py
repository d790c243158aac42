import os
import re
import shutil
import subprocess
import sys
import threading
import time

import psutil
import pytest
from checks import BLOCKS, QUICK, manifest
from shapes import yard

import st_core as st
from st_core.weights import EXAMPLE_PICTURES

TINY = (*QUICK, "--steps", "2", "--resolution", "16", "--formats")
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


def test_generate_and_colour_say_what_a_simulator_will_meet(cli, tmp_path):
    options = ("--model", "mini", "--formats", "mjcf")
    generated = cli("generate", BLOCKS, "--out", tmp_path, "--steps", 4, "--resolution", 16, "--no-colour", *options)
    coloured = cli("colour", yard().save(tmp_path / "yard.glb"), BLOCKS, "--out", tmp_path / "yard", *options)
    assert " static, in " in generated[1]
    assert "2 free and 2 static, in " in coloured[1]


class Stages:
    """Notes each stage of each seed, and can hold a stage back until another has been reached."""

    def __init__(self, monkeypatch, mini):
        self.order, self.waits, self.faults = [], {}, {}
        begin = st.Pipeline.begin

        def noting_begin(pipeline, conditioning, recipe, progress):
            self.reach("sampling", seed := recipe.sampling.seed)
            finish = begin(pipeline, conditioning, recipe, lambda *step: (progress(*step), self.reach("step", seed))[0])
            self.reach("sampled", seed)
            return lambda: (self.reach("finishing", seed), finish(), self.reach("finished", seed))[1]

        monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)
        monkeypatch.setattr(st.Pipeline, "begin", noting_begin)

    def reach(self, *stage):
        deadline = time.monotonic() + 60
        while stage in self.waits and self.waits[stage] not in self.order:
            assert time.monotonic() < deadline, f"{stage} waited in vain"
            time.sleep(0.01)
        self.order.append(stage)
        if stage in self.faults:
            raise self.faults[stage]

    def is_before(self, first, second):
        return self.order.index(first) < self.order.index(second)


@pytest.fixture
def stages(monkeypatch, mini):
    return Stages(monkeypatch, mini)


def test_a_scene_is_finished_while_the_next_is_sampled_but_no_more_pile_up(cli, stages, tmp_path):
    stages.waits = {("finished", 0): ("sampled", 1), ("finished", 1): ("step", 2)}
    stages.faults = {("finishing", 2): st.SceneError("no room"), ("sampling", 3): MemoryError("no memory")}
    code, output, errors = cli("generate", BLOCKS, "--out", tmp_path, *TINY, "--seed", *range(5))
    assert stages.is_before(("finished", 0), ("sampling", 2))
    assert (code, re.findall(r"\[(\d)/5].*seed(\d)", output)) == (1, [("1", "0"), ("2", "1"), ("5", "4")])
    assert re.search("2 of 5 scenes failed:.*seed 2: no room.*seed 3: MemoryError", errors, re.DOTALL)
    assert scenes_in(tmp_path) == [f"{BLOCKS.stem}_seed{seed}" for seed in (0, 1, 4)]


def test_output_that_cannot_be_written_stops_the_batch_and_passes_over_no_scene(cli, stages, tmp_path, monkeypatch):
    def closed(*_):
        raise BrokenPipeError("Broken pipe")

    monkeypatch.setattr("tqdm.tqdm.write", closed)
    stages.waits = {("finished", 0): ("sampling", 1), ("step", 1): ("finished", 0)}
    code, _, errors = cli("generate", BLOCKS, "--out", tmp_path, *TINY, "--steps", 200, "--seed", *range(4))
    assert (code, errors.strip(), ("sampling", 2) in stages.order) == (1, "scenetransporter: Broken pipe", False)


def test_candidates_overlap_and_the_networks_stay_on_the_callers_thread(stages, mini, request):
    threads = set()
    for network in (mini.encoder, mini.decoder.proj_out):
        request.addfinalizer(network.register_forward_hook(lambda *_: threads.add(threading.get_ident())).remove)
    stages.waits = {("finished", 0): ("step", 1000)}
    best = mini.generate(BLOCKS, steps=4, resolution=24, best_of=2)
    assert ([entry["seed"] for entry in best.settings["candidates"]], threads) == ([0, 1000], {threading.get_ident()})


def test_ctrl_c_stops_the_scene_that_is_being_finished_too_and_the_same_command_resumes(cli, stages, tmp_path):
    command = ("generate", BLOCKS, "--out", tmp_path, *TINY, "--seed", 0, 1, 2)
    stages.waits = {("finished", 1): ("never",), ("step", 2): ("finishing", 1)}
    stages.faults = {("step", 2): KeyboardInterrupt()}
    code, output, _ = cli(*command)
    assert (code, output.count("/3]"), [path.name for path in tmp_path.iterdir()]) == (130, 1, [f"{BLOCKS.stem}_seed0"])
    assert not [thread for thread in threading.enumerate() if "crew" in thread.name]
    stages.waits, stages.faults = {}, {}
    assert (cli(*command)[1].count("done before"), len(scenes_in(tmp_path))) == (1, 3)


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
    command = [sys.executable, *GENERATE, copies(tmp_path / "in", 202), "--out", tmp_path / "out", *TINY]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        sizes = [psutil.Process(run.pid).memory_info().rss for _ in range(200) if run.stdout.readline()]
        run.stdout.read()
    assert (run.returncode, len(sizes)) == (0, 200)
    # Keeping one prepared picture a scene would add 640 MB.
    assert min(sizes[-30:]) - min(sizes[20:50]) < 40e6
