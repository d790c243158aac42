"""Where the networks run outside ComfyUI."""

import os

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .errors import SceneError
from .partpacker.checkpoint import Checkpoint
from .partpacker.dinov2 import Encoder
from .partpacker.layers import Layers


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
    """Never float16: nothing shows that the weights are safe in it."""
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float32


class _StreamedLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x.device, non_blocking=x.is_cuda), self.bias)


def streamed_encoder(checkpoint: Checkpoint[Encoder], dtype: torch.dtype, device: torch.device) -> Encoder:
    """The encoder runs once a picture, so its 2.3 GB of matrices stay on the host and visit the device one by one."""
    return checkpoint.build(dtype, device, Layers(linear=_StreamedLinear), matrices_on_host=True)
