"""Simplifying keeps legs and poles. tests/test_edits.py has what it promises together with separating."""

import furnished
import numpy as np
import pytest
import trimesh
from checks import assert_solid, worst_overlap
from shapes import block, scene_of, sphere

import st_core as st
from benchmarks.simplifying import changes
from st_core.geometry.collapse import Collapsible
from st_core.geometry.drafts import drafts_of
from st_core.geometry.nearest import Nearest


def assert_whole_and_close(before, after, share):
    for change in changes(before, after, 600):
        assert (change.new_shells, change.distance < share) == (0, True), change
        assert change.volume == pytest.approx(1, abs=0.05), change


@pytest.fixture(scope="module")
def room():
    return st.Scene(tuple(furnished.parts(furnished.room(flaws=False)))).separated()


@pytest.mark.parametrize("budget", [5000, 3000])
def test_a_room_keeps_every_leg_and_spends_its_budget(room, budget):
    simple = room.simplified(budget, min_faces=12)
    assert 0.95 * budget < simple.face_count <= budget
    assert_whole_and_close(room, simple, 0.02)
    assert worst_overlap(simple) <= 1e-3
    for part in simple.parts:
        assert_solid(part.mesh)
        np.testing.assert_array_equal(part.axes, room.part(part.name).axes)


def test_faces_go_where_the_error_is():
    slab = block((0, -1, 0), (4, 0.2, 4)).subdivide().subdivide().subdivide().subdivide()
    simple = scene_of(slab=slab, ball=sphere((0, 0, 0), 0.2)).simplified(600, min_faces=12)
    assert (len(simple.part("slab").faces) < 24, simple.face_count) == (True, 600)
    np.testing.assert_allclose(simple.part("slab").bounds, slab.bounds, atol=1e-3)


def test_a_needle_and_a_fin_do_not_recede():
    def along_x(mesh, size):
        return trimesh.Trimesh(mesh.vertices * size, mesh.faces)

    needle, fin = along_x(sphere((0, 0, 0), 1), (1, 1e-3, 1e-3)), along_x(sphere((0, 0, 3), 1), (1, 1e-4, 0.5))
    scene = scene_of(needle=needle, fin=fin, ball=sphere((0, 2, 0), 0.5))
    assert_whole_and_close(scene, scene.simplified(500, min_faces=4), 0.02)


def test_an_open_sheet_keeps_its_outline_and_its_hole():
    sheet = block((0, 0, 0), (2, 0.2, 2)).subdivide().subdivide().subdivide().subdivide()
    sheet.update_faces((sheet.face_normals[:, 1] > 0.9) & (np.abs(sheet.triangles_center[:, ::2]).max(axis=1) > 0.25))
    (part,) = scene_of(sheet=sheet).simplified(20, min_faces=4).parts
    assert len(part.faces) <= 20
    assert (part.mesh.area, part.mesh.euler_number) == (pytest.approx(3.75, rel=1e-3), 0)


def test_a_budget_that_would_disfigure_a_part_is_refused():
    ring = scene_of(ring=trimesh.creation.torus(1, 0.3))
    with pytest.raises(st.SceneError, match=r"'ring' would stray from its shape by .* Raise faces"):
        ring.simplified(30, min_faces=4)
    with pytest.raises(st.SceneError, match=r"need \d+ faces, but the budget is 8"):
        ring.simplified(8, min_faces=4)
    least = st.Part("least", *Collapsible.of([ring.parts[0].shape], [1], [4], [0.02]).reduced(8).meshes()[0])
    assert (least.is_closed, least.mesh.euler_number) == (True, 0)


def test_the_nearest_point_is_trimeshs():
    ring, points = trimesh.creation.torus(1, 0.3, 9, 5), np.random.default_rng(0).normal(0, 0.6, (200, 3))
    wanted = trimesh.proximity.closest_point_naive(ring, points)[1]
    found = Nearest(st.Part("ring", ring.vertices, ring.faces).shape).distances(points, 0)
    assert (found > wanted - 1e-9).all()
    np.testing.assert_allclose(found, wanted, atol=5e-3)


def test_a_draft_of_a_rough_slab_is_not_lost_to_a_folded_face():
    slab = block((0, 0, 0), (2, 0.1, 2)).subdivide().subdivide().subdivide().subdivide().subdivide()
    for seed in range(4):
        rough = st.Part(
            "slab", slab.vertices + np.random.default_rng(seed).normal(0, 1e-3, slab.vertices.shape), slab.faces
        )
        (draft,) = drafts_of([rough.shape], np.ones(1, int), np.zeros(1, int), 3000, True, lambda _: None)
        assert (len(draft.shape.faces) <= 3000, draft.shape.is_closed) == (True, True)


def test_a_generous_budget_is_met_by_drafts_alone(monkeypatch):
    room = st.Scene(tuple(furnished.parts(furnished.room(flaws=False))))
    monkeypatch.setattr(Collapsible, "of", None)
    simple = room.simplified(60_000)
    assert 0.97 * 60_000 < simple.face_count <= 60_000 < room.face_count / 2
    assert_whole_and_close(room, simple, 0.008)
    assert all(part.is_closed for part in simple.parts)


def test_a_part_without_a_surface_is_named():
    scene = scene_of(ball=sphere((0, 0, 0), 1))
    with pytest.raises(st.SceneError, match="'dot' has no surface"):
        scene.with_parts([*scene.parts, st.Part("dot", np.ones((3, 3)), np.array([[0, 1, 2]]))]).simplified(100)
