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
# Nor do islands of this many pixels, or of this share of the foreground.
SPECK_PIXELS, SPECK_SHARE = 4, 1e-4
ASPECT_TOLERANCE = 0.03
ROUNDING = 1.5 / 255  # by which two copies of one alpha may differ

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

    @property
    def scale(self) -> float:
        """Pixels of the prepared picture for each of the original's."""
        return int(SIZE * FILL) / max(self.bottom - self.top, self.right - self.left)

    def align(self, original_map: Tensor) -> Tensor:
        """A map [h, w] made from the original picture, at any size -> [518, 518], framed like the picture."""
        height, width = original_map.shape
        if is_placeholder(original_map):
            return torch.zeros(SIZE, SIZE)
        if not same_aspect((height, width), (self.height, self.width)):
            raise SceneError(
                f"The map is {width} x {height}, which is not the shape of the {self.width} x {self.height} picture. "
                "Make it from the original picture, uncropped."
            )
        return torch.from_numpy(self.framed(original_map.detach().float().cpu().numpy()))

    def framed(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Values [h, w], stretched over the original picture -> [518, 518]."""
        return self.place(self.crop(resize(values, self.height, self.width)), 0.0)

    def crop(self, image: NDArray[Any]) -> NDArray[Any]:
        return image[self.top : self.bottom, self.left : self.right]

    def place(self, cropped: NDArray[Any], background: float) -> NDArray[np.float32]:
        """Scales the box's contents [h, w, ...] to fill 90% of the square, and centres them."""
        height, width = (max(1, round(side * self.scale)) for side in cropped.shape[:2])
        square = np.full((SIZE, SIZE, *cropped.shape[2:]), background, np.float32)
        top, left = (SIZE - height) // 2, (SIZE - width) // 2
        square[top : top + height, left : left + width] = resize(cropped, height, width)
        return square


@dataclass(frozen=True)
class Picture:
    pixels: Tensor  # float32 [518, 518, 3] in [0, 1], on white
    mask: Tensor  # float32 [518, 518], 1 on the foreground
    frame: Frame
    original: NDArray[np.uint8]  # RGBA [H, W, 4] at its own size; the alpha is the foreground that was used
    reading: str  # how the foreground was found, in words for the user

    def align(self, original_map: Tensor) -> Tensor:
        """As `Frame.align`. A map that holds most of the background is a cut-out's mask, so only the rest counts."""
        background = 1 - torch.from_numpy(resize(self.original[..., 3], *original_map.shape)) / 255
        if (original_map * background).sum() > background.sum() / 2:
            original_map = torch.threshold(original_map - background, ROUNDING, 0)
        return self.frame.align(original_map)


def is_placeholder(mask: Pixels) -> bool:
    """What Load Image gives for a picture with no alpha and no paint, whatever its size."""
    return tuple(mask.shape) == (64, 64) and not mask.any()


def same_aspect(size: tuple[int, ...], other: tuple[int, ...]) -> bool:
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
    alpha, reading = _foreground(pixels, mask, framing)
    frame = _frame_around(alpha, name)
    rgb, alpha_3 = frame.crop(pixels[..., :3]), cv2.merge([frame.crop(alpha)] * 3)
    # Compositing before scaling keeps the colour that hides under transparent pixels out of the edges.
    on_white = cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(rgb), alpha_3, scale=1 / 255))
    square, coverage = frame.place(on_white, 255.0), frame.place(frame.crop(alpha), 0.0)
    original = np.dstack([pixels[..., :3], alpha])
    return Picture(torch.from_numpy(square / 255), torch.from_numpy(coverage / 255), frame, original, reading)


def _foreground(pixels: NDArray[np.uint8], mask: Pixels | None, framing: Framing) -> tuple[NDArray[np.uint8], str]:
    """The alpha [H, W], and how it was found."""
    marked = None if mask is None else _fitted_mask(_as_bytes(mask, "The mask"), *pixels.shape[:2])
    if marked is None:
        return _own_foreground(pixels, framing)
    if framing.mask_marks == "erased":
        alpha, reading = _own_foreground(pixels, framing)
        return np.minimum(alpha, 255 - marked), f"{reading} What the mask marks is erased."
    if framing.mask_marks == "background" or (framing.mask_marks == "auto" and _marks_background(marked)):
        alpha, reading = 255 - marked, "The mask marks the background; the rest is kept."
    else:
        alpha, reading = marked, "The mask marks the subject; only that is kept."
    return (alpha, reading) if _cuts_something_out(alpha) else _own_foreground(pixels, framing)


def _own_foreground(pixels: NDArray[np.uint8], framing: Framing) -> tuple[NDArray[np.uint8], str]:
    if pixels.shape[2] == 4 and _cuts_something_out(pixels[..., 3]):
        return np.ascontiguousarray(pixels[..., 3]), "The picture's alpha cuts the subject out."
    if framing.backdrop == "remove" and (keyed := key_out_backdrop(pixels[..., :3])) is not None:
        return keyed, "A plain backdrop is keyed out."
    return np.full(pixels.shape[:2], 255, np.uint8), "The whole frame is kept."


def _cuts_something_out(alpha: NDArray[np.uint8]) -> bool:
    """Editors save opaque pictures with an alpha channel, some with a translucent line along the frame."""
    return bool(np.count_nonzero(alpha[1:-1, 1:-1] < 128) > 1e-4 * alpha.size)


def _fitted_mask(mask: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8] | None:
    """At the picture's size. None where it says nothing, as Load Image's does for an opaque picture."""
    if mask.ndim != 2:
        raise SceneError(f"The mask has shape {list(mask.shape)}; expected [height, width].")
    if is_placeholder(mask):
        return None
    if not same_aspect(mask.shape, (height, width)):
        raise SceneError(
            f"The mask is {mask.shape[1]} x {mask.shape[0]}, which is not the shape of the {width} x {height} picture."
        )
    return np.asarray(resize(mask, height, width), np.uint8)


def _marks_background(mask: NDArray[np.uint8]) -> bool:
    """White is the foreground, as most tools have it, unless it plainly surrounds the rest."""
    if not (_cuts_something_out(mask) and _cuts_something_out(255 - mask)):
        return bool(mask.mean() < 128)  # a blank mask of either colour cuts nothing out
    return bool(border_values(mask).mean() > max(0.7 * 255, mask.mean()))


def _frame_around(alpha: NDArray[np.uint8], name: object) -> Frame:
    islands = cv2.connectedComponentsWithStats((alpha >= FAINT).view(np.uint8))[2][1:]
    areas = islands[:, cv2.CC_STAT_AREA]
    speck = 1 + max(SPECK_PIXELS, SPECK_SHARE * areas.sum())
    left, top, width, height, _ = islands[areas >= min(speck, areas.max(initial=0))].T
    if not len(left):
        raise SceneError(f"{name} has no foreground: its mask or alpha is empty, or it is all backdrop.")
    box = top.min(), (top + height).max(), left.min(), (left + width).max()
    return Frame(alpha.shape[0], alpha.shape[1], *map(int, box))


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


def resize(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    interpolation = cv2.INTER_AREA if height < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)
