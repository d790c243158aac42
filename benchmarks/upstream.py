"""Calls NVIDIA's PartPacker from a checkout, stage by stage. Its requirements must be installed, rembg aside."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch
import trimesh
from torch import Tensor
from transformers import Dinov2Config, Dinov2Model

from st_core.partpacker.checkpoint import Checkpoint
from st_core.surface.extraction import GLTF_AXES

SMALLEST_PART = 11  # faces


class Upstream:
    def __init__(self, checkout: Path) -> None:
        sys.path.append(str(checkout))
        self.flow, self.flow_utils = import_module("flow.model"), import_module("flow.utils")
        self.vae, self.vae_utils = import_module("vae.model"), import_module("vae.utils")

    def model(
        self, checkpoints: Sequence[Checkpoint[Any]], tokens: int, device: torch.device, dtype: torch.dtype
    ) -> Any:
        """With the same tensors as ours, and so as many layers."""
        flow, vae, encoder = checkpoints
        config, vae_configs = (
            import_module("flow.configs.big_parts_strict_pvae").make_config(),
            import_module("vae.configs.part_woenc"),
        )
        config.num_layers, config.latent_size, config.preload_vae = flow.config.depth, tokens, False
        vae_config = vae_configs.make_config()
        vae_config.num_dec_layers = vae.config.depth
        giant: dict[str, Any] = {
            "hidden_size": 1536,
            "num_attention_heads": 24,
            "use_swiglu_ffn": True,
            "image_size": 518,
        }
        dino = Dinov2Model.from_pretrained(
            None, config=Dinov2Config(num_hidden_layers=encoder.config.depth, **giant), state_dict=dict(encoder.tensors)
        )
        with (
            patch.object(Dinov2Model, "from_pretrained", lambda _: dino),
            patch.object(vae_configs, "make_config", lambda: vae_config),
        ):
            model = self.flow.Model(config).eval()
        model.dit.load_state_dict(flow.tensors)
        torch.nn.Module.load_state_dict(model.vae, vae.tensors, strict=False)  # its encoder is not used
        model.precision = model.vae.precision = dtype
        return model.to(device, dtype)

    def prepare(self, path: Path) -> Tensor:
        """[1, 3, 518, 518]"""
        rgba = cv2.cvtColor(np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)), cv2.COLOR_BGRA2RGBA)
        square = (
            torch.from_numpy(cv2.resize(self.flow_utils.recenter_foreground(rgba, rgba[..., 3] > 0), (518, 518))) / 255
        )
        return torch.ones(3).lerp(square[..., :3], square[..., 3:]).permute(2, 0, 1)[None]

    def field_values(
        self, query: Callable[[Tensor, Tensor], Tensor], resolution: int, latent: Tensor, decode: Any
    ) -> Tensor:
        """Its search, up to the lattice that it would mesh. `query` takes points [1, P, 3] and a state."""
        stand_in = SimpleNamespace(decode=decode, query=query, config=SimpleNamespace(use_flash_query=False))
        with patch.object(self.vae, "extract_mesh", lambda values, _: (values, None)):
            return self.vae.Model.forward(stand_in, {"latent": latent}, resolution=resolution)["meshes"][0][0]

    def raw_mesh(self, values: Tensor) -> trimesh.Trimesh:
        vertices, faces = self.vae_utils.extract_mesh(values, len(values) - 1)
        return trimesh.Trimesh(vertices[:, GLTF_AXES], faces)

    def parts(self, values: Tensor) -> list[trimesh.Trimesh]:
        """Marching cubes, clean-up and split, for one volume."""
        pieces = self.vae_utils.postprocess_mesh(self.raw_mesh(values), -1).split(only_watertight=False)
        return [piece for piece in pieces if len(piece.faces) >= SMALLEST_PART]

    def save(self, parts: Sequence[trimesh.Trimesh], path: Path) -> None:
        for index, part in enumerate(parts):
            part.visual = trimesh.visual.ColorVisuals(part, vertex_colors=self.flow_utils.get_random_color(index))
        trimesh.Scene(list(parts)).export(path)
