"""Nouns for parts."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from ..geometry.part import Part
from ..geometry.rendering import render_parts
from ..settings import Rendering
from ..settings.colouring import Naming
from .siglip import SIZE, Siglip
from .words import NOUNS, parse_words


class Named(NamedTuple):
    name: str  # the old one, where `noun` is None
    noun: str | None
    certainty: float  # of the likeliest word, from 0 to 1


def name_parts(
    parts: Sequence[Part],
    folder: Path,
    device: str | torch.device = "cpu",
    words: Sequence[str] | None = None,
    settings: Naming = Naming(),
) -> list[Named]:
    """`folder` holds SigLIP. Without words, ours are used."""
    nouns, model = parse_words("\n".join(words or ())) or list(NOUNS), Siglip(Path(folder), device)
    pictures = model.pictures([render_parts([part], Rendering(image_size=SIZE)).pixels for part in parts])
    chances = softmax(117 * pictures @ model.texts([f"a 3d model of a {noun}" for noun in nouns]).T, axis=1)
    chosen = [nouns[row.argmax()] if row.max() >= settings.certainty else None for row in chances]
    names = distinct_names([part.name for part in parts], chosen)
    return [Named(*fields) for fields in zip(names, chosen, np.max(chances, axis=1).tolist(), strict=True)]


def distinct_names(old: Sequence[str], nouns: Sequence[str | None]) -> list[str]:
    """`chair` for the only one, `chair_1` and `chair_2` for several; none like another, even in case."""
    stems = [noun and "_".join(noun.split()) for noun in nouns]
    taken = {name.casefold() for name, stem in zip(old, stems, strict=True) if not stem}
    counts, names = Counter(stems), []
    for name, stem in zip(old, stems, strict=True):
        if stem:
            options = (f"{stem}_{number}" if number else stem for number in count(int(counts[stem] > 1)))
            name = next(option for option in options if option.casefold() not in taken)
            taken.add(name.casefold())
        names.append(name)
    return names
