"""For each setting, a change that must show in the result. The pipeline's tests and the nodes' both go through them."""

from types import SimpleNamespace

import numpy as np
from PIL import Image
from shapes import block, scene_of, sphere

import st_core as st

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
    "precision": ("8-bit", {}),  # only on a card, or with offering.offer
    "resolution": (20, {}),
    "split": (False, {"resolution": 48}),
    "min_size": (0.5, {"resolution": 48}),
}
# The other value of each setting that holds a scene against its picture.
EXTRA_CHANGES = {
    "colour": False,
    "paint": "vertex colours",
    "texture_size": 64,
    "best_of": 2,
    "candidates": "mixed",
    "padding": 0.5,
    "background": "picture",
    "certainty": 0.0,
    "score": False,
}


def as_options(settings):
    words = []
    for name, value in settings.items():
        option = name.replace("_", "-")
        words += [f"--{'' if value else 'no-'}{option}"] if isinstance(value, bool) else [f"--{option}", value]
    return words


def write_photographed(folder):
    """A grey GLB, and a picture of it in colour from a known camera."""
    colours = {"ground": (90, 170, 80), "crate": (200, 70, 40), "ball": (50, 80, 220), "post": (190, 120, 60)}
    scene = scene_of(
        ground=block((0, -0.55, 0), (1.8, 0.1, 1.4)),
        crate=block((0.4, -0.25, -0.2), (0.7, 0.5, 0.5)),
        ball=sphere((-0.1, -0.25, 0.4), 0.25),
        post=block((-0.6, 0, -0.4), (0.2, 1.0, 0.2)),
    )
    camera = st.Camera(400, 300, (0, -0.2, 0), 4.5, 2.0, azimuth=-30, elevation=28)
    painted = scene.with_parts(part.changed(colour=colours[part.name]) for part in scene.parts)
    Image.fromarray(st.render(painted, st.Rendering(400), camera).pixels).save(folder / "photographed.png")
    glb = scene.with_parts(part.changed(colour=(128, 128, 128)) for part in scene.parts).save(folder / "grey.glb")
    return SimpleNamespace(glb=glb, picture=folder / "photographed.png", camera=camera, colours=colours)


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
