"""The choice of attention, among torch's own backends and some that are slow, wrong or broken."""

import pytest
import torch
from checks import relative_error
from on_cuda import DEVICE, OnCuda

from st_core.kernels import attention, measures
from st_core.kernels.attention import TORCH_BACKENDS, QuickestAttention, attention_by_definition, time_backends
from st_core.kernels.formats import has_bfloat16

HEADS = 2


@pytest.fixture
def qkv(monkeypatch, tmp_path):
    monkeypatch.setattr(attention, "FEWEST_SCORES", 1000)
    monkeypatch.setattr(measures, "cache_file", lambda name: tmp_path / name)
    return [torch.randn(1, length, 32).as_subclass(OnCuda) for length in (40, 50, 50)]


@pytest.fixture
def backends(monkeypatch):
    """Each takes as many seconds as its name has letters, and notes its calls."""
    calls, broken = [], {"absent": RuntimeError("No available kernel")}

    def backend(name):
        def attend(*arguments):
            calls.append(name)
            if name in broken:
                raise broken[name]
            return attention_by_definition(*arguments) * (1.01 if name == "off" else 1)

        return attend

    monkeypatch.setattr(attention, "seconds", lambda work, *_, **__: (work(), len(calls[-1]))[1])
    return {name: backend(name) for name in ("plodding", "absent", "off", "quick")}, calls, broken


def test_the_quickest_that_is_right_wins_and_is_remembered_by_the_next_process(qkv, backends, caplog):
    offered, calls, _ = backends
    first = QuickestAttention(offered)
    assert torch.equal(first(*qkv, HEADS), attention_by_definition(*qkv, HEADS))
    assert (list(first.rankings.values()), caplog.text.count("off attention is off by")) == ([["quick", "plodding"]], 1)
    calls.clear()
    for chooser in (first, QuickestAttention(offered)):
        chooser(qkv[0][:, :30], *qkv[1:], HEADS)
    assert calls == ["quick"] * 2
    first(*qkv, 1)
    assert "plodding" in calls


def test_a_backend_that_is_wrong_is_not_used_for_small_shapes_or_as_a_last_resort(qkv, monkeypatch):
    def sdpa(q, k, v):
        return torch.full_like(q, 9) if torch.backends.cuda.flash_sdp_enabled() else (q @ k.mT / 4).softmax(-1) @ v

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", sdpa)
    chooser = QuickestAttention({"Flash": TORCH_BACKENDS["Flash"]})
    for q in (qkv[0], qkv[0][:, :2]):
        assert relative_error(chooser(q, *qkv[1:], HEADS), attention_by_definition(q, *qkv[1:], HEADS)) < 1e-5


def test_a_damaged_memory_and_nan_inputs_do_not_spoil_the_choice(qkv, backends, tmp_path):
    QuickestAttention(backends[0])(*qkv, HEADS)
    (file,) = tmp_path.glob("choices/*")
    file.write_bytes(file.read_bytes()[:20])
    chooser = QuickestAttention(backends[0])
    chooser(qkv[0] * torch.nan, *qkv[1:], HEADS)
    assert list(chooser.rankings.values()) == [["quick", "plodding"]]


def test_a_winner_that_fails_later_gives_way_but_not_for_lack_of_memory(qkv, backends, caplog):
    offered, calls, broken = backends
    chooser = QuickestAttention(offered)
    wanted = chooser(*qkv, HEADS)
    broken["quick"] = torch.OutOfMemoryError()
    with pytest.raises(torch.OutOfMemoryError):
        chooser(*qkv, HEADS)
    calls.clear()
    broken |= dict.fromkeys(["quick", "plodding"], RuntimeError("mha_graph->execute(...) is false"))
    assert all(relative_error(chooser(*qkv, HEADS), wanted) < 1e-5 for _ in range(2))
    assert (calls, caplog.text.count("goes on without")) == (["quick", "plodding"], 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_torchs_own_backends_pass_the_check_and_leave_its_flags_and_seed_alone(dtype, caplog):
    q, before = torch.empty(3, 300, 3 * 192, dtype=dtype, device=DEVICE), torch.get_rng_state()
    if DEVICE.type == "cuda" and dtype == torch.bfloat16 and not has_bfloat16(DEVICE):
        pytest.skip("needs a card with bfloat16")
    assert time_backends(TORCH_BACKENDS, *q.chunk(3, dim=-1), HEADS)
    assert not caplog.text
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.backends.cuda.math_sdp_enabled()
