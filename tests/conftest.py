import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings
from safetensors.torch import load_file

import st_core as st
from st_core.cli import main

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

VECTORS = Path(__file__).parent / "vectors"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def expected():
    return load_file(VECTORS / "expected.safetensors")


@pytest.fixture(scope="session")
def tiny_dit():
    return st.load_dit(VECTORS / "flow.pt", dtype=torch.float32)


@pytest.fixture(scope="session")
def mini():
    return st.Pipeline.load("mini", "cpu")


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its exit code, output and errors."""

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
        return code, *capsys.readouterr()

    return run
