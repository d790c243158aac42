"""`doctor`: a report to paste into a bug report."""

import platform
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from .. import weights
from ..devices import pick_device, pick_dtype
from ..digests import file_sha256
from ..errors import SceneError
from ..partpacker.checkpoint import Checkpoint, read_dit, read_encoder, read_vae
from ..recipe import Recipe
from ..version import VERSION
from .arguments import given
from .kernel_report import FAULT, kernel_lines
from .options.doctor import trial_specs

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
    device, settings = pick_device(args.device), given(args, trial_specs())
    # Installed as a node pack, the package lies in ComfyUI/custom_nodes/<pack>/st_core.
    hosts = [parent.parent / "models" for parent in weights.ASSETS.parents if parent.name == "custom_nodes"]
    folders = [*args.folders, *hosts]
    lines = _report(device, [*folders, Path(args.model)] if args.model not in weights.MODELS else folders)
    if args.weights:
        from .trial import located, trial_lines

        try:
            model = located(args.model, folders, args.download)
        except SceneError as error:  # it is pasted like the report
            raise SceneError(_anonymous(str(error))) from error
        lines = chain(lines, trial_lines(model, device, Recipe.of(**settings)))
    elif settings or args.download or args.model == "mini":
        raise SceneError("Those options are for the trial. Add --weights.")
    has_fault = False
    for line in lines:
        print(_anonymous(line), flush=True)
        has_fault |= bool(re.search(rf"(^| ){FAULT}[: ]", line))  # not in a folder called DEFAULT
    return int(has_fault)


def _anonymous(text: str) -> str:
    """The report is meant to be made public. A user's name may be in any path, not just the home's."""
    home = Path.home()
    if home.name:
        text = re.sub(rf"{re.escape(str(home))}(?=[\\/])", "~", text)
        text = re.sub(rf"(?<=[\\/]){re.escape(home.name)}(?![^\W_])", "USER", text, flags=re.IGNORECASE)
    return re.sub(r"([\\/](?:Users|home)[\\/]+)[^\\/]+", r"\1USER", text, flags=re.IGNORECASE)


def _report(device: torch.device, folders: list[Path]) -> Iterator[str]:
    yield f"SceneTransporter {VERSION}, Python {platform.python_version()}, {platform.platform()}"
    yield f"Packages: {_versions(PACKAGES)}"
    yield f"Optional: {_versions(OPTIONAL_PACKAGES)}"
    yield f"Device: {_describe(device)}, {pick_dtype(device)}"
    yield from kernel_lines(device) if device.type == "cuda" else ["Kernels: not used without CUDA"]
    yield "Weights:"
    yield from (f"  {line}" for line in _weight_lines(folders))


def _versions(packages: tuple[str, ...]) -> str:
    installed = {package: next(iter(metadata.distributions(name=package)), None) for package in packages}
    return ", ".join(f"{name} {found.version if found else 'absent'}" for name, found in installed.items())


def _describe(device: torch.device) -> str:
    if device.type != "cuda":
        return f"{device}, {torch.get_num_threads()} threads"
    gpu = torch.cuda.get_device_properties(device)
    return f"{gpu.name}, sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 1e9:.1f} GB, CUDA {torch.version.cuda}"


def _weight_lines(folders: list[Path]) -> Iterator[str]:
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
