"""Where the networks run outside ComfyUI, and where their weights rest."""

import os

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
    free, placed, host = _free_bytes(device), {}, _Host()
    for name, matrix in sorted(checkpoint.tensors.items(), key=lambda item: _is_busy(item[0]), reverse=True):
        if matrix.ndim != 2 or matrix.numel() < SMALLEST_MOVABLE:
            continue
        # A file's narrower type loses nothing, and is widened for each product.
        stored = matrix.dtype if matrix.itemsize < dtype.itemsize else dtype
        left = free - matrix.numel() * stored.itemsize
        if left >= (WORKING_VALUES * dtype.itemsize if _is_busy(name) else SPARE_BYTES):
            placed[name], free = matrix.to(device, stored), left
        else:
            placed[name] = host.holding(matrix, stored)
    return checkpoint.build(dtype, device, placed=placed)


def _is_busy(name: str) -> bool:
    """Whether it is read in every step of the DiT, or for every chunk of the decoder's points."""
    layer = name.removesuffix(".weight")
    return layer.startswith("attn_query.") or (layer.startswith("layers.") and layer.endswith(BUSY_LAYERS))


def _free_bytes(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


class _Host:
    """Pins what the system lets it, since pinned memory is sent six times as quickly."""

    def __init__(self) -> None:
        self.room: Tensor | None = torch.empty(0, dtype=torch.uint8)  # none once the system has refused

    def holding(self, matrix: Tensor, dtype: torch.dtype) -> Tensor:
        if dtype.itemsize > 2:  # too much to pin, for a card too slow to gain by it
            return matrix.to(dtype)
        size = matrix.numel() * dtype.itemsize
        if self.room is not None and len(self.room) < size:
            try:
                self.room = torch.empty(max(SLAB_BYTES, size), dtype=torch.uint8, pin_memory=True)
            except RuntimeError:
                self.room = None
        if self.room is None:
            return matrix.to(dtype)
        taken, self.room = self.room[:size], self.room[size:]
        return taken.view(dtype).view(matrix.shape).copy_(matrix)
