"""The weights in ComfyUI's model folders: which file a name means, what is wrong with it, and how to say so."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import folder_paths

from ..st_core import weights
from ..st_core.digests import stamp
from ..st_core.errors import SceneError
from ..st_core.hub import HubFile
from ..st_core.partpacker.checkpoint import read_dit, read_encoder, read_vae
from .progress import progress_bar

MINI = "mini"


@dataclass(frozen=True)
class Shelf:
    """One of ComfyUI's folders of models, as Load PartPacker uses it."""

    folder: str
    published: tuple[HubFile, ...]
    mini: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [Path(path) for path in folder_paths.get_folder_paths(self.folder)]

    @property
    def home(self) -> Path:
        """Where downloads go."""
        return next((path for path in self.paths if path.name == self.folder), self.paths[0])

    def choices(self) -> list[str]:
        """The published names are always listed, so that a missing file gets our error, with its address."""
        known = [file.name for file in self.published] + [MINI] * bool(self.mini)
        return list(dict.fromkeys(known + folder_paths.get_filename_list(self.folder)))

    def locate(self, name: str) -> Path | HubFile:
        """The file, or else where it can be downloaded."""
        if name == MINI and self.mini:
            return self.mini
        if published := next((file for file in self.published if file.name == name), None):
            return published.find(self.paths) or published
        if path := folder_paths.get_full_path(self.folder, name):
            return Path(path)
        raise SceneError(f"{name} is not in models/{self.folder}.")

    def instruction(self, file: HubFile) -> str:
        occupied = (self.home / file.name).is_file()
        note = f", in place of the file there, which {weights.PLACEHOLDER}" * occupied
        return f"Save {file.address} ({file.size}) as models/{self.folder}/{file.name}{note}"


SHELVES = {
    "flow": Shelf("diffusion_models", (weights.FLOW,), weights.MINI_FLOW),
    "vae": Shelf("vae", (weights.VAE,), weights.MINI_VAE),
    "encoder": Shelf("clip_vision", tuple(weights.ENCODERS.values())),
}


def checked_files(names: dict[str, str], may_download: bool) -> dict[str, Path | HubFile]:
    """Raises whatever can be known without downloading or loading anything. Keys are those of `SHELVES`."""
    if (names["flow"] == MINI) != (names["vae"] == MINI):
        raise SceneError("The mini flow model and the mini VAE only work together. Choose mini for both, or neither.")
    files = {role: SHELVES[role].locate(name) for role, name in names.items()}
    widths = {role: _context_width(role, file) for role, file in files.items()}
    if (needed := widths["flow"]) != widths["encoder"]:
        fitting = weights.ENCODERS[needed].name if needed in weights.ENCODERS else "one of that width"
        raise SceneError(
            f"{names['encoder']} is an encoder {widths['encoder']} channels wide, but {names['flow']} expects "
            f"{needed}. Set encoder to {fitting}."
        )
    missing = [SHELVES[role].instruction(file) for role, file in files.items() if isinstance(file, HubFile)]
    if missing and not may_download:
        opening = "Weights are missing. Switch on download_missing, or fetch them into ComfyUI's folder yourself:"
        raise SceneError(f"{opening}\n" + " ;\n".join(missing))
    return files


def fetched_files(names: dict[str, str], may_download: bool) -> dict[str, Path]:
    return {
        role: file if isinstance(file, Path) else file.download(SHELVES[role].home, progress_bar())
        for role, file in checked_files(names, may_download).items()
    }


def _context_width(role: str, file: Path | HubFile) -> int:
    """The width that a flow model takes or an encoder gives. A VAE has none, and is only checked."""
    if isinstance(file, HubFile):
        return weights.SMALL_WIDTH if file == weights.SMALL_ENCODER else weights.GIANT_WIDTH
    config = _config(role, file, stamp(file))
    return int(config.context_width if role == "flow" else config.width)


@lru_cache(maxsize=32)
def _config(role: str, path: Path, stamp: str) -> Any:
    """Remembered until the file changes, since every Run asks."""
    readers: dict[str, Any] = {"flow": read_dit, "vae": read_vae, "encoder": read_encoder}
    return readers[role](path).config


@contextmanager
def readable_errors() -> Iterator[None]:
    """The frontend blanks every address that has a scheme, and every absolute path."""
    try:
        yield
    except SceneError as error:
        text = re.sub(r"\b\w+://", "", str(error))
        for folder, name in sorted(_short_names().items(), key=lambda item: -len(str(item[0]))):
            text = text.replace(str(folder), name)
        raise SceneError(text.replace("\\", "/")) from error


def _short_names() -> dict[Path, str]:
    from huggingface_hub import constants

    models = Path(folder_paths.models_dir)
    elsewhere = [path for shelf in SHELVES.values() for path in shelf.paths if not path.is_relative_to(models)]
    return {
        models: "models",
        weights.ASSETS: "the pack's st_core/assets",
        Path(constants.HF_HUB_CACHE): "the Hugging Face cache, at hub",
        **{path: "/".join(path.parts[1:][-2:]) for path in elsewhere if path.name},
    }
