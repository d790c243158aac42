"""Rectified-flow sampling with classifier-free guidance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from .errors import SceneError
from .limits import MAX_BATCH
from .partpacker.checkpoint import placement
from .partpacker.dit import CHANNELS, TIMESTEPS, AttentionGate, DiT, DiTConfig
from .settings import Sampling

# (x, sigma, cfg) -> the guided velocity at x
Velocity = Callable[[Tensor, float, float], Tensor]
# (steps done, steps in all)
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Schedule:
    """The exact sampler, as the released weights were tuned for it."""

    steps: int = 50
    cfg: float = DiTConfig.cfg
    shift: float = DiTConfig.shift
    multistep: bool = False
    guided_down_to: float = 0.0  # under this sigma the negative branch is skipped

    @classmethod
    def of(cls, settings: Sampling, model: DiTConfig) -> "Schedule":
        preset = PRESETS[settings.preset]
        return replace(preset, steps=settings.steps or preset.steps, cfg=settings.cfg or model.cfg, shift=model.shift)

    def filled_in(self, settings: Sampling) -> Sampling:
        """The settings, with what the preset and the checkpoint decided."""
        return replace(settings, steps=self.steps, cfg=self.cfg)

    def sigmas(self) -> list[float]:
        shares = (1 - step / self.steps for step in range(self.steps + 1))
        return [self.shift * s / (1 + (self.shift - 1) * s) for s in shares]

    def cfg_at(self, sigma: float) -> float:
        return self.cfg if sigma >= self.guided_down_to else 1.0


PRESETS = {"exact": Schedule(), "fast": Schedule(steps=16, multistep=True, guided_down_to=0.6)}


def integrate(velocity: Velocity, x: Tensor, schedule: Schedule, progress: Progress | None = None) -> Tensor:
    """From noise to a latent, by Euler steps or by two-step Adams-Bashforth, which costs the same per step."""
    previous: tuple[Tensor, float, float] | None = None
    for step, (sigma, next_sigma) in enumerate(pairwise(schedule.sigmas())):
        cfg, stride = schedule.cfg_at(sigma), next_sigma - sigma
        slope = current = velocity(x, sigma, cfg)
        # A velocity at another cfg lies on another curve, so it cannot be extrapolated from.
        if schedule.multistep and previous is not None and previous[2] == cfg:
            slope = current.lerp(previous[0], -stride / (2 * previous[1]))
        x, previous = x + stride * slope, (current, stride, cfg)
        if progress is not None:
            progress(step + 1, schedule.steps)
    return x


def draw_noise(seed: int, batch: int, tokens: int) -> Tensor:
    """[B, 2K, 64], drawn on the CPU and channels first as ComfyUI does, so that a seed means the same everywhere."""
    return torch.randn(batch, CHANNELS, 2 * tokens, generator=torch.Generator().manual_seed(seed)).mT


def check_batch(pictures: int, latents: int) -> None:
    if latents > MAX_BATCH:
        raise SceneError(f"A batch of {latents} is past the limit of {MAX_BATCH}. Queue it in smaller batches.")
    if pictures not in (1, latents):
        raise SceneError(
            f"The conditioning holds {pictures} pictures, but the latent's batch is {latents}. "
            "Use the latent that Encode Image gives with them."
        )


def sample(
    dit: DiT,
    context: Tensor,
    noise: Tensor,
    steps: int | None = None,
    cfg: float | None = None,
    gate: AttentionGate | None = None,
    preset: str = Sampling.preset,
    progress: Progress | None = None,
) -> Tensor:
    """context [B or 1, 1 + L, C] and noise [B, 2K, 64] -> the float32 latent [B, 2K, 64], on the network's device."""
    schedule = Schedule.of(Sampling(preset=preset, steps=steps, cfg=cfg), dit.config)
    return sample_on_schedule(dit, context, noise, schedule, gate, progress)


@torch.no_grad()
def sample_on_schedule(
    dit: DiT,
    context: Tensor,
    noise: Tensor,
    schedule: Schedule,
    gate: AttentionGate | None = None,
    progress: Progress | None = None,
) -> Tensor:
    check_batch(len(context), len(noise))
    device, dtype = placement(dit)
    positive = context.to(device, dtype).expand(len(noise), -1, -1)
    negative = torch.zeros_like(positive[:1, :1])  # one zero token gives what any number of them would

    def velocity(x: Tensor, sigma: float, cfg: float) -> Tensor:
        timestep = torch.full((1,), TIMESTEPS * sigma, device=device)
        contexts = [positive] if cfg == 1 else [positive, negative]
        branches = [v.float() for v in dit.velocities(x.to(dtype), timestep, contexts, gate, sigma=sigma)]
        return branches[0] if cfg == 1 else branches[1].lerp(branches[0], cfg)

    return integrate(velocity, noise.to(device, torch.float32), schedule, progress)
