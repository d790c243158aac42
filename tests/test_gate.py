from dataclasses import FrozenInstanceError, replace
from functools import partial
from math import log

import cv2
import pytest
import torch
from checks import relative_error

import st_core as st
from st_core.partpacker.dit import Site
from st_core.partpacker.layers import torch_attention
from st_core.record import Gated
from st_core.settings import EdgeDetection, Gating
from st_core.transport.cost import similarity
from st_core.transport.routing import assignment_cost, route_in_torch
from st_core.transport.terms import calibrate_edges, per_patch, transport_terms
from st_core.transport.views import repeats
from st_core.weights import EXAMPLE_PICTURES


def terms_of(gate, side=6):
    return transport_terms(gate.maps, gate.settings, 1, side, torch.device("cpu"))


@pytest.fixture
def velocity(expected, tiny_dit):
    return lambda gate: tiny_dit(expected["x"], expected["timestep"], expected["context"], gate=gate)


def test_each_stage_of_the_routing(expected):
    gate = st.Gate(edges=expected["patch_edges"])
    terms, similarities = terms_of(gate), similarity(expected["route.q"][None], expected["route.k"][None, 1:], 2)
    plan, gates = route_in_torch(similarities, terms, gate.settings)
    stages = {
        "similarity": similarities,
        "smoothed": terms.smoothing(0.8, 8.0)(similarities),
        "cost": assignment_cost(similarities, terms, gate.settings),
        "plan": plan,
        "gate": gates,
    }
    for name, value in stages.items():
        assert relative_error(value[0], expected[f"route.{name}"]) <= 1e-5, name


@pytest.mark.parametrize(("name", "residual"), [("velocity_gated", 0.0), ("velocity_gated_residual", 0.25)])
def test_gated_velocity(expected, velocity, name, residual):
    assert relative_error(velocity(st.Gate(edges=expected["patch_edges"], residual=residual)), expected[name]) <= 1e-5


def test_edges_are_averaged_over_each_patch(expected, velocity):
    edges = expected["patch_edges"].repeat_interleave(14, 0).repeat_interleave(14, 1)
    assert relative_error(velocity(st.Gate(edges=edges[None])), expected["velocity_gated"]) <= 1e-5


@pytest.mark.parametrize(
    "settings", [{"strength": 0}, {"residual": 1}, {"layers_to": 0}, {"sigma_max": 0.01}, {"sigma_min": 0.999}]
)
def test_settings_that_mean_no_gate(velocity, settings):
    assert torch.equal(velocity(st.Gate(**settings)), velocity(None))


def test_the_layer_range_is_a_share_of_the_depth():
    def gated(**settings):
        return [layer for layer in range(24) if Gating(**settings).covers(layer, 24, 0.5)]

    assert gated() == list(range(12))
    assert gated(layers_to=0.333) == list(range(8))
    assert gated(layers_from=0.75, layers_to=1) == list(range(18, 24))


def test_annealing_fades_both_edge_settings_with_sigma(expected, velocity):
    sigma, edges = float(expected["timestep"]) / 1000, expected["patch_edges"]
    faded = st.Gate(edges=edges, edge_weight=0.8 * sigma, edge_sensitivity=8 * sigma)
    assert torch.equal(velocity(st.Gate(edges=edges, anneal=1)), velocity(faded))
    assert not torch.equal(velocity(faded), velocity(st.Gate(edges=edges)))


def test_no_edge_map_means_no_smoothing(velocity):
    assert relative_error(velocity(st.Gate()), velocity(st.Gate(edges=torch.rand(6, 6), edge_weight=0))) <= 1e-6
    assert relative_error(velocity(st.Gate()), velocity(st.Gate(edges=torch.zeros(6, 6)))) > 1e-3


def test_each_picture_has_its_own_plan_and_the_negative_none(expected, tiny_dit):
    contexts = torch.cat([expected["context"].flip(1), expected["context"], 0 * expected["context"]])
    gate = st.Gate(edges=torch.stack([torch.rand(6, 6), expected["patch_edges"], torch.rand(6, 6)]), weighting="mean")
    inputs = expected["x"].repeat(3, 1, 1), expected["timestep"].repeat(3), contexts
    assert relative_error(tiny_dit(*inputs, gate=gate)[1], expected["velocity_gated"][0]) <= 1e-5
    shut = tiny_dit(*inputs, gate=replace(gate, weighting="literal"))
    assert relative_error(shut[2], expected["velocity_zero_context"][0]) <= 1e-5


def test_the_optional_readings(expected):
    def gates(**settings):
        return route_in_torch(expected["route.similarity"][None], terms_of(st.Gate()), Gating(**settings)).gates[
            0, :, 1:
        ]

    assert gates(weighting="peak").amax(dim=1).tolist() == pytest.approx([1, 1])
    assert gates(weighting="literal").max() < 0.021
    cost = assignment_cost(expected["route.similarity"][None], terms_of(st.Gate()), Gating(contrast="zscore"))
    signs = (expected["route.similarity"][0] < expected["route.similarity"][1]).float()
    torch.testing.assert_close(cost[0, 0], signs, atol=5e-3, rtol=0)


def plan_for(expected, **options):
    gate = st.Gate(**options)
    routing = route_in_torch(expected["route.similarity"][None], terms_of(gate), gate.settings)
    return routing.plan[0].reshape(2, 6, 6), routing.gates[0, :, 1:].reshape(2, 6, 6)


def test_budgets(expected):
    assert plan_for(expected, budget_a=0.8)[0].sum(dim=(1, 2)).tolist() == pytest.approx([0.8, 0.2], abs=1e-4)


@pytest.mark.parametrize("rows_for_a", [1, 5])
def test_paint_is_honoured_even_past_half_the_picture(expected, rows_for_a):
    paint_a, paint_b = torch.zeros(2, 6, 6)
    paint_a[:rows_for_a], paint_b[5, :2] = 1, 1
    shares = 36 * plan_for(expected, paint_a=paint_a, paint_b=paint_b)[0]
    assert shares[0, :rows_for_a].min() > 0.99
    assert shares[1, 5, :2].min() > 0.99


def test_the_backdrop_uses_no_budget_and_stays_open(expected):
    foreground = torch.zeros(6, 6)
    foreground[:2] = 1
    plan, gates = plan_for(expected, foreground=foreground)
    assert plan[:, :2].sum(dim=(1, 2)).tolist() == pytest.approx([0.5, 0.5], abs=1e-4)
    assert not plan[:, 2:].any()
    assert (gates[:, 2:] == 1).all()


def test_maps_of_other_sizes_and_strengths_give_about_the_same_couplings():
    pixels = st.prepare_image(EXAMPLE_PICTURES["stacks"]).pixels
    canny = st.edge_map(pixels)
    others = {
        "twice the size": st.edge_map(
            torch.from_numpy(cv2.resize(pixels.numpy(), (1036, 1036))), EdgeDetection("canny", 0.05, 0.1)
        ),
        "thick, soft and 512 wide": torch.from_numpy(
            cv2.resize(cv2.blur(cv2.dilate(canny.numpy(), None), (3, 3)), (512, 512))
        ),
        "faint": 0.2 * canny,
    }
    on_edges = per_patch(canny, 37) > 0

    def median_coupling(grid):
        return float((-8 * grid[on_edges]).exp().median())

    wanted = median_coupling(calibrate_edges(canny, 37))
    for name, edges in others.items():
        assert median_coupling(calibrate_edges(edges, 37)) == pytest.approx(wanted, abs=0.05), name
        assert abs(median_coupling(per_patch(edges, 37)) - median_coupling(per_patch(canny, 37))) > 0.1, name


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"edges": torch.rand(4, 6)}, "Align to Picture"),
        ({"edges": torch.full((6, 6), 255.0)}, "from 0 to 1"),
        ({"edges": torch.full((6, 6), torch.nan)}, "from 0 to 1"),
        ({"edges": torch.rand(2, 6, 6)}, "2 maps for a batch of 1"),
        ({"foreground": torch.zeros(6, 6)}, "foreground is empty"),
        ({"epsilon": 0}, "epsilon"),
        ({"strength": float("nan")}, "strength"),
        ({"layers_from": 0.8}, "layers_from"),
    ],
)
def test_bad_gates_are_refused(velocity, options, words):
    with pytest.raises(st.SceneError, match=words):
        velocity(st.Gate(**options))


def test_a_gate_is_frozen():
    with pytest.raises(FrozenInstanceError):
        st.Gate().settings = Gating()


def test_a_gate_holds_its_settings_and_takes_single_ones_by_name():
    assert st.Gate(Gating(strength=1), residual=0.5).settings == Gating(strength=1, residual=0.5)


def painted_problem(**settings):
    """Two pictures of 6 x 6 patches: the first has paint for both volumes, the second none."""
    paint_a, paint_b = torch.zeros(2, 2, 6, 6)
    paint_a[0, 0, :3], paint_b[0, 5, 5] = torch.tensor([1, 0.2, 0.05]), 0.5
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(2, length, 8, generator=generator) for length in (10, 37, 37))
    logit_bias = torch.zeros(2, 2, 37)
    logit_bias[0, 0, 1], logit_bias[0, 1, 36] = log(7), log(3)  # e^(2 x share), in whole keys
    logit_bias[0, 1, 1:3] = logit_bias[0, 0, 36] = -torch.inf
    return st.Gate(paint_a=paint_a, paint_b=paint_b, **settings), (q, k, v), logit_bias


def by_definition(q, k, v, logit_bias, gates=1):
    gates = torch.ones(2, 2, 37) * gates
    logits = q.unflatten(1, (2, -1)) @ (gates[..., None] * k[:, None]).mT / 8**0.5 + logit_bias[:, :, None]
    return (logits.softmax(-1) @ (gates[..., None] * v[:, None])).flatten(1, 2)


def attended(gate, qkv, layer, sigma=0.5):
    return gate(*qkv, partial(torch_attention, heads=1), Site(layer, 4, sigma, torch.ones(2, dtype=torch.bool)))


@pytest.mark.parametrize(("layer", "settings"), [(3, {}), (0, {"strength": 0}), (0, {"residual": 1})])
def test_paint_masks_and_favours_keys_where_no_plan_acts(layer, settings):
    gate, qkv, logit_bias = painted_problem(**settings)
    torch.testing.assert_close(attended(gate, qkv, layer), by_definition(*qkv, logit_bias))


def test_under_a_plan_paint_and_its_surroundings_are_undimmed_and_the_residual_keeps_the_paint():
    solved = []
    gate, qkv, logit_bias = painted_problem(residual=0.25, observer=solved.append)
    untouched = [x.clone() for x in qkv]
    result = attended(gate, qkv, layer=0)
    gates = solved[0].routing.gates
    torch.testing.assert_close(
        result, by_definition(*qkv, logit_bias, gates).lerp(by_definition(*qkv, logit_bias), 0.25)
    )
    grids = gates[..., 1:].unflatten(-1, (6, 6))
    assert (grids[0, :, :2, :3] == 1).all()
    assert max(grids[0, :, 2:4].min(), grids[1, :, :2, :3].min()) < 0.5
    assert all(map(torch.equal, qkv, untouched))


def test_the_trace_shows_attention_as_paint_left_it():
    trace = st.Trace(heads=1)
    gate, (q, k, _), logit_bias = painted_problem(strength=0, observer=trace)
    attended(gate, (q, k, k), layer=0)
    weights = by_definition(q, k, torch.eye(37).expand(2, -1, -1), logit_bias)
    torch.testing.assert_close(trace.at(0, 0).attention, weights.unflatten(1, (2, -1)).mean(dim=2)[..., 1:])


@pytest.mark.parametrize("settings", [{"paint_strength": 0}, {"paint_strength": 0.3}, {"sigma_min": 0.6}])
def test_paint_that_is_off_faint_or_out_of_time_leaves_ungated_layers_alone(settings):
    gate, qkv, _ = painted_problem(**settings)
    assert torch.equal(attended(gate, qkv, layer=3), torch_attention(*qkv, 1))


def test_blank_or_cancelled_paint_is_no_paint(velocity):
    for paint in (torch.zeros(6, 6), torch.ones(6, 6)):
        assert torch.equal(velocity(st.Gate(paint_a=paint, paint_b=paint)), velocity(st.Gate()))


@pytest.mark.parametrize("rows", [1, 3, 6])
def test_any_paint_at_full_strength_is_finite_and_at_most_doubles_the_keys(velocity, rows):
    paint = torch.zeros(6, 6)
    paint[:rows] = 1
    assert velocity(st.Gate(paint_a=paint, paint_strength=10)).isfinite().all()
    assert repeats(torch.stack([paint, 0 * paint]).flatten(1), 10).sum(dim=-1).tolist() == [72, 36 - 6 * rows]


def dab(share, patch=(0, 0)):
    paint = torch.zeros(6, 6)
    paint[patch] = share
    return paint


@pytest.mark.parametrize(
    ("options", "volumes"),
    [
        ({"paint_a": dab(1), "paint_b": dab(1)}, ""),
        ({"paint_a": dab(1), "paint_b": dab(0.5)}, "A"),
        ({"paint_a": dab(0.1), "strength": 0}, ""),
        ({"paint_a": dab(0.1), "paint_b": dab(0.15, (3, 3)), "strength": 0}, "B"),
        ({"paint_a": dab(0.1)}, "A"),
        ({"paint_a": dab(0.1), "foreground": 1 - dab(1)}, ""),
    ],
)
def test_paint_is_recorded_only_if_it_changes_the_result(tiny_dit, velocity, options, volumes):
    gate, config = st.Gate(**options), replace(tiny_dit.config, picture_size=6 * 14)
    gated = Gated.of(gate, config, [1, 0])
    assert (gated.painted if gated else ()) == tuple(volumes)
    assert torch.equal(velocity(gate), velocity(replace(gate, paint_a=None, paint_b=None))) == (not volumes)


def test_each_picture_of_a_batch_is_recorded_with_its_own_paint(tiny_dit):
    gate = painted_problem()[0]
    recorded = [Gated.of(gate, tiny_dit.config, [1, 0], picture).painted for picture in range(3)]
    assert recorded == [("A", "B"), (), ("A", "B")]
