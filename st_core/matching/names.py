"""Nouns for parts."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logsumexp, softmax

from ..geometry.arrays import Floats
from ..geometry.labels import GROUND, WALL
from ..geometry.part import Part
from ..geometry.rendering import render_parts
from ..physics.kinds import find_kinds
from ..settings import Rendering
from ..settings.colouring import Naming
from .siglip import SIZE, loaded_siglip
from .words import NOUNS, USUAL_SIZES, parse_words

VIEW = Rendering(image_size=SIZE, elevation=25)
PROMPT = "a 3d model of a {}"
# These compete with the words, so that a short list is not forced on every part, nor "ball" on every round thing.
RIVALS = ("simple object", "sphere", "cube", "cylinder", "cone", "slab")
# A floor alone looks like a rug or a plate, so where a part lies adds this many logits to the words for it.
PLACE_WORDS, PLACE_WEIGHT = {GROUND: ("floor", "ground", "terrain", "island"), WALL: ("wall", "walls")}, 6.0
SHARPNESS = 117.0  # the model's own factor from cosines to logits
SCENE_SIZES = np.geomspace(0.1, 50, 24)  # metres, of the largest part
SIZE_SPREAD = 0.7  # of the logarithm
# In logits: what the most unlikely size costs a word, and what it costs to have no usual size.
WORST_MISFIT, ANY_SIZE = 8.0, 1.5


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
    nouns, model = parse_words("\n".join(words or ())) or list(NOUNS), loaded_siglip(Path(folder))
    pictures = model.pictures([render_parts([part], VIEW).pixels for part in parts], device)
    candidates = parse_words("\n".join([*nouns, *RIVALS]))  # each once: a word must not compete with itself
    texts = model.texts([PROMPT.format(noun.replace("_", " ")) for noun in candidates], device)
    chances = chances_of(SHARPNESS * pictures @ texts.T, parts, candidates)[:, : len(nouns)]
    chosen = [nouns[row.argmax()] if row.max() >= settings.certainty else None for row in chances]
    names = distinct_names([part.name for part in parts], chosen)
    return [Named(*fields) for fields in zip(names, chosen, np.max(chances, axis=1).tolist(), strict=True)]


def chances_of(logits: Floats, parts: Sequence[Part], nouns: Sequence[str]) -> Floats:
    """[P, W]: each word's chance for each part. An island alone looks like a plate, but not under trees.

    A scene's unit is unknown, so every scale counts by how well it lets all the parts be what they look like.
    """
    kinds, sizes = find_kinds(parts), np.array([part.size.max() for part in parts])
    places = [PLACE_WORDS.get(kinds[part.name], ()) for part in parts]
    logits = logits + PLACE_WEIGHT * np.array([[noun.casefold() in place for noun in nouns] for place in places])
    usual = np.log([USUAL_SIZES.get(noun.casefold()) or np.nan for noun in nouns])
    own = np.log((sizes / sizes.max()).clip(min=1e-6))
    misfits = (np.log(SCENE_SIZES)[:, None, None] + own[:, None] - usual) / SIZE_SPREAD
    joint = logits - np.nan_to_num(np.minimum(misfits**2 / 2, WORST_MISFIT), nan=ANY_SIZE)  # [scales, P, W]
    scales = softmax(logsumexp(joint, axis=2).sum(axis=1))
    return np.asarray(np.tensordot(scales, softmax(joint, axis=2), 1))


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
