"""Which picture each scene belongs to. A list's order does not say: batches are repeated, sliced and joined."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..st_core.errors import SceneError
from ..st_core.record import picture_digest

if TYPE_CHECKING:
    from ..st_core.image.framing import Picture
    from ..st_core.scene import Scene


class Pairs(NamedTuple):
    pictures: list["Picture"]  # one for each scene
    notes: list[str]  # what the user must be told, where the scenes' records did not decide it


def paired(scenes: Sequence["Scene"], frames: Sequence[Sequence["Picture"]]) -> Pairs:
    """By the picture that a scene was last matched with, or else was made from."""
    given = [picture for frame in frames for picture in frame]
    by_digest = {picture_digest(picture.pixels): picture for picture in given}
    origins = [_origins(scene) for scene in scenes]
    found = [next((by_digest[digest] for digest in own if digest in by_digest), None) for own in origins]
    if None not in found:
        return Pairs([picture for picture in found if picture], [])
    sources = {own[0] for own in origins if own}
    if len(by_digest) == 1 and len(sources) <= 1:
        is_other = bool(sources) and not any(found)
        return Pairs(given[:1] * len(scenes), ["This is not the picture that the scene was made from."] * is_other)
    if len(given) == len(scenes) and not any(found):
        return Pairs(given, ["No scene is known to come from these pictures, so they are paired in order."])
    raise SceneError(
        f"Scene {found.index(None) + 1} of {len(scenes)} is not known to come from "
        f"{'this picture' if len(given) == 1 else f'any of these {len(given)} pictures'}. "
        "Connect the frame of the Prepare Image that it was made from, or give one scene and one picture."
    )


def _origins(scene: "Scene") -> list[str]:
    records = scene.settings.get("matching", {}), scene.settings
    return [record["picture_digest"] for record in records if "picture_digest" in record]
