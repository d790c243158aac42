"""The fused step borrows weights and keeps the picture's keys. It must still follow whatever ComfyUI does to them."""

from itertools import pairwise

import pytest
import torch
from checks import BLOCKS, relative_error
from offering import offer
from test_record import records
from test_sampling_nodes import SAME

import st_core as st
from st_core.partpacker.guidance import Guidance
from st_core.sampling import draw_noise, sigmas
from st_core.settings import Sampling
from st_core.weights import MINI_FLOW

pytestmark = pytest.mark.xdist_group("comfyui")
STEPS = 3


@pytest.fixture(scope="module")
def context(mini):
    return mini.encode(st.prepare_image(BLOCKS)).context


def sampled(dit, context, **settings):
    return st.sample(dit, context, draw_noise(0, 1, dit.config.tokens), STEPS, **settings).mT


def scaled():
    dit = st.load_dit(MINI_FLOW)
    for name in ("attn1.qkv_proj", "attn1.k_norm", "attn2.k_proj", "attn2.q_norm", "ff.net.0"):
        dit.layers[1].get_submodule(name).weight *= 1.25
    return dit


@pytest.mark.parametrize("how", ["patch", "on the fly", "forward"])
def test_changed_weights_count_and_are_gone_afterwards(graph, mini, context, how):
    loader, _, inputs = graph.mini()
    (changed,) = graph.values(
        graph.SceneSampler(**inputs | {"model": graph.ChangedModel(model=loader, how=how)}, steps=STEPS)
    )
    (plain,) = graph.values(graph.SceneSampler(**inputs, steps=STEPS, cfg=1.5 + len(how) * 1e-7))  # never cached
    assert relative_error(changed, sampled(scaled(), context)) <= SAME
    assert relative_error(plain, sampled(mini.dit, context)) <= SAME < relative_error(plain, changed) / 100


def test_a_context_that_a_patch_changes_in_each_step_is_read_again(graph, mini, context):
    loader, _, inputs = graph.mini()
    inputs["model"] = graph.ChangedModel(model=loader, how="fading context")
    x, config = draw_noise(0, 1, mini.dit.config.tokens), mini.dit.config
    for sigma, after in pairwise(sigmas(Sampling(steps=STEPS), config)):
        x = x + (after - sigma) * Guidance(mini.dit, sigma * context, config.cfg)(x, sigma)
    assert relative_error(graph.values(graph.SceneSampler(**inputs, steps=STEPS))[0], x.mT) <= SAME


def test_eight_bits_run_on_patched_weights_and_are_recorded(graph, context, monkeypatch, tmp_path):
    loader, _, inputs = graph.mini()
    inputs["model"] = graph.ChangedModel(model=graph.ChangedModel(model=loader, how="on the fly"), how="card")
    settings = ({"precision": "8-bit"}, {"preset": "fast"}, {}, {"preset": "fast", "precision": "16-bit"})
    samplers = [graph.SceneSampler(**inputs, steps=STEPS, **each) for each in settings]
    eight, fast, exact, sixteen = graph.values(*samplers)
    assert (torch.equal(eight, fast), torch.equal(exact, sixteen)) == (True, True)
    assert 10 * SAME < relative_error(eight, exact) < 0.05
    offer(monkeypatch, tmp_path)
    # Rounding to eight bits turns the least difference into a whole step, so the two are only about as far off.
    assert relative_error(eight, sampled(scaled(), context, precision="8-bit")) < 2 * relative_error(eight, exact)
    reduced = {"dtype": "float32", "reduced_to": "int8", "reduced_layers": 24, "kept_layers": []}
    made = [records(graph, loader, sampler)[0]["arithmetic"] for sampler in samplers]
    assert made == [reduced, reduced, {"dtype": "float32"}, {"dtype": "float32"}]


def test_attention_is_measured_unless_the_user_chose_one(graph):
    wanted = {
        "nothing": "measured",
        "use_pytorch_cross_attention": "measured",
        "use_split_cross_attention": "ComfyUI's",
        "use_quad_cross_attention": "ComfyUI's",
        "use_flash_attention": "ComfyUI's",
        "optimized_attention_override": "the patch",
    }
    assert graph.values(*(graph.WhoseAttention(choice=choice) for choice in wanted)) == list(wanted.values())


def test_training_keeps_no_keys_from_one_step_to_the_next(graph):
    loader, _, inputs = graph.mini()
    assert graph.values(graph.Gradients(model=loader, positive=inputs["positive"]))[0] > 0


def test_comfyuis_fast_flag_is_left_to_multiply_only_weights_stored_in_fp8(graph):
    assert graph.values(graph.Lending()) == [[True, False]]
