"""Rectified-flow sampling: Euler steps with classifier-free guidance."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from .errors import SceneError
from .limits import MAX_BATCH
from .partpacker.checkpoint import placement
from .partpacker.dit import CHANNELS, TIMESTEPS, AttentionGate, DiT, DiTConfig
from .settings import Sampling

# The fast preset only takes fewer steps: docs/performance.md shows that nothing cleverer reliably beat that.
STEPS = {"exact": 50, "fast": 12}


def _steps(settings: Sampling) -> int:
    return settings.steps or STEPS[settings.preset]


def filled_in(settings: Sampling, model: DiTConfig) -> Sampling:
    """With what the preset and the checkpoint decide."""
    return replace(settings, steps=_steps(settings), cfg=settings.cfg or model.cfg)


def sigmas(settings: Sampling, model: DiTConfig) -> list[float]:
    """From 1 to 0, one more than there are steps."""
    steps = _steps(settings)
    shares = (1 - step / steps for step in range(steps + 1))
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


def guided_velocity(
    dit: DiT, x: Tensor, sigma: float, context: Tensor, cfg: float, gate: AttentionGate | None
) -> Tensor:
    """In float32, for x [B, 2K, 64] and a context [B, 1 + L, C] that is on the network's device and in its dtype."""
    timestep = torch.full((1,), TIMESTEPS * sigma, device=x.device)
    negative = torch.zeros_like(context[:1, :1])  # one zero token gives what any number of them would
    contexts = [context] if cfg == 1 else [context, negative]
    branches = [v.float() for v in dit.velocities(x.to(context.dtype), timestep, contexts, gate, sigma=sigma)]
    return branches[0] if cfg == 1 else branches[1].lerp(branches[0], cfg)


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
) -> Tensor:
    """context [B or 1, 1 + L, C] and noise [B, 2K, 64] -> the float32 latent [B, 2K, 64], on the network's device."""
    settings = Sampling(preset=preset, steps=steps, cfg=cfg)
    schedule, cfg = sigmas(settings, dit.config), settings.cfg or dit.config.cfg
    check_batch(len(context), len(noise))
    device, dtype = placement(dit)
    x, context = noise.to(device, torch.float32), context.to(device, dtype).expand(len(noise), -1, -1)
    for step, (sigma, next_sigma) in enumerate(pairwise(schedule), start=1):
        x = x + (next_sigma - sigma) * guided_velocity(dit, x, sigma, context, cfg, gate)
        if progress is not None:
            progress(step, len(schedule) - 1)
    return x
