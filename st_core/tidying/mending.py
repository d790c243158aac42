"""The tidying that cannot harm, and so is on by default. Without a floor there is nothing to judge by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.arrays import Floats, unit
from ..geometry.part import Part
from ..settings import Tidying
from .floaters import find_floaters
from .floor import find_floor, leans_with
from .moving import about

LEVEL_ENOUGH = 0.1  # degrees: a ball stays put, and the fit itself is hardly better
FLOATER = "a floater"


@dataclass(frozen=True, eq=False)
class Mending:
    """What is to be done, and in `notes` the same for the user, with the reason for what is left alone."""

    floaters: Sequence[Part] = ()
    levelling: Floats | None = None  # [4, 4]
    degrees: float = 0.0
    notes: Sequence[str] = ()


def plan_mending(parts: Sequence[Part], settings: Tidying) -> Mending:
    specks = find_floaters(parts, settings.floater_size)
    rest = [part for part in parts if part not in specks]
    floor, names = find_floor(rest), ", ".join(part.name for part in specks)
    if floor is None:
        notes = ["There is no floor, so nothing was levelled or dropped."]
        return Mending(notes=notes + [f"Small and detached: {names}."] * bool(specks))
    floaters = specks if settings.drop_floaters else []
    notes = [f"{'Dropped' if floaters else 'Kept'} the floaters: {names}." if specks else "There are no floaters."]
    slope = f"The floor slopes by {floor.tilt:.1f} degrees"
    if floor.tilt < LEVEL_ENOUGH:
        return Mending(floaters, notes=["The floor is level.", *notes])
    if not settings.level:
        return Mending(floaters, notes=[f"{slope}.", *notes])
    if floor.tilt > settings.max_tilt:
        return Mending(floaters, notes=[f"{slope}, which is over max_tilt, so it stays.", *notes])
    if not leans_with(floor, rest):
        return Mending(floaters, notes=[f"{slope}, but what is on it does not lean with it, so it stays.", *notes])
    turn = Rotation.from_rotvec(unit(np.cross(floor.normal, [0, 1, 0])) * floor.tilt, degrees=True)
    levelled = f"Levelled by {floor.tilt:.1f} degrees."
    return Mending(floaters, about(floor.centre, turn.as_matrix()), floor.tilt, [levelled, *notes])
