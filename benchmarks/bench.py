"""What all the measurements of one run share: the weights, the picture and the options."""

import uuid
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import st_core as st
from st_core import weights
from st_core.devices import pick_device, pick_dtype
from st_core.partpacker.dit import CHANNELS, DiTConfig

from .measure import hardware
from .random_weights import write_random_weights
from .stand_in import VOLUMES, StandIn

PICTURE_SIDE = 1024


@dataclass(frozen=True)
class Bench:
    args: Namespace
    scratch: Path
    model: str | Path
    device: torch.device
    dtype: torch.dtype
    hardware: str

    @classmethod
    def prepared(cls, args: Namespace, scratch: Path) -> "Bench":
        device = pick_device(args.device)
        released = all(file.cached() for file in (weights.FLOW, weights.VAE, weights.GIANT_ENCODER))
        model = args.model or ("partpacker" if released and not args.layers else scratch)
        if model is scratch:
            write_random_weights(scratch, args.layers)
        view = st.render(st.extract_scene(VOLUMES, 128), st.Rendering(image_size=PICTURE_SIDE))
        Image.fromarray(np.dstack([view.pixels, np.uint8(255 * (view.parts >= 0))])).save(scratch / "picture.png")
        return cls(args, scratch, model, device, pick_dtype(device), hardware(device))

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def is_full_size(self) -> bool:
        args = self.args
        return (args.layers, args.steps, args.tokens, args.decoder_every) == (None, None, DiTConfig.tokens, 1)

    @property
    def files(self) -> tuple[Path, Path, Path]:
        """The flow model, the VAE and the encoder."""
        return *weights.network_files(self.model), weights.encoder_file(self.model, DiTConfig.context_width)

    @property
    def warm_up_steps(self) -> int:
        return 2 if self.is_gpu else 1

    def new_path(self, suffix: str = "") -> Path:
        return self.scratch / f"{uuid.uuid4().hex}{suffix}"

    def picture(self, folder: Path | None = None) -> Path:
        """Of the analytic scene. A new copy each time, so that nothing is taken from a cache."""
        path = (folder or self.scratch) / self.new_path(".png").name
        path.write_bytes((self.scratch / "picture.png").read_bytes())
        return path

    def pipeline(self) -> tuple[st.Pipeline, StandIn]:
        pipeline = st.Pipeline.load(self.model, self.device, self.dtype)
        return pipeline, StandIn(pipeline.decoder, self.args.decoder_every)

    def forward_inputs(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A latent, a timestep and a context, the same in every process."""
        generator = torch.Generator().manual_seed(0)
        shapes = (2 * self.args.tokens, CHANNELS), (1370, DiTConfig.context_width)
        x, context = (torch.randn(1, *shape, generator=generator).to(self.device, self.dtype) for shape in shapes)
        return x, torch.tensor([700.0], device=self.device), context
