"""Edge maps of prepared pictures."""

import cv2
import numpy as np
import torch
from torch import Tensor

from ..settings import EdgeDetection


def edge_map(pixels: Tensor, settings: EdgeDetection = EdgeDetection()) -> Tensor:
    """pixels [H, W, 3] in [0, 1] -> edges [H, W] in [0, 1]. The thresholds mean what core Canny's do."""
    grey = cv2.cvtColor(pixels[..., :3].detach().float().cpu().numpy(), cv2.COLOR_RGB2GRAY)
    blurred = cv2.GaussianBlur(grey, (5, 5), 1.0)
    across, down = (cv2.Sobel(blurred, cv2.CV_32F, dx, 1 - dx) for dx in (1, 0))
    if settings.detector == "sobel":
        return torch.from_numpy(cv2.magnitude(across, down)).clamp(max=1)
    unit = 4096  # OpenCV's Canny takes gradients as 16-bit integers
    low, high = settings.low_threshold * unit, settings.high_threshold * unit
    lines = cv2.Canny((across * unit).astype(np.int16), (down * unit).astype(np.int16), low, high, L2gradient=True)
    return torch.from_numpy(lines) / 255
