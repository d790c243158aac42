import tracemalloc

import numpy as np
import pytest
import torch
import trimesh
from checks import assert_solid, union_volume, worst_overlap
from hypothesis import given, settings
from hypothesis import strategies as some
from shapes import block, scene_of, sphere, yard
from torch.nn import functional as F

import st_core as st
from benchmarks.fields import ball, box, together, without
from st_core.geometry import raster
from st_core.physics.supports import find_supports
from st_core.selection import apply_edit, split_names
from st_core.settings import Rendering


def names(scene):
    return [part.name for part in scene.parts]


def supports(scene):
    return find_supports(scene.parts, scene.ground)


def random_scene(seed, resolution=40):
    """A ground and primitives that run into it and each other, meshed on one lattice as decoded scenes are."""
    rng = np.random.default_rng(seed)

    def primitive():
        centre, size = (*rng.uniform(-0.55, 0.55, 2), rng.uniform(-0.45, 0)), rng.uniform(0.08, 0.3, 3).tolist()
        return ball(centre, size[0]) if rng.random() < 0.5 else box(centre, size, rng.choice([0, rng.uniform(0, 3)]))

    props = [primitive() for _ in range(rng.integers(2, 9))]
    return st.extract_scene([box((0, 0, -0.5), (0.9, 0.9, 0.08)), *props, *props[: seed % 2]], resolution)


def tangle(seed):
    """Two sponges, full of tunnels and thin walls, that run through each other."""
    noise = torch.randn(2, 1, 1, 7, 7, 7, generator=torch.Generator().manual_seed(seed)) - 0.4

    def sponge(grid):
        return lambda points: F.grid_sample(grid, points[None, None, None], align_corners=True).flatten()

    return st.extract_scene([sponge(grid) for grid in noise], 32, min_size=0.2)


@settings(max_examples=30)
@given(seed=some.integers(0, 9999))
def test_separating_keeps_its_promises_through_a_round_trip(tmp_path_factory, seed):
    scene = random_scene(seed)
    separated = scene.separated()
    loaded = st.load_scene(separated.save(tmp_path_factory.mktemp("scene") / "scene.glb"))
    assert sorted(names(loaded) + [entry.name for entry in loaded.dropped if entry.name]) == names(scene)
    assert loaded.fingerprint == separated.fingerprint
    assert worst_overlap(loaded) <= 1e-3
    assert union_volume(loaded) == pytest.approx(union_volume(scene), rel=5e-3)
    for saved, part in zip(separated.parts, loaded.parts, strict=True):
        assert_solid(part.mesh)
        np.testing.assert_allclose(part.vertices, saved.vertices, atol=1e-6)


@settings(max_examples=15)
@given(some.integers(0, 9999), some.integers(2500, 8000))
def test_simplifying_keeps_its_promises(seed, budget):
    scene = random_scene(seed).separated()
    simple = scene.simplified(budget, min_faces=100)
    assert simple.face_count <= budget
    assert names(simple) == names(scene)
    assert worst_overlap(simple) <= 1e-3
    assert union_volume(simple) == pytest.approx(union_volume(scene), rel=0.03)
    for part in simple.parts:
        assert_solid(part.mesh)


def test_a_sunk_object_is_cut_flat_even_if_it_outweighs_the_ground():
    scene = scene_of(tower=block((0, 0.9, 0), (0.8, 2, 0.8)), ground=block((0, -0.1, 0), (1, 0.2, 1))).separated()
    assert scene.part("tower").bounds[0, 1] == pytest.approx(0, abs=1e-6)
    assert scene.part("ground").volume == pytest.approx(0.2)


def test_an_object_made_twice_is_kept_once_and_reported():
    scene = scene_of(ground=block((0, -1, 0), (2, 0.1, 2)), a=sphere((0, 0, 0), 0.3), b=sphere((0.02, 0, 0), 0.29))
    separated = scene.separated()
    assert names(separated) == ["ground", "a"]
    assert "1 dropped: a duplicate of a" in separated.summary()


def test_a_buried_object_is_reported():
    scene = scene_of(ground=block((0, 0, 0), (2, 1, 2)), stone=sphere((0, 0, 0), 0.1)).separated()
    assert [(entry.name, entry.reason) for entry in scene.dropped] == [("stone", "inside other parts")]


def test_an_open_part_is_named_when_it_cannot_be_cut():
    bowl = sphere((0, 0, 0), 0.3)
    bowl.update_faces(np.arange(5, len(bowl.faces)))
    with pytest.raises(st.SceneError, match="'bowl' is not a closed surface"):
        scene_of(ground=block((0, -0.2, 0), (2, 0.1, 2)), bowl=bowl).separated()


def test_small_props_and_thin_walls_survive_simplifying():
    shell = without(ball((0, 0, 0.3), 0.4), ball((0, 0, 0.3), 0.36))
    props = [ball((x, 0.7, -0.2), 0.04) for x in (-0.5, 0, 0.5)]
    scene = st.extract_scene([together(box((0, 0, -0.5), (0.9, 0.9, 0.02)), shell, *props)], 96)
    simple = scene.simplified(3000, min_faces=100)
    assert simple.face_count <= 3000
    for before, after in zip(scene.parts, simple.parts, strict=True):
        assert_solid(after.mesh)
        assert len(after.faces) >= 100
        assert after.volume == pytest.approx(before.volume, rel=0.2)


def test_curved_parts_use_the_budget_down_to_the_tightest_that_fits():
    scene = scene_of(**{f"ball{i}": sphere((i, 0, 0), 0.05 * (i + 1), subdivisions=4) for i in range(6)})
    assert 4500 < scene.simplified(6000).face_count <= 6000
    assert [len(part.faces) for part in scene.simplified(1200, min_faces=200).parts] == [200] * 6


@settings(max_examples=4)
@given(some.integers(0, 9999))
def test_tangled_thin_shapes_stay_closed_through_separating_and_simplifying(seed):
    scene = tangle(seed)
    separated = scene.separated()
    simple = separated.simplified(separated.face_count // 2, min_faces=20)
    assert union_volume(separated) == pytest.approx(union_volume(scene), rel=5e-3)
    assert simple.face_count <= separated.face_count // 2
    for part in (*separated.parts, *simple.parts):
        assert_solid(part.mesh)


def test_a_budget_under_the_minimums_is_an_error():
    with pytest.raises(st.SceneError, match="Raise faces, or lower min_faces"):
        yard().simplified(100, min_faces=200)


def edited(action, parts, new_names=""):
    return apply_edit(yard(), action, split_names(parts), new_names)


@pytest.mark.parametrize(
    ("edit", "wanted"),
    [
        (("drop", "lamp, 1"), ["ground", "ball"]),
        (("keep", "ball\n0"), ["ground", "ball"]),
        (("merge", "2, 1"), ["ground", "ball", "lamp"]),
        (("merge", "crate, ball", "pile, small"), ["ground", "pile, small", "lamp"]),
        (("rename", "lamp", "Zoë's lamp, tall"), ["ground", "crate", "ball", "Zoë's lamp, tall"]),
        (("rename", "ball, crate", 'crate, "a, b"'), ["ground", "a, b", "crate", "lamp"]),
        (("rename", "1, 2", "prop"), ["ground", "prop_1", "prop_2", "lamp"]),
    ],
)
def test_edits_as_typed(edit, wanted):
    assert names(edited(*edit)) == wanted


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("drop", "sofa"), "no part 'sofa'"),
        (("drop", "4"), "numbered from 0"),
        (("drop", "0, 1, 2, 3"), "no parts"),
        (("merge", "ball"), "at least two"),
        (("rename", "ball", "crate"), "cannot both be named"),
        (("rename", "ball", ""), "one line"),
        (("rename", "ball", "a\nv 0 0 0"), "one line"),
        (("rename", "0, 1, 2", "a, b"), "2 new names for 3 parts"),
    ],
)
def test_bad_edits(edit, words):
    with pytest.raises(st.SceneError, match=words):
        edited(*edit)


def test_merging_overlapping_parts_gives_one_solid():
    (part,) = scene_of(a=block((0, 0, 0), (1, 1, 1)), b=block((0.5, 0, 0), (1, 1, 1))).merge("a", "b").parts
    assert_solid(part.mesh)
    assert part.volume == pytest.approx(1.5)


@pytest.mark.parametrize(("measure", "axis"), [("longest side", 0), ("height", 1)])
def test_placing(measure, axis):
    bounds = yard().placed(4, measure, "lowest point").bounds
    assert np.ptp(bounds, axis=0)[axis] == pytest.approx(4)
    assert [bounds[0, 1], *bounds.mean(axis=0)[[0, 2]]] == pytest.approx([0, 0, 0])


def test_what_each_part_rests_on():
    assert supports(yard()) == {"ground": [], "crate": ["ground"], "ball": ["crate"], "lamp": []}
    sunk = scene_of(
        ground=block((0, 0, 0), (2, 0.4, 2)), rock=sphere((0, 0.3, 0), 0.25), far=sphere((0.7, 0.5, 0), 0.1)
    )
    assert supports(sunk) == {"ground": [], "rock": ["ground"], "far": []}


def test_crumbs_are_dropped_and_reported_but_pieces_that_count_are_kept():
    def cut_by_a_wall(post):
        ground, wall = block((0, -1, 0), (9, 0.1, 9)), block((0, 0, 0), (0.2, 1.5, 4))
        return scene_of(ground=ground, wall=wall, post=post).separated()

    bead = block((0.8, 0.5, 0), (0.02, 0.02, 0.02))
    scene = cut_by_a_wall(block((0.39, 0, 0), (1, 0.2, 0.2)) + bead)
    assert [(entry.reason, entry.volume) for entry in scene.dropped] == [
        ("a crumb that an edit cut off", pytest.approx(0.01 * 0.2 * 0.2, rel=1e-3))
    ]
    assert sorted(shell.volume for shell in scene.part("post").mesh.split()) == pytest.approx([8e-6, 0.79 * 0.04], 1e-3)
    assert cut_by_a_wall(block((0.1, 0, 0), (1, 0.2, 0.2))).part("post").mesh.body_count == 2


def test_inside_out_solids_are_turned_and_cavities_are_not():
    def inverted(mesh):
        return trimesh.Trimesh(mesh.vertices, mesh.faces[:, ::-1])

    hollow = block((0, 0.5, 0), (1, 1.2, 1)) + inverted(block((0, 0.5, 0), (0.5, 0.5, 0.5)))
    floor, stool = block((0, -0.1, 0), (5, 0.2, 5)), block((2, 0.25, 0), (0.5, 0.5, 0.5))
    for crate in (hollow + stool, inverted(hollow + stool), hollow + inverted(stool)):
        scene = st.Scene(
            (st.Part("floor", floor.vertices, floor.faces[:, ::-1]), st.Part("crate", crate.vertices, crate.faces))
        )
        assert [part.mesh.volume for part in scene.separated().parts] == pytest.approx([5, 1.1])
        assert scene.merge("floor", "crate").parts[0].mesh.volume == pytest.approx(6.1)
    assert yard().with_mesh("lamp", inverted(stool), "as is").part("lamp").mesh.volume == pytest.approx(0.125)


def test_a_part_does_not_follow_the_arrays_that_it_was_made_from():
    mesh = block((0, 0, 0), (1, 1, 1))
    vertices, faces = np.array(mesh.vertices), np.array(mesh.faces, np.int32)
    part = st.Part("crate", vertices, faces)
    vertices *= 2
    faces[:] = 0
    assert part.volume == pytest.approx(1)


def test_any_member_names_a_merged_part_on_the_command_line(cli, tmp_path):
    saved = yard().save(tmp_path / "yard.glb")
    for member in ("ball", "crate"):
        assert (
            cli("edit", saved, "--out", tmp_path / member, "--merge", "ball,crate", "--rename", member, "pile")[0] == 0
        )
        assert names(st.load_scene(tmp_path / member / "scene.glb")) == ["ground", "pile", "lamp"]


def test_many_layers_are_drawn_and_measured_in_bands(monkeypatch):
    tower = scene_of(**{f"slab{i}": block((0, 0.03 * i, 0), (2, 0.02, 2)) for i in range(6)})
    whole = st.render(tower, Rendering(128))
    monkeypatch.setattr(raster, "BAND_HITS", 20_000)
    tracemalloc.start()
    resting = supports(tower)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # the 3 million hits take 300 MB at once
    assert resting == {f"slab{i}": [f"slab{i - 1}"] if i else [] for i in range(6)}
    np.testing.assert_array_equal(st.render(tower, Rendering(128)).pixels, whole.pixels)


def test_the_floor_is_the_ground_even_where_the_walls_span_more():
    walls = together(box((-0.85, 0, 0), (0.06, 0.92, 0.5)), box((0, -0.85, 0), (0.92, 0.06, 0.5)))
    scene = st.extract_scene([walls, box((0, 0, -0.52), (0.88, 0.88, 0.04))], 48)
    assert scene.ground.source_volume == 1


def test_a_prop_that_pokes_through_a_thin_ground_ends_on_top_of_it():
    scene = scene_of(ground=block((0, -0.01, 0), (2, 0.02, 2)), crate=block((0, 0.15, 0), (0.4, 0.4, 0.4)))
    separated = scene.separated()
    assert separated.part("crate").pivot == pytest.approx([0, 0, 0], abs=1e-6)
    assert_solid(separated.part("ground").mesh)
    assert union_volume(separated) == pytest.approx(union_volume(scene), rel=1e-5)


def test_an_open_part_that_touches_nothing_does_not_stop_separating():
    plane = trimesh.Trimesh([(5, 1, 0), (5, 2, 0), (5, 1, 1)], [(0, 1, 2)])
    scene = scene_of(ground=block((0, 0, 0), (2, 0.2, 2)), rock=sphere((0, 0.2, 0), 0.2), plane=plane).separated()
    assert scene.part("rock").bounds[0, 1] == pytest.approx(0.1)


def test_a_replacement_with_no_faces_is_refused():
    with pytest.raises(st.SceneError, match="no faces"):
        yard().with_mesh("ball", trimesh.Trimesh())


def test_a_render_shows_the_nearest_part_the_right_way_round():
    def centre(view, index):
        return np.argwhere(view.parts == index).mean(axis=0)

    front = st.render(yard(), Rendering(200, azimuth=0, elevation=0))
    (lamp_row, lamp_column), (crate_row, crate_column) = centre(front, 3), centre(front, 1)
    assert lamp_row < crate_row
    assert lamp_column < crate_column
    top = st.render(yard(), Rendering(200, azimuth=0, elevation=90))
    row, column = centre(top, 2).astype(int)
    assert top.parts[row, column] == 2
    assert row < 100
    assert top.pixels[row, column] / top.pixels[row, column].max() == pytest.approx(
        np.array(yard().parts[2].colour) / max(yard().parts[2].colour), abs=0.02
    )
    assert top.pixels[0, 0].tolist() == [255, 255, 255]


def test_exploding_opens_gaps():
    def gap(explode):
        seen = st.render(yard(), Rendering(200, 0, 0, explode)).parts
        return np.argwhere(seen == 0)[:, 0].min() - np.argwhere(seen == 1)[:, 0].max()

    assert gap(0) == 1
    assert gap(1) > 10
