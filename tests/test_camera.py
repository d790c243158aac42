"""The camera's geometry, and drawing through it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from st_core.errors import SceneError
from st_core.geometry import raster
from st_core.geometry.camera import Camera
from st_core.geometry.sight import Window, look

PINHOLE = Camera(120, 80, (0.2, 0.1, -0.3), distance=4, view_height=3, azimuth=-130, elevation=25, roll=7)
POINTS = np.random.default_rng(0).uniform(-1, 1, (50, 3))
both_kinds = pytest.mark.parametrize("camera", [PINHOLE, replace(PINHOLE, orthographic=True)], ids=["pinhole", "ortho"])


def test_angles_go_round_from_the_front_and_up_from_the_horizon():
    front = Camera(200, 100, (0, 0, 0), distance=2, view_height=1)
    assert front.project(np.array([0.5, 0.25, 0])) == pytest.approx([150, 25, 2])
    assert replace(front, azimuth=90).position == pytest.approx([2, 0, 0])
    assert replace(front, elevation=90).position == pytest.approx([0, 2, 0])
    assert replace(front, roll=90).camera_to_world[:3, 0] == pytest.approx([0, 1, 0])
    assert front.angle_to(replace(front, azimuth=-200)) == pytest.approx(160)


@both_kinds
def test_a_gltf_viewer_would_draw_the_same_picture(camera):
    x, y, z, _ = np.linalg.inv(camera.camera_to_world) @ np.column_stack([POINTS, np.ones(50)]).T
    half = camera.view_height / 2 if camera.orthographic else -z * np.tan(np.radians(camera.field_of_view) / 2)
    expected = np.column_stack([60 + 40 * x / half, 40 - 40 * y / half, -z])
    assert camera.project(POINTS) == pytest.approx(expected)
    assert camera.unproject(expected) == pytest.approx(POINTS)


@both_kinds
@pytest.mark.parametrize("elevation", [25, 90, -90])
@pytest.mark.parametrize("turn", [(0, 0, 0), (0, 1, 0), (0.4, 2, -1)])
def test_it_follows_the_scene(camera, elevation, turn):
    camera, matrix = replace(camera, elevation=elevation), np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = 2.5 * Rotation.from_rotvec(turn).as_matrix(), (3, -1, 2)
    moved = camera.transformed(matrix).project(trimesh.transform_points(POINTS, matrix))
    assert moved == pytest.approx(camera.project(POINTS) * [1, 1, 2.5])


@pytest.mark.parametrize("scales", [(1, 2, 1, 1), (-1, 1, 1, 1), (0, 0, 0, 1)])
def test_it_refuses_to_follow_a_distortion(scales):
    with pytest.raises(SceneError, match="cannot follow"):
        PINHOLE.transformed(np.diag(scales))


@both_kinds
def test_it_survives_json_and_its_matrix(camera):
    assert Camera.from_json(json.loads(json.dumps(camera.to_json()))) == camera
    again = Camera.from_matrix(camera.camera_to_world, 120, 80, 4, 3, camera.orthographic)
    assert again.project(POINTS) == pytest.approx(camera.project(POINTS))


@pytest.mark.parametrize("damage", [{"target": [1, 2]}, {"distance": 0}, {"roll": None}, {"azimuth": float("nan")}])
def test_a_damaged_camera_is_named(damage):
    with pytest.raises(SceneError, match="camera"):
        Camera.from_json(PINHOLE.to_json() | damage)


@both_kinds
@pytest.mark.parametrize("window", [None, Window(30, 50, step=1.7, left=20, top=-5)])
def test_from_inside_a_room_every_cell_sees_a_point_on_its_face(camera, window, monkeypatch):
    monkeypatch.setattr(raster, "BAND_HITS", 500)
    room = trimesh.creation.box((12, 9, 14))
    seen = look(camera, room.vertices, room.faces, window)
    assert seen.covered.all()
    assert seen.face.shape == ((50, 30) if window else (80, 120))
    assert (seen.depth > 0).all()
    points, triangles = seen.points(*np.nonzero(seen.covered)), room.triangles[seen.face.ravel()]
    assert trimesh.triangles.closest_point(triangles, points) == pytest.approx(points, abs=1e-6)


@both_kinds
def test_the_nearest_face_is_seen_and_nothing_behind_the_camera(camera):
    ball = trimesh.creation.icosphere(3, 0.5)
    seen = look(camera, ball.vertices + camera.target, ball.faces)
    assert seen.depth.min() == pytest.approx(3.5, abs=0.01)
    assert seen.covered.sum() == pytest.approx(np.pi * (80 / 6) ** 2, rel=0.04)
    assert np.isinf(seen.depth[~seen.covered]).all()
    assert not look(camera, ball.vertices + camera.position - camera.axes[2], ball.faces).covered.any()
