"""A scene's parts in words, for a terminal or a node's report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from .physics.supports import find_supports
from .scene import Scene
from .selection import join_names

if TYPE_CHECKING:
    from .matching.crops import Crop


def parts_table(scene: Scene) -> str:
    """A row for each part. Its number is the index that edits take, and that a numbered picture shows."""
    ground, rows = scene.ground, [["#", "name", "kind", "width x height x depth", "faces", "seen", "rests on"]]
    supports = find_supports(scene.parts, ground)
    for index, part in enumerate(scene.parts):
        size = " x ".join(f"{side:.3g}" for side in part.size)
        seen = f"{scene.seen[part.name]:.0%}" if part.name in scene.seen else "-"
        rests_on = "(the ground)" if part is ground else ", ".join(supports[part.name]) or "nothing"
        rows.append([str(index), part.name, scene.kinds[part.name], size, f"{len(part.faces):,}", seen, rests_on])
    return _aligned(rows)


def tidying_report(scene: Scene, remedy: str) -> list[str]:
    """What tidying did, why it left something alone, and what still looks torn."""
    done = scene.settings["tidying"]
    merged = [f"Merged, as one torn object: {join_names(names)}." for names in done["merged"]]
    return [*done["notes"], *merged, *([] if done["merge_torn"] else tears_report(scene, remedy))]


def tears_report(scene: Scene, remedy: str) -> list[str]:
    return [f"One torn object, perhaps: {join_names(names)}. {remedy}" for names in scene.torn]


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def seen_lines(scene: Scene) -> list[str]:
    return [f"{index} {part.name}: {scene.seen[part.name]:.0%} seen" for index, part in enumerate(scene.parts)]


def crop_lines(scene: Scene, crops: Mapping[str, "Crop"]) -> list[str]:
    def line(crop: "Crop") -> str:
        return f"{len(crop.mask)} pixels square, {crop.seen:.0%} seen" if crop.mask.any() else "hidden, so left out"

    warning = ["The scene is a poor match for the picture, so the crops may show other things."] * scene.is_poor_match
    return warning + [f"{name}: {line(crop)}" for name, crop in crops.items()]
