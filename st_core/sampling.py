"""Rectified-flow sampling: Euler steps with classifier-free guidance."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from .errors import SceneError
from .limits import MAX_BATCH
from .partpacker.checkpoint import placement
from .partpacker.dit import CHANNELS, AttentionGate, DiT, DiTConfig
from .partpacker.guidance import Guidance
from .partpacker.precision import arithmetic
from .settings import Sampling
from .settings.redoing import Denoising

# Plain Euler steps in the fast preset too: docs/performance.md shows that nothing cleverer reliably beat them.
STEPS = {"exact": 50, "fast": 12}

# (a step's guess at the finished latent [B, 2K, 64], sigma) -> a better guess
Correction = Callable[[Tensor, float], Tensor]


def _steps(settings: Sampling) -> int:
    return settings.steps or STEPS[settings.preset]


def filled_in(settings: Sampling, model: DiTConfig) -> Sampling:
    """With what the preset and the checkpoint decide."""
    return replace(settings, steps=_steps(settings), cfg=settings.cfg or model.cfg)


def sigmas(settings: Sampling, model: DiTConfig, denoise: float = Denoising.denoise) -> list[float]:
    """Down to 0, one more than there are steps. As in ComfyUI, `denoise` takes the end of a longer schedule."""
    if not denoise:
        return [0.0]
    steps = _steps(settings)
    whole = int(steps / denoise)
    shares = (1 - step / whole for step in range(whole - steps, whole + 1))
    return [model.shift * s / (1 + (model.shift - 1) * s) for s in shares]


def draw_noise(seed: int, batch: int, tokens: int) -> Tensor:
    """[B, 2K, 64], drawn on the CPU and channels first as ComfyUI does, so that a seed means the same everywhere."""
    return torch.randn(batch, CHANNELS, 2 * tokens, generator=torch.Generator().manual_seed(seed)).mT


def check_batch_size(size: int) -> None:
    if size > MAX_BATCH:
        raise SceneError(f"A batch of {size} is past the limit of {MAX_BATCH}. Queue it in smaller batches.")


def check_batch(pictures: int, latents: int) -> None:
    check_batch_size(latents)
    if pictures not in (1, latents):
        raise SceneError(
            f"The conditioning holds {pictures} pictures, but the latent's batch is {latents}. "
            "Use the latent that Encode Image gives with them."
        )


def starting_latent(start: Tensor | None, noise: Tensor, denoise: float, mask: Tensor | None) -> Tensor:
    """`start` in float32, or zeros where nothing of it would be kept."""
    if denoise == 1 and (mask is None or bool((mask == 1).all())):
        return torch.zeros_like(noise, dtype=torch.float32)
    if start is None or not start.any():
        raise SceneError("A denoise under 1, or a noise mask, needs a sampled latent to start from, not an empty one.")
    if start.shape[1:] != noise.shape[1:] or len(start) not in (1, len(noise)):
        raise SceneError(f"The latent to start from has shape {list(start.shape)}, but the noise {list(noise.shape)}.")
    return start.float().expand_as(noise)


def _token_mask(mask: Tensor, noise: Tensor) -> Tensor:
    """[2K] or [B, 2K] -> [B or 1, 2K, 1]."""
    batch, tokens, _ = noise.shape
    if mask.shape not in ((tokens,), (1, tokens), (batch, tokens)) or not ((mask >= 0) & (mask <= 1)).all():
        raise SceneError(
            f"A noise mask has a value from 0 to 1 for each token: shape [{tokens}] or [{batch}, {tokens}]."
        )
    return mask.float().view(-1, tokens, 1)


@torch.no_grad()
def sample(
    dit: DiT,
    context: Tensor,
    noise: Tensor,
    steps: int | None = None,
    cfg: float | None = None,
    gate: AttentionGate | None = None,
    preset: str = Sampling.preset,
    progress: Callable[[int, int], None] | None = None,
    *,
    start: Tensor | None = None,
    denoise: float = Denoising.denoise,
    mask: Tensor | None = None,
    correction: Correction | None = None,
    precision: str = Sampling.precision,
) -> Tensor:
    """context [B or 1, 1 + L, C] and noise [B, 2K, 64] -> the float32 latent [B, 2K, 64], on the network's device.

    A `denoise` under 1 varies the latent `start` [B or 1, 2K, 64]. `mask` [2K] or [B, 2K] is 1 for the tokens to
    sample, and 0 for those that come back as they are in `start`. A `correction` amends each step's guess.
    """
    settings, denoise = Sampling(preset=preset, steps=steps, cfg=cfg, precision=precision), Denoising(denoise).denoise
    schedule, cfg = sigmas(settings, dit.config, denoise), settings.cfg or dit.config.cfg
    check_batch(len(context), len(noise))
    device, dtype = placement(dit)
    noise, context = noise.to(device, torch.float32), context.to(device, dtype).expand(len(noise), -1, -1)
    mask = noise.new_ones(noise.shape[1]) if correction and mask is None else mask
    free = None if mask is None else _token_mask(mask, noise).to(device)
    kept = starting_latent(start, noise, denoise, free).to(device)
    products = arithmetic(dit, context, noise.shape[1] // 2, settings.bits).products
    guided = Guidance(dit, context, cfg, gate, products, schedule[:-1])

    def velocity(x: Tensor, sigma: float) -> Tensor:
        if free is None:
            return guided(x, sigma)
        # The network sees the held tokens as noisy as the rest, and its word on them is ignored.
        seen = kept.lerp(noise, sigma).lerp(x, free)
        guess = seen - sigma * guided(seen, sigma)
        return (x - kept.lerp(correction(guess, sigma) if correction else guess, free)) / sigma

    x = kept.lerp(noise, schedule[0])
    for step, (sigma, next_sigma) in enumerate(pairwise(schedule), start=1):
        x = x + (next_sigma - sigma) * velocity(x, sigma)
        if progress is not None:
            progress(step, len(schedule) - 1)
    return x if free is None else x.where(free > 0, kept)
