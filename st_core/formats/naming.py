"""File names for text that users typed, and parts' names for text that files hold."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count

from ..geometry.part import LONGEST_NAME, is_printable

_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def safe_stem(name: str) -> str:
    """Letters, digits, - and _ alone: no path, markup or command can hide in it, on any system."""
    stem = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", name)).strip("_-")[:48] or "part"
    return f"{stem}_" if _WINDOWS_DEVICES.fullmatch(stem) else stem


def companion_stem(stem: str, is_ascii: bool = False) -> str:
    """For the files beside a model. Where making its stem safe loses anything, a digest keeps two models apart."""
    safe = ascii_identifiers([stem])[0] if is_ascii else safe_stem(stem)
    return safe if safe == stem else f"{safe}_{hashlib.sha256(stem.encode(errors='surrogatepass')).hexdigest()[:8]}"


def part_names(wanted: Iterable[object]) -> list[str]:
    """Each as one line that no other has. Whatever is missing or blank is numbered, as decoded parts are."""
    lines = ("".join(c if is_printable(c) else " " for c in str(name or ""))[:LONGEST_NAME] for name in wanted)
    names = [line if line.strip() else f"part_{index:03}" for index, line in enumerate(lines)]
    taken, spare = set(names), dict[str, Iterator[str]]()
    for index, name in enumerate(names):
        if name in spare:
            names[index] = next(free for free in spare[name] if free not in taken)
            taken.add(names[index])
        else:
            spare[name] = numbered(name[: LONGEST_NAME - 10])
    return names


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
