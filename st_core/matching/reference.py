"""The picture, as drawings are compared with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..crew import errand
from ..errors import SceneError
from ..geometry.arrays import Flags, Floats, Ints
from ..geometry.sight import Window
from ..threads import cached

# Square pictures [B, H, H, 3] in [0, 1] on the CPU, and the size to see them at -> [B, L, C], on any device.
# The last (size / 14)^2 tokens are the patches, row by row.
Encode = Callable[[Tensor, int], Tensor]
T = TypeVar("T")

PATCH = 14
FEATURE_SIZE = 224
DETAIL = 448  # the finest that the picture is looked at
MARGIN = 1.08
CUT_OFF = 0.3  # of the picture's border


@errand
def patch_features(encode: Encode, pictures: Sequence[Floats], size: int) -> Floats:
    """Pictures [H, H, 3] -> [B, size / 14, size / 14, C], of unit length."""
    side = size // PATCH
    with torch.no_grad():
        tokens = encode(torch.from_numpy(np.stack(pictures)), size)[:, -(side**2) :].float()
        return torch.nn.functional.normalize(tokens, dim=-1).unflatten(1, (side, side)).cpu().numpy()


def shrunk(image: Floats | Flags, size: int) -> Floats:
    return np.asarray(
        cv2.resize(image.astype(np.float32, copy=False), (size, size), interpolation=cv2.INTER_AREA), np.float32
    )


def stretched(image: Floats | Flags, inside: Flags, size: int) -> Floats:
    """The cells that are within the picture, pulled to a square: the encoder has no patch to waste on padding."""
    left, top, across, down = cv2.boundingRect(inside.view(np.uint8))
    return shrunk(image[top : top + max(down, 1), left : left + max(across, 1)], size)


def patch_middles(inside: Flags, size: int, rows: Ints, columns: Ints) -> Floats:
    """[N, 2]: the column and the row that the middles of these cells had, before they were `stretched`."""
    left, top, across, down = cv2.boundingRect(inside.view(np.uint8))
    return np.column_stack([left + (columns + 0.5) * across / size, top + (rows + 0.5) * down / size])


def edge_field(image: Floats, spread: float) -> Floats:
    """[H, W, 2] for an image [H, W, ...]: the squared gradient at twice its angle, so that its sign drops out."""
    x, y = (cv2.Sobel(image, cv2.CV_32F, dx, 1 - dx, scale=1 / 8).reshape(*image.shape[:2], -1) for dx in (1, 0))
    xx, yy, xy = (np.einsum("hwc,hwc->hw", a, b) for a, b in ((x, x), (y, y), (x, y)))
    return np.asarray(cv2.GaussianBlur(cv2.merge([xx - yy, 2 * xy]), (0, 0), spread), np.float32)


def _by_size(method: Callable[["Reference", int], T]) -> Callable[["Reference", int], T]:
    """Remembers in the reference itself, which `functools.cache` would keep alive."""

    @wraps(method)
    def remembered(reference: "Reference", size: int) -> T:
        known: dict[int, T] = vars(reference).setdefault(f"_{method.__name__}", {})
        if size not in known:
            known[size] = method(reference, size)
        return known[size]

    return remembered


@dataclass(frozen=True, eq=False)
class Reference:
    """Make it once for a picture: it remembers the picture's features for every scene that is matched with it."""

    width: int
    height: int
    window: Window  # a square around the foreground, of `DETAIL` cells a side
    pixels: Floats  # [DETAIL, DETAIL, 3] in [0, 1], on white
    mask: Floats  # [DETAIL, DETAIL]: 1 on the foreground
    inside: Flags  # [DETAIL, DETAIL]: what is within the picture
    border_share: float  # how much of the picture's border is foreground
    encode: Encode

    @classmethod
    def of(cls, original: NDArray[np.uint8], encode: Encode) -> "Reference":
        """`original` is RGBA [H, W, 4], as `Picture.original`: its alpha is the foreground."""
        height, width = original.shape[:2]
        foreground = original[..., 3] > original[..., 3].max() // 2
        left, top, across, down = cv2.boundingRect(foreground.view(np.uint8))
        if across == 0:
            raise SceneError("The picture has no foreground to match the scene with.")
        border = float(np.concatenate([foreground[0], foreground[-1], foreground[:, 0], foreground[:, -1]]).mean())
        side = max(across, down) * (1 if border > CUT_OFF else MARGIN)
        window = Window(DETAIL, DETAIL, side / DETAIL, left + (across - side) / 2, top + (down - side) / 2)

        # Colour is multiplied by alpha first, so that what hides under transparent pixels stays out.
        size = [max(1, round(length / max(1, window.step))) for length in (width, height)]
        small = cv2.resize(cv2.cvtColor(original, cv2.COLOR_RGBA2mRGBA), size, interpolation=cv2.INTER_AREA)
        stretch = np.array([width, height]) / size
        offset = window.to_cells(stretch / 2) - 0.5
        matrix = np.column_stack([np.diag(stretch / window.step), offset])
        rgba, inside = (
            cv2.warpAffine(image, matrix, (DETAIL, DETAIL)) for image in (small, np.full(size[::-1], 255, np.uint8))
        )
        colour, alpha = np.split(rgba.astype(np.float32) / 255, [3], axis=2)
        mask = alpha[..., 0] / max(alpha.max(), 1e-3)
        return cls(width, height, window, colour + 1 - alpha, mask, inside > 127, border, encode)

    @property
    def side(self) -> float:
        """The window's, in the picture's pixels."""
        return self.window.step * DETAIL

    @property
    def fills_frame(self) -> bool:
        """Whether the frame cuts off so much that the outline, if there is one, does not say where the scene ends."""
        return self.border_share > CUT_OFF

    @cached
    def features(self) -> Floats:
        """[16, 16, C]"""
        return patch_features(self.encode, [stretched(self.pixels, self.inside, FEATURE_SIZE)], FEATURE_SIZE)[0]

    @cached
    def patch_shares(self) -> Floats:
        """[16, 16]: how much of each patch is foreground."""
        return stretched(self.mask, self.inside, FEATURE_SIZE // PATCH)

    @_by_size
    def mask_at(self, size: int) -> Flags:
        return shrunk(self.mask, size) > 0.5

    @_by_size
    def inside_at(self, size: int) -> Flags:
        return shrunk(self.inside, size) > 0.9

    @_by_size
    def edges(self, size: int) -> Floats:
        """[size, size, 2], as `edge_field` gives, but of length 0 to 1, with faint and strong contrast evened out."""
        field = edge_field(shrunk(self._tones, size), 0.6)
        energy = np.linalg.norm(field, axis=2)
        usual = cv2.GaussianBlur(np.sqrt(energy), (0, 0), 3) + 0.008
        within = cv2.erode((shrunk(self.inside, size) > 0.99).astype(np.uint8), np.ones((5, 5), np.uint8))
        return np.asarray(field * (within / (energy + 2 * usual**2))[..., None])

    @cached
    def _tones(self) -> Floats:
        """The root lifts the shadows; the mask shows a white thing on white."""
        return np.dstack([np.sqrt(self.pixels.clip(0)), self.mask / 2])
