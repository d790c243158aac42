"""Fitting a camera to a picture, and the score."""

from dataclasses import replace

import furnished
import numpy as np
import pytest
import torch
import trimesh

from benchmarks import matching as benchmark
from benchmarks.rendered_pairs import as_generated, photograph, random_camera
from st_core.errors import SceneError
from st_core.geometry.camera import Camera
from st_core.geometry.part import Part
from st_core.geometry.sight import Window, look
from st_core.matching.contours import overlap
from st_core.matching.figure import FACES, Figure
from st_core.matching.fitting import match_picture
from st_core.matching.pose import Pull, Rig
from st_core.matching.reference import Reference


def pooled(pixels, size):
    """An encoder of another width and with no class token, where only the outline and the edges matter."""
    return torch.nn.functional.adaptive_avg_pool2d(pixels.movedim(3, 1) - 0.7, size // 14).flatten(2).mT


def block(name, centre, size):
    mesh = trimesh.creation.box(size)
    return Part(name, mesh.vertices + centre, mesh.faces)


STEPS = [
    block("slab", (0, 0, 0), (2, 0.2, 1.2)),
    block("tower", (0.6, 0.7, -0.3), (0.4, 1.2, 0.4)),
    block("crate", (-0.6, 0.35, 0.2), (0.6, 0.5, 0.5)),
]
ON_STEPS = Camera(320, 240, (0, 0.4, 0), 6, 2.8, azimuth=-140, elevation=24)


@pytest.fixture(scope="module")
def room():
    return furnished.parts(furnished.generated(40))


def test_the_command_finds_known_cameras_with_and_without_an_outline(mini, tmp_path, capsys):
    benchmark.main(["render", str(tmp_path), "--first-seed", "40", "--count", "2"])
    patches = []

    def counting(pixels, size):
        patches.append(len(pixels) * (size // 14) ** 2)
        return mini.matcher.encode(pixels, size)

    results = [benchmark.measured(pair, counting, tmp_path / "views") for pair in benchmark.pairs_in(tmp_path)]
    assert [result.fills_frame for result in results] == [False, True]
    assert max(result.error for result in results) < 3
    assert results[0].match.outline > 0.95
    assert not any(result.match.is_poor for result in results)
    assert sum(patches) < 2 * 2 * 37**2  # each costs less than encoding two pictures for the model
    benchmark.print_results(results)
    assert "2 of 2 within 10" in capsys.readouterr().out
    assert len(list((tmp_path / "views").iterdir())) == 2


def test_the_camera_is_found_inside_a_closed_room(mini, room):
    low, high = room[1].bounds
    closed = [*room, block("shell", (low + high) / 2, high - low + 0.05)]
    camera = Camera(480, 360, (-0.6, 0.9, -0.6), 3, 3.2, azimuth=40, elevation=12)
    match = match_picture(closed, Reference.of(photograph(closed, camera, 3), mini.matcher.encode))
    assert match.camera.angle_to(camera) < 3
    assert match.camera.position == pytest.approx(camera.position, abs=0.3)


def test_the_score_ranks_the_scene_over_a_rough_one_over_another_which_is_poor(mini, room):
    reference = Reference.of(photograph(room, random_camera(room, 40, False), 40), mini.matcher.encode)
    scenes = room, as_generated(room[:-8], 1), furnished.parts(furnished.diorama())
    exact, rough, other = (match_picture(parts, reference) for parts in scenes)
    assert exact.score > rough.score > other.score
    assert (exact.is_poor, rough.is_poor, other.is_poor) == (False, False, True)


@pytest.mark.parametrize(
    "camera",
    [
        replace(ON_STEPS, orthographic=True),
        replace(ON_STEPS, width=1500, height=700, target=(2.5, 1.5, 0), distance=14, view_height=8),
        replace(ON_STEPS, target=(-0.8, 0.4, 0.6)),
    ],
    ids=["orthographic", "small and off centre", "cut by the frame"],
)
def test_the_camera_is_in_the_original_frame(camera):
    fitted = match_picture(STEPS, Reference.of(photograph(STEPS, camera, 0), pooled)).camera
    corners = np.concatenate([part.vertices for part in STEPS])
    assert (fitted.width, fitted.height) == (camera.width, camera.height)
    assert np.abs(fitted.project(corners) - camera.project(corners))[:, :2].mean() < 1.5
    assert abs(fitted.field_of_view - camera.field_of_view) < 8


def test_units_placing_and_what_hides_under_the_mask_do_not_matter():
    picture = photograph(STEPS, ON_STEPS, 0)
    plain = match_picture(STEPS, Reference.of(picture, pooled))
    picture[picture[..., 3] == 0] = 0
    moved = [Part(part.name, part.vertices * 1000 + 7000, part.faces) for part in STEPS]
    again = match_picture(moved, Reference.of(picture, pooled))
    assert again.camera.angle_to(plain.camera) < 0.5
    assert again.score == pytest.approx(plain.score, abs=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (64, 64)])
def test_a_blank_picture_is_a_poor_match_for_a_bare_quad(shape):
    quad = Part("floor", np.array([[0, 0, 0], [1, 0, 0], [1, 0, 1], [0, 0, 1.0]]), np.array([[0, 2, 1], [0, 3, 2]]))
    assert match_picture([quad], Reference.of(np.full((*shape, 4), 255, np.uint8), pooled)).is_poor


def test_nothing_to_match_is_an_error():
    with pytest.raises(SceneError, match="no foreground"):
        Reference.of(np.zeros((8, 8, 4), np.uint8), pooled)
    with pytest.raises(SceneError, match="no surface"):
        Figure.of([])


def test_the_light_figure_keeps_thin_legs_and_ignores_a_far_speck(room):
    figure = Figure.of([*room, block("speck", (50, 0, 0), (0.01, 0.01, 0.01))])
    assert len(figure.faces) < 2 * FACES < sum(len(part.faces) for part in room) / 2
    assert figure.radius < 4
    index, chair = next((i, part) for i, part in enumerate(room) if part.name == "chair_0")
    camera = Camera(128, 128, tuple(chair.bounds.mean(axis=0)), 3, 1.2, 30, 10)
    light = look(camera, figure.vertices, figure.faces[figure.owners == index], Window(128, 128))
    assert overlap(light.covered, look(camera, chair.vertices, chair.faces).covered) > 0.75


def test_several_poses_step_at_once_as_each_does_alone_and_land_on_their_goals():
    rig = Rig(Figure.of(STEPS), Reference.of(photograph(STEPS, ON_STEPS, 0), pooled))
    truth, points = np.array([0.7, 0.4, 0.3, 0.1, -0.1, 0.6, 0.3]), rig.figure.samples(50)
    pull = Pull.onto(points, rig.spots(truth, points), np.ones(len(points)))
    poses = truth + np.random.default_rng(0).normal(0, 0.08, (4, 7))
    alone = [rig.stepped(pose, pull, 0.01, 0.01) for pose in poses]
    np.testing.assert_allclose(rig.stepped(poses, pull, 0.01, 0.01), alone, atol=1e-9)
    jacobian, misses = rig._linearised(truth, pull)
    np.testing.assert_allclose(
        jacobian, (rig._linearised(truth + 1e-7 * np.eye(7), pull)[1] - misses) / 1e-7, atol=1e-5
    )
    for _ in range(12):
        poses = rig.stepped(poses, pull)
    np.testing.assert_allclose(poses, np.tile(truth, (4, 1)), atol=1e-3)
