"""The picture and the settings that a scene was made from, as far as they can be had back."""

from dataclasses import astuple, replace
from io import BytesIO
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import SceneError
from ..formats.latent import PREPARED_PICTURE
from ..geometry.colours import to_bytes
from ..geometry.materials import Bitmap
from ..image.framing import SIZE, Frame, Picture, PictureSource, Pixels, prepare_image
from ..record import picture_digest
from ..scene import Scene
from ..settings import Framing, Settings

LONGEST_SIDE = 2048  # of a rebuilt original
WRONG_PICTURE = "This is not the picture that the scene was made from. Give that one, with the same mask."


def recorded(scene: Scene, key: str, group: type[Settings]) -> dict[str, Any]:
    """Those of a group's settings that the scene's record has."""
    return {name: value for name, value in scene.settings.get(key, {}).items() if name in group.specs()}


def own_picture(scene: Scene, source: Picture | PictureSource | None, mask: Pixels | None = None) -> Picture:
    """From the original, from the prepared picture, or else from the one that the scene brought from its folder."""
    if source is None:
        if scene.latent is None or scene.latent.picture is None:
            raise SceneError(
                f"The scene's {PREPARED_PICTURE} is missing or was changed. Give the picture that it was made from."
            )
        return from_prepared(scene, _unchanged(Image.open(BytesIO(scene.latent.picture))))
    if isinstance(source, Picture):
        picture = source
    else:
        picture = prepare_image(source, mask, Framing(**recorded(scene, "framing", Framing)))
        if picture.original.shape[:2] == (SIZE, SIZE) and not is_own(scene, picture.pixels):
            picture = from_prepared(scene, _unchanged(Image.fromarray(picture.original)))
    if not is_own(scene, picture.pixels):
        raise SceneError(WRONG_PICTURE)
    return picture


def _unchanged(image: Image.Image) -> Tensor:
    return torch.tensor(np.asarray(image.convert("RGB"))) / 255


def is_own(scene: Scene, prepared: Tensor) -> bool:
    """A scene that does not say which picture it came from takes any."""
    return scene.settings.get("picture_digest") in (None, picture_digest(prepared))


def keeping(scene: Scene, picture: Picture) -> Scene:
    """So that its folder gets the prepared picture, and can be redone with nothing else."""
    png = Bitmap.of(to_bytes(picture.pixels.numpy())).data
    return replace(scene, latent=scene.latent and replace(scene.latent, picture=png))


def as_coloured(scene: Scene, picture: Picture) -> Picture | None:
    """The picture in the frame of the scene's camera, if the scene has its colours.

    Two originals may prepare alike, as a photo and its picture.png do, and the camera fits only one of them.
    """
    if not _gave_colours(scene, picture):
        return None
    is_framed_so = list(astuple(picture.frame)) == scene.settings["matching"]["frame"]
    return picture if is_framed_so else from_prepared(scene, picture.pixels)


def _gave_colours(scene: Scene, picture: Picture) -> bool:
    matched = scene.settings.get("matching", {}).get("picture_digest")
    return "colouring" in scene.settings and scene.camera is not None and matched == picture_digest(picture.pixels)


def from_prepared(scene: Scene, prepared: Tensor) -> Picture:
    """With an original that is framed as the scene's camera expects, and as sharp as `prepared` [518, 518, 3]."""
    pixels = to_bytes(prepared.float().cpu().numpy())
    # The rim is blended with the white.
    alpha = cv2.erode(np.where((pixels < 255).any(axis=2), 255, 0).astype(np.uint8), np.ones((3, 3), np.uint8))
    square, whole = np.dstack([pixels, alpha]), Frame(SIZE, SIZE, 0, SIZE, 0, SIZE)
    picture = Picture(prepared.float().cpu(), torch.tensor(alpha) / 255, whole, square, "All but white is kept.")
    if not _gave_colours(scene, picture):
        return picture
    full = scene.settings["matching"]["frame"]
    frame = Frame(*(round(value * min(1, LONGEST_SIDE / max(full))) for value in full))
    original = np.zeros((frame.height, frame.width, 4), np.uint8)
    shown = frame.crop(original)
    left, top, width, height = cv2.boundingRect(frame.place(np.ones(shown.shape[:2], np.uint8), 0).astype(np.uint8))
    shown[:] = cv2.resize(square[top : top + height, left : left + width], shown.shape[1::-1])
    return replace(picture, frame=frame, original=original)
