"""What the graph tells about where a picture and its mask came from."""

from typing import Any

import folder_paths

from ..st_core.errors import SceneError

Prompt = dict[str, Any]
OPPOSITE = {"foreground": "background", "background": "foreground", "auto": "auto"}


def _source(prompt: Prompt, node_id: str, input_name: str) -> tuple[str, dict[str, Any]]:
    link = prompt.get(node_id, {}).get("inputs", {}).get(input_name)
    return (link[0], prompt.get(link[0], {})) if isinstance(link, list) else ("", {})


def known_polarity(prompt: Prompt, node_id: str) -> str:
    """What white means in a node's `mask` input, where its source tells. A border can mislead; this cannot."""
    source_id, source = _source(prompt, node_id, "mask")
    kind = source.get("class_type")
    if kind == "InvertMask":
        return OPPOSITE[known_polarity(prompt, source_id)]
    # The mask editor saves under clipspace, and people paint the subject there as often as its surroundings.
    if kind == "LoadImage" and "clipspace" not in str(source["inputs"]["image"]):
        return "background"
    return "foreground" if kind == "RemoveBackground" else "auto"


def check_file_is_whole(prompt: Prompt, node_id: str) -> None:
    """Load Image passes half of a truncated file on as if it were the picture."""
    from ..st_core.image.reading import read_picture

    _, source = _source(prompt, node_id, "image")
    if source.get("class_type") == "LoadImage" and isinstance(name := source["inputs"]["image"], str):
        try:
            read_picture(folder_paths.get_annotated_filepath(name))
        except SceneError as error:
            if "is truncated" in str(error.__cause__):  # Load Image knows formats that Pillow does not
                raise
