import pytest
import torch
from checks import BLOCKS, relative_error

import st_core as st
from st_core.sampling import draw_noise


def test_sampled_latent(expected, tiny_dit):
    latent = st.sample(tiny_dit, expected["context"], expected["noise"], steps=6, cfg=7.0)
    assert relative_error(latent, expected["sampled"]) <= 1e-5


def test_cfg_1_follows_the_positive_alone(expected, tiny_dit):
    noise, context = expected["noise"], expected["context"]
    wanted = noise - tiny_dit(noise, torch.tensor([1000.0]), context)
    assert relative_error(st.sample(tiny_dit, context, noise, steps=1, cfg=1), wanted) <= 1e-6


def test_pictures_in_a_batch_are_sampled_as_if_alone(expected, tiny_dit):
    contexts, noise, edges = torch.randn(2, 37, 64), draw_noise(0, 2, 24), torch.rand(2, 6, 6)
    both = st.sample(tiny_dit, contexts, noise, steps=3, gate=st.Gate(edges=edges))
    alone = st.sample(tiny_dit, contexts[1:], noise[1:], steps=3, gate=st.Gate(edges=edges[1]))
    assert relative_error(both[1:], alone) <= 1e-5


def test_two_pictures_with_one_latent_are_refused(expected, tiny_dit):
    with pytest.raises(st.SceneError, match="2 pictures"):
        st.sample(tiny_dit, torch.randn(2, 37, 64), expected["noise"])


@pytest.mark.parametrize(
    ("options", "steps"), [({}, 50), ({"preset": "fast"}, 12), ({"preset": "fast", "steps": 3}, 3)]
)
def test_presets_set_the_steps(expected, tiny_dit, options, steps):
    reports = []
    st.sample(tiny_dit, expected["context"], expected["noise"], progress=lambda *step: reports.append(step), **options)
    assert reports == [(step + 1, steps) for step in range(steps)]


def test_a_mask_gives_its_held_tokens_back_exactly(expected, tiny_dit):
    start, noise, held = expected["sampled"], draw_noise(3, 2, 24), torch.arange(48) % 3 > 0
    latent = st.sample(tiny_dit, expected["context"], noise, steps=3, start=start, mask=~held)
    assert torch.equal((latent == start).all(dim=-1), held.expand(2, -1))


def test_less_denoise_stays_closer_to_the_start(expected, tiny_dit):
    start, inputs = expected["sampled"], (tiny_dit, expected["context"], draw_noise(3, 1, 24), 3)
    errors = [relative_error(st.sample(*inputs, start=start, denoise=share), start) for share in (0, 0.05, 0.3, 1)]
    assert 0 == errors[0] < errors[1] < errors[2] < errors[3]
    assert torch.equal(st.sample(*inputs, start=start), st.sample(*inputs))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"denoise": 0.5}, "needs a sampled latent"),
        ({"mask": torch.zeros(48)}, "needs a sampled latent"),
        ({"denoise": 1.5}, "denoise must be"),
        ({"denoise": 0.5, "start": torch.ones(48, 64)}, "has shape"),
        ({"mask": torch.ones(24)}, "for each token"),
        ({"mask": torch.full((48,), 2)}, "from 0 to 1"),
    ],
)
def test_a_start_or_a_mask_that_does_not_fit_is_refused(expected, tiny_dit, options, words):
    with pytest.raises(st.SceneError, match=words):
        st.sample(tiny_dit, expected["context"], expected["noise"], **options)


def test_a_trace_changes_nothing_and_holds_every_gated_moment(mini):
    conditioning, recipe, trace = mini.encode(st.prepare_image(BLOCKS)), st.Recipe.of(steps=3), st.Trace(heads=6)
    assert torch.equal(mini.sample(conditioning, recipe, observer=trace), mini.sample(conditioning, recipe))
    assert (trace.sigmas, trace.layers) == (pytest.approx([1, 6 / 7, 0.6]), [0, 1])
    assert trace.at(-1, 0).plan.sum(dim=-1).tolist() == [pytest.approx([0.5, 0.5], abs=1e-3)]
    with pytest.raises(st.SceneError, match="step must be from 0 to 2"):
        trace.at(3, 0)


@pytest.mark.parametrize(("before", "steps"), [(3, 3), (5, 2), (1, 1)])
@pytest.mark.parametrize("same_gate", [True, False])
def test_a_reused_trace_holds_the_latest_run_alone(expected, tiny_dit, before, steps, same_gate):
    reused, fresh, context = st.Trace(heads=16), st.Trace(heads=16), expected["context"]
    gate = st.Gate(observer=reused, layers_from=0.25)
    earlier = gate if same_gate else st.Gate(observer=reused, layers_to=0.25)
    st.sample(tiny_dit, context, draw_noise(1, 1, 24), steps=before, gate=earlier)
    for each in (gate, st.Gate(gate.settings, observer=fresh)):
        st.sample(tiny_dit, context, draw_noise(2, 1, 24), steps=steps, gate=each)
    assert (reused.sigmas, reused.layers) == (fresh.sigmas, fresh.layers)
    assert all(torch.equal(reused.at(step, 0).plan, fresh.at(step, 0).plan) for step in range(steps))


def test_a_traces_attention_is_what_the_network_used(expected, tiny_dit):
    """Attending to the rows of an identity matrix returns the attention itself."""
    seen, trace = [], st.Trace(heads=16)
    tiny_dit(expected["x"], expected["timestep"], expected["context"], gate=st.Gate(observer=seen.append))
    solved = seen[0]
    trace(solved)
    q = solved.q[0, 24:].reshape(24, 16, 4).transpose(0, 1)
    k = (solved.routing.gates[0, 1, :, None] * solved.k[0]).reshape(37, 16, 4).transpose(0, 1)
    attention = torch.nn.functional.scaled_dot_product_attention(q, k, torch.eye(37).expand(16, -1, -1))
    torch.testing.assert_close(trace.at(0, 0).attention[0, 1], attention.mean(dim=(0, 1))[1:])
