"""What tells one set of weights from another: every byte, read once and then remembered."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .threads import Pool

# Some file systems keep times to 2 s, so a file younger than that could change again and keep its stamp.
SETTLED_SECONDS = 2
SMALLEST_REMEMBERED = 16 << 20


def weights_record(flow: Path, vae: Path, encoder: Path) -> dict[str, str]:
    """The manifest's `weights`: each network's file name, and a digest of all three."""
    return {"flow": flow.name, "vae": vae.name, "encoder": encoder.name, "digest": weights_digest(flow, vae, encoder)}


def weights_digest(*paths: Path) -> str:
    with Pool(len(paths), "scenetransporter-digest") as pool:
        return hashlib.sha256("".join(pool.map(file_sha256, paths)).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    before, status = stamp(path), path.stat()
    with suppress(OSError, ValueError):
        noted, sha256 = _note(path).read_text().split()
        if noted == before and len(sha256) == 64:
            return sha256
    settled = abs(time.time() - status.st_mtime) > SETTLED_SECONDS
    sha256 = hashed(path, hashlib.sha256())
    if settled and stamp(path) == before:
        remember(path, sha256)
    return sha256


def hashed(path: Path, hasher: Any) -> str:
    with path.open("rb") as file:
        while block := file.read(4 << 20):
            hasher.update(block)
    return str(hasher.hexdigest())


def stamp(path: Path) -> str:
    """Changes whenever the file is written or replaced."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"


def remember(path: Path, sha256: str) -> None:
    with suppress(OSError):  # a cache that cannot be written only costs time
        if path.stat().st_size >= SMALLEST_REMEMBERED:
            note = _note(path)
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(f"{stamp(path)} {sha256}")


def cache_file(name: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "scenetransporter", name)


def _note(path: Path) -> Path:
    return cache_file(hashlib.sha256(bytes(path.resolve())).hexdigest())
