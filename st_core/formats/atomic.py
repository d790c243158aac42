"""Writes that appear whole or not at all, and never replace anything."""

import glob
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..errors import SceneError

STAGING = ".partial-"
# A lock that is held elsewhere, or a disk that has no locks.
NO_LOCK = (OSError, NotImplementedError)


@contextmanager
def staging_folder(parent: Path, key: str | None = None) -> Iterator[Path]:
    """A hidden folder of this caller's own, on the destination's disk.

    With a `key`, it first clears what killed runs of the same work left. A live run is told by the lock that it holds.
    """
    prefix = f"{STAGING}{key}-" if key else STAGING
    folder = parent / f"{prefix}{uuid.uuid4().hex[:8]}"
    parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as leaving:
        if key:
            _clear_abandoned(parent.glob(f"{glob.escape(prefix)}*.lock"))
            lock_file = folder.with_name(f"{folder.name}.lock")
            leaving.callback(_remove, lock_file)
            with suppress(*NO_LOCK):
                leaving.enter_context(FileLock(lock_file))
        folder.mkdir()
        leaving.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _clear_abandoned(lock_files: Iterable[Path]) -> None:
    for lock_file in lock_files:
        with suppress(*NO_LOCK):
            with FileLock(lock_file, timeout=0):
                shutil.rmtree(lock_file.with_suffix(""), ignore_errors=True)
            _remove(lock_file)


def _remove(lock_file: Path) -> None:
    with suppress(OSError):  # gone with its release, or open in another process
        lock_file.unlink()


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
