"""Redoing parts: with latents written by hand, for whatever a model might do, and with the mini model itself."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
from checks import BLOCKS, ROOT, assert_refused, assert_solid, manifest, solid
from shapes import block
from torch.nn import functional as F

import st_core as st
from st_core.geometry.colours import to_bytes
from st_core.partpacker.layers import torch_attention
from st_core.partpacker.vae import Decoder, DecoderConfig
from st_core.record import picture_digest
from st_core.redoing import volumes
from st_core.redoing.attempt import Attempt
from st_core.redoing.origins import as_coloured, own_picture
from st_core.redoing.settling import settled
from st_core.redoing.tether import tether
from st_core.settings import Rendering, Sampling
from st_core.settings.redoing import Redoing
from st_core.weights import EXAMPLE_PICTURES
from training.redoing import iou
from training.scenes import BALL, BOX, CYLINDER, FLOOR, SLAB, Primitive


def standing(kind, x, y, half=0.18, height=None):
    return Primitive(kind, (x, y, FLOOR + (height or half)), (half, half, height or half))


CRATE, BALL_A, DRUM = standing(BOX, 0, -0.5), standing(BALL, 0.5, 0), standing(CYLINDER, 0, 0.05)
LAYOUT = [SLAB] * 8 + [BALL_A] * 8 + [CRATE] * 8 + [DRUM] * 8


def latent_of(primitives):
    return F.pad(torch.tensor([primitive.token() for primitive in primitives]), (0, 54))


def nearest(scene, primitive):
    return min(scene.parts, key=lambda p: np.linalg.norm(p.bounds.mean(axis=0)[[2, 0, 1]] - primitive.centre))


@pytest.fixture(scope="module")
def toy(mini):
    scene = mini.scene_from_latent(latent_of(LAYOUT), st.Recipe.of(resolution=32))
    named = {"ground": SLAB, "ball": BALL_A, "crate": CRATE, "drum": DRUM}
    return scene.rename({nearest(scene, primitive).name: name for name, primitive in named.items()})


@pytest.fixture
def redone(mini):
    """Redoes parts with a stand-in for sampling, which deals those primitives out to all tokens, held or not."""

    def run(scene, names, *primitives):
        def resample(seed, start, mask, correction):
            run.freed = [LAYOUT[index] for index in mask.nonzero()[:, 0]]
            return latent_of(primitives).repeat(32, 1)[:32]

        decoder, settings = (mini.decoder, torch.device("cpu"), torch.float32), (Sampling(), Redoing())
        attempt, picture = Attempt(scene, *names.split()), st.prepare_image(BLOCKS)
        return attempt.run(lambda: decoder, torch_attention, resample, picture, settings)

    return run


def assert_only_changed(before, after, *names):
    assert [p.name for p in after.parts] == [p.name for p in before.parts]
    assert [a is b for a, b in zip(after.parts, before.parts, strict=True)] == [
        p.name not in names for p in after.parts
    ]
    for new in after.select(*names):
        assert_solid(st.Part("bare", new.vertices, new.faces).mesh)
        assert all((solid(new) ^ solid(p)).volume() < 1e-3 * new.volume for p in after.parts if p is not new)


def test_the_new_object_takes_the_old_ones_place_after_any_edits(toy, redone, tmp_path):
    edited = toy.tidied().moved("drum", x=0.4, z=-0.5, scale=0.8).placed(6).simplified(1500).labelled("drum", mass=3)
    scene = st.load_scene(edited.rename({"drum": "bin"}).export(tmp_path / "scene", []) / "scene.glb")
    result = redone(scene, "bin", standing(CYLINDER, 0, 0.05, height=0.27))
    assert redone.freed == [DRUM] * 8
    assert_only_changed(scene, result, "bin")
    old, new = scene.part("bin"), result.part("bin")
    np.testing.assert_allclose(new.size / old.size, [1, 1.5, 1], atol=0.12)
    np.testing.assert_allclose(new.pivot, old.pivot, atol=0.08)
    assert (new.labels, new.colour, len(new.faces) <= len(old.faces)) == (old.labels, old.colour, True)
    assert np.array_equal(result.latent.tokens[:24], scene.latent.tokens[:24])
    again = redone(result, "bin", DRUM)
    np.testing.assert_allclose(again.part("bin").bounds, old.bounds, atol=0.08)
    assert [(entry["parts"], entry["tokens"]) for entry in again.settings["redone"]] == [(["bin"], 8)] * 2


@pytest.mark.parametrize(
    "grown", [standing(BOX, 0.2, 0.05, 0.25), standing(BOX, 0, -0.12, 0.26)], ids=["cuts", "fuses"]
)
def test_it_gives_way_to_a_neighbour_in_either_volume(toy, redone, grown):
    result = redone(toy, "drum", grown)
    assert_only_changed(toy, result, "drum")
    assert result.part("drum").volume == pytest.approx(8 * np.prod(grown.half_size), rel=0.25)
    assert result.part("drum").bounds[0, 0] > -0.45  # nothing of the crate, in the same volume, came along


@pytest.mark.parametrize("strayed", [CRATE, BALL_A, standing(BOX, -0.6, 0.6)], ids=["joins", "doubles", "elsewhere"])
def test_a_try_that_makes_nothing_there_is_refused(toy, redone, strayed):
    with pytest.raises(st.SceneError, match="nothing in the place of 'drum'"):
        redone(toy, "drum", strayed)


def test_what_was_dropped_or_strays_elsewhere_stays_out(toy, redone):
    scene = toy.drop("crate")
    assert_only_changed(scene, redone(scene, "drum", DRUM, CRATE, standing(BALL, -0.6, 0.6)), "drum")


def test_two_parts_that_come_back_as_one_object_are_one_part(toy, redone):
    both = redone(toy, "drum ball", standing(BOX, 0.28, 0, 0.29))
    assert set(redone.freed) == {DRUM, BALL_A}
    assert len(both.parts) == 3
    assert both.dropped[-1].reason == "redone as one with another part"


def test_a_fused_pair_that_comes_apart_gives_two_parts(mini, redone):
    fused = mini.scene_from_latent(
        latent_of([SLAB] * 16 + [CRATE, standing(BOX, 0, -0.2)] * 8), st.Recipe.of(resolution=32)
    )
    result = redone(fused, "part_001", standing(BOX, 0, -0.58, 0.15), standing(BOX, 0, -0.12, 0.15))
    assert [part.name for part in result.parts] == ["part_000", "part_001", "part_001_2"]
    assert result.latent.moves.keys() == {"part_000", "part_001", "part_001_2"}


def test_what_the_latent_did_not_make_is_refused(toy, redone):
    shifted = toy.with_parts(part.moved(np.array([0, 0.3, 0])) for part in toy.parts)
    cases = {
        "has no latent": st.load_scene(ROOT / "tests/releases/0.1.0/scene/scene.glb"),
        "it was replaced": toy.with_mesh(1, block((0, 0, 0), (1, 1, 1))),
        "changed by other means": shifted,
    }
    for words, scene in cases.items():
        with pytest.raises(st.SceneError, match=words):
            redone(scene, "1", DRUM)
    with pytest.raises(st.SceneError, match="NaN"):
        redone(toy, "drum", standing(BOX, float("nan"), 0))


def test_the_tether_only_takes_back_what_strays(mini):
    start, free = latent_of(LAYOUT), torch.arange(32) >= 24
    guess = latent_of([*LAYOUT[:24], *[standing(CYLINDER, 0.05, 0.1)] * 4, *[CRATE] * 4])[None]
    with torch.no_grad():
        correct = tether(mini.decoder, start, free)
    assert torch.equal(correct(guess, 0.8)[0], torch.cat([guess[0, :28], start[28:]]))
    assert torch.equal(correct(guess, 0.3), guess)


def test_attention_is_the_same_in_blocks(monkeypatch):
    torch.manual_seed(0)
    seen, points = [], np.random.default_rng(0).uniform(-1, 1, (300, 3))

    def attention(q, k, v, heads):
        seen.append(q.shape[1] * k.shape[1] * heads)
        return torch_attention(q, k, v, heads)

    with torch.no_grad():
        volume = volumes.Volume(Decoder(DecoderConfig(width=64, depth=0)), torch.randn(4096, 64), attention)
        whole = volume.peaks(points)
        assert max(seen) <= volumes.MOST_SCORES < len(points) * 4096 * 16
        monkeypatch.setattr(volumes, "MOST_SCORES", 1 << 21)
        np.testing.assert_allclose(volume.peaks(points), whole, rtol=1e-4)


@pytest.fixture(scope="module")
def made(mini):
    return mini.generate(BLOCKS, steps=10, resolution=32, colour=True, texture_size=256).placed(4)


def test_the_mini_model_makes_the_object_again_in_its_colours(mini, made):
    old = made.parts[1]
    first, second = (st.redo(mini, made, 1, picture=BLOCKS, seed=seed) for seed in (0, 1))
    assert_only_changed(made, first, old.name)
    in_box = [scene.transformed(np.linalg.inv(made.latent.frame)).parts[1] for scene in (made, first, second)]
    assert 0.6 < iou(in_box[0], in_box[1]) < 1
    assert 0.6 < iou(in_box[1], in_box[2]) < 1
    assert first.parts[1].is_painted
    np.testing.assert_allclose(first.parts[1].colour, old.colour, atol=20)
    assert first.settings["redone"][0].items() >= {"seed": 0, "steps": 10, "denoise": 1}.items()


def test_a_wrong_picture_weights_or_setting_is_refused(mini, made):
    other = replace(mini, weights={"digest": "other"})
    with pytest.raises(st.SceneError, match="not the weights"):
        st.redo(other, made, 1, picture=BLOCKS)
    cases = {
        "not the picture": {"picture": EXAMPLE_PICTURES["trio"]},
        "Give the picture": {},
        "no setting 'resolution'": {"resolution": 64},
        "denoise must be": {"denoise": 0},
    }
    for words, options in cases.items():
        with pytest.raises(st.SceneError, match=words):
            st.redo(mini, made, 1, **options)


def test_the_command_needs_only_the_folder_and_keeps_the_other_files(mini, cli, tmp_path, monkeypatch):
    models = []
    monkeypatch.setattr(st.Pipeline, "load", lambda model, _: models.append(model) or mini)
    cli("generate", BLOCKS, "--out", tmp_path, "--model", "mini", "--steps", 10, "--resolution", 32, "--formats")
    cli("edit", tmp_path / "blocks", "--out", tmp_path / "a", "--size", 3, "--turn", 2, 15, "--formats", "glb")
    for source, out in ("ab", "bc"):
        code, output, _ = cli("redo", tmp_path / source, 1, "--out", tmp_path / out, "--formats", "glb")
        assert (code, models[-1], "Redone from" in output) == (0, "mini", True)
        files = [part["file"] for part in manifest(tmp_path / source)["parts"]]
        changed = [f for f in files if (tmp_path / source / f).read_bytes() != (tmp_path / out / f).read_bytes()]
        assert changed == files[1:2]

    scene = st.load_scene(tmp_path / "c/scene.glb")
    assert scene.parts[1].is_painted
    rebuilt, original = own_picture(scene, tmp_path / "c/picture.png").original, st.prepare_image(BLOCKS).original
    assert np.abs(rebuilt.astype(int) - original)[rebuilt[..., 3] == 255].mean() < 1
    assert_refused(cli("redo", tmp_path / "c", "sofa", "--out", tmp_path / "d"), "no part 'sofa'")
    (tmp_path / "c/latent.safetensors").unlink()
    assert_refused(cli("redo", tmp_path / "c", 1, "--out", tmp_path / "d"), "latent.safetensors")
    assert (len(models), (tmp_path / "d").exists()) == (3, False)


@pytest.mark.parametrize("edit", ["dropped", "replaced"])
def test_what_was_split_off_and_is_gone_does_not_come_back(mini, redone, edit):
    stool, grown = standing(BOX, 0, -0.24, 0.12), standing(BOX, 0, -0.53, 0.2)
    fused = mini.scene_from_latent(latent_of([SLAB] * 16 + [CRATE] * 8 + [stool] * 8), st.Recipe.of(resolution=32))
    scene = fused.split("part_001", st.Plane("x", 0.64))
    assert scene.part(1).bounds[1, 0] == pytest.approx(-0.32, abs=0.05)
    pebble = block((0, 0, 0), (1, 0.1, 0.1))
    scene = scene.drop(2) if edit == "dropped" else scene.with_mesh(2, pebble).moved(2, x=0.6)
    result = redone(scene, "part_001", grown, stool, grown)
    assert_only_changed(scene, result, "part_001")
    np.testing.assert_allclose(result.part(1).bounds[:, 0], [-0.73, -0.33], atol=0.05)


def test_a_dropped_parts_tokens_are_held(toy, redone):
    redone(toy.keep("drum"), "drum", DRUM)
    assert redone.freed == [DRUM] * 8


def test_a_dropped_part_leaves_no_colours_on_what_it_hid(made):
    def upper_colours(scene, absent):
        in_box = under.transformed(np.linalg.inv(made.latent.frame))
        result = settled(
            scene, scene.latent, {under: [in_box.reshaped(in_box.vertices, in_box.faces)]}, picture, absent
        )
        return st.render(result.keep(under.name), Rendering(64, elevation=80)).pixels[28:36, 28:36].mean(axis=(0, 1))

    picture, top = (
        st.prepare_image(BLOCKS),
        max(made.parts, key=lambda part: part.colour[0] + part.colour[2] - 2 * part.colour[1]),
    )
    under = min((p for p in made.parts[1:] if p is not top), key=lambda p: np.linalg.norm((p.pivot - top.pivot)[::2]))
    hidden = upper_colours(made.drop(top.name), [top.transformed(np.linalg.inv(made.latent.frame))])
    np.testing.assert_allclose(hidden, upper_colours(made, []), atol=10)
    assert np.abs(hidden - upper_colours(made.drop(top.name), [])).max() > 40


def test_a_photos_prepared_picture_colours_as_the_photo_does(made):
    photo = st.prepare_image(np.random.default_rng(0).integers(0, 200, (300, 450, 3), np.uint8))
    digest, frame = picture_digest(photo.pixels), list(astuple(photo.frame))
    scene = made.noting(picture_digest=digest, matching={"picture_digest": digest, "frame": frame})
    again = own_picture(scene, to_bytes(photo.pixels.numpy()))
    assert again.frame != photo.frame  # it prepares to itself, and so passes for the original
    assert as_coloured(scene, again).frame == photo.frame
    assert as_coloured(scene, photo) is photo
    assert as_coloured(made, photo) is None
