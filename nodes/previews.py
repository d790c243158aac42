"""Pictures for the widgets in web/, and as IMAGE outputs."""

import uuid
from collections.abc import Iterable
from pathlib import Path

import folder_paths
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor


def temporary_png(pixels: NDArray[np.uint8]) -> str:
    """Saves pixels where the browser can fetch them, and returns the file's name."""
    path = Path(folder_paths.get_temp_directory(), f"scenetransporter_{uuid.uuid4().hex}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path.name


def as_image(pictures: Iterable[NDArray[np.uint8]]) -> Tensor:
    return torch.from_numpy(np.stack(list(pictures))) / 255
