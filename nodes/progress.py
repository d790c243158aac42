"""Progress bars that also notice a cancel."""

from collections.abc import Callable

import comfy.model_management
import comfy.utils
from PIL import Image


def progress_bar(preview: Callable[[], Image.Image | None] = lambda: None) -> Callable[[int, int], None]:
    bar = comfy.utils.ProgressBar(1)

    def update(done: int, total: int) -> None:
        comfy.model_management.throw_exception_if_processing_interrupted()
        image = preview()
        bar.update_absolute(done, total, None if image is None else ("JPEG", image, image.width))

    return update
