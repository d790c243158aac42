"""Centring the foreground in a white square, as PartPacker saw its training pictures."""

import os
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import SceneError
from ..settings import Framing
from .backdrop import border_values, key_out_backdrop
from .reading import check_picture_size, read_picture

SIZE = 518
FILL = 0.9
# Alpha below this does not count towards the bounding box: editors leave such pixels behind.
FAINT = 16
ASPECT_TOLERANCE = 0.03

Pixels = Tensor | NDArray[Any]
PictureSource = str | os.PathLike[str] | Pixels


@dataclass(frozen=True)
class Frame:
    """The box of the original picture, in its pixels, that the prepared picture shows."""

    height: int
    width: int
    top: int
    bottom: int
    left: int
    right: int

    def align(self, original_map: Tensor) -> Tensor:
        """A map [h, w] made from the original picture, at any size -> [518, 518], framed like the picture."""
        height, width = original_map.shape
        if _is_placeholder(original_map):
            return torch.zeros(SIZE, SIZE)
        if not _same_aspect((height, width), (self.height, self.width)):
            raise SceneError(
                f"The map is {width} x {height}, which is not the shape of the {self.width} x {self.height} picture. "
                "Make it from the original picture, uncropped."
            )
        values = original_map.detach().float().cpu().numpy()
        return torch.from_numpy(self.place(self.crop(_resize(values, self.height, self.width)), 0.0))

    def crop(self, image: NDArray[Any]) -> NDArray[Any]:
        return image[self.top : self.bottom, self.left : self.right]

    def place(self, cropped: NDArray[Any], background: float) -> NDArray[np.float32]:
        """Scales the box's contents [h, w, ...] to fill 90% of the square, and centres them."""
        scale = int(SIZE * FILL) / max(cropped.shape[:2])
        height, width = (max(1, round(side * scale)) for side in cropped.shape[:2])
        square = np.full((SIZE, SIZE, *cropped.shape[2:]), background, np.float32)
        top, left = (SIZE - height) // 2, (SIZE - width) // 2
        square[top : top + height, left : left + width] = _resize(cropped, height, width)
        return square


@dataclass(frozen=True)
class Picture:
    pixels: Tensor  # float32 [518, 518, 3] in [0, 1], on white
    mask: Tensor  # float32 [518, 518], 1 on the foreground
    frame: Frame


def _is_placeholder(mask: Pixels) -> bool:
    """What Load Image gives for a picture with no alpha and no paint, whatever its size."""
    return tuple(mask.shape) == (64, 64) and not mask.any()


def _same_aspect(size: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Allows for detectors and editors that round each side to a multiple of a few pixels."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= ASPECT_TOLERANCE


def prepare_image(source: PictureSource, mask: Pixels | None = None, framing: Framing = Framing()) -> Picture:
    """Prepares a file, or pixels [H, W, 3 or 4] that are uint8 or in [0, 1].

    The foreground is the mask [h, w] or the alpha if there is one; otherwise whatever is not a
    plain backdrop; otherwise the whole frame.
    """
    name = source if isinstance(source, str | os.PathLike) else "The picture"
    pixels = read_picture(source) if isinstance(source, str | os.PathLike) else _as_bytes(source, "The picture")
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        raise SceneError(f"{name} has shape {list(pixels.shape)}; expected [height, width, 3 or 4].")
    alpha = _foreground(pixels, mask, framing)
    frame = _frame_around(alpha, name)
    rgb, alpha_3 = frame.crop(pixels[..., :3]), cv2.merge([frame.crop(alpha)] * 3)
    # Compositing before scaling keeps the colour that hides under transparent pixels out of the edges.
    on_white = cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(rgb), alpha_3, scale=1 / 255))
    square, coverage = frame.place(on_white, 255.0), frame.place(frame.crop(alpha), 0.0)
    return Picture(torch.from_numpy(square / 255), torch.from_numpy(coverage / 255), frame)


def _foreground(pixels: NDArray[np.uint8], mask: Pixels | None, framing: Framing) -> NDArray[np.uint8]:
    height, width = pixels.shape[:2]
    if (
        mask is not None
        and (given := _alpha_from_mask(_as_bytes(mask, "The mask"), height, width, framing)) is not None
    ):
        return given
    if pixels.shape[2] == 4 and _cuts_something_out(pixels[..., 3]):
        return np.ascontiguousarray(pixels[..., 3])
    keyed = key_out_backdrop(pixels[..., :3]) if framing.backdrop == "remove" else None
    return np.full((height, width), 255, np.uint8) if keyed is None else keyed


def _cuts_something_out(alpha: NDArray[np.uint8]) -> bool:
    """Editors save opaque pictures with an alpha channel, some with a translucent line along the frame."""
    return bool(np.count_nonzero(alpha[1:-1, 1:-1] < 128) > 1e-4 * alpha.size)


def _alpha_from_mask(mask: NDArray[np.uint8], height: int, width: int, framing: Framing) -> NDArray[np.uint8] | None:
    """None where the mask says nothing, as Load Image's does for an opaque picture."""
    if mask.ndim != 2:
        raise SceneError(f"The mask has shape {list(mask.shape)}; expected [height, width].")
    if _is_placeholder(mask):
        return None
    if not _same_aspect(mask.shape, (height, width)):
        raise SceneError(
            f"The mask is {mask.shape[1]} x {mask.shape[0]}, which is not the shape of the {width} x {height} picture."
        )
    marks_background = framing.mask_marks == "background" or (framing.mask_marks == "auto" and _marks_background(mask))
    alpha = 255 - mask if marks_background else mask
    return np.asarray(_resize(alpha, height, width), np.uint8) if _cuts_something_out(alpha) else None


def _marks_background(mask: NDArray[np.uint8]) -> bool:
    """White is the foreground, as most tools have it, unless it plainly surrounds the rest."""
    if not (_cuts_something_out(mask) and _cuts_something_out(255 - mask)):
        return bool(mask.mean() < 128)  # a blank mask of either colour cuts nothing out
    return bool(border_values(mask).mean() > max(0.7 * 255, mask.mean()))


def _frame_around(alpha: NDArray[np.uint8], name: object) -> Frame:
    left, top, width, height = cv2.boundingRect((alpha >= FAINT).view(np.uint8))
    if width == 0:
        raise SceneError(f"{name} has no foreground: its mask or alpha is empty, or it is all backdrop.")
    return Frame(alpha.shape[0], alpha.shape[1], top, top + height, left, left + width)


def _as_bytes(pixels: Pixels, name: str) -> NDArray[np.uint8]:
    """Every source is reduced to 8 bits, so that a file and its Load Image tensor prepare alike."""
    values = pixels.detach().cpu() if isinstance(pixels, Tensor) else torch.tensor(np.ascontiguousarray(pixels))
    if values.ndim < 2:
        raise SceneError(f"{name} has shape {list(values.shape)}; expected rows of pixels.")
    check_picture_size(values.shape[0], values.shape[1], name)
    if values.dtype == torch.uint8:
        return values.numpy()
    if not (values.is_floating_point() or values.dtype == torch.bool):
        raise SceneError(f"{name} holds {values.dtype}; expected uint8, or floats in [0, 1].")
    if not values.float().sum().isfinite():
        raise SceneError(f"{name} holds NaN or infinite values.")
    return values.float().mul(255).round_().clamp_(0, 255).byte().numpy()


def _resize(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    interpolation = cv2.INTER_AREA if height < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)
