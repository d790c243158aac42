"""The nouns that parts may be named: the user's, or ours."""

import os
import re
import unicodedata
from pathlib import Path

from ..errors import SceneError

LONGEST_WORD = 80
MOST_WORDS = 2000

_OURS = """
floor, wall, ceiling, door, window, stairs, pillar, roof, chimney, fireplace, rug, curtain
table, chair, stool, bench, sofa, bed, shelves, cabinet, wardrobe, counter, piano
lamp, candle, picture, mirror, clock, cushion, book, vase, potted plant, basket, bin, statue
television, computer, keyboard, speaker, fridge, stove, sink, toilet, bathtub
bowl, plate, mug, bottle, jar, teapot, pan, knife, spoon, fruit, bread, cake
box, crate, barrel, chest, bag, ball, guitar, ladder, pipe, wheel, sword, shield, hammer
house, tower, castle, tent, bridge, fence, well, windmill, fountain, street lamp, sign, flag, umbrella, slide, swing
ground, pond, rock, tree, bush, flower, leaf, mushroom, cactus, log, cloud
car, truck, bicycle, boat, aeroplane, train, cart
person, robot, dog, cat, horse, bird, fish, teddy bear, hat, helmet, shoe
"""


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


NOUNS = tuple(parse_words(_OURS))
