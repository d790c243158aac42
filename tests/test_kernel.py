"""With CUDA these run the compiled kernel, and without it Triton's interpreter."""

import logging
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from checks import ROOT, VECTORS, relative_error
from on_cuda import DEVICE, SWITCHES, OnCuda, launches
from torch.nn import functional as F

import st_core as st
from st_core.commands.kernel_report import kernel_lines
from st_core.kernels import fusions
from st_core.kernels.switch import Switch
from st_core.partpacker.dit import DiTConfig
from st_core.settings import Transport
from st_core.transport import routing
from st_core.transport.routing import Terms, route_in_kernel, route_in_torch


@pytest.fixture
def kernels_on(monkeypatch):
    """As on a card, and with no trace left in the switches."""
    monkeypatch.setattr(Switch, "serves", lambda switch, _: switch.kernel is not None)
    for switch in SWITCHES:
        for name, value in {"kernel": switch.kernel, "failure": None, "_agreed": set()}.items():
            monkeypatch.setattr(switch, name, value)


def problem(batch, volumes, side, edges=True, steered=False):
    torch.manual_seed(0)
    patches = side * side
    mu = torch.rand(batch, volumes) + 0.5 if steered else torch.ones(batch, volumes)
    nu = (torch.rand(batch, patches) > 0.3).float() if steered else torch.ones(batch, patches)
    tensors = (
        mu / mu.sum(dim=1, keepdim=True),
        nu / nu.sum(dim=1, keepdim=True),
        0.3 * torch.rand(batch, patches) if edges else None,
        2.0 * (torch.rand(batch, volumes, patches) > 0.9) if steered else None,
    )
    similarities = 0.2 * torch.randn(batch, volumes, patches)
    return similarities.to(DEVICE), Terms(*(None if tensor is None else tensor.to(DEVICE) for tensor in tensors))


def assert_twins_agree(similarities, terms, settings):
    for ours, twins in zip(
        route_in_kernel(similarities, terms, settings), route_in_torch(similarities, terms, settings), strict=True
    ):
        assert relative_error(ours, twins) <= 1e-5


@pytest.mark.parametrize(("batch", "volumes", "side"), [(1, 2, 37), (3, 2, 12), (2, 3, 6), (1, 7, 5), (2, 16, 37)])
@pytest.mark.parametrize("steered", [False, True])
def test_the_kernel_matches_its_twin(batch, volumes, side, steered):
    assert_twins_agree(*problem(batch, volumes, side, steered=steered), Transport())


@pytest.mark.parametrize(
    "settings",
    [
        {"weighting": "peak"},
        {"weighting": "literal"},
        {"contrast": "zscore"},
        {"iterations": 1},
        {"strength": 0},
        {"epsilon": 0.03, "floor": 0, "edge_weight": 2, "edge_sensitivity": 1},
    ],
)
@pytest.mark.parametrize("edges", [False, True])
def test_the_kernel_matches_its_twin_in_every_setting(settings, edges):
    assert_twins_agree(*problem(2, 2, 6, edges, steered=True), Transport(**settings))


@pytest.mark.parametrize(
    "settings",
    [{}, {"iterations": 1}, {"iterations": 2}, {"iterations": 7}, {"iterations": 1000}, {"contrast": "zscore"}],
)
@pytest.mark.parametrize(("steered", "epsilon", "limit"), [(False, 0.1, 1e-5), (True, 0.1, 1e-5), (True, 0.05, 1e-4)])
def test_the_tabulated_iterations_are_the_iterations(settings, steered, epsilon, limit):
    (similarities, terms), settings = problem(2, 2, 37, steered=steered), Transport(epsilon=epsilon, **settings)
    cost = routing.assignment_cost(similarities, terms, settings)
    wanted = st.sinkhorn(cost.double(), terms.mu, terms.nu, epsilon, settings.iterations).float()
    assert relative_error(route_in_torch(similarities.as_subclass(OnCuda), terms, settings).plan, wanted) <= limit


def test_a_plan_with_no_preference_is_even_when_tabulated():
    similarities, terms = problem(1, 2, 6)
    assert route_in_torch((0 * similarities).as_subclass(OnCuda), terms, Transport()).gates.min() > 1 - 1e-5


def test_the_twin_takes_few_launches():
    """A card spends a few microseconds on each, however small. The loop takes about 250."""
    similarities, terms = problem(1, 2, 37)
    route = partial(route_in_torch, similarities.as_subclass(OnCuda), terms, Transport())
    route()
    assert len(launches(route)) <= 55


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


@pytest.mark.parametrize("present", ["", "shift", "update", "update gain", "update gain constant shift", "constant"])
@pytest.mark.parametrize(("items", "update_type"), [(1, torch.float32), (2, torch.float16)])
def test_add_norm_matches_its_twin(present, items, update_type):
    torch.manual_seed(0)
    h, vectors = 3 + random(2, 3, 1536), random(items, 4, 1536).split(1, dim=1)
    named = {"update": random(2, 3, 1536, dtype=update_type), "gain": vectors[0], "constant": vectors[1][:1]}
    arguments = [value if name in present else None for name, value in named.items()]
    arguments += vectors[2:] if "shift" in present else (None, None)
    before = h.clone()
    for ours, twins in zip(
        *(way(h, *arguments) for way in (fusions.add_norm.kernel, fusions.add_norm.twin)), strict=True
    ):
        assert relative_error(ours, twins) <= 1e-6
    assert torch.equal(h, before)


def test_rms_norm_matches_its_twin_on_slices():
    weight = random(96)
    for x in (*random(2, 5, 288).chunk(3, dim=-1), random(1, 96, 7).mT):
        assert relative_error(fusions.rms_norm.kernel(x, weight), fusions.rms_norm.twin(x, weight)) <= 1e-6


@pytest.fixture
def fp8_kernel(monkeypatch):
    if DEVICE.type == "cpu":  # the interpreter's cast loses the carry (1.97 becomes 1), so torch does that last step
        monkeypatch.setattr("st_core.kernels.rounding.FP8", torch.float32)
    elif torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs a card with FP8")
    kernel = fusions.rows_to_fp8.kernel
    return lambda *arguments: ((result := kernel(*arguments))[0].to(fusions.FP8), result[1])


@pytest.mark.parametrize("spread", [0.3, 0.55, 4])
def test_the_switches_accept_their_kernels_in_bfloat16(kernels_on, fp8_kernel, monkeypatch, spread):
    monkeypatch.setattr(fusions.rows_to_fp8, "kernel", fp8_kernel)
    torch.manual_seed(0)
    x, vector = spread * random(1, 8, 1536, dtype=torch.bfloat16), random(1, 1, 1536, dtype=torch.bfloat16)
    fusions.rows_to_fp8(x[0], True), fusions.rms_norm(x, vector.flatten()), fusions.add_norm(x, x, *[vector] * 4)
    assert [switch.failure for switch in SWITCHES if switch.failure] == []


@pytest.mark.parametrize("gelu_first", [False, True])
def test_rounding_to_fp8_matches_its_twin(gelu_first, fp8_kernel):
    torch.manual_seed(0)
    x = random(4, 6144) * torch.tensor([[0.0], [1e-4], [1], [1e4]], device=DEVICE)
    wanted = F.gelu(x) if gelu_first else x
    codes, scales = fp8_kernel(x, gelu_first)
    twins, twin_scales = fusions.rows_to_fp8.twin(x, gelu_first)
    torch.testing.assert_close(scales, twin_scales, rtol=1e-5, atol=0)
    for each in (codes, twins):
        assert not each[0].float().any()
        assert max(relative_error(each[row].float() * scales[row], wanted[row]) for row in (1, 2, 3)) < 0.03


@pytest.mark.parametrize("size", [0.1, 1, 3])
def test_gelu_inside_the_product_is_no_further_from_the_truth_than_its_twin(size):
    """Worked out as cuBLAS does it: the tanh form on the float32 sum, rounded once."""
    torch.manual_seed(0)
    x, weight, bias = (each.bfloat16() for each in (size * random(1, 64, 256), random(512, 256) / 16, random(512) / 9))
    product = F.linear(x.float(), weight.float(), bias.float())
    inside, twin = F.gelu(product, approximate="tanh").bfloat16(), fusions.linear_gelu.twin(x, weight, bias)
    assert relative_error(inside.float(), F.gelu(product)) <= relative_error(twin.float(), F.gelu(product))
    assert relative_error(fusions.linear_gelu.kernel(x, weight, bias).float(), inside.float()) < 4e-3


def test_the_whole_network_through_the_kernels_matches_the_vectors(expected, kernels_on):
    dit, gate = st.load_dit(VECTORS / "flow.pt", device=DEVICE), st.Gate(edges=expected["patch_edges"])
    x, timestep, context = (expected[key].to(DEVICE) for key in ("x", "timestep", "context"))
    assert relative_error(dit(x, timestep, context, gate), expected["velocity_gated"]) <= 1e-5
    assert relative_error(dit(x, timestep, 0 * context[:, :1]), expected["velocity_zero_context"]) <= 1e-5
    assert [switch.name for switch in SWITCHES if switch.failure or not switch._agreed] == ["rounding to FP8"]


SMALL = DiTConfig(width=32, depth=1, context_width=32, heads=2, tokens=2, picture_size=42)


def test_the_doctor_reports_each_kernel_and_a_wrong_one_as_a_fault(kernels_on, monkeypatch):
    monkeypatch.setattr(fusions.rms_norm, "kernel", lambda x, weight: 1.1 * fusions.rms_norm.twin(x, weight))
    report = "\n".join(kernel_lines(DEVICE, SMALL))
    assert "the norm of queries and keys: FAULT" in report
    assert (report.count("FAULT"), report.count("agrees with its twin") >= 3) == (1, True)
    assert " ms" in report


def test_the_kernels_compile_for_current_gpus():
    """In a process of its own, because the interpreter, once on, replaces the compiler."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = [sys.executable, "-m", "tests.compile_kernel"]
    built = subprocess.run(script, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert built.stdout.split() == ["sm_80", "sm_89", "sm_90a"] * 5 + ["sm_89", "sm_90a"], built.stderr[-2000:]


def test_the_twin_takes_over_with_one_log_line(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "st_core.kernels.routing", None)  # as if Triton were absent
    (similarities, terms), route = problem(1, 2, 6), replace(routing.route, kernel=route_in_kernel)
    with caplog.at_level(logging.INFO):
        results = [route(similarities.as_subclass(OnCuda), terms, Transport()) for _ in range(3)]
    assert len(caplog.records) == 1
    assert torch.equal(results[-1].gates, route_in_torch(similarities.as_subclass(OnCuda), terms, Transport()).gates)


def test_a_kernel_fails_alone_and_not_for_lack_of_memory():
    def failing(error):
        def kernel(_):
            raise error

        return kernel

    def sound_kernel(x):
        calls.append("kernel")
        return x + 1

    def twin(x):
        calls.append("twin")
        return x + 1

    kernels = (failing(ImportError()), lambda x: x + 2, failing(torch.OutOfMemoryError("out of memory")), sound_kernel)
    broken, wrong, starved, sound = (Switch("it", kernel, twin) for kernel in kernels)
    on_cuda, calls = torch.zeros(1).as_subclass(OnCuda), []
    assert (broken(on_cuda), wrong(on_cuda), broken.kernel, wrong.kernel) == (1, 1, None, None)
    for x, ways in [
        (on_cuda + torch.nan, "kernel twin"),  # which proves nothing
        (on_cuda, "kernel twin"),
        (on_cuda, "kernel"),
        (on_cuda.half(), "kernel twin"),
        (on_cuda.clone().requires_grad_(), "twin"),
        (torch.zeros(1), "twin"),
    ]:
        calls.clear()
        sound(x)
        assert calls == ways.split()
    for _ in range(2):
        with pytest.raises(torch.OutOfMemoryError):
            starved(on_cuda)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", [routing.route_in_kernel, None])
def test_a_gated_step_never_waits_on_the_host(expected, monkeypatch, kernel):
    monkeypatch.setattr(routing.route, "kernel", kernel)
    dit, gate = st.load_dit(ROOT / "tests/vectors/flow.pt", device="cuda"), st.Gate(edges=expected["patch_edges"])
    x, timestep, context = (expected[key].cuda() for key in ("x", "timestep", "context"))
    assert relative_error(dit(x, timestep, context, gate), expected["velocity_gated"]) <= 1e-5
    st.sample(dit, context, x, steps=1, gate=gate)  # the switches compare on first use
    torch.cuda.set_sync_debug_mode("error")
    try:
        st.sample(dit, context, x, steps=2, gate=gate)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert routing.route.kernel is kernel
