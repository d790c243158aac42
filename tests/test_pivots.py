"""Pivots turn with their props, in memory and in files."""

import furnished
import numpy as np
import pytest
import trimesh
from checks import assert_valid_glb, manifest, rebuilt_from_files
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from shapes import block, scene_of, sphere, yard

import st_core as st
from st_core.formats.gltf.writer import to_glb
from st_core.geometry.part import affine
from st_core.geometry.turns import about_y, yaw_of

TUMBLE = Rotation.from_rotvec([0.7, -1.9, 0.4]).as_matrix()


@pytest.fixture(scope="module")
def dining():
    room = furnished.room(flaws=False)
    wanted = ("table", "chair_0", "chair_2", "bowl", "bottle", "lamp", "barrel", "crate")
    return st.Scene(tuple(furnished.parts(furnished.Layout([o for o in room.objects if o[0] in wanted], tilt=0))))


def test_a_turned_table_measures_as_a_table_and_round_things_are_not_turned(dining):
    yaws = {part.name: yaw_of(part.axes) for part in dining.parts if yaw_of(part.axes)}
    assert yaws == pytest.approx({"table": 25, "chair_0": 25, "chair_2": 40}, abs=0.3)
    assert dining.part("table").own_size == pytest.approx([1.3, 0.75, 0.8], abs=0.01)


def test_an_l_is_turned_by_its_walls_and_lumps_are_not_turned():
    walls = (block((0, 0, -2), (4, 2, 0.1)) + block((-2, 0, 0), (0.1, 2, 4))).apply_transform(affine(about_y(-30)))
    assert yaw_of(scene_of(walls=walls).parts[0].axes) == pytest.approx(-30)
    for seed in range(20):
        rock = sphere((0, 0, 0), 1)
        rock.vertices *= (
            1 + 0.06 * np.sin(rock.vertices @ np.random.default_rng(seed).normal(0, 3, (3, 3))).sum(1)[:, None]
        )
        assert yaw_of(scene_of(rock=rock).parts[0].axes) == 0


@pytest.mark.parametrize("suffix", ["glb", "obj", "ply", "stl"])
def test_part_files_are_square_and_rebuild_the_scene(dining, tmp_path, suffix):
    scene = dining.keep("table", "bottle")
    folder = scene.export(tmp_path / "scene", [suffix])
    table = manifest(folder)["parts"][0]
    assert table["size"] == pytest.approx([1.3, 0.75, 0.8], abs=0.01)
    bounds = trimesh.load_mesh(folder / table["files"][suffix]).bounds
    np.testing.assert_allclose(bounds, np.array([[-0.5, 0, -0.5], [0.5, 1, 0.5]]) * table["size"], atol=1e-5)
    for name, mesh in rebuilt_from_files(folder, suffix).items():
        assert KDTree(mesh.vertices).query(scene.part(name).vertices)[0].max() <= 1e-5


def test_turns_follow_edits_and_survive_saving(dining, tmp_path):
    table, bowl, crate = map(dining.part, ("table", "bowl", "crate"))
    turned = (
        table.transformed(affine(about_y(90))),
        bowl.transformed(affine(about_y(10))),
        crate.transformed(affine(TUMBLE)),
    )
    scene = st.Scene(tuple(part.painted(None) for part in turned)).placed(2)
    for index in range(2):
        wanted = about_y(90) @ table.axes, about_y(10), TUMBLE
        np.testing.assert_allclose([part.axes for part in scene.parts], wanted, atol=1e-9)
        loaded = st.load_scene(scene.save(tmp_path / f"{index}.glb"))
        np.testing.assert_allclose([p.transform for p in loaded.parts], [p.transform for p in scene.parts], atol=1e-6)
        assert loaded.fingerprint == scene.fingerprint
        scene = loaded


def test_levelling_leaves_pivots_upright(dining, tmp_path):
    tilt = affine(Rotation.from_euler("x", 2, degrees=True).as_matrix())
    table = dining.part("table")
    askew = st.Scene((table.reshaped(table.transformed(tilt).vertices, table.faces),))
    for scene in (askew, st.load_scene(askew.save(tmp_path / "scene.glb"))):
        np.testing.assert_allclose(scene.parts[0].transformed(tilt.T).axes, table.axes, atol=5e-3)


def test_another_tools_rotations_are_kept_but_z_up_is_no_turn(tmp_path):
    def loaded(*turns, baked=None):
        scene = trimesh.Scene()
        for index, turn in enumerate(turns):
            mesh = block((0, 0, 0), (1, 2, 3)).apply_transform(np.eye(4) if baked is None else affine(baked))
            scene.add_geometry(mesh, transform=affine(turn, np.array([5.0 * index, 0, 0])))
        (tmp_path / "other.glb").write_bytes(scene.export(file_type="glb"))
        return np.array([part.axes for part in st.load_scene(tmp_path / "other.glb").parts])

    z_up = Rotation.from_euler("x", -90, degrees=True).as_matrix()
    np.testing.assert_allclose(loaded(about_y(120), TUMBLE, z_up), [about_y(120), TUMBLE, z_up], atol=1e-6)
    np.testing.assert_allclose(loaded(z_up, about_y(120) @ z_up), [np.eye(3), about_y(120)], atol=1e-6)
    np.testing.assert_allclose(loaded(np.eye(3), baked=about_y(20)), [about_y(20)], atol=1e-6)


def test_what_rests_on_a_part_can_be_its_child(tmp_path):
    ground, crate, ball, lamp = yard().parts
    turn = affine(about_y(30))
    scene = st.Scene((ball.transformed(turn), lamp, crate.transformed(turn), ground))
    (path := tmp_path / "scene.glb").write_bytes(to_glb(scene, parenting=True))
    assert_valid_glb(path)
    theirs = trimesh.load_scene(path)
    parents = {part.name: theirs.graph.transforms.parents[part.name] for part in scene.parts}
    assert parents == {"ball": "crate", "crate": "ground", "ground": "world", "lamp": "world"}
    loaded = st.load_scene(path)
    assert loaded.fingerprint == scene.fingerprint
    for before, after in zip(scene.parts, loaded.parts, strict=True):
        np.testing.assert_allclose(theirs.graph[before.name][0], before.transform, atol=1e-9)
        np.testing.assert_allclose(after.transform, before.transform, atol=1e-6)
        np.testing.assert_allclose(after.vertices, before.vertices, atol=1e-6)


def test_labels_stay_with_each_copy_of_a_mesh(tmp_path):
    crate = yard().part("crate")
    heavy = crate.moved(np.ones(3)).changed(name="heavy", source_volume=0, labels=crate.labels.updated({"mass": 9.0}))
    first, second = st.load_scene(st.Scene((crate, heavy)).save(tmp_path / "scene.glb")).parts
    assert first.shape is second.shape
    assert [(part.labels.mass, part.source_volume) for part in (first, second)] == [(None, 1), (9, 0)]
