"""Normals break at creases in every format, and in the preview."""

import numpy as np
import pytest
import torch
import trimesh
from checks import assert_valid_glb
from furniture import waves
from pxr import Usd, UsdGeom
from shapes import block, scene_of, sphere

import st_core as st
from benchmarks.fields import box
from st_core.geometry.arrays import face_normals, unit
from st_core.settings import Rendering


def leaning(triangles, normals):
    """The degrees between the corners' normals and their faces, averaged over the area."""
    crosses = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    cosines = np.einsum("fkx,fx->fk", unit(normals), unit(crosses)).clip(-1, 1)
    return np.average(np.degrees(np.arccos(cosines)).mean(axis=1), weights=np.linalg.norm(crosses, axis=1))


def as_others_read(path):
    """The triangles and their corners' normals."""
    if path.suffix == ".usda":
        stage = Usd.Stage.Open(str(path))
        mesh = next(UsdGeom.Mesh(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Mesh))
        faces = np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (-1, 3))
        return np.array(mesh.GetPointsAttr().Get())[faces], np.reshape(mesh.GetNormalsAttr().Get(), (-1, 3, 3))
    with path.open("rb") as file:
        read = {".glb": trimesh.exchange.gltf.load_glb, ".obj": trimesh.exchange.obj.load_obj}
        loaded = read.get(path.suffix, trimesh.exchange.ply.load_ply)(file)
    (mesh,) = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return mesh["vertices"][mesh["faces"]], mesh["vertex_normals"][mesh["faces"]]


@pytest.mark.parametrize("suffix", ["glb", "obj", "ply", "usda"])
def test_a_box_is_flat_and_a_ball_is_round_in_every_format(tmp_path, suffix):
    crate, ball = scene_of(crate=block((0, 0, 0), (1, 2, 3))), scene_of(ball=sphere((0, 0, 0), 1, 2))
    assert leaning(*as_others_read(crate.save(tmp_path / f"crate.{suffix}"))) < 0.1
    triangles, normals = as_others_read(ball.save(tmp_path / f"ball.{suffix}"))
    np.testing.assert_allclose(normals, unit(triangles - triangles.mean(axis=(0, 1))), atol=0.03)
    if suffix != "usda":
        (loaded,) = st.load_scene(tmp_path / f"crate.{suffix}").parts
        assert (loaded.is_closed, len(loaded.vertices)) == (True, 8)


@pytest.fixture(scope="module")
def crate():
    """Rough, with chamfered edges, and askew to the lattice."""
    smooth, noise = box((0, 0, 0), (0.8, 0.6, 0.5), 0.35), waves(0, 0.2)
    return st.extract_scene([lambda points: smooth(points) + 0.002 * torch.from_numpy(noise(points.numpy()))], 64)


@pytest.mark.parametrize("budget", [60, 150, 1000, 10**6])
def test_a_decoded_crate_is_no_pillow(crate, tmp_path, budget):
    simple = crate.simplified(budget, min_faces=12)
    path = simple.save(tmp_path / "crate.glb")
    assert leaning(*as_others_read(path)) < 3.5
    if budget <= 1000:
        unbroken = simple.parts[0].mesh
        assert leaning(unbroken.triangles, unbroken.vertex_normals[unbroken.faces]) > 7
    (loaded,) = st.load_scene(path).parts
    np.testing.assert_array_equal(loaded.faces, simple.parts[0].faces)
    if budget == 150:
        assert_valid_glb(path)


def with_normals(part, normals):
    return st.Scene((part.painted(st.Paint((), np.zeros(len(part.faces), int), normals=normals)),))


@pytest.mark.parametrize("suffix", ["glb", "obj", "ply", "usda"])
def test_authored_normals_are_written_as_they_are(tmp_path, suffix):
    (part,) = scene_of(crate=block((0, 0, 0), (1, 1, 1))).parts
    path = with_normals(part, unit(part.vertices)[part.faces]).save(tmp_path / f"crate.{suffix}")
    triangles, normals = as_others_read(path)
    np.testing.assert_allclose(
        normals, unit(triangles - np.mean([triangles.min((0, 1)), triangles.max((0, 1))], 0)), atol=1e-3
    )


def test_simplifying_keeps_normals_that_mean_something_and_renews_those_that_do_not(crate):
    (part,) = crate.parts
    upward = with_normals(part, np.broadcast_to([0, 1, 0], (len(part.faces), 3, 3))).simplified(150, 12).parts[0]
    np.testing.assert_allclose(upward.posed.corner_normals[..., 1], 1, atol=1e-6)
    smooth = with_normals(part, part.mesh.vertex_normals[part.faces]).simplified(150, 12).parts[0]
    assert leaning(smooth.vertices[smooth.faces], smooth.posed.corner_normals) < 3.5


def test_faces_of_no_area_and_a_cones_tip_get_normals():
    cone = trimesh.creation.cone(1, 3, 40)
    part = st.Part("cone", cone.vertices, np.vstack([cone.faces, [[0, 1, 1]]]))
    normals = part.posed.corner_normals
    np.testing.assert_allclose(np.linalg.norm(normals, axis=2), 1, atol=1e-6)
    assert np.einsum("fkx,fx->fk", normals, unit(face_normals(part.vertices, part.faces).T))[:-1].min() > 0.8


def test_the_preview_shades_by_the_normals_that_files_hold():
    def shades(scene):
        """Across the middle, without the outline."""
        return st.render(scene, Rendering(100, azimuth=0, elevation=0)).pixels[50, 10:90].max(axis=1).astype(int)

    crate = scene_of(crate=block((0, 0, 0), (1, 1, 1)))
    (part,) = crate.parts
    assert np.ptp(shades(crate)) == 0
    assert np.ptp(shades(with_normals(part, unit(part.vertices)[part.faces]))) > 15
    assert np.abs(np.diff(shades(scene_of(ball=sphere((0, 0, 0), 1, 2))))).max() <= 3
