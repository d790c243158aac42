"""File names for text that users typed."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count

_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def safe_stem(name: str) -> str:
    """Letters, digits, - and _ alone: no path, markup or command can hide in it, on any system."""
    stem = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", name)).strip("_-")[:48] or "part"
    return f"{stem}_" if _WINDOWS_DEVICES.fullmatch(stem) else stem


def numbered(stem: str) -> Iterator[str]:
    """stem, stem_2, stem_3, ..."""
    yield stem
    yield from (f"{stem}_{number}" for number in count(2))


def distinct(stems: Iterable[str]) -> list[str]:
    """Also on file systems that ignore case."""
    taken: dict[str, str] = {}
    for stem in stems:
        free = next(candidate for candidate in numbered(stem) if candidate.casefold() not in taken)
        taken[free.casefold()] = free
    return list(taken.values())


def ascii_identifiers(names: Iterable[str]) -> list[str]:
    """For USD's prims and MuJoCo's files, which allow little else."""
    folded = (unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode() for name in names)
    stems = (safe_stem(name).replace("-", "_") for name in folded)
    return distinct(f"_{stem}" if stem[0].isdigit() else stem for stem in stems)
