"""Settings for what parts take from their picture: colours, names and crops."""

from dataclasses import dataclass

from .spec import Settings, choice, number


@dataclass(frozen=True)
class Colouring(Settings):
    paint: str = choice(
        "texture",
        "vertex colours",
        "flat",
        help="texture stays sharp on few faces; vertex colours are as fine as the mesh; flat is one colour a part.",
    )
    texture_size: int = number(4096, 64, 8192, "The longest side that a part's texture may have, in pixels.")


@dataclass(frozen=True)
class Naming(Settings):
    certainty: float = number(0.55, 0.0, 1.0, "A part keeps its name unless one word is at least this likely.")


@dataclass(frozen=True)
class Cropping(Settings):
    padding: float = number(0.1, 0.0, 1.0, "The margin on each side, as a share of the part's size in the picture.")
    background: str = choice(
        "white", "picture", help="white leaves the part alone in its crop; picture keeps what is around it."
    )
