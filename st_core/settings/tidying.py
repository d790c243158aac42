"""Settings for mending a scene, and for splitting and moving its parts."""

from dataclasses import dataclass

from .spec import Settings, choice, number, switch

FARTHEST = 100_000.0


@dataclass(frozen=True)
class Tidying(Settings):
    level: bool = switch(True, "Level a scene that is tilted as a whole. A slope with upright things on it stays.")
    max_tilt: float = number(5.0, 0.0, 15.0, "A floor that is steeper than this many degrees is left as it is.")
    drop_floaters: bool = switch(
        True, "Drop specks that hang in the air, far from everything, in a scene with a floor."
    )
    floater_size: float = number(0.03, 0.0, 0.5, "Only what is smaller than this share of the scene is a floater.")
    merge_torn: bool = switch(False, "Merge each object that looks torn between the two volumes.")


@dataclass(frozen=True)
class TidyingStage(Settings):
    """In a graph, wiring Tidy Scene in says this."""

    tidy: bool = switch(True, "Level a tilted scene and drop its floaters, where there is a floor to judge by.")


@dataclass(frozen=True)
class Splitting(Settings):
    method: str = choice(
        "neck", "plane", "masks", help="Cut where the part is narrowest, by a plane, or around masks on the picture."
    )


@dataclass(frozen=True)
class Plane(Settings):
    axis: str = choice("x", "y", "z", help="The plane lies across this axis: x is to the right, y up, z to the front.")
    position: float = number(0.5, 0.0, 1.0, "Where the plane crosses the part, from 0 at its low end to 1.")
    turn: float = number(0.0, -360.0, 360.0, "Degrees by which the plane is turned, anticlockwise from above.")


@dataclass(frozen=True)
class Moving(Settings):
    x: float = number(0.0, -FARTHEST, FARTHEST, "How far to the right, in the scene's units: metres once it is placed.")
    y: float = number(0.0, -FARTHEST, FARTHEST, "How far up.")
    z: float = number(0.0, -FARTHEST, FARTHEST, "How far to the front.")
    turn: float = number(0.0, -360.0, 360.0, "Degrees about the vertical, anticlockwise from above.")
    pitch: float = number(0.0, -360.0, 360.0, "Degrees about x: the top tips to the front.")
    roll: float = number(0.0, -360.0, 360.0, "Degrees about z: the top tips to the left.")
    scale: float = number(1.0, 0.001, 1000.0, "How many times as large.")
