import re
from pathlib import Path

import pytest
import torch
from checks import BLOCKS, assert_refused
from safetensors.torch import load_file
from torch.nn import functional as F

import st_core as st
from st_core import weights
from st_core.agreement import agreements
from st_core.commands.trial import located
from st_core.hub import HubFile
from st_core.settings import Framing

TRIAL = ("doctor", "--weights", "--model", "mini", "--device", "cpu", "--steps", 10, "--resolution", 24)


def test_the_trial_gives_the_figures_of_both_runs(cli, mini):
    code, report, _ = cli(*TRIAL)
    assert (code, report.count(": agrees"), "Shape encoder: this model has none" in report) == (0, 4, True), report
    for title, gate in (("on", True), ("off", False)):
        score, *overlaps, parts, _, _ = re.search(rf"\| {title} \| (.*) \|", report)[1].split(" | ")
        scene = mini.generate(BLOCKS, steps=10, resolution=24, gate=gate, separate=False, tidy=False)
        assert (overlaps, int(parts)) == ([f"{iou:.4f}" for iou in st.overlap(scene).values()], len(scene.parts))
        assert float(score.split()[0]) > 0.3


def test_an_attention_that_scrambles_is_a_fault(cli, monkeypatch):
    attend = F.scaled_dot_product_attention
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda q, k, v: attend(q, k, v.roll(1, dims=2)))
    monkeypatch.setattr(st.Pipeline, "sample", lambda *_: torch.zeros(32, 64))  # the runs need not be waited for
    code, report, _ = cli(*TRIAL)
    assert (code, report.count("FAULT: differs")) == (1, 4), report
    assert "FAULT with the gate off: The latent is empty" in report


def test_rounding_is_no_fault_and_a_fault_shows_in_its_own_network(mini, device):
    pipeline, conditioning = st.Pipeline.load("mini", device, torch.bfloat16), mini.condition(BLOCKS, None, Framing())
    pipeline.decoder.proj_out.bias.fill_(torch.nan)
    found = list(agreements(pipeline, conditioning))
    assert [each.subject for each in found if not each.holds] == ["decoder"]
    assert all(1e-4 < each.error < each.limit / 3 for each in found if each.holds), found


def test_nothing_is_downloaded_unasked(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(HubFile, "cached", lambda _: None)
    monkeypatch.delattr(HubFile, "download")
    assert_refused(cli("doctor", "--weights"), "flow.pt (2.5 GB)", "dinov2-giant.safetensors (4.5 GB)", "--download")
    assert_refused(cli(*TRIAL), "dinov2-small.safetensors (88 MB)")
    assert_refused(cli("doctor", "--download"), "Add --weights")
    assert located("partpacker", [tmp_path], may_download=True) == "partpacker"


def test_the_trial_finds_weights_in_comfyuis_folders(tmp_path):
    for folder, name, file in (("diffusion_models", "flow.pt", weights.MINI_FLOW), ("vae", "vae.pt", weights.MINI_VAE)):
        (tmp_path / folder).mkdir()
        torch.save(load_file(file), tmp_path / folder / name)
    assert located("partpacker", [tmp_path / "vae", tmp_path], may_download=True) == str(tmp_path)


@pytest.mark.parametrize("place", ["ada/models", "drive/ada/models", "mnt/Users/Ada Byron/models"])
def test_the_report_names_no_user(cli, monkeypatch, tmp_path, place):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "ada")
    monkeypatch.setattr(HubFile, "cached", lambda _: None)
    (tmp_path / place).mkdir(parents=True)
    (tmp_path / place / "flow.pt").write_text("<html>")
    report = cli("doctor", tmp_path / place)[1]
    assert ("models/flow.pt" in report, re.search(r"\bada\b", report, re.IGNORECASE)) == (True, None)


@pytest.mark.parametrize("place", ["ada/models", "drive/ada", "drive/ada_weights"])
def test_a_refused_trial_names_no_user(cli, monkeypatch, tmp_path, place):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "ada")
    (tmp_path / place).mkdir(parents=True)
    errors = cli("doctor", "--weights", "--model", tmp_path / place)[2]
    assert ("has no flow.pt" in errors, "/ada" in errors) == (True, False)


def test_a_folders_name_is_no_fault(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(HubFile, "cached", lambda _: None)
    (tmp_path / "DEFAULT").mkdir()
    torch.save(load_file(weights.MINI_VAE), tmp_path / "DEFAULT/vae.pt")
    code, report, _ = cli("doctor", tmp_path / "DEFAULT")
    assert (code, "DEFAULT/vae.pt: sound" in report) == (0, True)
