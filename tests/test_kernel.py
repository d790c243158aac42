"""With CUDA these run the compiled kernel, and without it Triton's interpreter."""

import logging
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from checks import ROOT, relative_error
from torch._subclasses import FakeTensorMode

import st_core as st
from st_core.commands.doctor import check_kernel
from st_core.devices import streamed_encoder
from st_core.kernels.switch import Switch
from st_core.partpacker.checkpoint import Checkpoint
from st_core.partpacker.dinov2 import Encoder, EncoderConfig
from st_core.partpacker.dit import DiT, DiTConfig
from st_core.partpacker.vae import Decoder, DecoderConfig
from st_core.settings import Transport
from st_core.transport import routing
from st_core.transport.routing import Terms, route_in_kernel, route_in_torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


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


def test_the_doctor_compares_them():
    assert check_kernel(DEVICE).startswith("builds, and agrees")


def test_the_kernel_compiles_for_current_gpus():
    """In a process of its own, because the interpreter, once on, replaces the compiler."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = [sys.executable, "-m", "tests.compile_kernel"]
    built = subprocess.run(script, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert built.stdout.split() == ["sm_80", "sm_89", "sm_90a"] * 2, built.stderr[-2000:]


class OnCuda(torch.Tensor):
    is_cuda = True


def test_the_twin_takes_over_with_one_log_line(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "st_core.kernels.routing", None)  # as if Triton were absent
    (similarities, terms), route = problem(1, 2, 6), replace(routing.route, kernel=route_in_kernel)
    with caplog.at_level(logging.WARNING):
        results = [route(similarities.as_subclass(OnCuda), terms, Transport()) for _ in range(3)]
    assert len(caplog.records) == 1
    assert torch.equal(results[-1].gates, route_in_torch(similarities, terms, Transport()).gates)


def test_a_kernel_fails_alone_and_not_for_lack_of_memory():
    def failing(error):
        def kernel(_):
            raise error

        return kernel

    kernels = (failing(ImportError()), failing(torch.OutOfMemoryError("CUDA out of memory")), lambda _: "kernel")
    broken, starved, sound = (Switch("it", kernel, lambda _: "twin") for kernel in kernels)
    on_cuda = torch.zeros(1).as_subclass(OnCuda)
    assert (broken(on_cuda), sound(on_cuda), sound(torch.zeros(1))) == ("twin", "kernel", "twin")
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
    torch.cuda.set_sync_debug_mode("error")
    try:
        st.sample(dit, context, x, steps=2, gate=gate)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert routing.route.kernel is kernel


def test_the_full_size_cuda_path_with_fake_tensors(monkeypatch):
    """A fake tensor has a device, a dtype and a shape but no values, so any read by the host raises."""
    monkeypatch.setattr(routing.route, "kernel", None)
    monkeypatch.setattr(Checkpoint, "check_filled", lambda _: None)  # which reads the file's values, on the host
    if not torch.cuda.is_available():  # torch asks the driver which attention to use
        monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda q, k, v: q @ k.mT @ v)
    gate, cuda = st.Gate(edges=torch.rand(518, 518), residual=0.25, anneal=0.5), torch.device("cuda", 0)

    def checkpoint(network, config):
        with torch.device("meta"):
            shapes = network(config).state_dict()
        return lambda: Checkpoint(ROOT, network, config, {name: torch.empty(t.shape) for name, t in shapes.items()})

    encoder, dit = checkpoint(Encoder, EncoderConfig(depth=1)), checkpoint(DiT, DiTConfig(depth=2))
    decoder = checkpoint(Decoder, DecoderConfig(depth=1))
    with FakeTensorMode(allow_non_fake_inputs=True):
        context = streamed_encoder(encoder(), torch.bfloat16, cuda)(
            torch.empty(1, 518, 518, 3, device=cuda), 518, torch.bfloat16
        )
        latent = st.sample(dit().build(torch.bfloat16, cuda), context, torch.empty(1, 8192, 64), steps=2, gate=gate)
        values = decoder().build(torch.bfloat16, cuda).field(latent[0, :4096].bfloat16())(torch.empty(100, 3))
    assert (context.shape, latent.shape, latent.dtype) == ((1, 1370, 1536), (1, 8192, 64), torch.float32)
    assert (values.shape, values.dtype, values.device) == ((100,), torch.float32, cuda)
