"""A published file: finding a copy of it, and fetching one. For the nodes and the command alike."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .downloads import DownloadError, Progress, ask_hub, download, is_placeholder
from .errors import SceneError

SUBFOLDERS = ("", "*/", "*/*/", "*/*/*/")
# Both formats list their tensors' names first, in far less than this.
HEADER_BYTES = 1 << 20


@dataclass(frozen=True)
class HubFile:
    """A file on Hugging Face, and the name it goes by in a folder of models."""

    repository: str
    filename: str
    name: str
    size: str
    signature: str = ""  # a pattern in the file's header that tells it from other models' files

    @property
    def address(self) -> str:
        return f"huggingface.co/{self.repository}/resolve/main/{self.filename}"

    @property
    def url(self) -> str:
        return f"https://{self.address}"

    def find(self, folders: Iterable[Path] = ()) -> Path | None:
        """A copy in the folders, or else in the hub's cache. Never touches the network."""
        return self.find_in(folders) or self.cached()

    def find_in(self, folders: Iterable[Path]) -> Path | None:
        return next((path for path in self.copies_in(folders) if not is_placeholder(path)), None)

    def copies_in(self, folders: Iterable[Path]) -> Iterator[Path]:
        """Whatever bears our name in a folder itself. Then, if its header is this model's, what other models' files
        may be called too: our name in a subfolder, and the name that the hub or a browser gave it."""
        folders, published = list(folders), Path(self.filename)
        yield from (folder / self.name for folder in folders if (folder / self.name).is_file())
        patterns = [
            published.with_suffix(".safetensors").name,
            published.name,
            f"{published.stem} (*){published.suffix}",
        ]
        own_folder = f"*{self.repository.rpartition('/')[2]}/{self.filename}"
        patterns += [below + name for below in SUBFOLDERS for name in (self.name, own_folder)]
        seen = {folder / self.name for folder in folders}
        for path in (path for pattern in patterns for folder in folders for path in sorted(folder.glob(pattern))):
            if path not in seen and self._recognises(path):
                seen.add(path)
                yield path

    def _recognises(self, path: Path) -> bool:
        with suppress(OSError), path.open("rb") as file:
            return bool(self.signature and re.search(self.signature.encode(), file.read(HEADER_BYTES), re.DOTALL))
        return False

    def cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.repository, self.filename)
        return Path(found) if isinstance(found, str) and not is_placeholder(Path(found)) else None

    def download(self, folder: Path | None = None, progress: Progress = lambda done, total: None) -> Path:
        """Into `folder` under our name for it, or else into the hub's cache, where other programs find it too."""
        try:
            listing = ask_hub(self.repository, self.filename, progress)
            path = folder / self.name if folder else self._cache / "snapshots" / listing.commit / self.filename
            download(listing, path, progress)
            if not folder:
                (self._cache / "refs").mkdir(exist_ok=True)
                (self._cache / "refs" / "main").write_text(listing.commit)
        except (DownloadError, OSError) as error:
            place = f"save it as {folder / self.name}" if folder else f"name it {self.name} in your folder of models"
            raise SceneError(
                f"Could not download {self.url} ({self.size}): {getattr(error, 'strerror', None) or error}. "
                f"You can fetch it by hand and {place}."
            ) from error
        return path

    @property
    def _cache(self) -> Path:
        from huggingface_hub import constants

        return Path(constants.HF_HUB_CACHE, "--".join(["models", *self.repository.split("/")]))
