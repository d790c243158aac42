"""The formats and their guard. The products are the real ones, which torch and comfy-kitchen also run on a CPU."""

import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from checks import BLOCKS, QUICK, manifest, relative_error
from offering import offer
from on_cuda import DEVICE
from torch import nn
from torch.nn import functional as F

import st_core as st
from st_core import weights
from st_core.devices import pick_dtype
from st_core.kernels import formats, guard
from st_core.kernels.formats import FLOAT16, FP8_BY_ROW, FP8_BY_TENSOR, INT8, INT8_IN_FLOAT16
from st_core.kernels.products import AS_LOADED, Reduced
from st_core.partpacker import precision
from st_core.partpacker.guidance import Guidance
from st_core.partpacker.layers import Linear
from st_core.sampling import draw_noise

ALL = (FLOAT16, FP8_BY_ROW, FP8_BY_TENSOR, INT8, INT8_IN_FLOAT16)
each_format = partial(pytest.mark.parametrize, "format", ids=lambda format: format.name)


@pytest.fixture
def any_speed(monkeypatch):
    monkeypatch.setattr(guard, "seconds", lambda *_, **__: 1)
    monkeypatch.setattr(guard, "LEAST_GAIN", 0)


@pytest.fixture(scope="module")
def context(mini):
    return mini.encode(st.prepare_image(BLOCKS)).context


@pytest.fixture
def dit():
    return st.load_dit(weights.MINI_FLOW)


def forward_of(dit, context):
    return partial(Guidance(dit, context, dit.config.cfg).velocity, draw_noise(0, 1, dit.config.tokens), 0.9)


def judged(dit, context, *offered):
    return guard.guard(forward_of(dit, context), dit.reducible_layers(), offered, torch.float32)


@pytest.mark.parametrize(
    ("capability", "dtype", "sixteen", "eight"),
    [
        ((6, 1), torch.float32, [FLOAT16], [FLOAT16]),
        ((7, 5), torch.float32, [FLOAT16], [FLOAT16, INT8_IN_FLOAT16]),
        ((8, 6), torch.bfloat16, [], [INT8]),
        ((8, 6), torch.float32, [], [INT8]),
        ((8, 9), torch.bfloat16, [], [FP8_BY_ROW, FP8_BY_TENSOR, INT8]),
        ((12, 0), torch.bfloat16, [], [FP8_BY_ROW, FP8_BY_TENSOR, INT8]),
    ],
)
def test_what_each_card_tries(monkeypatch, capability, dtype, sixteen, eight):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert [formats.formats_to_try(torch.device("cuda"), dtype, bits) for bits in (False, True)] == [sixteen, eight]
    assert formats.formats_to_try(torch.device("cpu"), dtype, True) == []


@each_format(ALL)
@pytest.mark.parametrize("gelu_first", [False, True])
def test_an_ordinary_product_is_well_within_its_limit(format, gelu_first):
    if DEVICE.type == "cuda":
        usable = formats.formats_to_try(DEVICE, pick_dtype(DEVICE), eight_bits=True)
        if format not in usable or (format is FP8_BY_ROW and sys.platform == "win32"):
            pytest.skip("needs another card, or another build of torch")
    torch.manual_seed(0)
    layer, x = Linear(768, 64).to(DEVICE, torch.bfloat16), torch.randn(2, 32, 768).to(DEVICE, torch.bfloat16)
    x[0, 0] = 0
    wanted = layer(F.gelu(x.float()) if gelu_first else x.float())
    given = Reduced(format, {layer}, torch.bfloat16)(layer, x, gelu_first)
    assert 1e-4 < guard.stray(given.flatten(0, 1), wanted.flatten(0, 1)) < 0.7 * format.layer_limit


@each_format(ALL)
def test_sound_weights_pass_in_every_format(dit, context, any_speed, format):
    verdict = judged(dit, context, format)
    assert verdict.format == format.name
    assert len(verdict.kept) <= (2 if format.name.startswith("fp8") else 0)


def plant_outlier(dit, size):
    """One of v's channels grows and the next layer shrinks it again, so that the exact result stays as it was."""
    attention, channel = dit.layers[1].attn1, 2 * dit.config.width + 5
    attention.qkv_proj.weight[channel] *= size
    attention.qkv_proj.bias[channel] *= size
    attention.out_proj.weight[:, 5] /= size


@pytest.mark.parametrize(
    ("format", "size", "kept"),
    [
        (INT8, 2.0**10, ["out_proj"]),
        (FP8_BY_ROW, 2.0**20, ["out_proj"]),
        (FP8_BY_TENSOR, 2.0**20, ["qkv_proj", "out_proj"]),
        (FLOAT16, 2.0**20, ["qkv_proj", "out_proj"]),
    ],
)
def test_the_layers_that_an_outlier_ruins_are_kept_and_no_other_blocks(dit, context, any_speed, format, size, kept):
    wanted, layers = forward_of(dit, context)(AS_LOADED), dit.reducible_layers()
    kept_anyway = set(judged(dit, context, format).kept)
    plant_outlier(dit, size)
    forward, verdict = forward_of(dit, context), judged(dit, context, format)
    assert {f"layers.1.attn1.{name}" for name in kept} <= set(verdict.kept) - kept_anyway
    assert all(name.startswith("layers.1.attn1.") for name in set(verdict.kept) - kept_anyway)
    chosen = [layer for name, layer in layers.items() if name not in verdict.kept]
    guarded, unguarded = (forward(Reduced(format, each, torch.float32)) for each in (chosen, layers.values()))
    assert relative_error(guarded, wanted) <= format.forward_limit
    assert not relative_error(unguarded, wanted) < 1.5 * relative_error(guarded, wanted)


def test_a_huge_channel_does_not_hide_that_the_rest_are_ruined():
    wanted = torch.randn(50, 20)
    wanted[:, 0] *= 1e4
    given = wanted * (torch.arange(20) == 0)
    assert relative_error(given, wanted) < 1e-3 < 0.9 < guard.stray(given, wanted)


def test_errors_that_add_up_keep_more_layers_and_in_the_end_all(dit, context, any_speed):
    forward = forward_of(dit, context)
    error = relative_error(forward(Reduced(INT8, dit.reducible_layers().values(), torch.float32)), forward(AS_LOADED))
    some, none = (judged(dit, context, replace(INT8, forward_limit=share * error)) for share in (0.9, 0.01))
    assert (some.format, len(some.kept) in (6, 12)) == ("int8", True)
    assert (none.format, "strays too far" in none.findings[0]) == (None, True)


@pytest.mark.parametrize(("times", "winner"), [((9, 8, 5), "int8"), ((9, 5, 8), "float16"), ((9, 8.8, 12), None)])
def test_the_quickest_wins_and_only_if_it_is_quicker(dit, context, monkeypatch, times, winner):
    clock, absent = iter(times), replace(INT8, name="absent", product=lambda *_: __import__("no_such_library"))
    monkeypatch.setattr(guard, "seconds", lambda *_, **__: next(clock))
    verdict = judged(dit, context, absent, FLOAT16, INT8)
    assert (verdict.format, "does not run here" in verdict.findings[0]) == (winner, True)


@each_format([FLOAT16, replace(INT8, name="broken", product=lambda *_: __import__("no_such_library"))])
def test_a_format_that_fails_after_the_trial_is_given_up_and_the_record_says_so(dit, context, format, caplog):
    plant_outlier(dit, 2.0**20)
    x, products = draw_noise(0, 1, 16), Reduced(format, dit.reducible_layers().values(), torch.float32)
    guided, chosen = Guidance(dit, context, 2, products=products), precision.Arithmetic(products, {})
    assert (guided(x * torch.nan, 0.5).isnan().all(), chosen.record) == (True, {})
    assert all(torch.equal(guided(x, 0.5), Guidance(dit, context, 2)(x, 0.5)) for _ in range(2))
    assert (list(chosen.record), caplog.text.count("going on without")) == (["given_up"], 1)


def test_a_layer_with_a_hook_or_another_forward_is_never_bypassed(dit, context):
    before, (first, second) = forward_of(dit, context)(AS_LOADED), (block.ff.net[0] for block in dit.layers[:2])
    hook = first.register_forward_hook(lambda _layer, _inputs, output: 2 * output)
    hooked = forward_of(dit, context)(AS_LOADED)
    second.forward = lambda x: 2 * Linear.forward(second, x)
    assert len(dit.reducible_layers()) == 22
    hook.remove()
    assert min(relative_error(each, before) for each in (hooked, forward_of(dit, context)(AS_LOADED))) > 0.01


class Through(nn.Module):
    """Stands in for a layer of a network that takes no products."""

    def __init__(self, layer, chosen):
        super().__init__()
        self.multiply = lambda x: chosen["products"](layer, x)

    def forward(self, x):
        return self.multiply(x)


@pytest.mark.parametrize(
    ("format", "kept"), [(FLOAT16, 0), (INT8, 0), (FP8_BY_ROW, None), (replace(FP8_BY_ROW, forward_limit=0.125), 36)]
)
def test_the_guard_on_dinov2s_real_weights(any_speed, format, kept):
    """FP8 is refused. With a wider limit, it shows what keeping layers does."""
    encoder, chosen = st.load_encoder(weights.fetched(weights.SMALL_ENCODER)), {}
    layers = {name: layer for name, layer in encoder.named_modules() if isinstance(layer, Linear)}
    for name, layer in layers.items():
        encoder.set_submodule(name, Through(layer, chosen))

    def forward(picture, products):
        chosen["products"] = products
        return encoder(picture.pixels[None], 56)

    tried, unseen = (st.prepare_image(weights.EXAMPLE_PICTURES[name]) for name in ("stacks", "trio"))
    verdict = guard.guard(partial(forward, tried), layers, [format], torch.float32)
    if kept is None:
        assert (verdict.format, "strays too far" in verdict.findings[0]) == (None, True)
        return
    assert (verdict.format, len(verdict.kept)) == (format.name, kept)
    guarded = Reduced(format, [layer for name, layer in layers.items() if name not in verdict.kept], torch.float32)

    def error(picture, products):
        return relative_error(forward(picture, products), forward(picture, AS_LOADED))

    assert error(tried, guarded) <= format.forward_limit
    if verdict.kept:  # with reason, and to some use on another picture too
        unguarded = Reduced(format, list(layers.values()), torch.float32)
        assert error(tried, unguarded) > format.forward_limit
        assert error(unseen, guarded) < 0.8 * error(unseen, unguarded)


def test_the_trial_runs_once_for_the_same_weights_and_again_for_others(dit, context, monkeypatch, tmp_path):
    offer(monkeypatch, tmp_path)
    trials, trial = [], precision.guard
    monkeypatch.setattr(precision, "guard", lambda *given: trials.append(1) or trial(*given))
    first, reloaded = (
        precision.arithmetic(each, context, 16, "8-bit") for each in (dit, st.load_dit(weights.MINI_FLOW))
    )
    assert (first.record, len(trials)) == (reloaded.record, 1)
    plant_outlier(dit, 300)
    patched = precision.arithmetic(dit, context, 16, "8-bit", patches="an outlier")
    assert (patched.record["kept_layers"], len(trials)) == (["layers.1.attn1.out_proj"], 2)


def test_a_format_that_runs_out_of_memory_spoils_no_other_and_is_tried_again(dit, context, monkeypatch, tmp_path):
    def starved(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(formats, "INT8", replace(INT8, product=starved))
    offer(monkeypatch, tmp_path, ("FLOAT16", "INT8"))
    assert precision.arithmetic(dit, context, 16, "8-bit").record["reduced_to"] == "float16"
    assert not list(tmp_path.iterdir())


def test_a_hosts_switches_call_for_another_trial(monkeypatch):
    import comfy_kitchen

    before = formats.host_settings()
    monkeypatch.setattr(comfy_kitchen.registry, "_disabled", {"eager"})
    assert formats.host_settings() != before


@pytest.mark.parametrize(
    ("options", "reduced_to"),
    [
        ("", "float16"),
        ("--preset fast", "int8"),
        ("--precision 8-bit", "int8"),
        ("--preset fast --precision 16-bit", "float16"),
        ("--preset fast --precision full", None),
    ],
)
def test_the_manifest_says_what_ran(cli, mini, monkeypatch, tmp_path, any_speed, options, reduced_to):
    offer(monkeypatch, tmp_path, ("INT8", "FLOAT16"))
    monkeypatch.setattr(st.Pipeline, "load", lambda *_: mini)
    monkeypatch.setattr(precision, "_CHOSEN", {})
    used, checked = set(), Reduced.checked
    monkeypatch.setattr(Reduced, "checked", lambda own, run: (used.add(own.format.name), checked(own, run))[1])
    assert cli("generate", BLOCKS, "--out", tmp_path, *QUICK, *options.split())[0] == 0
    reduced = {"reduced_to": reduced_to, "reduced_layers": 24, "kept_layers": []} if reduced_to else {}
    assert manifest(tmp_path / "blocks")["settings"]["arithmetic"] == {"dtype": "float32"} | reduced
    assert used == {reduced_to} - {None}
