"""In how many bits the DiT multiplies. The guard decides, once for each set of weights on each machine."""

import hashlib
import logging
from collections.abc import Hashable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..kernels.attention import dependable_attention
from ..kernels.formats import Format, formats_to_try, host_settings
from ..kernels.guard import Verdict, guard
from ..kernels.measures import remembered
from ..kernels.products import AS_LOADED, Products, Reduced
from .dit import CHANNELS, TIMESTEPS, DiT
from .guidance import Guidance
from .layers import Attention, torch_attention

TRIAL_SIGMA = 0.6

logger = logging.getLogger(__name__)


class Arithmetic(NamedTuple):
    products: Products
    chosen: dict[str, Any]

    @property
    def record(self) -> dict[str, Any]:
        """For the manifest."""
        given_up = isinstance(self.products, Reduced) and self.products.given_up
        return self.chosen | ({"given_up": given_up} if given_up else {})


_CHOSEN: WeakKeyDictionary[DiT, dict[Hashable, Arithmetic]] = WeakKeyDictionary()


def arithmetic(
    dit: DiT,
    context: Tensor,
    tokens: int,
    precision: str,
    attention: Attention = torch_attention,
    patches: Hashable = None,
) -> Arithmetic:
    """For volumes of that many tokens and a context [B, 1 + L, C] that is on the network's device, in its dtype.

    `precision` is 8-bit, 16-bit or full. `patches` tells apart the weights that a host gives the one network.
    """
    record: dict[str, Any] = {"dtype": str(context.dtype).removeprefix("torch.")}
    formats = [] if precision == "full" else formats_to_try(context.device, context.dtype, precision == "8-bit")
    layers = dit.reducible_layers() if formats else {}
    if not layers:
        return Arithmetic(AS_LOADED, record)
    chosen, key = _CHOSEN.setdefault(dit, {}), (context.device, context.dtype, tokens, precision, patches)
    if key not in chosen:
        names = [each.name for each in formats]
        question = ["precision", _signature(dit, context), context.dtype, tokens, *names, *host_settings()]
        answer = partial(trial, dit, context[:1], tokens, formats, attention)
        verdict = Verdict(*remembered(context.device, question, answer, attrgetter("is_final")))
        logger.info("SceneTransporter: %s. Using %s.", "; ".join(verdict.findings), verdict.format or record["dtype"])
        chosen[key] = Arithmetic(AS_LOADED, record)
        if format := next((each for each in formats if each.name == verdict.format), None):
            reduced = {layer for name, layer in layers.items() if name not in verdict.kept}
            record |= {"reduced_to": format.name, "reduced_layers": len(reduced), "kept_layers": list(verdict.kept)}
            chosen[key] = Arithmetic(Reduced(format, reduced, context.dtype), record)
    return chosen[key]


def _noise(like: Tensor, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(like.device)


@torch.no_grad()
def _signature(dit: DiT, like: Tensor) -> str:
    """Names the weights by what they make of a tiny input, so that a LoRA counts, however it was applied."""
    x, context = (_noise(like, 1, 16, width).to(like.dtype) for width in (CHANNELS, like.shape[-1]))
    velocity = dit(x, x.new_full((1,), TIMESTEPS * TRIAL_SIGMA), context, attention=dependable_attention)
    return hashlib.sha256(velocity.float().cpu().numpy().tobytes()).hexdigest()


@torch.no_grad()
def trial(
    dit: DiT, context: Tensor, tokens: int, formats: list[Format], attention: Attention = torch_attention
) -> Verdict:
    """On a latent partway to the user's own picture, and with guidance, which multiplies every error."""
    logger.warning("SceneTransporter: trying fewer bits on these weights, once. It takes as long as 10 to 25 steps.")
    guidance = Guidance(dit, context, dit.config.cfg, attention=attention)
    noise = _noise(context, 1, 2 * tokens, CHANNELS)
    x = noise + (TRIAL_SIGMA - 1) * guidance(noise, 1.0)
    return guard(partial(guidance.velocity, x, TRIAL_SIGMA), dit.reducible_layers(), formats, context.dtype)
