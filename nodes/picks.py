"""Picking parts by clicking: what web/picker.js shows, and whether the picks still mean the same parts."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from comfy_api.latest import io

from .. import st_core as st
from ..st_core.geometry.arrays import coarse
from ..st_core.settings import Rendering
from ..st_core.threads import together
from .panels import shown_on_failure, temporary_png

if TYPE_CHECKING:
    from ..st_core.geometry.part import Part
    from ..st_core.scene import Scene

# (azimuth, elevation)
VIEWPOINTS = {"Front": (35, 30), "Left": (-55, 30), "Back": (215, 30), "Top": (0, 90)}
PICKER_SIZE = 448
PARTS_HELP = 'Names, indices or kinds, between commas: 0, part_003, "a name, with a comma", kind:prop.'
# Each click runs the node again, on the scene that ComfyUI has kept.
_PICKERS: "WeakKeyDictionary[Scene, dict[str, Any]]" = WeakKeyDictionary()


def parts_input(when_empty: str) -> io.Input:
    return io.String.Input("parts", default="", tooltip=f"{PARTS_HELP} Clicking fills this in. Empty {when_empty}.")


def chosen_for_input() -> io.Input:
    tooltip = "What was clicked, so that another scene is noticed. Empty applies the selection to any scene."
    return io.String.Input("chosen_for", default="", tooltip=tooltip, advanced=True)


def _fingerprint(part: "Part") -> str:
    """Survives placing, saving and any edit of other parts."""
    proportions = coarse(part.size, part.size.max())
    return hashlib.sha256(repr((part.name, len(part.faces), proportions)).encode()).hexdigest()[:8]


def _check_picks(scene: "Scene", keys: Sequence[str], chosen_for: str) -> None:
    """`chosen_for` holds the fingerprints of the scene that was clicked in, and of the parts that were clicked."""
    from ..st_core.formats.contents import KIND

    marks = set(chosen_for.split())
    if not marks or scene.fingerprint in marks:
        return
    untouched = {part.name for part in scene.parts if _fingerprint(part) in marks}
    if not untouched.issuperset(key for key in keys if not key.startswith(KIND)):
        raise st.SceneError(
            "The selection was made for a different scene, so it was not applied. "
            "Pick the parts again, or press Use anyway."
        )


def _view(scene: "Scene", title: str) -> dict[str, str]:
    """In the `owners` picture, a pixel's colour is 1 + its part's index."""
    view = st.render(scene, Rendering(PICKER_SIZE, *VIEWPOINTS[title]))
    owners = (view.parts[..., None] + 1 >> np.array([16, 8, 0])).astype(np.uint8)
    return {"title": title, "picture": temporary_png(view.pixels), "owners": temporary_png(owners)}


def picker(scene: "Scene") -> dict[str, Any]:
    views, kinds = together(lambda: [_view(scene, title) for title in VIEWPOINTS], lambda: scene.kinds)
    parts = [
        {
            "name": part.name,
            "colour": part.colour,
            "kind": kinds[part.name],
            "faces": len(part.faces),
            "fingerprint": _fingerprint(part),
        }
        for part in scene.parts
    ]
    return {"scenetransporter_parts": [{"fingerprint": scene.fingerprint, "parts": parts, "views": views}]}


@contextmanager
def picking(scene: "Scene", parts: str, chosen_for: str) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """The selection's keys; and the picker, which is also shown if the selection or the edit is refused."""
    from ..st_core.selection import split_names

    if scene not in _PICKERS:
        _PICKERS[scene] = picker(scene)
    with shown_on_failure(shown := dict(_PICKERS[scene])):
        _check_picks(scene, keys := split_names(parts), chosen_for)
        yield keys, shown
