"""Settings for editing, drawing and saving a scene."""

from dataclasses import dataclass

from .spec import Settings, choice, number, switch


@dataclass(frozen=True)
class Editing(Settings):
    action: str = choice("drop", "keep", "merge", "rename", help="What happens to the selected parts.")


@dataclass(frozen=True)
class Simplifying(Settings):
    faces: int = number(100_000, 4, 100_000_000, "The most faces that the whole scene may have.")
    min_faces: int = number(12, 4, 1_000_000, "No part is simplified to fewer faces than this.")


@dataclass(frozen=True)
class Placing(Settings):
    size: float = number(4.0, 0.001, 100_000.0, "The size in metres.")
    measure: str = choice("longest side", "width", "height", help="Which extent gets that size.")
    zero: str = choice(
        "walkable surface",
        "lowest point",
        help="What comes to height 0. A scene with no ground stands on its lowest point.",
    )


@dataclass(frozen=True)
class Replacing(Settings):
    placement: str = choice(
        "fit",
        "as is",
        help="fit turns, scales and moves the mesh onto the old part, as most tools recentre it; as is trusts it.",
    )


@dataclass(frozen=True)
class Rendering(Settings):
    image_size: int = number(768, 16, 2048, "The picture's longer side in pixels.")
    azimuth: float = number(35.0, -360.0, 360.0, "Degrees around the scene, from the front.")
    elevation: float = number(30.0, -90.0, 90.0, "Degrees above the horizon.")
    explode: float = number(0.0, 0.0, 5.0, "How far the parts move apart; 0 shows them assembled.")
    view: str = choice(
        "angles", "camera", help="angles goes by azimuth and elevation; camera looks as the scene's picture did."
    )
    numbered: bool = switch(False, "Write each part's index on it, as edits take it. A hidden part's is grey.")
