"""`doctor`: a report to paste into a bug report."""

import platform
from argparse import Namespace
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from .. import weights
from ..devices import pick_device, pick_dtype
from ..digests import file_sha256
from ..errors import SceneError
from ..partpacker.checkpoint import Checkpoint, read_dit, read_encoder, read_vae
from ..version import VERSION
from .kernel_report import FAULT, kernel_lines

PACKAGES = (
    "torch",
    "numpy",
    "scipy",
    "trimesh",
    "manifold3d",
    "fast-simplification",
    "pillow",
    "safetensors",
    "huggingface_hub",
)
OPTIONAL_PACKAGES = ("triton", "triton-windows", "comfy-kitchen", "usd-core", "DracoPy")
READERS: dict[weights.HubFile, Callable[[Path], Checkpoint[Any]]] = {
    weights.FLOW: read_dit,
    weights.VAE: read_vae,
    weights.GIANT_ENCODER: read_encoder,
    weights.SMALL_ENCODER: read_encoder,
}


def doctor(args: Namespace) -> int:
    device = pick_device()
    lines = [
        f"SceneTransporter {VERSION}, Python {platform.python_version()}, {platform.platform()}",
        f"Packages: {_versions(PACKAGES)}",
        f"Optional: {_versions(OPTIONAL_PACKAGES)}",
        f"Device: {_describe(device)}, {pick_dtype(device)}",
        *(kernel_lines(device) if device.type == "cuda" else ["Kernels: not used without CUDA"]),
        "Weights:",
        *(f"  {line}" for line in _weight_lines(args.folders)),
    ]
    text = "\n".join(lines)
    home = Path.home()
    print(text.replace(str(home), "~") if home.name else text)  # the report is meant to be made public
    return int(FAULT in text)


def _versions(packages: tuple[str, ...]) -> str:
    installed = {package: next(iter(metadata.distributions(name=package)), None) for package in packages}
    return ", ".join(f"{name} {found.version if found else 'absent'}" for name, found in installed.items())


def _describe(device: torch.device) -> str:
    if device.type != "cuda":
        return f"{device}, {torch.get_num_threads()} threads"
    gpu = torch.cuda.get_device_properties(device)
    return f"{gpu.name}, sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 1e9:.1f} GB, CUDA {torch.version.cuda}"


def _weight_lines(folders: list[Path]) -> Iterator[str]:
    # Installed as a node pack, the package lies in ComfyUI/custom_nodes/<pack>/st_core.
    folders = [
        *folders,
        *(parent.parent / "models" for parent in weights.ASSETS.parents if parent.name == "custom_nodes"),
    ]
    yield f"mini flow: {_soundness(weights.MINI_FLOW, read_dit)}"
    yield f"mini vae: {_soundness(weights.MINI_VAE, read_vae)}"
    for file, read in READERS.items():
        found = [*filter(None, [file.cached()]), *file.copies_in(folders)]
        yield from (f"{file.name} at {path}: {_soundness(path, read)}" for path in found)
        if not found:
            yield f"{file.name}: not found; it is at {file.url}"


def _soundness(path: Path, read: Callable[[Path], Checkpoint[Any]]) -> str:
    try:
        checkpoint = read(path)
        checkpoint.check_filled()
    except SceneError as error:
        return f"{FAULT}: {error}"
    tensors = checkpoint.tensors
    if damaged := next((name for name, tensor in tensors.items() if not tensor.isfinite().all()), None):
        return f"{FAULT}: {damaged} holds NaN or infinite values"
    parameters = sum(tensor.numel() for tensor in tensors.values())
    return f"sound, {parameters:,} parameters, SHA-256 {file_sha256(path)[:16]}"
