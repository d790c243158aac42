"""Writes that appear whole or not at all, and never replace anything."""

import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import SceneError

STAGING = ".partial-"


@contextmanager
def staging_folder(parent: Path, key: str | None = None) -> Iterator[Path]:
    """A hidden folder on the destination's disk. With a `key`, it clears what a killed run of the same work left."""
    folder = parent / f"{STAGING}{key or uuid.uuid4().hex[:12]}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check_free(path: Path) -> None:
    if path.exists():
        raise _taken(path)


def _taken(path: Path) -> SceneError:
    return SceneError(f"{path} exists already, and is never overwritten. Choose another name.")


def publish(staged: Path, candidates: Iterable[Path]) -> Path:
    """Renames a finished file or folder to the first name that is free."""
    for path in candidates:
        try:
            if not path.exists():
                return _rename(staged, path)
        except OSError:
            if not path.exists():  # otherwise another process took the name just now
                raise
    raise _taken(path)


def _rename(staged: Path, path: Path) -> Path:
    """Windows refuses for as long as a virus scanner or a sync client holds one of the new files open."""
    for pause in (0.1, 0.3, 1, 2, 4):
        with suppress(PermissionError):
            return staged.rename(path)
        time.sleep(pause)
    return staged.rename(path)


def write_new(path: Path, data: bytes) -> Path:
    with staging_folder(path.parent) as folder:
        (folder / path.name).write_bytes(data)
        return publish(folder / path.name, [path])
