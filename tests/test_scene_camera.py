"""A scene's camera and score, through edits, files and renders."""

import json
import math
import struct
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from checks import assert_refused, assert_valid_glb, manifest
from PIL import Image
from scipy.spatial.transform import Rotation
from shapes import block, scene_of, yard
from test_simulators import load_mjcf

import st_core as st
from st_core.geometry.part import bare_mesh
from st_core.geometry.sight import look

PINHOLE = st.Camera(300, 200, (0.1, -0.2, 0.05), 4.0, 2.2, azimuth=-40, elevation=25, roll=4)
CAMERAS = {"pinhole": PINHOLE, "orthographic": replace(PINHOLE, width=150, orthographic=True)}


@pytest.fixture(params=CAMERAS)
def scene(request):
    plain = yard()
    seen = {part.name: (index + 1) / 10 for index, part in enumerate(plain.parts)}
    return replace(plain, camera=CAMERAS[request.param], score=0.5, seen=seen)


def points(scene):
    return np.concatenate([part.bounds for part in scene.parts])


def z_up(y_up):
    return y_up[:, [0, 2, 1]] * (1, -1, 1)


def assert_lines_up(scene, normalised, tolerance=0.01):
    """`normalised` [N, 2] is where another program puts `points`: from -1 to 1, with y up."""
    pixels = (normalised * [1, -1] + 1) / 2 * (scene.camera.width, scene.camera.height)
    np.testing.assert_allclose(pixels, scene.camera.project(points(scene))[:, :2], atol=tolerance)


def test_the_camera_follows_placing(scene):
    placed = scene.placed(7)
    np.testing.assert_allclose(placed.camera.project(points(placed))[:, :2], scene.camera.project(points(scene))[:, :2])


def test_edits_keep_the_camera_and_each_parts_share(scene):
    first, second, third, fourth = (part.name for part in scene.parts)
    edited = scene.rename({first: second, second: first}).drop(third).separated().simplified(2000)
    assert (edited.camera, edited.score) == (scene.camera, 0.5)
    assert edited.seen == {second: 0.1, first: 0.2, fourth: 0.4}
    assert 0.2 < scene.merge(1, 2, name="pile").seen["pile"] < 0.3
    assert first not in scene.with_mesh(0, scene.parts[1].mesh).seen


def test_the_glb_holds_it_as_the_specification_reads(scene, tmp_path):
    scene = scene.rename({1: "picture_camera"}).placed(30)
    folder = scene.export(tmp_path / "scene")
    assert_valid_glb(folder / "scene.glb")
    data = (folder / "scene.glb").read_bytes()
    tree = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])
    (node,) = (tree["nodes"][root] for root in tree["scenes"][0]["nodes"] if "camera" in tree["nodes"][root])
    lens = tree["cameras"][0][tree["cameras"][0]["type"]]
    local = Rotation.from_quat(node["rotation"]).inv().apply(points(scene) - node["translation"])
    if scene.camera.orthographic:
        assert_lines_up(scene, local[:, :2] / (lens["xmag"], lens["ymag"]))
    else:
        assert_lines_up(scene, local[:, :2] / -local[:, 2:] / math.tan(lens["yfov"] / 2) / (lens["aspectRatio"], 1))
    assert lens["znear"] < -local[:, 2].max() < -local[:, 2].min() < lens["zfar"]
    assert len(trimesh.load_scene(folder / "scene.glb").geometry) == len(scene.parts)

    again, record = st.load_scene(folder / "scene.glb"), manifest(folder)
    assert (again.camera, again.score, again.seen, again.dropped) == (scene.camera, 0.5, scene.seen, ())
    assert (record["score"], record["camera"]["azimuth"]) == (0.5, pytest.approx(-40))
    assert st.load_scene(folder / record["parts"][0]["file"]).camera is None


def test_usd_holds_it(scene, tmp_path):
    from pxr import Gf, Usd, UsdGeom

    stage = Usd.Stage.Open(str(scene.rename({1: "picture_camera"}).save(tmp_path / "scene.usda")))
    (camera,) = (UsdGeom.Camera(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Camera))
    frustum = camera.GetCamera().frustum
    matrix = frustum.ComputeViewMatrix() * frustum.ComputeProjectionMatrix()
    on_stage = points(scene) if UsdGeom.GetStageUpAxis(stage) == "Y" else z_up(points(scene))
    seen = np.array([matrix.Transform(Gf.Vec3d(*point)) for point in on_stage])
    assert_lines_up(scene, seen[:, :2])
    assert np.abs(seen[:, 2]).max() < 1


def test_mujoco_holds_it(scene, tmp_path):
    model, data = load_mjcf(scene.save(tmp_path / "scene.xml"))
    local = (z_up(points(scene)) - data.camera("picture_camera").xpos) @ data.cam_xmat[0].reshape(3, 3)
    half_height = -local[:, 2:] * math.tan(math.radians(model.cam_fovy[0]) / 2)
    aspect = np.divide(*model.cam_resolution[0])
    assert_lines_up(scene, local[:, :2] / half_height / (aspect, 1), 3 if scene.camera.orthographic else 0.01)
    assert -local[:, 2].min() < model.vis.map.zfar * model.stat.extent


def test_a_render_through_it_shows_what_it_sees(scene):
    inside = replace(PINHOLE, distance=0.5, view_height=0.9, elevation=10)
    for camera in (scene.camera, inside):
        view = st.render(replace(scene, camera=camera), st.Rendering(max(camera.width, camera.height), view="camera"))
        whole, owners = bare_mesh(scene.parts)
        sight = look(camera, whole.vertices, whole.faces)
        assert view.pixels.shape == (camera.height, camera.width, 3)
        assert (view.parts == np.where(sight.covered, owners[sight.face], -1)).mean() > 0.98


def test_a_texture_is_drawn_in_perspective():
    """The near half of a long floor fills most of its picture."""
    floor = st.Part(
        "floor", np.array([[-1.0, 0, 4], [1, 0, 4], [1, 0, -4], [-1, 0, -4]]), np.array([[0, 1, 2], [0, 2, 3]])
    )
    halves = st.Bitmap.of(np.repeat(np.uint8([[(0, 0, 255)], [(255, 0, 0)]]), 64, axis=0))
    uv = (floor.vertices[floor.faces][..., [0, 2]] + 4) / 8
    paint = st.Paint.of(st.Material(textures={"baseColorTexture": st.Texture(halves)}), 2, uvs=(uv,))
    camera = st.Camera(200, 200, (0, 0, 0), 6, 6, elevation=20)
    pixels = st.render(st.Scene((floor.painted(paint),)), st.Rendering(200), camera).pixels
    assert (pixels[103, 100].argmax(), pixels[97, 100].argmax()) == (0, 2)


def test_the_fitted_view_gives_its_camera():
    view = st.render(yard(), st.Rendering(96, -70, 15))
    assert np.array_equal(st.render(yard(), st.Rendering(96), view.camera).pixels, view.pixels)


def test_numbers_stand_on_their_parts():
    cubes = scene_of(
        big=block((0, 0, 0), (1, 1, 1)), far=block((2, 0, 0), (0.8,) * 3), hid=block((0, 0, 0), (0.1,) * 3)
    )
    plain, numbered = (st.render(cubes, st.Rendering(400, 0, 0, numbered=on)) for on in (False, True))
    dark, grey = ((numbered.pixels == value).all(axis=2) for value in (20, 140))
    assert set(plain.parts[dark]) == {0, 1}
    assert set(plain.parts[grey & (plain.pixels != 140).any(axis=2)]) == {0}


def test_the_commands(cli, scene, tmp_path):
    saved = scene.save(tmp_path / "scene.glb")
    assert cli("render", saved, "--out", tmp_path / "a.png", "--view", "camera", "--numbered")[0] == 0
    assert np.array_equal(
        Image.open(tmp_path / "a.png"), st.render(scene, st.Rendering(view="camera", numbered=True))[0]
    )
    plain = yard().save(tmp_path / "plain.glb")
    assert_refused(cli("render", plain, "--out", tmp_path / "b.png", "--view", "camera"), "no camera")
    summary, _, *rows = cli("parts", saved)[1].splitlines()
    assert "score 0.50" in summary
    assert [row.split()[:2] for row in rows] == [[str(index), part.name] for index, part in enumerate(scene.parts)]
    assert (rows[0].endswith("10%   (the ground)"), rows[1].endswith("20%   ground")) == (True, True)
