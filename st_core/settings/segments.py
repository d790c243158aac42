"""Settings for a segmenter's masks."""

from dataclasses import dataclass

from .spec import Settings, choice


@dataclass(frozen=True)
class Segmenting(Settings):
    masks_from: str = choice(
        "auto",
        "original",
        "prepared",
        help="Which picture the objects' masks were made from. auto goes by their size, or else by their outlines.",
    )
