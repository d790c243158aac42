"""Colours, the score, the best of several, crops and names, through the commands and the pipeline."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from checks import BLOCKS, QUICK, SMALL, assert_refused, assert_valid_glb, manifest
from PIL import Image
from setting_cases import EXTRA_CHANGES, as_options, write_photographed

import st_core as st
from st_core import matcher
from st_core.choosing import candidate_recipes
from st_core.matching import siglip
from st_core.settings import Choosing, Colouring, Cropping, Dressing, Naming, Scoring


@pytest.fixture(autouse=True)
def loaded_once(mini, monkeypatch):
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A grey GLB, and a picture of it in colour."""
    return write_photographed(tmp_path_factory.mktemp("my secret folder"))


@pytest.fixture(scope="module")
def matched(pair, mini):
    """The GLB with its camera, which later commands need not fit again."""
    return mini.matcher.matched(st.load_scene(pair.glb), pair.picture).save(pair.glb.with_name("matched.glb"))


@pytest.fixture
def fits(monkeypatch):
    calls, fit = [], matcher.match_picture
    monkeypatch.setattr(matcher, "match_picture", lambda *given: calls.append(1) or fit(*given))
    return calls


def test_every_setting_has_a_case():
    groups = (Choosing, Colouring, Cropping, Dressing, Naming, Scoring)
    assert EXTRA_CHANGES.keys() == {name for group in groups for name in group.specs()}


def test_any_glb_gets_its_pictures_camera_and_colours(cli, pair, tmp_path):
    code, printed, _ = cli("colour", pair.glb, pair.picture, "--out", tmp_path / "out", "--faces", 900, "--size", 4)
    record, scene = manifest(tmp_path / "out"), st.load_scene(tmp_path / "out/scene.glb")
    assert (code, printed.count("% seen"), scene.is_poor_match) == (0, len(scene.parts), False)
    assert_valid_glb(tmp_path / "out/scene.glb")
    angles = [record["camera"][name] for name in ("azimuth", "elevation")]
    assert angles == pytest.approx([pair.camera.azimuth, pair.camera.elevation], abs=4)
    assert (record["score"], scene.face_count <= 900) == (scene.score, True)
    picture = np.asarray(Image.open(pair.picture))
    view = st.render(scene, st.Rendering(max(picture.shape), view="camera"))
    assert (view.pixels.argmax(axis=2) == picture.argmax(axis=2))[view.parts >= 0].mean() > 0.9
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "out").rglob("*.*"))


def test_a_shared_scene_does_not_hold_the_rest_of_the_photo(pair, mini, matched):
    """The foreground is cut out by a mask, and what surrounds it is magenta."""
    pixels = np.array(Image.open(pair.picture))
    mask = pixels.min(axis=2) < 250
    pixels[~mask] = (255, 0, 255)
    scene = matcher.coloured(st.load_scene(matched), st.prepare_image(pixels, mask), Colouring())
    for part in scene.parts:
        (material,) = part.paint.materials
        texels = material.textures["baseColorTexture"].bitmap.pixels[..., :3].astype(int)
        assert not (np.abs(texels - (255, 0, 255)).max(axis=2) < 60).any()


def test_a_camera_is_kept_only_for_its_own_picture_and_a_poor_match_is_flat(cli, pair, matched, tmp_path, fits):
    assert cli("colour", matched, pair.picture, "--out", tmp_path / "same", "--formats")[0] == 0
    assert not fits
    noise = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    Image.fromarray(noise).resize((300, 200)).save(tmp_path / "noise.png")
    printed = cli("colour", matched, tmp_path / "noise.png", "--out", tmp_path / "other", "--formats")[1]
    scene = st.load_scene(tmp_path / "other/scene.glb")
    assert (len(fits), "poor match" in printed, scene.is_poor_match) == (1, True, True)
    assert not any(part.is_painted for part in scene.parts)
    assert len(scene.merge(0, 1).parts[0].look.materials) == 2


@pytest.mark.parametrize("name", [*Colouring.specs(), *Cropping.specs()])
def test_a_setting_changes_what_is_written(cli, pair, matched, tmp_path, name):
    command, file = ("colour", "parts/crate.glb") if name in Colouring.specs() else ("crops", "crate.png")
    for out, options in (("before", []), ("after", as_options({name: EXTRA_CHANGES[name]}))):
        assert cli(command, matched, pair.picture, "--out", tmp_path / out, *options)[0] == 0
    assert (tmp_path / "before" / file).read_bytes() != (tmp_path / "after" / file).read_bytes()


def test_crops_show_their_parts(cli, pair, matched, tmp_path, mini):
    assert cli("crops", matched, pair.picture, "--out", tmp_path / "out", "--parts", "1, ball")[0] == 0
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["ball.png", "crate.png", "masks"]
    for name, crop in mini.matcher.crops(st.load_scene(matched), pair.picture, "crate", 2).items():
        assert np.array_equal(Image.open(tmp_path / f"out/{name}.png"), crop.pixels)
        assert np.array_equal(Image.open(tmp_path / f"out/masks/{name}.png"), crop.mask)
        assert np.median(crop.pixels[crop.mask > 128], axis=0).argmax() == np.argmax(pair.colours[name])


def test_generate_colours_by_default_and_a_plain_scene_is_other_work(cli, tmp_path, fits):
    command = ("generate", BLOCKS, "--out", tmp_path, *SMALL, "--formats")
    assert ("score" in cli(*command, "--no-colour")[1], fits) == (False, [])
    assert "blocks_2: " in (printed := cli(*command)[1])
    assert ("score" in printed, "blocks_2: done before" in cli(*command)[1], fits) == (True, True, [1])
    plain, coloured = (st.load_scene(tmp_path / name / "scene.glb") for name in ("blocks", "blocks_2"))
    assert (plain.camera, plain.score, any(part.is_painted for part in plain.parts)) == (None, None, False)
    assert (coloured.camera.width, all(part.is_painted for part in coloured.parts)) == (Image.open(BLOCKS).width, True)


def test_best_of_keeps_the_best_and_records_its_own_seed_and_gate(cli, mini, tmp_path):
    options = as_options({name: EXTRA_CHANGES[name] for name in Choosing.specs()})
    assert cli("generate", BLOCKS, "--out", tmp_path, *QUICK, "--seed", 5, *options, "--formats")[0] == 0
    record = manifest(tmp_path / "blocks")
    candidates = record["settings"]["candidates"]
    assert [(each["seed"], each["gate"]) for each in candidates] == [(5, True), (1005, False)]
    best = max(candidates, key=lambda each: each["score"])
    assert (record["seed"], record["settings"]["stages"]["gate"], record["score"]) == tuple(
        best[key] for key in ("seed", "gate", "score")
    )
    alone = mini.generate(BLOCKS, seed=best["seed"], gate=best["gate"], steps=4, resolution=24)
    assert [part["volume"] for part in record["parts"]] == pytest.approx([part.volume for part in alone.parts])
    assert record["sizes"]["candidates.png"] == (tmp_path / "blocks/candidates.png").stat().st_size > 10_000


def test_neighbouring_seeds_share_no_candidates_and_the_last_seed_has_some():
    recipes = [each for seed in (0, 1, 2**64 - 1) for each in candidate_recipes(st.Recipe.of(seed=seed), Choosing(4))]
    assert len(set(recipes)) == 12
    assert all(recipe.stages.gate for recipe in recipes)


def test_the_best_need_not_be_first_and_a_failed_candidate_is_passed_over(mini, matched, pair, monkeypatch):
    def made(_, conditioning, recipe, progress):
        if recipe.sampling.seed % 1000 == 1 or recipe.sampling.seed == 0:
            raise st.SceneError("Both volumes are empty.")
        return lambda: replace(st.load_scene(matched), score=[0.3, 0.6, 0.4][recipe.sampling.seed // 1000 - 1])

    monkeypatch.setattr(st.Pipeline, "begin", made)
    monkeypatch.setattr(st.Matcher, "matched", lambda _, scene, picture: scene)
    scene = mini.generate(pair.picture, best_of=4, colour=True, paint="vertex colours")
    assert (scene.score, len(scene.settings["candidates"]), scene.parts[0].paint.colours is None) == (0.6, 3, False)
    with pytest.raises(st.SceneError, match="empty"):
        mini.generate(BLOCKS, best_of=2, seed=1)


@pytest.mark.parametrize("options", ["--no-colour --paint flat", "--candidates mixed", "--best-of 0"])
def test_options_that_would_do_nothing_are_refused(cli, tmp_path, options):
    assert_refused(cli("generate", BLOCKS, "--out", tmp_path, *SMALL, *options.split()), options.split()[-2])


def test_ablate_scores_each_run_also_after_one_without_scores(cli, tmp_path, fits):
    def score(*options):
        heading, _, row = cli("ablate", BLOCKS, "--out", tmp_path, *SMALL, "--rows", "a.3", *options)[1].splitlines()
        return dict(zip(heading.split(" | "), row.split(" | "), strict=True))["Score"]

    assert score(*as_options({"score": EXTRA_CHANGES["score"]})) == "-"
    assert 0 < float(score()) == float(score()) < 1
    assert fits == [1]


def test_metrics_compares_systems_on_the_pictures_that_all_have(cli, pair, tmp_path):
    for folder in ("pictures", "ours/yard", "theirs"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("yard", "other"):
        shutil.copy(pair.picture, tmp_path / f"pictures/{name}.png")
    shutil.copy(pair.glb, tmp_path / "ours/yard/scene.glb")
    st.load_scene(pair.glb).keep("ball").save(tmp_path / "theirs/yard.glb")
    (tmp_path / "theirs/other.glb").write_text("no")
    command = ("metrics", tmp_path / "ours", tmp_path / "theirs", "--pictures", tmp_path / "pictures")
    scores, means, faults = cli(*command)[1].split("\n\n")
    name, ours, theirs = scores.splitlines()[2].strip("| ").split(" | ")
    assert (name, float(ours) > float(theirs) + 0.1) == ("yard.png", True)
    assert [row.split(" | ")[1] for row in means.splitlines()[2:]] == [ours, theirs]
    assert ("on 1 shared" in means, "other.glb is not a GLB" in faults) == (True, True)
    assert_refused(cli("metrics", tmp_path / "pictures", *command[3:]), "no scene that is named after a picture")


def test_edit_names_parts_from_a_word_list_and_typed_names_win(cli, matched, tmp_path):
    (tmp_path / "words.txt").write_bytes("\ufeffball\r\nbox\r\n".encode())
    options = ("--words", tmp_path / "words.txt", *as_options({"certainty": EXTRA_CHANGES["certainty"]}))
    unnamed = st.load_scene(matched).rename({"ball": "x"}).save(tmp_path / "unnamed.glb")
    edits = ("--keep", "ground,x", "--rename", "ground", "ball", "--siglip", siglip.siglip_folder())
    assert cli("edit", unnamed, "--out", tmp_path / "out", *edits, *options, "--formats")[0] == 0
    record = manifest(tmp_path / "out")
    assert ([part["name"] for part in record["parts"]], record["settings"]["naming"]) == (
        ["ball", "ball_2"],
        {"certainty": 0},
    )


def test_naming_is_refused_before_any_work(cli, tmp_path, monkeypatch):
    command = ("generate", BLOCKS, "--out", tmp_path / "out", *QUICK)
    assert_refused(cli(*command, "--words", tmp_path / "absent.txt"), "absent.txt")
    assert_refused(cli(*command, "--siglip", tmp_path / "absent"), "no folder")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert_refused(cli(*command, "--name-parts"), "pip install transformers")
    assert not (tmp_path / "out").exists()
