"""A scene to a latent, for Python, the commands and the nodes alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..devices import fitted, pick_device, pick_dtype
from ..errors import SceneError
from ..geometry.area import area_of
from ..geometry.arrays import Floats
from ..geometry.part import Part
from ..partpacker.checkpoint import read_dit, read_shape_encoder
from ..partpacker.layers import Attention, torch_attention
from ..partpacker.shape_encoder import ShapeEncoder
from ..scene import Scene
from ..settings import Decoding, Encoding
from ..settings.varying import Fitting
from ..surface.extraction import GLTF_AXES
from ..weights import network_files
from .clouds import clouds_of
from .packing import Packing, fitting, pack

MOST_NAMED = 6


@dataclass(frozen=True)
class EncodedScene:
    latent: Tensor  # [2K, 64], float32, on the CPU
    into_box: Floats  # [4, 4]: from the scene's coordinates to those that the latent decodes in
    packing: Packing

    def restored(self, decoded: Scene) -> Scene:
        """A scene that was decoded from the latent, or from a variation of it, at the original's size and place."""
        return decoded.transformed(np.linalg.inv(self.into_box))

    def report(self) -> str:
        (first, second), scale = self.packing.volumes, self.into_box[0, 0]
        fitted = "Left where it is" if (self.into_box == np.eye(4)).all() else f"Centred, and scaled by {scale:.3g}"
        notes = {
            "Touching in one volume, so they will fuse": [" + ".join(pair) for pair in self.packing.fused],
            "Too small to come back": [part.name for part in first + second if part.size.max() < Decoding.min_size],
        }
        lines = [f"{title}: {_some(names)}." for title, names in notes.items() if names]
        return "\n".join([f"{fitted}. Parts in volume A: {len(first)}; in B: {len(second)}.", *lines])


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else "")


@dataclass(frozen=True)
class SceneEncoder:
    network: ShapeEncoder
    device: torch.device
    dtype: torch.dtype
    tokens: int  # in each of the flow model's volumes
    attention: Attention = torch_attention

    @classmethod
    def load(cls, model: str | Path = "partpacker", device: str | torch.device | None = None) -> "SceneEncoder":
        """`partpacker` or a folder. What is missing is fetched from Hugging Face."""
        device, (flow, vae) = pick_device(device), network_files(model)
        dtype = pick_dtype(device)
        return cls(fitted(read_shape_encoder(vae), dtype, device), device, dtype, read_dit(flow).config.tokens)

    def encode(
        self,
        scene: Scene,
        tokens: int | None = None,
        fit: bool = Fitting.fit,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> EncodedScene:
        """As two volumes, for a sampler to start from."""
        into_box, parts = _in_box(scene, fit)
        packing = pack(parts)
        volumes: list[Tensor] = []
        for members in packing.volumes:
            progress(len(volumes), 2)
            volumes.append(self._volume(members, parts, tokens))
        progress(2, 2)
        return EncodedScene(torch.cat(volumes), into_box, packing)

    def fused(self, scene: Scene, tokens: int | None = None, fit: bool = Fitting.fit) -> Tensor:
        """[K, 64]: all parts as one volume, for the probe."""
        parts = _in_box(scene, fit)[1]
        return self._volume(parts, parts, tokens)

    @torch.no_grad()
    def _volume(self, parts: Sequence[Part], scene: Sequence[Part], tokens: int | None) -> Tensor:
        config, tokens = self.network.config, Encoding(tokens).tokens or self.tokens
        clouds = clouds_of(parts, scene, config.surface_points, config.crease_points)
        z_up = [cloud[None, :, np.argsort(GLTF_AXES)] for cloud in (clouds.anchors(tokens), *clouds)]
        points = [torch.tensor(cloud, dtype=torch.float32, device=self.device) for cloud in z_up]
        latent: Tensor = self.network(*points, self.dtype, self.attention)[0].cpu()
        if not latent.isfinite().all():
            raise SceneError("The shape encoder gave NaN or infinite values. Check the VAE file.")
        return latent


def _in_box(scene: Scene, fit: bool) -> tuple[Floats, list[Part]]:
    matrix = fitting(scene.bounds, Fitting(fit).fit)
    if parts := [part.transformed(matrix) for part in scene.parts if area_of(part) > 0]:
        return matrix, parts
    raise SceneError("The scene has no surface to encode.")
