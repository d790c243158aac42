"""What nodes show on themselves, through the panels in web/, and pictures as IMAGE outputs."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import folder_paths
import numpy as np
import torch
from comfy_execution.utils import get_executing_context
from numpy.typing import NDArray
from PIL import Image
from server import PromptServer
from torch import Tensor

from ..st_core.errors import SceneError


def temporary_png(pixels: NDArray[np.uint8]) -> str:
    """Saves pixels where the browser can fetch them, and returns the file's name."""
    path = Path(folder_paths.get_temp_directory(), f"scenetransporter_{uuid.uuid4().hex}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path.name


def shown_pictures(pictures: Iterable[NDArray[np.uint8]]) -> dict[str, Any]:
    """Pictures that web/report.js shows under a report."""
    return {"scenetransporter_pictures": [temporary_png(pixels) for pixels in pictures]}


def as_image(pictures: Iterable[NDArray[np.uint8]]) -> Tensor:
    return torch.from_numpy(np.stack(list(pictures))) / 255


@contextmanager
def shown_on_failure(ui: dict[str, Any]) -> Iterator[None]:
    """A node that raises returns nothing, but the user may need its panel to mend the fault."""
    try:
        yield
    except SceneError:
        server, running = PromptServer.instance, get_executing_context()
        if server.client_id is not None:
            message = {"node": running.node_id, "display_node": running.node_id, "prompt_id": running.prompt_id}
            server.send_sync("executed", message | {"output": ui}, server.client_id)
        raise
