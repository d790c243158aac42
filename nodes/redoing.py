"""Sampling some of a scene's parts again."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io
from torch import Tensor

from ..st_core.errors import SceneError
from ..st_core.sampling import Correction, filled_in
from ..st_core.settings import Sampling
from ..st_core.settings.redoing import Redoing
from .adapter import Managed, dit_config
from .editing import edit_schema
from .operations import comfy_attention
from .picks import chosen_for_input, parts_input, picking
from .progress import progress_bar
from .sampling import PICTURES, sample_latent
from .schema import DecoderType, FrameType, checked, report, settings_from, widgets

if TYPE_CHECKING:
    from ..st_core.image.framing import Picture
    from ..st_core.scene import Scene


@checked(Sampling)
class RedoParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        frame = "From Prepare Image. With it, a coloured scene's new part is as sharp as the picture at its own size."
        return edit_schema(
            "RedoParts",
            "Redo Parts",
            "Samples the parts that you click again, and keeps all others exactly. Run once to see them.",
            io.Model.Input("model", tooltip="From OT Gating or Load PartPacker: the weights that made the scene."),
            io.Conditioning.Input("positive", tooltip="From Encode Image, for the picture that made the scene."),
            io.Conditioning.Input("negative", tooltip="From Encode Image."),
            DecoderType.Input("decoder", tooltip="From Load PartPacker."),
            parts_input("changes nothing"),
            *widgets(Sampling, "seed"),
            *widgets(Redoing, "denoise"),
            *widgets(Sampling, "preset", "steps", "cfg"),
            *widgets(Sampling, "precision", hidden=True),
            chosen_for_input(),
            FrameType.Input("frame", optional=True, tooltip=frame),
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        scene: "Scene",
        model: ModelPatcher,
        positive: Any,
        negative: Any,
        decoder: Managed,
        parts: str,
        denoise: float,
        chosen_for: str,
        frame: "list[Picture] | None" = None,
        **sampling: Any,
    ) -> io.NodeOutput:
        from ..st_core.redoing.attempt import Attempt, redo_report
        from ..st_core.surface.extraction import CHUNK

        settings = filled_in(settings_from(Sampling, sampling), dit_config(model))
        with picking(scene, parts, chosen_for) as (keys, shown):
            if not keys:
                return io.NodeOutput(scene, ui=shown)
            attempt = Attempt(scene, *keys)
            attempt.check_weights(model.model.weights, decoder.weights)
            index, picture = _own_picture(scene, positive, frame or [])

            def resample(seed: int, start: Tensor, mask: Tensor, correction: Correction) -> Tensor:
                tethered = model.clone()
                tethered.set_model_sampler_post_cfg_function(
                    lambda step: correction(step["denoised"].mT, float(step["sigma"][0])).mT
                )
                # A gate's maps are for the whole batch of pictures, so that is what is sampled.
                latent = {"samples": start.T.repeat(len(positive[0][0]), 1, 1), "noise_mask": mask[None]}
                drawn = replace(settings, seed=seed)
                # A preview would take half the picker's room.
                sampled = sample_latent(tethered, positive, negative, latent, drawn, denoise, preview=False)
                return sampled["samples"][index].T

            redone = attempt.run(
                lambda: (decoder.loaded(CHUNK), decoder.patcher.load_device, decoder.dtype),
                comfy_attention(),
                resample,
                picture,
                (settings, Redoing(denoise)),
                progress_bar(),
            )
            return io.NodeOutput(redone, ui=shown | report(*redo_report(scene, redone)))


def _own_picture(scene: "Scene", positive: Any, frames: "list[Picture]") -> "tuple[int, Picture]":
    """Its place in the conditioning's batch, and the picture itself."""
    from ..st_core.redoing.origins import WRONG_PICTURE, from_prepared, is_own

    encoded = positive[0][1].get(PICTURES, ())
    index = next((index for index, pixels in enumerate(encoded) if is_own(scene, pixels)), None)
    if index is None:
        raise SceneError(WRONG_PICTURE if len(encoded) else "Connect the positive of Encode Image to positive.")
    at_own_size = (picture for picture in frames if picture.pixels.equal(encoded[index].to(picture.pixels)))
    return index, next(at_own_size, None) or from_prepared(scene, encoded[index])


NODES = [RedoParts]
