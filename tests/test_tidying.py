"""Levelling, floaters, tears and placing, and above all what they must leave alone."""

from functools import cache

import furnished
import numpy as np
import pytest
import trimesh
from checks import BLOCKS, QUICK, assert_solid, manifest
from PIL import Image
from scipy.spatial.transform import Rotation
from shapes import block, scene_of, sphere, yard

import st_core as st


@cache
def made(name, *arguments):
    layout = getattr(furnished, name)(*arguments)
    return st.Scene(furnished.parts(layout, 0.7)), layout.tilt


def names(scene):
    return [part.name for part in scene.parts]


def tilt(degrees, axis=(0.6, 0, 0.8)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(np.multiply(axis, degrees), degrees=True).as_matrix()
    return matrix


def tilted(scene, degrees):
    return scene.with_parts(part.transformed(tilt(degrees)) for part in scene.parts)


def assert_untouched(scene, **settings):
    assert scene.tidied(**settings).parts == scene.parts


def den(**more):
    return scene_of(floor=block((0, -0.05, 0), (4, 0.1, 4)), crate=block((1, 0.25, 1), (0.5, 0.5, 0.5)), **more)


@pytest.mark.parametrize("layout", [("room",), ("kitchen",), *(("generated", seed) for seed in range(4))], ids=str)
def test_a_furnished_scene_is_levelled_and_loses_only_its_floaters(layout):
    scene, degrees = made(*layout)
    tidy = scene.tidied()
    floaters = [name for name in names(scene) if name.startswith("floater")]
    assert [(entry.name, entry.reason) for entry in tidy.dropped] == [(name, "a floater") for name in floaters]
    assert names(tidy) == [name for name in names(scene) if name not in floaters]
    assert tidy.settings["tidying"]["degrees"] == pytest.approx(abs(degrees), abs=0.06)
    assert_untouched(tidy)


def test_levelling_is_exact_and_the_camera_follows():
    camera = st.Camera(640, 480, (0, 0, 0), 8, 5, 30, 25)
    scene = st.Scene(tilted(den(), 3).parts, camera=camera)
    tidy = scene.tidied().placed(2)
    assert tidy.part("floor").size == pytest.approx([2, 0.05, 2], abs=1e-6)
    assert tidy.part("floor").bounds[1, 1] == pytest.approx(0, abs=1e-6)
    before, after = (each.camera.project(each.part("crate").vertices)[:, :2] for each in (scene, tidy))
    assert after == pytest.approx(before, abs=1e-6)
    assert "levelled by 3.0 degrees" in tidy.summary()


def test_a_floor_is_levelled_when_torn_stepped_flat_or_under_a_ceiling():
    crate = block((1, 0.25, 1), (0.5, 0.5, 0.5))
    quad = trimesh.Trimesh([(-2, 0, -2), (2, 0, -2), (2, 0, 2), (-2, 0, 2)], [(0, 1, 2), (0, 2, 3)])
    halves = {side: block((x, -0.05, 0), (2, 0.1, 4)) for side, x in (("left", -1), ("right", 1))}
    for scene in (
        scene_of(crate=crate, **halves),
        scene_of(crate=crate, quad=quad),
        den(step=block((-1.3, 0.1, 0), (1.4, 0.3, 4))).merge("floor", "step"),
        den(ceiling=block((0, 2.5, 0), (4, 0.1, 4))),
        scene_of(floor=block((0, -0.05, 0), (4, 0.1, 4)), ball=sphere((1, 0.3, 0), 0.3, 4)),
    ):
        tidy = tilted(scene, 2).tidied().placed()
        assert tidy.settings["tidying"]["degrees"] == pytest.approx(2, abs=0.01), names(scene)
        standing = tidy.part("ball" if "ball" in names(scene) else "crate")
        assert standing.bounds[0, 1] == pytest.approx(0, abs=2e-3), names(scene)


@pytest.mark.parametrize("degrees", [1, 3, 12])
def test_a_slope_with_upright_things_on_it_stays(degrees):
    slope = block((0, -0.1, 0), (4, 0.2, 4)).apply_transform(tilt(degrees, (1, 0, 0)))
    trunk = trimesh.creation.cylinder(0.06, segment=[(1, -0.05, 0), (1, 1, 0)])
    tree = {"trunk": trunk, "crown": sphere((1, 1.2, 0), 0.35)}
    assert_untouched(scene_of(slope=slope, house=block((-1, 0.3, 0), (0.8, 0.8, 0.6)), **tree))
    assert_untouched(scene_of(slope=slope, **tree))


def test_hills_and_level_rooms_stay():
    assert_untouched(made("diorama", False)[0])
    assert_untouched(made("room", False)[0])


def test_a_lone_object_keeps_its_lean_and_its_detached_bits():
    robot = scene_of(
        body=block((0, 0.6, 0), (1, 1.2, 0.8)),
        button=sphere((0, 0.8, 0.41), 0.012),
        eye=sphere((0.2, 1.1, 0.5), 0.012),
    )
    assert_untouched(tilted(robot, 3))
    assert "eye" in robot.tidied().settings["tidying"]["notes"][1]
    assert robot.placed().bounds[0, 1] == pytest.approx(0)


def test_what_is_small_but_belongs_to_something_stays():
    shade = trimesh.creation.annulus(0.25, 0.27, segment=[(0, 1.8, 0), (0, 2.1, 0)])
    beads = {f"bead_{i}": sphere((-1, 1 + 0.07 * i, -1), 0.03, 1) for i in range(5)}
    coin, knob = block((-1, 0.005, 1), (0.03, 0.01, 0.03)), sphere((1, 0.3, 1.3), 0.02)
    scene = den(shade=shade, bulb=sphere((0, 1.95, 0), 0.04), coin=coin, knob=knob, **beads)
    assert_untouched(scene)
    specks = den(speck=sphere((0, 1, 0), 0.02), twin=sphere((0.05, 1, 0), 0.02), bird=sphere((1, 2, 0), 0.02))
    assert names(specks.labelled("bird", kind="fixture").tidied()) == ["floor", "crate", "bird"]


def test_each_step_has_its_switch_and_its_limit():
    scene = tilted(den(speck=sphere((0, 1, 0), 0.02)), 2)
    assert_untouched(scene, level=False, drop_floaters=False)
    assert_untouched(scene, max_tilt=1, floater_size=0.005)
    assert tilted(den(), 8).tidied().settings["tidying"]["degrees"] == 0
    assert tilted(den(), 8).tidied(max_tilt=10).settings["tidying"]["degrees"] == pytest.approx(8)


def test_what_tidying_did_is_saved(tmp_path):
    folder = tilted(den(speck=sphere((0, 1, 0), 0.02)), 2).tidied().placed(8).export(tmp_path / "scene", [])
    (dropped,) = manifest(folder)["dropped"]
    assert (dropped["name"], dropped["position"]) == ("speck", pytest.approx([0, 1.96, 0], abs=0.01))
    assert "levelled by 2.0 degrees; 1 dropped: a floater" in st.load_scene(folder / "scene.glb").summary()


@pytest.mark.parametrize("where", [(2.6, -1, 0), (0, 90, 0)])
def test_a_speck_sets_neither_the_scale_nor_the_place(where):
    floor = den(speck=sphere(where, 0.02)).placed(2).part("floor")
    assert floor.bounds == pytest.approx(np.array([[-1, -0.05, -1], [1, 0, 1]]))


def test_things_of_one_size_are_no_specks_however_far_apart():
    scattered = scene_of(**{f"box_{i}": block((30 * i, 0, 0), (1, 1, 1 - 0.1 * i)) for i in range(4)})
    assert scattered.placed(2).size == pytest.approx(2)


def test_the_walkable_surface_comes_to_zero_and_a_table_top_does_not():
    assert yard().placed().part("ground").bounds[1, 1] == pytest.approx(0)
    assert yard().placed(zero="lowest point").bounds[0, 1] == pytest.approx(0)
    assert made("kitchen", False)[0].placed().bounds[0, 1] == pytest.approx(0)
    assert made("room", False)[0].drop("floor").placed().bounds[0, 1] == pytest.approx(0)


def test_a_cart_stands_on_its_wheels():
    wheels = {f"wheel_{x}{z}": sphere((x, -0.1, z), 0.12, 1) for x in (-0.8, 0.8) for z in (-0.8, 0.8)}
    cart = scene_of(bed=block((0, 0, 0), (2, 0.05, 2)), load=block((0, 0.22, 0), (0.4, 0.4, 0.4)), **wheels)
    assert cart.placed().bounds[0, 1] == pytest.approx(0)
    assert_untouched(tilted(cart, 2))


def test_scaling_by_a_known_part():
    turned = yard().moved("crate", turn=25).placed(1, "width", size_of="crate")
    assert turned.part("crate").volume == pytest.approx(1 * 0.8 * 0.6)
    placed = yard().placed(0.75, "height", size_of="crate")
    assert placed.part("crate").bounds[:, 1] == pytest.approx([0, 0.75])
    assert placed.settings["placing"]["size_of"] == "crate"
    sheet = trimesh.Trimesh([(0, 1, 0), (1, 1, 0), (0, 1, 1)], [(0, 2, 1)])
    with pytest.raises(st.SceneError, match="'sheet' has no height"):
        den(sheet=sheet).placed(1, "height", size_of="sheet")


def test_a_torn_sofa_is_found_and_merged_only_on_request():
    scene = made("room")[0]
    pieces = ["sofa_right", "sofa_left", "sofa_leg_0", "sofa_leg_1"]
    assert scene.torn == [pieces]
    assert set(pieces) < set(names(scene.tidied()))
    merged = scene.tidied(merge_torn=True)
    assert [name for name in names(merged) if "sofa" in name] == ["sofa_right"]
    assert_solid(merged.part("sofa_right").mesh)


def test_neighbours_are_not_taken_for_a_torn_object():
    assert made("kitchen")[0].torn == []
    assert den(wall=block((-1.95, 1, 0), (0.1, 2, 4)), rug=block((0, 0.01, -1), (2, 0.04, 1))).torn == []
    left, right = (block((x, 0.25, -1), (1, 0.5, 0.5)) for x in (-0.5, 0.5))
    scene = den(left=left, right=right)
    assert [sorted(pieces) for pieces in scene.torn] == [["left", "right"]]
    assert scene.with_parts(part.changed(source_volume=0) for part in scene.parts).torn == []


def test_generating_tidies_unless_told_not_to_and_saves_the_picture(cli, mini, monkeypatch, tmp_path):
    left, right = (block((x, 0.25, -1), (1, 0.5, 0.5)) for x in (-0.5, 0.5))
    flawed = tilted(den(left=left, right=right, speck=sphere((0, 1, 0), 0.02)), 2)
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)
    monkeypatch.setattr(st.Pipeline, "begin", lambda *_: lambda: flawed)
    command = "generate", BLOCKS, "--out", tmp_path, *QUICK, "--formats"
    output = cli(*command)[1]
    assert all(words in output for words in ("levelled by 2.0 degrees", "1 dropped: a floater", "--merge-torn"))
    assert "5 parts" in cli(*command, "--no-tidy")[1]  # and so it was other work
    assert [len(mini.generate(BLOCKS, **how).parts) for how in ({}, {"tidy": False}, {"best_of": 2})] == [4, 5, 4]
    saved = np.asarray(Image.open(tmp_path / "blocks/picture.png")) / 255
    np.testing.assert_allclose(saved, st.prepare_image(BLOCKS).pixels, atol=0.51 / 255)
