"""What a mask means, where its source tells. A MASK is only numbers, so this reads the graph."""

from pathlib import Path
from typing import Any

import folder_paths
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

Prompt = dict[str, Any]
OPPOSITE = {"foreground": "background", "background": "foreground", "auto": "auto"}
# The mask editor saves its layers side by side, under these prefixes, and hands Load Image the first.
EDITED, UNPAINTED, COLOUR_BRUSH = "clipspace-painted-masked-", "clipspace-mask-", "clipspace-paint-"
FULL_STROKE = 0.65  # its brushes start at 70% opacity
HOLD_ALPHA = {".png", ".webp", ".tif", ".tiff", ".gif", ".avif"}
# A stroke of the eraser may give a little of a cut-out's background back, and a browser may shift its colours.
STILL_MASKED, SAME_COLOURS = 0.8, 12


def _source(prompt: Prompt, node_id: str, input_name: str) -> tuple[str, dict[str, Any]]:
    link = prompt.get(node_id, {}).get("inputs", {}).get(input_name)
    return (link[0], prompt.get(link[0], {})) if isinstance(link, list) else ("", {})


def _edited_file(node: dict[str, Any]) -> Path | None:
    """Load Image's file, if the mask editor wrote it."""
    name = node["inputs"]["image"] if node.get("class_type") == "LoadImage" else None
    return Path(folder_paths.get_annotated_filepath(name)) if isinstance(name, str) and "clipspace" in name else None


def _layer(edited: Path, prefix: str) -> Path | None:
    layer = edited.with_name(edited.name.replace(EDITED, prefix))
    return layer if layer != edited and layer.is_file() else None


def known_polarity(prompt: Prompt, node_id: str) -> str:
    """What white means in a node's `mask` input. A border can mislead; the source cannot."""
    source_id, source = _source(prompt, node_id, "mask")
    kind = source.get("class_type")
    if kind == "InvertMask":
        return OPPOSITE[known_polarity(prompt, source_id)]
    if edited := _edited_file(source):
        # On an opaque picture, people paint the subject as often as its surroundings.
        return "background" if _was_cut_out(_layer(edited, UNPAINTED) or edited) else "auto"
    return {"LoadImage": "background", "RemoveBackground": "foreground"}.get(str(kind), "auto")


def _was_cut_out(edited: Path) -> bool:
    """The editor merges a picture's transparency with the strokes and forgets the picture, so it is looked for."""
    from ..st_core.image.reading import read_picture

    pixels = read_picture(edited)
    files = (path for path in Path(folder_paths.get_input_directory()).rglob("*") if "clipspace" not in path.name)
    candidates = (
        _transparent_picture(path, pixels.shape[1::-1]) for path in files if path.suffix.lower() in HOLD_ALPHA
    )
    return any(original is not None and _was_edited_into(original, pixels) for original in candidates)


def _transparent_picture(path: Path, size: tuple[int, ...]) -> NDArray[np.uint8] | None:
    try:
        with Image.open(path) as image:
            return np.asarray(image.convert("RGBA")) if image.size == size and image.has_transparency_data else None
    except (OSError, SyntaxError, Image.DecompressionBombError):  # some other file's damage is not our matter
        return None


def _was_edited_into(original: NDArray[np.uint8], edited: NDArray[np.uint8]) -> bool:
    clear, solid = original[..., 3] < 128, (original[..., 3] == 255) & (edited[..., 3] == 255)
    if not (clear[1:-1, 1:-1].any() and solid.any()):
        return False
    difference = np.abs(original[solid, :3].astype(np.int16) - edited[solid, :3]).mean()
    return bool((edited[clear, 3] < 128).mean() > STILL_MASKED and difference < SAME_COLOURS)


def at_full_strength(maps: Tensor, prompt: Prompt, node_id: str, input_name: str) -> Tensor:
    """Maps [B, H, W] from Load Image's mask, with the editor's strokes made opaque."""
    return (maps / FULL_STROKE).clamp(max=1) if _edited_file(_source(prompt, node_id, input_name)[1]) else maps


def with_colour_brush(maps: Tensor, prompt: Prompt, node_id: str, input_name: str) -> Tensor:
    """The editor keeps that brush's strokes out of Load Image's mask [B, H, W]."""
    from ..st_core.image.reading import read_picture

    edited = _edited_file(_source(prompt, node_id, input_name)[1])
    layer = edited and _layer(edited, COLOUR_BRUSH)
    return maps.maximum(torch.tensor(read_picture(layer)[..., 3]) / 255) if layer else maps
