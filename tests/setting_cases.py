"""For each setting, a change that must show in the result. The pipeline's tests and the nodes' both go through them."""

import numpy as np
from PIL import Image

BASE = {"steps": 2, "resolution": 24}
# Two volumes that overlap, one of them of many small solids.
VOLUMES = ("floor and balls", "hollow")
PAINTS = ("paint_a", "paint_b")

# The setting's other value, and what else it needs to have an effect.
CHANGES = {
    "gate": (False, {}),
    "edges": (False, {}),
    "foreground_only": (True, {}),
    "separate": (False, {}),
    "mask": ("mask.png", {}),
    "paint_a": ("paint.png", {}),
    "paint_b": ("paint.png", {}),
    "mask_marks": ("background", {"mask": "mask.png"}),
    "backdrop": ("keep", {}),
    "detector": ("sobel", {}),
    "low_threshold": (0.6, {"high_threshold": 0.6}),
    "high_threshold": (0.9, {}),
    "tokens": (5, {}),
    "strength": (0.5, {}),
    "floor": (0.7, {}),
    "epsilon": (2.0, {}),
    "iterations": (1, {"budget_a": 0.9}),
    "edge_weight": (8.0, {}),
    "edge_sensitivity": (100.0, {}),
    "contrast": ("zscore", {}),
    "weighting": ("literal", {}),
    "layers_from": (0.5, {"layers_to": 1.0}),
    "layers_to": (1.0, {}),
    "sigma_max": (0.9, {}),
    "sigma_min": (0.9, {}),
    "anneal": (1.0, {"edge_weight": 8.0}),
    "budget_a": (0.9, {}),
    "paint_strength": (0.05, {"paint_a": "paint.png"}),
    "residual": (0.5, {}),
    "seed": (1, {}),
    "preset": ("fast", {"steps": None, "resolution": None}),
    "steps": (3, {}),
    "cfg": (9.0, {}),
    "resolution": (20, {}),
    "split": (False, {"resolution": 48}),
    "min_size": (0.5, {"resolution": 48}),
}


def before_and_after(name):
    value, needed = CHANGES[name]
    return BASE | needed, BASE | needed | {name: value}


def write_pictures(folder):
    """On a plain backdrop: a strong block, a faint one on it, and one whose edge fades from strong to faint."""
    pixels = np.full((128, 128, 3), 255, np.uint8)
    pixels[20:110, 15:60] = (200, 30, 30)
    pixels[40:70, 25:50] = (200, 110, 30)
    pixels[50:110, 70:115] = np.linspace(0, 190, 60)[:, None, None]
    pixels[60:105, 80:105] = 200
    mask, paint = np.zeros((2, 128, 128), np.uint8)
    mask[30:100, 30:100], paint[20:110, 15:60] = 255, 255
    for name, image in {"picture.png": pixels, "mask.png": mask, "paint.png": paint}.items():
        Image.fromarray(image).save(folder / name)
