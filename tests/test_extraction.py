import threading
from math import pi

import numpy as np
import pytest
import torch
from checks import assert_solid
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from shapes import FIELDS, nothing
from skimage.measure import marching_cubes

import st_core as st
from benchmarks.fields import ball, box, together, truncated, without
from st_core.geometry.shells import label_shells
from st_core.surface import lattice, search


def dense_vertices(field, resolution):
    ticks = torch.linspace(-1, 1, resolution + 1)
    values = field(torch.cartesian_prod(ticks, ticks, ticks)).reshape((resolution + 1,) * 3)
    vertices = marching_cubes(values.numpy(), 0, method="lorensen")[0]
    return (vertices * 2 / resolution - 1)[:, [1, 2, 0]]


def random_primitives(seed):
    rng = np.random.default_rng(seed)
    balls = [ball(rng.uniform(-0.7, 0.7, 3).tolist(), rng.uniform(0.03, 0.25)) for _ in range(3)]
    boxes = [
        box(rng.uniform(-0.6, 0.6, 3).tolist(), rng.uniform(0.02, 0.25, 3).tolist(), rng.uniform(0, 3))
        for _ in range(3)
    ]
    return truncated(together(*balls, *boxes), 0.03)


@settings(max_examples=8)
@given(some.integers(0, 999), some.sampled_from([41, 97, 110]))
def test_the_vertices_are_those_of_dense_marching_cubes(seed, resolution):
    field = random_primitives(seed)
    scene = st.extract_scene([field], resolution, min_size=0)
    ours, dense = np.concatenate([part.vertices for part in scene.parts]), dense_vertices(field, resolution)
    assert KDTree(ours).query(dense)[0].max() < 1e-4
    assert KDTree(dense).query(ours)[0].max() < 1e-4
    for part in scene.parts:
        assert_solid(part.mesh)


@settings(max_examples=15)
@given(some.integers(0, 999), some.floats(-0.6, 0.6))
def test_even_noise_with_exact_zeros_gives_closed_outward_parts(seed, bias):
    values = (torch.randn(17, 17, 17, generator=torch.Generator().manual_seed(seed)) + bias).round(decimals=1)
    scene = st.extract_scene([lambda points: values[tuple((8 * (points.T + 1)).round().long())]], 16, min_size=0)
    assert not scene.dropped
    for part in scene.parts:
        assert_solid(part.mesh)


def test_parts_are_named_largest_first_in_gltf_axes():
    scene = st.extract_scene([ball((0.5, 0.2, -0.3), 0.2), ball((-0.4, 0, 0), 0.4)], 48)
    assert [(part.name, part.source_volume) for part in scene.parts] == [("part_000", 1), ("part_001", 0)]
    assert scene.parts[1].mesh.centroid == pytest.approx([0.2, -0.3, 0.5], abs=1e-3)
    assert scene.parts[1].transform[:3, 3] == pytest.approx([0.2, -0.5, 0.5], abs=5e-3)
    assert scene.parts[0].volume == pytest.approx(4 / 3 * pi * 0.4**3, rel=0.01)


def test_the_smallest_things_that_the_docs_promise_are_found_with_few_queries():
    rng, queries = np.random.default_rng(0), []
    balls = [ball((x + rng.uniform(0, 0.02), *rng.uniform(-0.2, 0.2, 2)), 0.0125) for x in np.linspace(-0.8, 0.8, 12)]
    thin = [box((0, 0, 0.5 + 1 / 96), (0.2, 0.2, 0.004)), box((1 / 96, 0.6, -0.5), (0.004, 0.2, 0.2), 0.3)]
    field = truncated(together(*balls, *thin))
    scene = st.extract_scene([lambda points: queries.append(len(points)) or field(points)], 384)
    assert len(scene.parts) == 14
    assert sum(queries) < 97**3 + 3 * sum(len(part.vertices) for part in scene.parts)


def test_cavities_stay_in_their_part_and_what_floats_in_one_is_apart():
    cavities = together(ball((0, 0, 0.4), 0.2), ball((0, 0, -0.25), 0.35))
    field = together(without(box((0, 0, 0), (0.5, 0.5, 0.8)), cavities), ball((0, 0, -0.25), 0.15))
    volumes = [part.volume for part in st.extract_scene([field], 64).parts]
    assert volumes == pytest.approx([1.6 - 4 / 3 * pi * (0.2**3 + 0.35**3), 4 / 3 * pi * 0.15**3], rel=0.03)


def test_a_solid_that_fills_the_box_is_closed_there():
    (part,) = st.extract_scene([lambda points: torch.ones(len(points))], 32).parts
    assert_solid(part.mesh)
    assert part.bounds.ravel() == pytest.approx([-1] * 3 + [1] * 3, abs=1e-3)


def test_specks_are_dropped_and_reported():
    scene = st.extract_scene([together(ball((0, 0, 0), 0.3), ball((0.5, 0.5, 0.75), 0.04))], 64, min_size=0.1)
    assert len(scene.parts) == 1
    assert [(entry.reason, entry.position) for entry in scene.dropped] == [
        ("smaller than min_size", pytest.approx((0.5, 0.71, 0.5), abs=0.01))
    ]


def test_unsplit_volumes():
    scene = st.extract_scene([FIELDS["floor and balls"], FIELDS["ball"]], 64, split=False)
    assert [part.mesh.body_count for part in scene.parts] == [1, 26]


def test_cancelling_stops_within_a_chunk():
    chunks = []

    def cancel(done, total):
        if chunks:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        st.extract_scene(
            [lambda points: chunks.append(len(points)) or nothing(points)], 96, chunk=1000, progress=cancel
        )
    assert chunks == [1000]


def test_the_volumes_take_turns_on_the_callers_thread(monkeypatch):
    threads, second_was_asked, follow = set(), threading.Event(), search._follow

    def first(points):
        threads.add(threading.get_ident())
        return FIELDS["ball"](points)

    def second(points):
        second_was_asked.set()
        return first(points)

    # No search can end until both have begun.
    monkeypatch.setattr(search, "_follow", lambda *given: second_was_asked.wait(30) and follow(*given))
    assert len(st.extract_scene([first, second], 24).parts) == 2
    assert threads == {threading.get_ident()}


@settings(max_examples=20)
@given(some.integers(0, 999), some.integers(0, 30_000))
def test_shells_are_numbered_as_a_plain_search_numbers_them(seed, count):
    rng = np.random.default_rng(seed)
    faces = (rng.integers(0, 20_000, (count, 1)) + rng.integers(0, rng.choice([4, 3000]), (count, 3))).astype(np.int32)
    edges = coo_array((np.ones(faces.size), (faces.ravel(), faces[:, [1, 2, 0]].ravel())), shape=(23_000, 23_000))
    assert np.array_equal(label_shells(faces, 23_000), connected_components(edges, directed=False)[1])


def test_a_surface_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(search, "MAX_SURFACE_CELLS", 1000)
    with pytest.raises(st.SceneError, match="still noise"):
        st.extract_scene([lambda points: torch.randn(len(points))], 32)


def test_scattered_specks_are_refused_before_they_fill_the_memory(monkeypatch):
    monkeypatch.setattr(lattice, "MAX_BRICKS", 100)
    with pytest.raises(st.SceneError, match="still noise"):
        st.extract_scene([lambda points: torch.randn(len(points)) - 3], 64)


def test_a_scene_cannot_be_changed_through_its_parts():
    (part,) = st.extract_scene([FIELDS["ball"]], 16).parts
    part.mesh.apply_scale(2).invert()
    assert part.mesh.volume == pytest.approx(part.volume)
    with pytest.raises(ValueError, match="read-only"):
        part.vertices[0] = 0
