"""Tries fewer bits on the user's own weights and card, and allows only what stays close and is quicker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import is_out_of_memory
from .formats import Format
from .measures import relative_error, seconds, some_rows
from .products import AS_LOADED, Products, Reduced, UnusableFormatError

Forward = Callable[[Products], Tensor]

# Of the layers that are close enough alone, these shares stay reduced in turn, until the whole is close enough.
SHARES = (1.0, 0.75, 0.5)
LEAST_GAIN = 1.05  # less may be the clock's noise, and is not worth any error


class Verdict(NamedTuple):
    format: str | None  # none, if the network is best left as it was loaded
    kept: Sequence[str]  # the layers that are left so in any case
    findings: Sequence[str]  # a line for each format
    is_final: bool  # or memory ran out, and another time may tell more


def stray(given: Tensor, wanted: Tensor) -> Tensor:
    """A typical token's or channel's relative error [], whichever is larger, for [R, C].

    The plain relative error would not do: a few huge values can hide that all the others are ruined.
    """
    errors = [((given - wanted).norm(dim=axis) / wanted.norm(dim=axis).clamp(min=1e-20)).mean() for axis in (0, 1)]
    return torch.maximum(*errors)


@dataclass
class _Comparing(Reduced):
    """Runs each layer both ways and goes on with the exact result, so that each answers for its own error alone."""

    errors: dict[nn.Module, list[Tensor]] = field(default_factory=dict)

    def __call__(self, layer: Any, x: Tensor, gelu_first: bool = False) -> Tensor:
        as_loaded = partial(Reduced(self.format, (), self.dtype), layer, x, gelu_first)
        if layer not in self.layers:
            return as_loaded()
        reduced = super().__call__(layer, x, gelu_first)
        is_finite, reduced = reduced.norm(torch.inf).isfinite(), some_rows(reduced)  # which frees the whole
        exact = as_loaded()
        self.errors.setdefault(layer, []).append(stray(reduced, some_rows(exact)).where(is_finite, torch.inf))
        return exact


@torch.no_grad()
def guard(forward: Forward, layers: Mapping[str, nn.Module], formats: Sequence[Format], dtype: torch.dtype) -> Verdict:
    """`forward` runs a network that was loaded in `dtype`, and multiplies by `layers` through what it is given."""
    wanted = forward(AS_LOADED)
    clock = partial(seconds, device=wanted.device, repeats=2)
    exact_seconds = clock(partial(forward, AS_LOADED))
    best: tuple[float, str | None, list[str]] = (LEAST_GAIN, None, [])
    findings, is_final = [], True
    for format in formats:
        try:
            reduced, error = _close_enough(forward, layers, format, dtype, wanted)
            gain = exact_seconds / clock(partial(forward, reduced)) if reduced else 0
        except (UnusableFormatError, RuntimeError) as failure:
            if isinstance(failure, RuntimeError) and not is_out_of_memory(failure):
                raise
            is_final &= isinstance(failure, UnusableFormatError)
            findings.append(f"{format.name} does not run here ({str(failure)[:200]})")
            continue
        if reduced is None:
            findings.append(f"{format.name} strays too far ({error:.1e})")
            continue
        kept = [name for name, layer in layers.items() if layer not in reduced.layers]
        findings.append(f"{format.name} in all but {len(kept)} layers is off by {error:.1e} at {gain:.2f}x the speed")
        if gain > best[0]:
            best = gain, format.name, kept
    return Verdict(*best[1:], findings, is_final)


def _close_enough(
    forward: Forward, layers: Mapping[str, nn.Module], format: Format, dtype: torch.dtype, wanted: Tensor
) -> tuple[Reduced | None, float]:
    """The products, if any are, and their forward's error."""
    comparing = _Comparing(format, set(layers.values()), dtype)
    forward(comparing)
    errors = {layer: float(torch.stack(each).max()) for layer, each in comparing.errors.items()}
    close = sorted((layer for layer in errors if errors[layer] <= format.layer_limit), key=errors.__getitem__)
    error = min(errors.values())
    for count in filter(None, dict.fromkeys(round(share * len(close)) for share in SHARES)):
        reduced = Reduced(format, set(close[:count]), dtype)
        if (error := relative_error(forward(reduced), wanted)) <= format.forward_limit:
            return reduced, error
    return None, error
