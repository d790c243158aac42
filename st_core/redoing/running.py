"""Redoing parts outside ComfyUI."""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ..errors import SceneError
from ..image.framing import Picture, PictureSource, Pixels
from ..partpacker.checkpoint import placement
from ..partpacker.layers import torch_attention
from ..pipeline import Pipeline, StageProgress
from ..recipe import Recipe
from ..sampling import Correction
from ..scene import PartKey, Scene
from ..settings import EdgeDetection, Gating, Sampling, Stages
from ..settings.redoing import Redoing
from .attempt import Attempt
from .origins import own_picture, recorded


def redo(
    pipeline: Pipeline,
    scene: Scene,
    *parts: PartKey,
    picture: Picture | PictureSource | None = None,
    mask: Pixels | None = None,
    denoise: float = Redoing.denoise,
    progress: StageProgress | None = None,
    **sampling: Any,
) -> Scene:
    """The scene with those parts sampled again. `sampling` is any of seed, preset, steps, cfg and precision.

    Preset, steps and cfg default to the scene's own. One that was loaded beside its picture.png needs no `picture`.
    """
    attempt, redoing, recipe = Attempt(scene, *parts), Redoing(denoise), _recipe(scene, sampling)
    attempt.check_weights(pipeline.weights)
    own = own_picture(scene, picture, mask)
    conditioning = pipeline.encode(own)

    def resample(seed: int, start: Tensor, mask: Tensor, correction: Correction) -> Tensor:
        drawn = recipe.changed(seed=seed, tokens=len(start) // 2)
        starting: dict[str, Any] = {"start": start, "denoise": denoise, "mask": mask, "correction": correction}
        return pipeline.sample(conditioning, drawn, progress, **starting)

    return attempt.run(
        lambda: (pipeline.decoder, *placement(pipeline.decoder)),
        torch_attention,
        resample,
        own,
        (pipeline.filled_in(recipe).sampling, redoing),
        progress and partial(progress, "decoding"),
    )


def _recipe(scene: Scene, given: dict[str, Any]) -> Recipe:
    if unknown := given.keys() - Sampling.specs().keys():
        raise SceneError(f"Redoing has no setting {min(unknown)!r}.")
    # The steps of a run that only finished another's work are too few for a whole one.
    has_own_steps = "preset" not in given and "continues" not in scene.settings
    inherited = ("cfg", "preset", *["steps"] * has_own_steps)
    sampling = {name: value for name, value in recorded(scene, "sampling", Sampling).items() if name in inherited}
    groups = {"stages": Stages, "edge_detection": EdgeDetection, "gating": Gating}
    recipe = Recipe(**{key: group(**recorded(scene, key, group)) for key, group in groups.items()})
    return replace(recipe, sampling=Sampling(**sampling | given))
