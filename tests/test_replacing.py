"""A new mesh finds the turn and the size of the part that it replaces."""

import furnished
import numpy as np
import pytest
import trimesh
from checks import assert_valid_glb
from furniture import box, legs, union
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from shapes import block, scene_of, sphere, textured

import st_core as st
from st_core.geometry.part import affine
from st_core.geometry.turns import about_y, yaw_of

CHAIRS = {"chair_0": 25, "chair_1": 205, "chair_2": -50, "chair_3": 115}
TURNS = {
    "45": about_y(45),
    "170": about_y(170),
    "z up": Rotation.from_euler("x", 90, degrees=True).as_matrix(),
    "tumbled": Rotation.from_rotvec([0.7, -1.9, 0.4]).as_matrix(),
}


def meshed(*objects):
    return st.Scene(tuple(furnished.parts(furnished.Layout(objects, tilt=0))))


@pytest.fixture(scope="module")
def dining():
    return meshed(*(each for each in furnished.room(flaws=False).objects if each[0] in (*CHAIRS, "table", "bottle")))


@pytest.fixture(scope="module")
def other_chair():
    """Wider and stouter, with a solid back; recentred, rescaled and turned, as a generator of objects gives it."""
    shape = union(box(0.5, 0.44, 0.4, 0.47), box(0.5, 0.05, 0.45, 0.88, y=0.195), *legs(0.42, 0.36, 0.42, 0.028))
    mesh = meshed(("chair", 0, shape.at(0, 0, yaw=60))).parts[0].mesh
    return mesh.apply_translation(-mesh.bounds.mean(axis=0)).apply_scale(2.2)


def shuffled(mesh):
    return trimesh.Trimesh(mesh.vertices, np.random.default_rng(0).permutation(mesh.faces), process=False)


def gap(a, b):
    return KDTree(a.vertices).query(b.vertices)[0].max()


def facing(part):
    """Degrees about y, from the side that a chair's back is on."""
    top = part.vertices[part.vertices[:, 1] > part.bounds[1, 1] - 0.1]
    x, _, z = part.pivot - top.mean(axis=0)
    return np.degrees(np.arctan2(x, z))


@pytest.mark.parametrize("name", ["table", "chair_1", "bottle"])
def test_an_unchanged_mesh_comes_back_exactly(dining, name):
    old = dining.part(name)
    np.testing.assert_array_equal(dining.with_mesh(name, old.mesh).part(name).vertices, old.vertices)
    for mesh in (shuffled(old.mesh), textured(old.mesh), old.at_origin().mesh, shuffled(old.at_origin().mesh)):
        new = dining.with_mesh(name, mesh).part(name)
        assert gap(old, new) < 1e-6
        np.testing.assert_allclose(new.transform, old.transform, atol=1e-6)


@pytest.mark.parametrize("turn", TURNS)
def test_a_turned_and_rescaled_mesh_is_turned_back(dining, turn):
    old = dining.part("chair_3")
    mesh = old.mesh.apply_transform(affine(3 * TURNS[turn], np.ones(3)))
    assert gap(old, dining.with_mesh("chair_3", mesh).part("chair_3")) < 1e-9
    new = dining.with_mesh("chair_3", shuffled(mesh)).part("chair_3")
    assert gap(old, new) < 0.015
    assert new.volume == pytest.approx(old.volume, rel=0.03)


def test_a_plank_turned_by_45_degrees_keeps_its_volume_and_something_unlike_stays_upright():
    scene = scene_of(plank=block((0, 0, 0), (2, 0.1, 0.4)))
    turned = block((0, 0, 0), (2, 0.1, 0.4)).subdivide().apply_transform(affine(about_y(45)))
    np.testing.assert_allclose(scene.with_mesh(0, turned).bounds, scene.bounds, atol=1e-6)
    for unlike in (sphere((0, 0, 0), 1), block((0, 0, 0), (1, 2, 1))):
        assert scene.with_mesh(0, unlike).parts[0].pose[1, :3] == pytest.approx([0, 2.04 / unlike.scale, 0], abs=0.01)


def assert_four_of_one(dining, scene):
    assert len({scene.part(name).shape for name in CHAIRS}) == 1
    for name, yaw in CHAIRS.items():
        old, new = dining.part(name), scene.part(name)
        assert (facing(new) - yaw + 180) % 360 == pytest.approx(180, abs=2)
        assert (yaw_of(new.axes) - yaw + 45) % 90 == pytest.approx(45, abs=1)
        assert new.pivot == pytest.approx(old.pivot, abs=2e-3)
        assert np.linalg.norm(new.own_size) == pytest.approx(np.linalg.norm(old.own_size), rel=5e-3)


def test_one_chair_replaces_four_as_one_mesh(dining, other_chair, tmp_path):
    labelled = dining.with_parts(p.changed(labels=p.labels.updated({"friction": 0.3})) for p in dining.parts)
    scene = labelled.with_mesh(list(CHAIRS), other_chair)
    assert_four_of_one(dining, scene)
    assert scene.part("chair_2").labels.friction == 0.3
    path = scene.placed().simplified(2500, 12).save(tmp_path / "scene.glb")
    assert_valid_glb(path)
    assert len(trimesh.load_scene(path).geometry) == 3
    with pytest.raises(st.SceneError, match="all lie in one place"):
        dining.with_mesh(list(CHAIRS), other_chair, "as is")
    with pytest.raises(st.SceneError, match="at least one part"):
        dining.with_mesh([], other_chair)


def test_one_chair_replaces_four_on_the_command_line(cli, dining, other_chair, tmp_path):
    other_chair.export(chair := tmp_path / "chair.glb")
    saved = dining.save(tmp_path / "dining.glb")
    assert (
        cli("edit", saved, "--out", tmp_path / "out", "--replace", ",".join(CHAIRS), chair, "--formats", "glb")[0] == 0
    )
    assert_four_of_one(dining, st.load_scene(tmp_path / "out" / "scene.glb"))
