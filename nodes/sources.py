"""What the graph tells about where a picture and its mask came from."""

from typing import Any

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
