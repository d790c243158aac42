"""Splitting, moving and recolouring parts, selecting by kind, and the same through `edit`."""

from dataclasses import replace

import furnished
import numpy as np
import pytest
import trimesh
from checks import ROOT, assert_refused, assert_solid, assert_valid_glb, manifest
from PIL import Image
from shapes import block, scene_of, sphere, textured, yard
from test_docs import blocks

import st_core as st
from st_core.geometry.materials import Material
from st_core.geometry.paint import Paint
from st_core.selection import join_names, selected, split_names

CAMERA = st.Camera(320, 240, (0, 0.3, 0), 6, 3, 20, 25)


def names(scene):
    return [part.name for part in scene.parts]


def fused():
    """A ball that has grown into a crate, on a floor; and the same before it did."""
    apart = scene_of(
        floor=block((0, -0.05, 0), (3, 0.1, 3)),
        crate=block((-0.3, 0.3, 0), (0.6, 0.6, 0.6)),
        ball=sphere((0.28, 0.3, 0), 0.3),
    )
    return replace(apart.merge("crate", "ball"), camera=CAMERA), apart


def mask_of(scene, name):
    return st.render(scene, st.Rendering(320), CAMERA).parts == names(scene).index(name)


def assert_parted(scene, apart):
    assert names(scene) == ["floor", "crate", "crate_2"]
    for piece, true in zip(scene.parts[1:], apart.separated().parts[1:], strict=True):
        assert_solid(piece.mesh)
        assert piece.volume == pytest.approx(true.volume, rel=0.03)
        assert piece.bounds == pytest.approx(true.bounds, abs=0.03)  # a voxel is 0.024


def test_splitting_at_the_neck():
    scene, apart = fused()
    split = scene.labelled("crate", mass=10).split("crate")
    assert_parted(split, apart)
    assert sum(part.volume for part in split.parts) == pytest.approx(sum(part.volume for part in scene.parts))
    assert sum(part.labels.density * part.volume for part in split.parts[1:]) == pytest.approx(10)
    assert split.part("crate").colour != split.part("crate_2").colour


@pytest.mark.parametrize("turn", [0, 25])
def test_a_wide_neck_is_found_at_any_angle(turn):
    barrel = trimesh.creation.cylinder(0.2, segment=[(0.395, 0, 0), (0.395, 0.6, 0)])
    scene = scene_of(crate=block((0, 0.225, 0), (0.45, 0.45, 0.45)), barrel=barrel)
    split = scene.merge(0, 1).moved(0, turn=turn).split(0)
    assert [part.volume for part in split.parts] == pytest.approx([part.volume for part in scene.parts], rel=0.08)


def test_a_long_neck_is_cut_along_its_length():
    bar = trimesh.creation.cylinder(0.05, segment=[(-0.6, 0, 0), (0.6, 0, 0)])
    split = scene_of(a=sphere((-0.6, 0, 0), 0.3), b=sphere((0.6, 0, 0), 0.2), bar=bar).merge(0, 1, 2).split(0)
    assert [part.size[1] for part in split.parts] == pytest.approx([0.6, 0.4])


def test_a_chair_comes_off_its_table_and_a_table_has_no_neck():
    parts = {part.name: part for part in furnished.parts(furnished.room(False), 0.7)}
    table, chair = parts["table"], parts["chair_0"].moved(np.array([0, 0, 0.16]))
    split = st.Scene([table, chair]).merge(0, 1).split(0)
    assert [part.volume for part in split.parts] == pytest.approx([table.volume, chair.volume], rel=0.05)
    for scene in (st.Scene([table]), scene_of(bar=block((0, 0, 0), (2, 0.2, 0.2)))):
        with pytest.raises(st.SceneError, match="has no neck"):
            scene.split(0)


def test_pieces_that_do_not_touch_come_apart():
    scene = scene_of(a=block((0, 0, 0), (1, 1, 1)), b=sphere((1.5, 0, 0), 0.3))
    split = scene.merge("a", "b").split("a")
    assert [part.volume for part in split.parts] == pytest.approx([part.volume for part in scene.parts])


@pytest.mark.parametrize("marked", [["ball"], ["crate"], ["ball", "crate"]])
def test_splitting_by_masks_that_are_a_little_off(marked):
    scene, apart = fused()
    masks = [np.roll(mask_of(apart, name), 1, axis=1).repeat(2, axis=0).repeat(2, axis=1) for name in marked]
    assert_parted(scene.split("crate", masks=masks), apart)


def test_masks_that_cannot_split_say_why():
    scene, _ = fused()
    for masks, words in (
        ([np.zeros((240, 320))], "covers nothing"),
        ([np.ones((240, 320))], "covers all"),
        ([np.ones((64, 64))], "320 x 240, not 64 x 64"),
        ([], "at least one mask"),
    ):
        with pytest.raises(st.SceneError, match=words):
            scene.split("crate", masks=masks)
    with pytest.raises(st.SceneError, match="no camera"):
        yard().split("crate", masks=[np.ones((240, 320))])


@pytest.mark.parametrize(
    ("plane", "axis"), [(st.Plane("x", 0.25), 0), (st.Plane("z", 0.25, 90), 0), (st.Plane("y", 0.25), 1)]
)
def test_splitting_by_a_plane(plane, axis):
    whole, split = yard().part("crate"), yard().split("crate", plane)
    assert split.part("crate_2").volume == pytest.approx(whole.volume / 4)
    assert split.part("crate_2").bounds[:, axis] == pytest.approx(
        whole.bounds[0, axis] + np.array([0, 0.25]) * whole.size[axis]
    )
    with pytest.raises(st.SceneError, match="nothing on one side"):
        yard().split("crate", replace(plane, position=0))


@pytest.mark.parametrize("how", [{}, {"plane": st.Plane("x", 0.4)}])
def test_pieces_keep_their_paint(how, tmp_path):
    scene = fused()[0]
    scene = scene.with_mesh("crate", textured(scene.part("crate").mesh))
    split = scene.split("crate", **how)
    before, after = (st.render(each, st.Rendering(200)).pixels.astype(int) for each in (scene, split))
    assert (np.abs(before - after).max(axis=2) > 8).mean() < 0.004  # the new outline
    assert all(part.is_closed and part.is_painted for part in split.parts[1:])
    assert_valid_glb(split.save(tmp_path / "split.glb"))


def test_moving_turning_and_scaling():
    scene = yard().separated()
    crate, moved = scene.part("crate"), scene.moved("crate", x=-0.5, turn=90, scale=2)
    assert moved.part("crate").pivot == pytest.approx(crate.pivot - [0.5, 0, 0])
    assert moved.part("crate").size == pytest.approx(2 * crate.size[::-1])
    assert (moved.part("ball"), moved.is_separated) == (scene.part("ball"), False)
    # Anticlockwise from above, what was to the right goes to the back.
    together = scene.moved("crate", "ball", turn=90)
    assert together.part("ball").pivot - together.part("crate").pivot == pytest.approx([0, 0.4, -0.05], abs=1e-3)
    assert scene.moved("crate", pitch=90).part("crate").bounds[0, 2] == pytest.approx(crate.pivot[2])
    assert scene.moved("crate", roll=90).part("crate").bounds[1, 0] == pytest.approx(crate.pivot[0])


def test_recolouring_replaces_a_texture_and_survives_saving_and_merging(tmp_path):
    scene = yard().with_mesh("crate", textured(block((0, 0, 0), (0.5, 0.4, 0.3))))
    scene = scene.recoloured("crate", colour="#b5651d").recoloured("ball", colour=(0, 128, 128))
    again = st.load_scene(scene.save(tmp_path / "scene.glb"))
    assert [again.part(name).colour for name in ("crate", "ball")] == [(181, 101, 29), (0, 128, 128)]
    assert not again.part("crate").is_painted
    assert len(again.merge("crate", "ball").part("crate").look.materials) == 2
    for bad in ("#12", "blurple", (1, 2), (0, 0, 300), "rgb(300, 0, 0)"):
        with pytest.raises(st.SceneError, match="not a colour"):
            scene.recoloured("crate", colour=bad)


def test_a_recoloured_sheet_still_shows_from_behind(tmp_path):
    corners, paint = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0.0]]), Paint.of(Material(double_sided=True), 1)
    scene = st.Scene((st.Part("leaf", corners, np.array([[0, 1, 2]]), paint=paint),)).recoloured(0, colour="lime")
    behind = st.render(st.load_scene(scene.save(tmp_path / "leaf.glb")), st.settings.Rendering(32, 180, 0))
    assert (behind.parts == 0).mean() > 0.3
    assert np.median(behind.pixels[behind.parts == 0], axis=0).astype(bool).tolist() == [False, True, False]


@pytest.mark.parametrize("double_sided", [False, True])
def test_recoloured_copies_still_share_their_mesh(double_sided):
    mesh = textured(block((0, 0, 0), (0.5, 0.4, 0.3)))
    mesh.visual.material.doubleSided = double_sided
    scene = yard().with_mesh(["crate", "lamp"], mesh).recoloured("crate", "lamp", colour="teal")
    assert scene.part("crate").shape is scene.part("lamp").shape


def test_merging_keeps_a_replacements_own_colour():
    red = block((0, 0, 0), (1, 1, 1))
    red.visual.vertex_colors = (255, 0, 0, 255)
    merged = yard().with_mesh("lamp", red).merge("crate", "lamp").part("crate")
    assert (1, 0, 0, 1) in [material.colour for material in merged.look.materials]


def test_recolouring_one_part_leaves_the_colours_of_the_others_mere_labels():
    scene = yard().recoloured("ground", colour="teal")
    assert not scene.merge("crate", "lamp").part("crate").is_painted
    halved = scene.split("crate", st.Plane())
    assert halved.part("crate").colour != halved.part("crate_2").colour


def test_names_that_differ_by_a_space_at_an_end_are_told_apart():
    scene = yard().rename({"ball": "lamp ", "crate": " lamp"})
    for part in scene.parts:
        assert selected(scene, join_names([part.name])) == [part]
    assert split_names(' a ,, "b" ,\r\n5" pipe, 6" pipe, ""\rc') == ["a", "b", '5" pipe', '6" pipe', "c"]


def test_merged_masses_add_up():
    scene = yard().labelled("crate", mass=3).labelled("lamp", mass=2)
    assert scene.merge("crate", "lamp").part("crate").labels.mass == pytest.approx(5)


def test_kinds_select_parts():
    assert [part.name for part in selected(yard(), "lamp, kind:prop, 1")] == ["lamp", "crate", "ball"]
    assert names(yard().drop("kind:fixture", "kind:wall")) == ["ground", "crate", "ball"]
    assert names(yard().rename({"ball": "kind:prop"}).keep("kind:prop")) == ["kind:prop"]
    with pytest.raises(st.SceneError, match="ground, wall, prop, fixture, not 'props'"):
        yard().keep("kind:props")
    assert split_names(join_names(awkward := ["a, b", 'the "c"', "d"])) == awkward


def flawed(path):
    scene, _ = fused()
    speck = trimesh.creation.icosphere(1, 0.02).apply_translation((1, 1, 1))
    lean = trimesh.transformations.rotation_matrix(np.radians(2), (1, 0, 0))
    parts = st.Part("speck", speck.vertices, speck.faces), *scene.parts
    return st.Scene([part.transformed(lean) for part in parts], camera=CAMERA.transformed(lean)).export(path, [])


def test_the_command_tidies_splits_moves_and_places(cli, tmp_path):
    steps = "--tidy --drop 0 --split 2 --scale crate_2 0.5 --turn crate 30 --move crate_2 0.3 0 -0.6"
    steps += " --recolour crate_2 teal --rename crate_2 ball --size-of 2 --size 1.2 --measure height --formats"
    code, output, errors = cli("edit", flawed(tmp_path / "in"), "--out", tmp_path / "out", *steps.split())
    assert code == 0, errors
    assert "Levelled by 2.0 degrees" in output
    assert "floaters: speck" in output
    scene = st.load_scene(tmp_path / "out/scene.glb")
    assert (names(scene), scene.part("ball").colour) == (["floor", "crate", "ball"], (0, 128, 128))
    assert scene.part("crate").bounds[:, 1] == pytest.approx([0, 1.2], abs=1e-4)
    assert scene.part("crate").size[2] == pytest.approx(1.2 * (np.sin(np.pi / 6) + np.cos(np.pi / 6)), abs=0.01)
    assert scene.part("ball").pivot == pytest.approx([1.18, 0, -1.2], abs=0.04)
    assert scene.part("ball").size[1] == pytest.approx(0.6, abs=0.01)


def test_the_command_splits_by_masks_and_by_planes(cli, tmp_path):
    Image.fromarray(mask_of(fused()[1], "ball")).save(tmp_path / "ball.png")
    edit = "edit", flawed(tmp_path / "in") / "scene.glb", "--out", tmp_path / "out", "--formats"
    assert_refused(cli(*edit, "--move", "crate", "1", "up", "0"), "'up' is not a number")
    assert_refused(cli(*edit, "--size-of", "crate"), "--size")
    steps = "--split-masks", "crate", tmp_path / "ball.png", "--split-plane", "floor", "x", 0.25, 0
    assert cli(*edit, *steps, "--drop", "kind:fixture")[0] == 0
    volumes = {part["name"]: part["volume"] for part in manifest(tmp_path / "out")["parts"]}
    assert volumes == pytest.approx({"floor": 0.675, "crate": 0.216, "floor_2": 0.225, "crate_2": 0.112}, rel=0.03)


def test_a_folder_of_scenes_is_edited_resumably_and_a_bad_one_costs_only_itself(cli, tmp_path):
    scenes, out = tmp_path / "scenes", tmp_path / "out"
    scenes.mkdir()
    edit = "edit", scenes, "--out", out, "--formats", "--tidy", "--size"
    assert_refused(cli(*edit, 2), "holds no scenes")
    flawed(scenes / "a")
    (scenes / "b.glb").write_bytes(b"not a model")
    yard().save(scenes / "c.glb")
    code, _, errors = cli(*edit, 2)
    assert (code, sorted(path.name for path in out.iterdir())) == (1, ["a", "c"])
    assert "1 of 3 scenes failed" in errors
    assert "b.glb" in errors
    assert [st.load_scene(out / name / "scene.glb").size for name in "ac"] == pytest.approx([2, 2])
    (scenes / "b.glb").unlink()
    code, output, _ = cli(*edit, 2)
    assert (code, output.count("done before")) == (0, 2)
    code, output, errors = cli(*edit, 3)  # other work never passes for done, nor overwrites
    assert (code, output, errors.count("exists")) == (1, "", 2)


def test_a_folder_and_a_glb_of_one_name_are_both_edited(cli, tmp_path):
    yard().export(tmp_path / "in/yard", []), yard().drop("lamp").save(tmp_path / "in/yard.glb")
    assert cli("edit", tmp_path / "in", "--out", tmp_path / "out", "--formats")[0] == 0
    assert [len(st.load_scene(tmp_path / "out" / name).parts) for name in ("yard", "yard_2")] == [4, 3]


def test_the_manual_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/editing.md"
    for line in blocks(page, "sh")[0].splitlines():
        code, _, errors = cli(*line.split()[1:], *["--steps", 10] * (" demo " in line))
        assert code == 0, errors
    exec(blocks(page, "python")[0], made := {})  # noqa: S102
    assert made["scene"].part(2).own_size[1] == pytest.approx(0.75)
