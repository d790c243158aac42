"""One file from the hub: resumed where it stopped, checked against the hub's hash, and cancellable at any moment.

The hub's client makes the requests, so its token, mirror, proxy and offline settings hold. Its `hf_hub_download` is
not used: that drops a cut file, checks only the size, and cannot be stopped from another thread.
"""

import hashlib
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeVar

from .digests import hashed, remember
from .errors import SceneError

# (bytes done, bytes in all). Called ten times a second, also while nothing arrives; it cancels by raising.
Progress = Callable[[int, int], None]
Result = TypeVar("Result")

POLL_SECONDS = 0.1
WEIGHT_SUFFIXES = (".pt", ".safetensors")
NOT_THE_HUB = "something other than the hub answered, such as a guest network's sign-in page"
WRONG_CONTENT = "what arrived is not the file that the hub lists"


class DownloadError(SceneError):
    """Its text is the cause alone."""


class _BrokenConnectionError(DownloadError):
    pass


class _TooLongError(Exception):
    pass


@dataclass(frozen=True)
class Listing:
    """What the hub says of a file."""

    filename: str
    url: str
    commit: str
    checksum: str  # SHA-256 for a large file, git's SHA-1 for a small one
    size: int


def is_placeholder(path: Path, stands_for: Path | None = None) -> bool:
    """A web page, a git-lfs pointer or an empty file under a name for weights. Real headers hold zero bytes."""
    with suppress(OSError), path.open("rb") as file:
        return (stands_for or path).suffix in WEIGHT_SUFFIXES and b"\0" not in file.read(1024)
    return False


def ask_hub(repository: str, filename: str, progress: Progress) -> Listing:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repository, filename)
    found = _watched(lambda: get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT), lambda: progress(0, 1))
    commit, checksum = found.commit_hash or "", found.etag or ""
    if not found.size or not all(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", text) for text in (commit, checksum)):
        raise DownloadError(NOT_THE_HUB)
    return Listing(filename, hf_hub_url(repository, filename, revision=commit), commit, checksum, found.size)


def download(listing: Listing, destination: Path, progress: Progress) -> None:
    """`destination` appears only once it is whole. Whatever was there is kept."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{destination.name}.{listing.checksum[:12]}.partial")
    with _only_downloader(destination, lambda: progress(0, listing.size)):
        if not _is_usable(destination):
            _complete(listing, partial, progress)
        if not _is_usable(destination):  # again, since the user may have fetched it by hand meanwhile
            _set_aside(destination)
            partial.replace(destination)
            if len(listing.checksum) == 64:
                remember(destination, listing.checksum)
        for leftover in destination.parent.glob(f".{destination.name}.*.partial"):
            leftover.unlink()


def _is_usable(path: Path) -> bool:
    return path.is_file() and not is_placeholder(path)


def _set_aside(path: Path) -> None:
    if os.path.lexists(path):
        names = (path.with_name(f"{path.name}.replaced-{number}") for number in count(1))
        path.rename(next(name for name in names if not os.path.lexists(name)))


@contextmanager
def _only_downloader(destination: Path, tick: Callable[[], None]) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(destination.with_name(f".{destination.name}.lock"))
    while not lock.is_locked:
        tick()
        with suppress(Timeout):
            lock.acquire(timeout=POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
    with suppress(OSError):  # the file is in place, so whoever still waits will write nothing
        Path(lock.lock_file).unlink()


def _complete(listing: Listing, partial: Path, progress: Progress) -> None:
    resumed = partial.exists()
    try:
        _append_the_rest(listing, partial, progress)
    finally:
        if is_placeholder(partial, stands_for=Path(listing.filename)):
            partial.unlink()
    hasher = hashlib.sha256() if len(listing.checksum) == 64 else hashlib.sha1(b"blob %d\0" % listing.size)
    if partial.exists():
        if _watched(lambda: hashed(partial, hasher), lambda: progress(listing.size, listing.size)) == listing.checksum:
            return
        partial.unlink()
    if not resumed:
        raise DownloadError(WRONG_CONTENT)
    _complete(listing, partial, progress)  # the damage may lie in what an earlier try left


def _append_the_rest(listing: Listing, partial: Path, progress: Progress) -> None:
    """Returns early if too much arrives. Closing the file ends an abandoned transfer at its next write."""
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers

    with partial.open("ab") as file:
        if (lacking := listing.size - file.tell() - shutil.disk_usage(partial.parent).free) > 0:
            raise DownloadError(f"the disk needs {lacking / 1e6:,.0f} MB more free space")

        def transfer() -> None:
            http_get(
                listing.url,
                file,
                resume_size=file.tell(),
                headers=build_hf_headers(),
                expected_size=listing.size,
                displayed_filename=listing.filename,
            )

        def report() -> None:
            if file.tell() > listing.size:
                raise _TooLongError
            progress(file.tell(), listing.size)

        while (start := file.tell()) < listing.size:
            try:
                _watched(transfer, report)
                return
            except _TooLongError:
                return
            except _BrokenConnectionError:  # older clients do not take up a cut transfer themselves
                if file.tell() <= start:
                    raise


def _watched(work: Callable[[], Result], tick: Callable[[], None]) -> Result:
    """Works on a thread of its own, which is left behind if `tick` raises: a stalled socket cannot be woken."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # the hub's client raises its own, its HTTP library's and the disk's errors
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not outcome.done():
        wait([outcome], POLL_SECONDS)
        tick()
    if error := outcome.exception():
        raise _explained(error) from error
    return outcome.result()


def _explained(error: BaseException) -> DownloadError:
    """In our own words: the client's hold signed addresses and advice on arguments that users cannot pass."""
    kind = type(error).__name__
    if status := getattr(getattr(error, "response", None), "status_code", None):
        advice = "; if the model is gated, accept its terms there and set HF_TOKEN" * (status in (401, 403))
        return DownloadError(f"the hub refused it with status {status}{advice}")
    if kind == "OfflineModeIsEnabled":
        return DownloadError("HF_HUB_OFFLINE is set")
    if type(error) in (OSError, PermissionError):  # with no strerror, it is the client's check of the size
        return DownloadError(getattr(error, "strerror", None) or WRONG_CONTENT)
    return _BrokenConnectionError(f"the connection failed ({kind}). The next try goes on from where this one stopped")
