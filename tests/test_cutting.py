import numpy as np
import pytest
from checks import assert_solid
from scipy.spatial import KDTree

import st_core as st
from benchmarks.fields import ball, box, together, truncated, without
from st_core.geometry import cutting, proxies
from st_core.geometry.arrays import face_normals
from st_core.geometry.shape import Shape

FLOOR = box((0, 0, -0.6), (0.9, 0.9, 0.2))
SCENES = {
    # Whole cells of each lie inside the other, and a cavity and a small ball meet no surface at all.
    "deep": [
        without(FLOOR, ball((0.4, 0.4, -0.6), 0.08)),
        together(box((0.4, 0.4, -0.4), (0.3, 0.3, 0.35), 0.3), ball((-0.5, -0.5, -0.6), 0.1)),
    ],
    "three tiers": [FLOOR, ball((0, 0, -0.2), 0.45), box((0.35, 0, -0.3), (0.2, 0.2, 0.25), 0.5)],
    "flush, and thinner than a cell": [
        box((0, 0, -0.6), (0.9, 0.9, 0.02)),
        together(box((0.6, 0.6, -0.4), (0.3, 0.3, 0.22)), box((-0.4, 0, -0.3), (0.02, 0.4, 0.5), 0.4)),
    ],
}


@pytest.fixture(scope="module", params=SCENES)
def scene(request):
    return st.extract_scene([truncated(field, 0.05) for field in SCENES[request.param]], 72)


def solids_built(monkeypatch):
    """The number of faces in each."""
    counts, build = [], cutting.solid_from
    monkeypatch.setattr(cutting, "FEW_FACES", 0)
    monkeypatch.setattr(cutting, "solid_from", lambda shape, ids: counts.append(len(shape.faces)) or build(shape, ids))
    return counts


def assert_same_solids(scene, expected):
    assert [(entry.name, entry.reason) for entry in scene.dropped] == [(e.name, e.reason) for e in expected.dropped]
    for part, other in zip(scene.parts, expected.parts, strict=True):
        areas = [np.linalg.norm(face_normals(one.vertices, one.faces), axis=0).sum() for one in (part, other)]
        assert (part.volume, areas[0]) == pytest.approx((other.volume, areas[1]), rel=1e-4)
        assert Shape(part.vertices, part.faces).is_closed
        assert_solid(part.mesh)


def cut_whole(scene, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(cutting, "FEW_FACES", np.inf)
        return scene.separated()


def test_proxies_give_the_solids_that_whole_meshes_do(scene, monkeypatch):
    expected, counts = cut_whole(scene, monkeypatch), solids_built(monkeypatch)
    assert_same_solids(scene.separated(), expected)
    assert sum(counts) < 0.6 * scene.face_count


def test_paint_stays_on_faces_that_were_put_back(scene, monkeypatch):
    def painted(part):
        colours = np.dstack([part.vertices[part.faces] / 2 + 0.5, np.ones(part.faces.shape)])
        return part.painted(st.Paint.of(st.Material("skin"), len(part.faces), colours=colours))

    solids_built(monkeypatch)
    for part in scene.with_parts(map(painted, scene.parts)).separated().parts:
        is_old = (KDTree(scene.part(part.name).vertices).query(part.vertices)[0] < 1e-6)[part.faces].all(axis=1)
        errors = np.abs(part.paint.colours[is_old, :, :3] - part.vertices[part.faces[is_old]] / 2 - 0.5)
        assert np.quantile(errors, 0.99) < 1e-3  # a few faces on a cut have only old corners too


def test_a_seam_that_does_not_close_is_cut_again_from_whole_meshes(scene, monkeypatch):
    expected, counts, put_back = cut_whole(scene, monkeypatch), solids_built(monkeypatch), proxies.Proxy.put_back

    def shifted(*arguments):
        patch = put_back(*arguments)
        return patch._replace(vertices=patch.vertices + 1e-3)

    monkeypatch.setattr(proxies.Proxy, "put_back", shifted)
    assert_same_solids(scene.separated(), expected)
    assert sum(counts) > scene.face_count
