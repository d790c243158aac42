"""The nouns that parts may be named: the user's, or ours."""

import os
import re
import unicodedata
from pathlib import Path

from ..errors import SceneError

LONGEST_WORD = 80
MOST_WORDS = 2000

# By the longest side that such a thing usually has, in metres.
_OURS = {
    0.12: "mug, fruit, jar, spoon, candle",
    0.25: "bowl, plate, bottle, teapot, pan, knife, bread, cake, book, vase, ball, clock, hat, helmet, shoe, bird",
    0.5: "lamp, cushion, basket, bin, computer, keyboard, speaker, stool, bag, hammer, cat, fish, teddy bear, box",
    0.8: "chair, picture, mirror, crate, barrel, chest, television, stove, sink, toilet, wheel, shield, dog",
    1.2: "table, window, cabinet, potted plant, guitar, sword, bush, log, sign, flag, umbrella, chimney, fireplace",
    2.0: "door, rug, curtain, bench, sofa, bed, shelves, wardrobe, counter, piano, fridge, bathtub, ladder, person",
    2.5: "bicycle, cart, horse, well, tent, slide, swing, fountain, stairs, pillar, street lamp, fence",
    4.0: "floor, wall, ceiling, tree, car, boat, pond",
    7.0: "ground, roof, house, truck, bridge, tower, windmill, castle, aeroplane, train",
    None: "rock, statue, robot, pipe, flower, leaf, mushroom, cactus, cloud",
}


def parse_words(text: str) -> list[str]:
    """Words or phrases between commas, semicolons, tabs or lines; each once, whatever its case.

    Quotes, bullets and numbering, as spreadsheets and notes add them, are not part of a word.
    """
    words: dict[str, str] = {}
    for entry in re.split(r"[,;\t、]", ",".join(unicodedata.normalize("NFKC", text).splitlines())):
        entry = "".join(" " if c.isspace() else c for c in entry if c.isspace() or unicodedata.category(c)[0] != "C")
        word = " ".join(re.sub(r"^\s*(\d+[.)]\s|[-*•])", "", entry).strip(" \"'“”‘’[].").split())  # noqa: RUF001
        if len(word) > LONGEST_WORD:
            raise SceneError(f"{word[:30]!r}... is too long for a name. Put commas or line breaks between the words.")
        if any(map(str.isalnum, word)):
            words.setdefault(word.casefold().replace("_", " "), word)
    if len(words) > MOST_WORDS:
        raise SceneError(f"The word list has {len(words):,} words; the limit is {MOST_WORDS:,}.")
    return list(words.values())


def read_words(path: str | os.PathLike[str]) -> list[str]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SceneError(f"{path} is not UTF-8 text. Save the word list as UTF-8.") from error
    except OSError as error:
        raise SceneError(f"{path} cannot be read: {error.strerror}") from error
    if not (words := parse_words(text)):
        raise SceneError(f"{path} has no words in it.")
    return words


USUAL_SIZES = {word: size for size, words in _OURS.items() for word in parse_words(words)}
NOUNS = tuple(USUAL_SIZES)
