"""Whether the networks, as this machine runs them, give what float32 gives on the CPU.

A faulty build of torch or a driver scrambles shapes and raises nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .kernels.attention import attention_by_definition, checked_queries
from .kernels.measures import relative_error
from .partpacker.checkpoint import Checkpoint, Network, placement, read_dit, read_encoder, read_vae
from .partpacker.dit import CHANNELS, TIMESTEPS
from .partpacker.layers import torch_attention
from .pipeline import Conditioning, Pipeline

# Every layer runs, on inputs small enough for a CPU: 2 TFLOP for the released weights, where a full forward is 25.
TOKENS, PICTURE_SIZE, POINTS = 256, 224, 2048
SIGMA = 0.8
# Far above rounding, and far below a scrambled result, which differs by about its own size.
LIMITS = {torch.float32: 0.01}
HALF_LIMIT = 0.2


@dataclass(frozen=True)
class Agreement:
    subject: str
    error: float  # relative to the size of the float32 result
    limit: float

    @property
    def holds(self) -> bool:
        """Not for NaN."""
        return self.error <= self.limit


def _on_cpu(checkpoint: Checkpoint[Network]) -> Network:
    """Its matrices stay as the file holds them, and are widened one at a time, so it takes little memory."""
    matrices = {name: own for name, own in checkpoint.tensors.items() if own.ndim == 2}
    return checkpoint.build(torch.float32, placed=matrices)


@torch.no_grad()
def agreements(pipeline: Pipeline, conditioning: Conditioning) -> Iterator[Agreement]:
    """Each network gets the same input on both sides, so that a fault shows in the one that has it."""
    (device, dtype), config, files = placement(pipeline.dit), pipeline.dit.config, pipeline.files
    generator = torch.Generator().manual_seed(0)

    def compared(subject: str, actual: Tensor, wanted: Tensor) -> Agreement:
        return Agreement(subject, relative_error(actual.float().cpu(), wanted), LIMITS.get(dtype, HALF_LIMIT))

    def noise(*shape: int) -> Tensor:
        return torch.randn(1, *shape, generator=generator).to(dtype).float()

    pixels, size = conditioning.picture.pixels[None], min(PICTURE_SIZE, config.picture_size)
    wanted = _on_cpu(read_encoder(files["encoder"]))(pixels, size, torch.float32, attention_by_definition)
    yield compared("image encoder", pipeline.encoder(pixels.to(device), size, dtype), wanted)

    x, context = noise(2 * min(TOKENS, config.tokens), CHANNELS), conditioning.context.to(dtype).float().cpu()
    timestep = torch.full((1,), TIMESTEPS * SIGMA)
    velocity = _on_cpu(read_dit(files["flow"]))(x, timestep, context, attention=attention_by_definition)
    actual = pipeline.dit(x.to(device, dtype), timestep.to(device), context.to(device, dtype))
    yield compared("flow model", actual, velocity)

    tokens, points = (x - SIGMA * velocity)[0].chunk(2)[0].to(dtype), noise(POINTS, 3)[0].mul(0.5).tanh()
    wanted = _on_cpu(read_vae(files["vae"])).field(tokens.float(), attention_by_definition)(points)
    yield compared("decoder", pipeline.decoder.field(tokens.to(device))(points), wanted)

    # Attention is what changes its kernel with the length, so it is also tried at the full one.
    q, k, v = (noise(2 * config.tokens, config.width) for _ in range(3))
    rows = checked_queries(q)
    actual = torch_attention(q.to(device, dtype), k.to(device, dtype), v.to(device, dtype), config.heads)[:, rows]
    wanted = attention_by_definition(q[:, rows], k, v, config.heads)
    yield compared(f"attention over {q.shape[1]} tokens", actual, wanted)
