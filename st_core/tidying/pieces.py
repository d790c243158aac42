"""What parts take along when they are split, merged or recoloured."""

from collections.abc import Collection, Sequence
from itertools import count

from PIL import ImageColor

from ..errors import SceneError
from ..geometry.colours import Colour, part_colour
from ..geometry.labels import Labels
from ..geometry.part import LONGEST_NAME, Part
from ..geometry.recolouring import in_flat_colours


def as_pieces(whole: Part, pieces: Sequence[Part], taken: Collection[str], tell_apart: bool) -> list[Part]:
    """Largest first, which keeps the name. The others are numbered, and with `tell_apart` get colours of their own."""
    labels = whole.labels
    if labels.mass is not None:
        labels = labels.updated({"density": labels.mass / whole.volume})
    names = (name for number in count(2) if (name := f"{whole.name[: LONGEST_NAME - 6]}_{number}") not in taken)
    first, *others = (
        piece.changed(labels=labels, turn=None) for piece in sorted(pieces, key=lambda piece: -piece.volume)
    )
    return [first] + [
        piece.changed(name=next(names), colour=part_colour(index) if tell_apart else whole.colour)
        for index, piece in enumerate(others, start=len(taken))
    ]


def merged_labels(members: Sequence[Part]) -> Labels:
    """The first part's. Stated masses add up, and a part with none is as dense as those with one."""
    weighed = [(part.labels.mass, part.volume) for part in members if part.labels.mass is not None and part.volume]
    if not weighed:
        return members[0].labels
    mass, volume = map(sum, zip(*weighed, strict=True))
    return members[0].labels.updated({"mass": mass * sum(part.volume for part in members) / volume})


def recoloured(parts: Sequence[Part], colour: str | Sequence[int]) -> list[Part]:
    return in_flat_colours(parts, [_colour(colour)] * len(parts), [part.is_double_sided for part in parts])


def _colour(colour: str | Sequence[int]) -> Colour:
    try:
        red, green, blue = ImageColor.getrgb(colour.strip())[:3] if isinstance(colour, str) else bytes(list(colour))
        red, green, blue = bytes([red, green, blue])
    except (ValueError, TypeError) as error:
        raise SceneError(f"{colour!r} is not a colour. Give one such as #b5651d, teal or rgb(181, 101, 29).") from error
    return red, green, blue
