"""Writes full-size random weights in the released format, for timing and for trying the loaders.

python -m benchmarks.random_weights FOLDER [--layers N]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from st_core import weights
from st_core.partpacker.checkpoint import DIT_PREFIX
from st_core.partpacker.dinov2 import Encoder, EncoderConfig
from st_core.partpacker.dit import DiT, DiTConfig
from st_core.partpacker.shape_encoder import ShapeEncoder, ShapeEncoderConfig
from st_core.partpacker.vae import Decoder, DecoderConfig


def _tensors(network: Any, config: Any, layers: int | None = None) -> dict[str, Tensor]:
    torch.manual_seed(0)
    tensors = network(replace(config, depth=layers) if layers else config).state_dict()
    return {name: tensor if tensor.any() else 0.02 * torch.randn_like(tensor) for name, tensor in tensors.items()}


def write_random_weights(folder: Path, layers: int | None = None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    flow = {DIT_PREFIX + name: tensor.bfloat16() for name, tensor in _tensors(DiT, DiTConfig(), layers).items()}
    torch.save({"model": flow}, folder / weights.FLOW.name)
    vae = _tensors(Decoder, DecoderConfig(), layers) | _tensors(ShapeEncoder, ShapeEncoderConfig())
    torch.save({name: tensor.bfloat16() for name, tensor in vae.items()}, folder / weights.VAE.name)
    save_file(_tensors(Encoder, EncoderConfig(), layers), folder / weights.GIANT_ENCODER.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, help="of each network [all]")
    write_random_weights(**vars(parser.parse_args()))
