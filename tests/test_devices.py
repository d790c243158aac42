"""The released sizes on a card of fake tensors. They have a device, a type and a shape, and any read of one raises."""

import weakref
from collections import Counter

import pytest
import torch
from checks import ROOT
from on_cuda import SWITCHES
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import st_core as st
from st_core import devices
from st_core.kernels import attention
from st_core.kernels.formats import FLOAT16, FP8_BY_ROW, FP8_BY_TENSOR
from st_core.kernels.guard import _Comparing
from st_core.kernels.products import Reduced
from st_core.partpacker import precision
from st_core.partpacker.checkpoint import Checkpoint, placement
from st_core.partpacker.dinov2 import Encoder, EncoderConfig
from st_core.partpacker.dit import DiT, DiTConfig
from st_core.partpacker.guidance import Guidance
from st_core.partpacker.vae import Decoder, DecoderConfig
from st_core.surface.extraction import CHUNK

CUDA, GIB = torch.device("cuda", 0), 1 << 30
CONTEXT_BYTES = 0.5 * GIB  # what CUDA itself takes of the card


class Card(TorchDispatchMode):
    """Counts the bytes that lie on it, and those that are sent to it."""

    def __init__(self):
        super().__init__()
        self.held, self.peak, self.sent = {}, 0, 0

    @property
    def used(self):
        return sum(self.held.values())

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor) and tensor.is_cuda:
                storage = tensor.untyped_storage()
                if storage._cdata not in self.held:
                    self.held[storage._cdata] = storage.nbytes()
                    weakref.finalize(storage, self.held.pop, storage._cdata)
                    self.peak = max(self.peak, self.used)
                    self.sent += tensor.nbytes if operator is torch.ops.aten._to_copy.default and args[0].is_cpu else 0
        return result


@pytest.fixture
def card(monkeypatch):
    for switch in SWITCHES:  # the twins, which hold more than the kernels do
        monkeypatch.setattr(switch, "kernel", None)
    monkeypatch.setattr(Checkpoint, "check_filled", lambda _: None)  # which reads the file's values
    monkeypatch.setattr(precision, "formats_to_try", lambda *_: [])
    monkeypatch.setattr(attention, "FEWEST_SCORES", float("inf"))
    monkeypatch.setattr(attention, "_by_torch", lambda q, *_: q.new_empty(q.shape))  # fused, it holds no scores
    monkeypatch.setattr(devices._Host, "holding", lambda _, matrix, dtype: matrix.to(dtype))
    with FakeTensorMode(allow_non_fake_inputs=True), Card() as card:
        yield card


def released(network, config, dtype=torch.bfloat16):
    with torch.device("meta"):
        shapes = network(config).state_dict()
    return Checkpoint(ROOT, network, config, {name: torch.empty(t.shape, dtype=dtype) for name, t in shapes.items()})


@pytest.fixture
def gate():
    return st.Gate(edges=torch.rand(518, 518), residual=0.25, anneal=0.5)


def test_everything_fits_in_3_gib_and_no_step_waits_for_weights(gate, card, monkeypatch):
    monkeypatch.setattr(devices, "_free_bytes", lambda _: 3 * GIB - CONTEXT_BYTES - card.used)
    files = released(DiT, DiTConfig()), released(Decoder, DecoderConfig()), released(Encoder, EncoderConfig())
    dit, decoder, encoder = (devices.fitted(file, torch.bfloat16, CUDA) for file in files)
    context, sent = encoder(torch.empty(1, 518, 518, 3, device=CUDA), 518, torch.bfloat16), []
    latent = st.sample(dit, context, torch.empty(1, 8192, 64), 2, gate=gate, progress=lambda *_: sent.append(card.sent))
    values = decoder.field(latent[0, :4096].bfloat16())(torch.empty(CHUNK, 3))
    assert (context.shape, latent.shape, latent.dtype) == ((1, 1370, 1536), (1, 8192, 64), torch.float32)
    assert (values.shape, values.dtype, values.device) == ((CHUNK,), torch.float32, CUDA)
    assert sent[1] == sent[0]
    assert 2 * GIB < card.peak < 3 * GIB - CONTEXT_BYTES


@pytest.mark.parametrize(
    ("format", "dtype"), [(FP8_BY_ROW, torch.bfloat16), (FP8_BY_TENSOR, torch.bfloat16), (FLOAT16, torch.float32)]
)
def test_fewer_bits_and_their_trial_suit_cuda_and_fit_in_the_room_that_is_left(gate, card, format, dtype):
    """Fake tensors also hold a product in FP8 to CUDA's rules for shapes and strides."""
    dit = released(DiT, DiTConfig(depth=1)).build(dtype, CUDA)
    x, context = torch.empty(1, 8192, 64, device=CUDA), torch.empty(1, 1370, 1536, device=CUDA, dtype=dtype)
    weights, other_layers_keys = card.used, 23 * 2 * context.nbytes
    for kind in (Reduced, _Comparing):
        products = kind(format, set(dit.reducible_layers().values()), dtype)
        assert Guidance(dit, context, 7, gate).velocity(x, 0.5, products).shape == x.shape
    assert card.peak - weights + other_layers_keys < devices.WORKING_VALUES * dtype.itemsize


@pytest.mark.parametrize(
    ("free", "dtype", "on_card"),
    [(0.5, torch.bfloat16, 0), (2.5, torch.bfloat16, 12), (2.5, torch.float32, 12), (8, torch.bfloat16, 19)],
)
def test_the_busiest_matrices_go_to_the_card_first_and_stay_as_narrow_as_the_file(
    card, monkeypatch, free, dtype, on_card
):
    monkeypatch.setattr(devices, "_free_bytes", lambda _: free * GIB)
    dit = devices.fitted(released(DiT, DiTConfig(depth=2)), dtype, CUDA)
    large = [weight for weight in dit.parameters() if weight.numel() >= devices.SMALLEST_MOVABLE]
    assert Counter((weight.is_cuda, weight.dtype) for weight in large)[True, torch.bfloat16] == on_card
    assert {layer.weight.is_cuda for layer in dit.reducible_layers().values()} == {on_card > 0}
    assert placement(dit) == (CUDA, dtype)


@pytest.mark.parametrize("slabs", [0, 1, 9])
def test_pinning_keeps_every_matrix_also_where_the_system_allows_little(monkeypatch, slabs):
    empty, pinned = torch.empty, []

    def limited(*size, pin_memory=False, **options):
        if pin_memory and len(pinned) == slabs:
            raise RuntimeError("CUDA error: out of memory")
        pinned.extend([size] * pin_memory)
        return empty(*size, pin_memory=pin_memory and torch.cuda.is_available(), **options)

    monkeypatch.setattr(torch, "empty", limited)
    monkeypatch.setattr(devices, "SLAB_BYTES", 256)
    matrices, host = [torch.randn(rows, 8) for rows in (8, 8, 40, 4)], devices._Host()
    held = [host.holding(matrix, torch.bfloat16) for matrix in matrices]
    assert all(torch.equal(copy, matrix.bfloat16()) for copy, matrix in zip(held, matrices, strict=True))
    assert len(pinned) == min(slabs, 3)
