"""Point clouds as .npy files."""

from io import BytesIO
from pathlib import Path

import numpy as np

from ..geometry.arrays import Floats
from .atomic import write_new


def save_point_cloud(points: Floats, path: Path) -> Path:
    buffer = BytesIO()
    np.save(buffer, points)
    return write_new(path, buffer.getvalue())
