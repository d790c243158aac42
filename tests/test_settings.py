"""Each setting reaches the result, and the record holds those that did."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from checks import BLOCKS, manifest
from offering import offer
from setting_cases import CHANGES, PAINTS, VOLUMES, before_and_after, write_pictures
from shapes import FIELDS

import st_core as st
from st_core.batch import Masks
from st_core.image.reading import read_mask
from st_core.partpacker.vae import Decoder
from st_core.settings import Decoding, Framing, Probing

FILES = ("mask", *PAINTS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_pictures(folder := tmp_path_factory.mktemp("pictures"))
    return folder


@pytest.fixture
def decoded(monkeypatch):
    """The tokens of each volume that is decoded. Known solids come out, whatever the model has learnt."""
    tokens = []
    monkeypatch.setattr(Decoder, "field", lambda _, own, *__: tokens.append(own) or FIELDS[VOLUMES[len(tokens) % 2]])
    return tokens


def differ(first, second):
    return first.shape != second.shape or not torch.allclose(first, second, atol=1e-6, rtol=0)


def test_every_setting_has_a_case():
    assert CHANGES.keys() == {*st.Recipe.specs(), *FILES}
    assert len(vars(Masks())) == len(FILES)


@pytest.mark.parametrize("name", CHANGES)
def test_a_setting_changes_the_result(name, mini, cli, folder, decoded, monkeypatch, tmp_path):
    """Through `generate`; only the command takes paint."""
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)
    if name == "precision":
        offer(monkeypatch, tmp_path)
    monkeypatch.setattr(mini.decoder, "config", replace(mini.decoder.config, resolution=30))

    def generate(settings, out):
        if settings.keys() & set(PAINTS):
            values = {key: folder / value if key in FILES else value for key, value in settings.items()}
            options = [word for key, value in values.items() for word in (f"--{key.replace('_', '-')}", value)]
            cli(
                "generate",
                folder / "picture.png",
                "--out",
                out,
                "--model",
                "mini",
                "--no-colour",
                "--formats",
                *options,
            )
            return st.load_scene(out / "picture/scene.glb")
        mask = read_mask(folder / settings.pop("mask")) if "mask" in settings else None
        return mini.generate(folder / "picture.png", mask, **settings)

    before, after = (generate(settings, tmp_path / str(i)) for i, settings in enumerate(before_and_after(name)))
    shapes_the_parts = name == "separate" or name in Decoding.specs()
    if shapes_the_parts:
        assert [part.volume for part in before.parts] != [part.volume for part in after.parts]
    if name == "preset" or not shapes_the_parts:
        assert differ(torch.cat(decoded[:2]), torch.cat(decoded[2:]))


@pytest.mark.parametrize("volume", [0, 1])
def test_each_paint_goes_to_its_own_volume(volume, cli, mini, folder, decoded, monkeypatch, tmp_path):
    trace, sample = st.Trace(mini.dit.config.heads), st.Pipeline.sample
    monkeypatch.setattr(st.Pipeline, "sample", lambda *given: sample(*given, observer=trace))
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)
    options = ("--steps", 1, "--resolution", 16, "--no-colour", f"--paint-{'ab'[volume]}", folder / "paint.png")
    cli("generate", folder / "picture.png", "--out", tmp_path, "--model", "mini", *options)
    side = mini.dit.config.patches_a_side
    assert (trace.at(0, 0).plan[0].argmax(dim=0).view(side, side)[side // 4 : -side // 4, side // 4] == volume).all()
    assert manifest(tmp_path / "picture")["settings"]["gating"]["painted"] == ["AB"[volume]]


PROBING = {"groups": 3, "debias": False, "pairing": "index", "tau": 1.0, "delta": 1.0}


@pytest.mark.parametrize("name", Probing.specs())
def test_a_setting_of_the_probe_changes_its_groups(name):
    latent = torch.randn(600, 6, generator=torch.Generator().manual_seed(0))
    latent[:, 0] = 9 * latent[:, 0].sign() + 0.1 * latent[:, 0]
    assert differ(st.regroup(latent).labels, st.regroup(latent, Probing(**{name: PROBING[name]})).labels)


@pytest.fixture(scope="module")
def record(mini):
    conditioning = mini.condition(BLOCKS, None, Framing())
    return lambda **settings: mini.record(conditioning, st.Recipe.of(**settings)).values()


@pytest.mark.parametrize(
    "idle", [{"gate": False}, {"strength": 0}, {"residual": 1}, {"layers_to": 0}, {"sigma_max": 0.01, "steps": 2}]
)
def test_a_gate_that_did_nothing_is_not_recorded(record, idle):
    made = record(**{"residual": 0.25, "foreground_only": True} | idle)
    assert (made["stages"], made.keys() & {"gating", "edge_detection"}) == ({"gate": False}, set())


@pytest.mark.parametrize("idle", [{"edges": False}, {"edge_weight": 0}])
def test_edge_settings_are_recorded_only_with_edges(record, idle):
    with_edges, without = record(), record(**idle)
    assert with_edges["gating"].keys() - without["gating"].keys() == {"edge_weight", "edge_sensitivity", "anneal"}
    assert ("edge_detection" in with_edges, "edge_detection" in without) == (True, False)


def test_nor_are_thresholds_without_canny_or_paint_strength_without_paint(record):
    made = record(detector="sobel", paint_strength=5)
    assert (made["edge_detection"], "paint_strength" in made["gating"]) == ({"detector": "sobel"}, False)


@pytest.mark.parametrize("unplanned", [{"strength": 0}, {"residual": 1}, {"layers_to": 0}])
def test_paint_without_a_plan_is_recorded_alone_if_it_acts(mini, unplanned):
    plain = mini.condition(BLOCKS, None, Framing())
    painted = replace(plain, paint_b=plain.picture.mask)
    firm, faint = (mini.record(painted, st.Recipe.of(**unplanned, paint_strength=s)).values() for s in (2, 0.3))
    assert firm["gating"] == {"strength": 0, "paint_strength": 2, "sigma_min": 0, "sigma_max": 1, "painted": ["B"]}
    assert (firm["stages"]["edges"], faint["stages"]) == (False, {"gate": False})


def test_what_the_pipeline_did_not_see_is_not_recorded(mini, decoded):
    conditioning = mini.encode(st.prepare_image(BLOCKS, framing=Framing(backdrop="keep")))
    recipe = st.Recipe.of(steps=1, resolution=16)
    assert "framing" not in mini.scene(conditioning, recipe).settings
    assert "sampling" not in mini.scene_from_latent(mini.sample(conditioning, recipe.changed(seed=5)), recipe).settings


def test_numpy_numbers_are_settings_like_any_other(mini, decoded, tmp_path):
    plain = {"seed": 3, "steps": 2, "cfg": 1.5, "resolution": 16, "strength": 2, "split": False, "contrast": "zscore"}
    numpy = {name: np.array([value])[0] for name, value in plain.items()} | {"cfg": np.float32(1.5)}
    scene = mini.generate(BLOCKS, **numpy)
    assert json.dumps(dict(scene.settings)) == json.dumps(dict(mini.generate(BLOCKS, **plain).settings))
    finished = scene.simplified(np.int32(500), np.int8(20)).placed(np.float32(2))
    assert manifest(finished.export(tmp_path / "scene", []))["settings"]["placing"]["size"] == 2
    for bad in ({"seed": np.float32(1.5)}, {"cfg": np.float32("nan")}, {"contrast": np.array(["soft", "soft"])}):
        with pytest.raises(st.SceneError, match=f"{next(iter(bad))} must be"):
            st.Recipe.of(**bad)
