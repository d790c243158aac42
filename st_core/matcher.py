"""Where a scene meets its picture: the camera, the score, colours and crops."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .devices import fitted, pick_device, pick_dtype
from .errors import SceneError
from .geometry.camera import Camera
from .image.framing import ASPECT_TOLERANCE, Picture, PictureSource, prepare_image
from .matching.colouring import colour_parts
from .matching.crops import Crop, part_crops
from .matching.fitting import match_picture
from .matching.reference import Encode, Reference
from .partpacker.checkpoint import read_dit, read_encoder
from .record import picture_digest
from .scene import PartKey, Scene
from .settings import MATCHING_MODEL, Colouring, Cropping
from .weights import ENCODERS, GIANT_WIDTH, MODELS, SMALL_WIDTH, encoder_file, network_files


class Matcher:
    """Needs only an image encoder. A picture is a prepared one, or anything that `prepare_image` takes."""

    def __init__(self, encode: Encode) -> None:
        self.encode = encode
        self._last: tuple[Picture, Reference] | None = None

    @classmethod
    def of(
        cls, encoder: Callable[[Tensor, int, torch.dtype], Tensor], device: torch.device, dtype: torch.dtype
    ) -> "Matcher":
        return cls(lambda pixels, size: encoder(pixels.to(device), size, dtype))

    @classmethod
    def load(cls, model: str | Path = MATCHING_MODEL, device: str | torch.device | None = None) -> "Matcher":
        """With the encoder of `mini`, of `partpacker` or in a folder. It is fetched from Hugging Face if need be."""
        device = pick_device(device)
        dtype, checkpoint = pick_dtype(device), read_encoder(_encoder_of(model))
        built = cache(lambda: fitted(checkpoint, dtype, device))  # a scene with its camera never needs it
        return cls.of(lambda *arguments: built()(*arguments), device, dtype)

    def matched(self, scene: Scene, picture: Picture | PictureSource) -> Scene:
        """With a newly fitted camera and its score. The parts stay as they are."""
        picture = _prepared(picture)
        last = self._last  # a picture's scenes come one after another; read once, since another thread may match too
        if last is None or last[0] is not picture:
            last = self._last = picture, Reference.of(picture.original, self.encode)
        match = match_picture(scene.parts, last[1])
        figures = {name: round(float(getattr(match, name)), 4) for name in ("outline", "edges", "features")}
        scene = replace(scene, camera=match.camera, score=round(float(match.score), 4))
        return scene.noting(matching=_identity(picture) | figures | {"poor": bool(match.is_poor)})

    def coloured(self, scene: Scene, picture: Picture | PictureSource, **colouring: Any) -> Scene:
        """In the picture's colours. The settings are `paint` and `texture_size`."""
        settings, picture = Colouring(**colouring), _prepared(picture)
        return coloured(self.with_camera(scene, picture), picture, settings)

    def crops(self, scene: Scene, picture: Picture | PictureSource, *keys: PartKey, **cropping: Any) -> dict[str, Crop]:
        """By name, for those parts or all. The settings are `padding` and `background`."""
        settings, picture = Cropping(**cropping), _prepared(picture)
        names = [scene.part(key).name for key in keys]
        return cropped(self.with_camera(scene, picture), picture, names, settings)

    def with_camera(self, scene: Scene, picture: Picture) -> Scene:
        """A good camera for this very picture is kept: a scene that has lost parts since would give a worse one."""
        is_for_it = _identity(picture).items() <= scene.settings.get("matching", {}).items()
        return scene if is_for_it and scene.camera and not scene.is_poor_match else self.matched(scene, picture)


def coloured(scene: Scene, picture: Picture, settings: Colouring) -> Scene:
    """Through the camera that the scene has. A poor match would smear, so it gives flat colours."""
    settings = replace(settings, paint="flat") if scene.is_poor_match else settings
    parts, seen = colour_parts(scene.parts, _camera_for(scene, picture), picture.original, settings)
    shares = {part.name: round(float(share), 4) for part, share in zip(parts, seen, strict=True)}
    return replace(scene, parts=tuple(parts), seen=shares).noting(colouring=settings.values())


def cropped(scene: Scene, picture: Picture, names: Sequence[str], settings: Cropping) -> dict[str, Crop]:
    """Through the camera that the scene has. No names give all parts."""
    places = {part.name: index for index, part in enumerate(scene.parts)}
    names = list(names or places)
    made = part_crops(scene.parts, _camera_for(scene, picture), picture.original, [places[n] for n in names], settings)
    return dict(zip(names, made, strict=True))


def _camera_for(scene: Scene, picture: Picture) -> Camera:
    """In this picture's pixels, which may be an enlargement of the one that it was fitted to."""
    camera, (height, width) = scene.required_camera(), picture.original.shape[:2]
    if abs(camera.width * height / (camera.height * width) - 1) > ASPECT_TOLERANCE:
        raise SceneError(
            f"The scene's camera is for a picture of {camera.width} x {camera.height}, and this one is "
            f"{width} x {height}. Colour the scene from this picture first."
        )
    return replace(camera, width=width, height=height)


def _prepared(picture: Picture | PictureSource) -> Picture:
    return picture if isinstance(picture, Picture) else prepare_image(picture)


def _identity(picture: Picture) -> dict[str, Any]:
    return {"picture_digest": picture_digest(picture.pixels), "frame": list(astuple(picture.frame))}


def _encoder_of(model: str | Path) -> Path:
    if model in MODELS:
        return encoder_file(model, SMALL_WIDTH if model == "mini" else GIANT_WIDTH)
    own = next(filter(None, (file.find_in([Path(model)]) for file in ENCODERS.values())), None)
    return own or encoder_file(model, read_dit(network_files(model)[0]).config.context_width)
