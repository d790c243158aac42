"""The quickest exact attention for each of our shapes, found by trying each backend once on the card at hand."""

import logging
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial
from threading import RLock
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..errors import is_out_of_memory, one_line
from .measures import relative_error, remembered, rounding_limit, seconds

# (q [B, T, W], k [B, S, W], v [B, S, W], heads) -> [B, T, W], as ComfyUI's own attention functions.
Attention = Callable[[Tensor, Tensor, Tensor, int], Tensor]

FEWEST_SCORES = 1 << 24  # with fewer, launching takes longer than any backend does
CHECKED_QUERIES, ROUNDS = 256, 8

logger = logging.getLogger(__name__)
# torch selects a backend through flags that all threads share.
_FLAGS = RLock()


def _by_torch(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def _by_one_of(backends: list[SDPBackend], q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    with _FLAGS, sdpa_kernel(backends):
        return _by_torch(q, k, v, heads)


def attention_by_definition(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    q, k, v = (x.float().unflatten(-1, (heads, -1)).unbind(2) for x in (q, k, v))
    return torch.cat([(a @ b.mT / a.shape[-1] ** 0.5).softmax(-1) @ c for a, b, c in zip(q, k, v, strict=True)], -1)


def checked_queries(q: Tensor) -> slice:
    """Few enough of q [B, T, W] to work out by definition, evenly spread."""
    return slice(None, None, max(1, q.shape[1] // CHECKED_QUERIES))


_FUSED = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "Flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
TORCH_BACKENDS: dict[str, Attention] = {name: partial(_by_one_of, [backend]) for name, backend in _FUSED.items()}


def dependable_attention(q: Tensor, k: Tensor, v: Tensor, heads: int, without: Collection[str] = ()) -> Tensor:
    """torch's own choice, but never cuDNN, which needs a library and a driver that match, and plans for each length."""
    if not q.is_cuda:
        return _by_torch(q, k, v, heads)
    usual = [backend for name, backend in _FUSED.items() if name not in ("cuDNN", *without)]
    return _by_one_of([*usual, SDPBackend.MATH], q, k, v, heads)


class QuickestAttention:
    def __init__(self, backends: Mapping[str, Attention]) -> None:
        self.backends = backends
        self.rankings: dict[tuple[Any, ...], list[str]] = {}  # by device and shape, quickest first
        self.wrong: set[str] = set()

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        if torch.compiler.is_compiling():  # which cannot follow a lock
            return _by_torch(q, k, v, heads)
        if not q.is_cuda or len(q) * heads * q.shape[1] * k.shape[1] < FEWEST_SCORES:
            return dependable_attention(q, k, v, heads, self.wrong)
        # Not the number of queries: the decoder's chunks come in many lengths.
        shape = (q.device, q.dtype, heads, q.shape[-1] // heads, 1 << (k.shape[1] - 1).bit_length())
        if shape not in self.rankings:
            question = ["attention", *self.backends, *shape[1:]]
            times = remembered(q.device, question, partial(time_backends, self.backends, q, k, v, heads))
            self.wrong |= {name for name in times if times[name] is None}
            self.rankings[shape] = sorted(times.keys() - self.wrong, key=times.get)
        for name in self.rankings[shape]:
            try:
                return self.backends[name](q, k, v, heads)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                self.rankings[shape] = [other for other in self.rankings[shape] if other != name]
                logger.warning("SceneTransporter: attention goes on without %s (%.200s).", name, one_line(error))
        return attention_by_definition(q, k, v, heads).to(q.dtype)


@torch.no_grad()
def time_backends(
    backends: Mapping[str, Attention], q: Tensor, k: Tensor, v: Tensor, heads: int
) -> dict[str, float | None]:
    """The seconds of each that runs, or None if it is wrong.

    On random values that are laid out as these are, since the network's own may be all alike, or NaN.
    """
    generator = torch.Generator(q.device).manual_seed(0)
    q, k, v = (x.new_empty_strided(x[:2].shape, x.stride()).normal_(generator=generator) for x in (q, k, v))
    rows = checked_queries(q)
    wanted, errors = attention_by_definition(q[:, rows], k, v, heads), {}
    for name, backend in backends.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch explains at length why a backend does not apply
                errors[name] = relative_error(backend(q, k, v, heads)[:, rows], wanted)
        except Exception as failure:  # not in this build, not on this card, or not for this type
            if is_out_of_memory(failure):
                raise
    right = [name for name, error in errors.items() if error <= rounding_limit(q.dtype)]
    for name in errors.keys() - right:
        logger.warning("SceneTransporter: %s attention is off by %.1e here, so it is not used.", name, errors[name])
    # In turns, so that none is timed only while the card's clock is still rising.
    rounds = [
        {name: seconds(partial(backends[name], q, k, v, heads), q.device) for name in right} for _ in range(ROUNDS)
    ]
    return {name: min(each[name] for each in rounds) if name in right else None for name in errors}


quickest_attention = QuickestAttention(TORCH_BACKENDS)
