"""A latent, or any fields, to a scene, for the pipeline and the nodes alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .analysis.metrics import measure_overlap
from .errors import SceneError
from .formats.latent import Latent
from .partpacker.layers import Attention, torch_attention
from .partpacker.vae import Decoder
from .scene import Scene
from .settings import RESOLUTION, Decoding
from .surface.extraction import CHUNK, search_fields
from .surface.lattice import Field

FAST_RESOLUTION = 2 / 3
CPU_CHUNK = 2048  # few enough points to stay in a CPU's cache


@torch.no_grad()
def begin_decoding(
    decoder: Decoder,
    latent: Tensor,
    settings: Decoding = Decoding(),
    groups: Tensor | None = None,
    attention: Attention = torch_attention,
    progress: Callable[[int, int], None] | None = None,
) -> Callable[[], Scene]:
    """Does all the device's work. What it returns meshes the scene, on any thread.

    latent [2K, 64], on the decoder's device and in its dtype. `groups` [2K] replaces the split into two volumes.
    """
    if not latent.isfinite().all():
        raise SceneError(
            "The latent holds NaN or infinite values. Sample in bfloat16 or float32, without low-precision "
            "attention, and try a lower cfg."
        )
    if not latent.any():
        raise SceneError("The latent is empty. Pass it through a sampler before decoding it.")
    volumes = latent.chunk(2) if groups is None else [latent[groups == group] for group in groups.unique()]
    own = decoder.config.resolution
    resolution = settings.resolution or (round(FAST_RESOLUTION * own) if settings.preset == "fast" else own)
    used = replace(settings, resolution=resolution)
    fields, chunk = [decoder.field(tokens, attention) for tokens in volumes], CPU_CHUNK if latent.is_cpu else CHUNK
    meshed, values = search_fields(fields, resolution, used, chunk, progress), latent.float().cpu().numpy()

    def decoded() -> Scene:
        parts, dropped = meshed()
        # The probe's groups are not what the flow model samples, so their parts cannot be redone.
        kept = Latent.of(values, (part.name for part in parts)) if groups is None else None
        return Scene(parts, dropped, overlap=measure_overlap(parts), latent=kept).noting(decoding=used.values())

    return decoded


def decode_scene(*arguments: Any, **options: Any) -> Scene:
    """`begin_decoding`, and its end."""
    return begin_decoding(*arguments, **options)()


def extract_scene(
    fields: Sequence[Field],
    resolution: int = RESOLUTION,
    *,
    split: bool = Decoding.split,
    min_size: float = Decoding.min_size,
    preset: str = Decoding.preset,
    chunk: int = CHUNK,
    progress: Callable[[int, int], None] | None = None,
) -> Scene:
    """The solids of each field, which takes CPU points [P, 3] in the model's z-up box to values [P], positive inside.

    `progress` is called after every chunk of points, and may raise to cancel.
    """
    settings = Decoding(preset, resolution, split, min_size)
    return Scene(*search_fields(fields, resolution, settings, chunk, progress)())
