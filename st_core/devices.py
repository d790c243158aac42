"""Where the networks run outside ComfyUI, and where their weights rest."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .errors import SceneError
from .kernels.formats import has_bfloat16
from .partpacker.checkpoint import Checkpoint, Network
from .partpacker.dit import BUSY_LAYERS

# A smaller weight always lies on the device. Only linear layers have larger ones of two axes.
SMALLEST_MOVABLE = 1 << 19
# What a step of the released model holds beside the weights, in values of its type.
WORKING_VALUES = 400_000_000
# Weights that are read once a picture lose little on the host, so they leave this much to batches and other programs.
SPARE_BYTES = 3 << 30
SLAB_BYTES = 1 << 28  # torch rounds pinned memory up to a power of two


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or the best one. Under torchrun, each process takes its own GPU."""
    if name is None and torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    if name is None:
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise SceneError(f"device {str(name)!r} cannot be used: {str(error).splitlines()[0]}") from error


def pick_dtype(device: torch.device) -> torch.dtype:
    """Never float16, which only the guard may allow."""
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def fitted(checkpoint: Checkpoint[Network], dtype: torch.dtype, device: torch.device) -> Network:
    """The network, with as many of its matrices on the card as leave room to work, the busiest first.

    The rest stay on the host, and visit the card for each product. Build the DiT before the others.
    """
    if device.type != "cuda":
        return checkpoint.build(dtype, device)
    movable = {
        name: own for name, own in checkpoint.tensors.items() if own.ndim == 2 and own.numel() >= SMALLEST_MOVABLE
    }
    free, placed, on_host = _free_bytes(device), {}, {}
    for name in sorted(movable, key=_is_busy, reverse=True):
        # A file's narrower type loses nothing, and is widened for each product.
        matrix = movable[name] if movable[name].itemsize < dtype.itemsize else movable[name].to(dtype)
        if free - matrix.nbytes >= (WORKING_VALUES * dtype.itemsize if _is_busy(name) else SPARE_BYTES):
            placed[name], free = matrix.to(device), free - matrix.nbytes
        else:
            on_host[name] = matrix
    return checkpoint.build(dtype, device, placed=placed | _pinned(on_host))


def _is_busy(name: str) -> bool:
    """Whether it is read in every step of the DiT, or for every chunk of the decoder's points."""
    layer = name.removesuffix(".weight")
    return layer.startswith("attn_query.") or (layer.startswith("layers.") and layer.endswith(BUSY_LAYERS))


def _free_bytes(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _pinned(matrices: Mapping[str, Tensor]) -> dict[str, Any]:
    """Pinned memory is sent six times as quickly. Not for float32, whose cards are too slow for that to matter."""
    pinned, room = dict(matrices), torch.empty(0, dtype=torch.uint8)
    for name, matrix in matrices.items():
        if matrix.itemsize > 2:
            continue
        if len(room) < matrix.nbytes:
            try:
                room = torch.empty(max(SLAB_BYTES, matrix.nbytes), dtype=torch.uint8, pin_memory=True)
            except RuntimeError:  # the system allows no more
                break
        pinned[name] = room[: matrix.nbytes].view(matrix.dtype).view(matrix.shape).copy_(matrix)
        room = room[matrix.nbytes :]
    return pinned


streamed_encoder = fitted
