"""Weight files: read without running pickled code, checked strictly, and assigned to networks built empty."""

import os
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from safetensors import safe_open
from torch import Tensor, nn

from ..errors import SceneError, is_out_of_memory
from ..weights import MINI_VAE
from .dinov2 import Encoder, EncoderConfig
from .dit import DiT, DiTConfig
from .layers import Layers
from .shape_encoder import ShapeEncoder, ShapeEncoderConfig
from .vae import Decoder, DecoderConfig, ThinQueries

Network = TypeVar("Network", DiT, Decoder, Encoder, ShapeEncoder)
StrPath = str | os.PathLike[str]

DIT_PREFIX = "dit."
# No trained matrix is all zeros, or holds this many zero bytes in a row. An unfinished download does.
HOLE_BYTES = 1 << 20


class NoShapeEncoderError(SceneError):
    """A VAE that is sound, and only decodes."""


@dataclass(frozen=True)
class Checkpoint(Generic[Network]):
    """A file that is known to hold every tensor of a network, in the right shape."""

    path: Path
    network: type[Network]
    config: Any
    tensors: dict[str, Tensor]

    def build(
        self,
        dtype: torch.dtype,
        device: torch.device | str = "cpu",
        layers: Layers = Layers(),
        placed: Mapping[str, Tensor] | None = None,
    ) -> Network:
        """`placed` holds the tensors that are to be elsewhere, or in another type."""
        self.check_filled()
        with torch.device("meta"):
            network = self.network(self.config, layers)
        placed = placed or {}
        tensors = {
            name: placed[name] if name in placed else own.to(device, dtype) for name, own in self.tensors.items()
        }
        network.load_state_dict(tensors, assign=True)
        if isinstance(network, Decoder):
            network.thin_queries = ThinQueries.folded(self.tensors)
        return network.requires_grad_(False).eval()

    def check_filled(self) -> None:
        """Apart from reading, because it touches the whole file and not just its header."""
        for name, tensor in self.tensors.items():
            if tensor.squeeze().ndim > 1 and _has_hole(tensor):
                raise SceneError(
                    f"{self.path} is damaged: {name} is blank, as after an unfinished download. Download it again."
                )


def _has_hole(tensor: Tensor) -> bool:
    data = tensor.reshape(-1).view(torch.uint8)
    size = min(len(data), HOLE_BYTES)
    blocks = [*data.unfold(0, size, size), data[-size:]]
    return any(not block[:64].any() and not block.any() for block in blocks)


class _WeightFile:
    def __init__(self, path: StrPath, expected: str, prefix: str = "") -> None:
        self.path, self.expected, self.prefix = Path(path), expected, prefix
        if not self.path.is_file():
            raise SceneError(f"{self.path} does not exist; expected {expected}.")
        try:
            self.path.open("rb").close()
        except OSError as error:
            raise self.fault(f"cannot be opened ({error.strerror})") from error
        try:
            self.tensors, self.metadata = _read(self.path)
        except Exception as error:  # each kind of damage surfaces as another exception
            if is_out_of_memory(error):
                raise SceneError(
                    f"There is not enough free memory to read {self.path} ({self.path.stat().st_size / 1e6:,.0f} MB). "
                    "Close other programs, or enlarge the page file or swap."
                ) from error
            raise self.fault(
                "cannot be read as weights: it is truncated, holds pickled code, or is another kind of file "
                "(a saved web page, say). Download it again"
            ) from error

    def fault(self, cause: str) -> SceneError:
        return SceneError(f"{self.path} {cause}; expected {self.expected}.")

    def shape(self, name: str) -> torch.Size:
        tensor = self.tensors.get(self.prefix + name)
        if not isinstance(tensor, Tensor):
            raise self.fault(f"has no tensor {self.prefix + name}")
        return tensor.shape

    def size(self, name: str, axis: int) -> int:
        shape = self.shape(name)
        if axis >= len(shape):
            raise self.fault(f"has {self.prefix + name} of shape {list(shape)}")
        return shape[axis]

    def depth(self, blocks: str) -> int:
        pattern = re.compile(re.escape(self.prefix + blocks) + r"\.(\d+)\.")
        return 1 + max((int(found[1]) for name in self.tensors if (found := pattern.match(name))), default=0)

    def checked(self, network: type[Network], config: Any) -> Checkpoint[Network]:
        """Completes the config from the metadata, and keeps the tensors that the network needs."""
        stated = {name: type(default) for name, default in vars(config).items() if name in self.metadata}
        try:
            config = replace(config, **{name: kind(self.metadata[name]) for name, kind in stated.items()})
        except ValueError as error:
            raise self.fault(f"has unusable metadata ({error})") from error
        with torch.device("meta"):
            needed = network(config).state_dict()
        for name, tensor in needed.items():
            if (shape := self.shape(name)) != tensor.shape:
                raise self.fault(f"has {self.prefix + name} of shape {list(shape)} instead of {list(tensor.shape)}")
        return Checkpoint(self.path, network, config, {name: self.tensors[self.prefix + name] for name in needed})


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if path.suffix.lower() in (".safetensors", ".sft"):
        with safe_open(path, framework="pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    stored = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    return dict(stored.get("model", stored)), {}


def read_dit(path: StrPath) -> Checkpoint[DiT]:
    file = _WeightFile(path, "PartPacker's flow model (flow.pt)", DIT_PREFIX)
    config = DiTConfig(
        width=file.size("proj_in.weight", 0),
        depth=file.depth("layers"),
        context_width=file.size("layers.0.attn2.k_proj.weight", 1),
    )
    return file.checked(DiT, config)


def read_vae(path: StrPath) -> Checkpoint[Decoder]:
    file = _WeightFile(path, "PartPacker's shape VAE (vae.pt)")
    return file.checked(Decoder, DecoderConfig(width=file.size("proj_up.weight", 0), depth=file.depth("decoder")))


def read_shape_encoder(path: StrPath) -> Checkpoint[ShapeEncoder]:
    """The VAE's other half, which decoding neither needs nor loads."""
    file = _WeightFile(path, "PartPacker's shape VAE (vae.pt)")
    if "proj_up.weight" in file.tensors and "proj_input.weight" not in file.tensors:
        is_mini = file.path.resolve() == MINI_VAE.resolve()
        raise NoShapeEncoderError(
            f"{'The mini model' if is_mini else file.path} has no shape encoder, so it cannot turn a scene into a "
            "latent. That takes PartPacker's released weights, whose vae.pt holds one."
        )
    return file.checked(ShapeEncoder, ShapeEncoderConfig(width=file.size("proj_input.weight", 0)))


def read_encoder(path: StrPath, for_dit: Checkpoint[DiT] | None = None) -> Checkpoint[Encoder]:
    file = _WeightFile(path, "a DINOv2 image encoder, as published on Hugging Face")
    width = file.size("embeddings.cls_token", 2)
    if for_dit is not None and width != for_dit.config.context_width:
        raise SceneError(
            f"{file.path} is an encoder {width} channels wide, but {for_dit.path.name} expects "
            f"{for_dit.config.context_width}: dinov2-giant (1536) for the released weights, "
            "dinov2-small (384) for the mini model."
        )
    if "embeddings.register_tokens" in file.tensors:
        raise file.fault("is DINOv2 with registers, which the flow model was not trained on")
    swiglu = "encoder.layer.0.mlp.weights_in.weight" in file.tensors
    config = EncoderConfig(
        width=width,
        depth=file.depth("encoder.layer"),
        hidden=file.size(f"encoder.layer.0.mlp.{'weights_out' if swiglu else 'fc2'}.weight", 1),
        swiglu=swiglu,
        positions=file.size("embeddings.position_embeddings", 1),
    )
    return file.checked(Encoder, config)


def load_dit(path: StrPath, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu") -> DiT:
    return read_dit(path).build(dtype, device)


def load_vae(path: StrPath, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu") -> Decoder:
    return read_vae(path).build(dtype, device)


def load_encoder(path: StrPath, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu") -> Encoder:
    return read_encoder(path).build(dtype, device)


def placement(network: nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where a network that was built with plain torch layers computes."""
    weight = next(network.parameters())
    return weight.device, weight.dtype
