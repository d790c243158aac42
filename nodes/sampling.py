"""From a prepared picture to a latent."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import comfy.model_management as memory
import comfy.sample
import comfy.samplers
import torch
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io
from PIL import Image
from torch import Tensor

from .. import st_core as st
from ..st_core.partpacker.dit import CHANNELS
from ..st_core.record import picture_digest
from ..st_core.sampling import check_batch_size, filled_in, sigmas, starting_latent
from ..st_core.settings import Encoding, Sampling
from ..st_core.settings.redoing import Denoising
from ..st_core.transport.gate import Solved
from .adapter import Managed, check_latent, comfy_attention, dit_config
from .patches import gate_of, with_gate
from .progress import progress_bar
from .provenance import DENOISE, FRAMINGS, KEY, Encoded
from .runs import SAMPLING
from .schema import EncoderType, TraceType, checked, schema, settings_from, widgets

if TYPE_CHECKING:
    from ..st_core.transport.trace import Trace

PICTURES = "scenetransporter_pictures"  # the key in a conditioning
PREVIEW_INTERVAL = 0.5  # seconds


@checked(Encoding)
class EncodeImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "EncodeImage",
            "Encode Image",
            "Turns prepared pictures into conditioning, and gives an empty latent to match.",
            inputs=[
                EncoderType.Input("encoder", tooltip="From Load PartPacker."),
                io.Image.Input("image", tooltip="From Prepare Image."),
                *widgets(Encoding, "tokens", hidden=True),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive", tooltip="The pictures, as the model sees them."),
                io.Conditioning.Output(display_name="negative", tooltip="No picture: what cfg guides away from."),
                io.Latent.Output(tooltip="Empty, with one item for each picture."),
            ],
        )

    @classmethod
    def execute(cls, encoder: Managed, image: Tensor, **encoding: Any) -> io.NodeOutput:
        count, height, width, channels = image.shape
        check_batch_size(count)
        if height != width or channels != 3:
            raise st.SceneError(
                f"The picture is {width} x {height} with {channels} channels, but the encoder takes an RGB square. "
                "Pass it through Prepare Image."
            )
        tokens = settings_from(Encoding, encoding).tokens or encoder.flow.tokens
        size, device = encoder.flow.picture_size, encoder.patcher.load_device
        network, update, contexts = encoder.loaded(encoder.flow.patches_a_side**2), progress_bar(), []
        for pixels in image.split(1):
            contexts.append(network(pixels.to(device), size, encoder.dtype, comfy_attention()))
            update(len(contexts), count)
        context = torch.cat(contexts).to(memory.intermediate_device())
        # In float32, because stock samplers make their noise in the latent's type.
        latent = {"samples": context.new_zeros(count, CHANNELS, 2 * tokens, dtype=torch.float32)}
        framings, digests = [FRAMINGS.about(pixels) for pixels in image], [picture_digest(pixels) for pixels in image]
        encoded = Encoded(context, framings, digests, encoder.weights)
        positive, negative = [context, {PICTURES: image, KEY: encoded}], [torch.zeros_like(context[:, :1]), {}]
        return io.NodeOutput([positive], [negative], latent)


class _Watcher:
    """The gate's observer for one run: it keeps the newest plan for the live preview, and feeds the trace."""

    def __init__(self, pictures: Tensor | None, trace: "Trace | None") -> None:
        self.pictures, self.trace = pictures, trace
        self.plan: Tensor | None = None
        self.seen: set[tuple[float, int]] = set()
        self.shown_at = 0.0

    def __call__(self, solved: Solved) -> None:
        place = (solved.site.sigma, solved.site.layer)
        if place in self.seen:  # a further conditioning of the same step
            return
        self.seen.add(place)
        self.plan = solved.routing.plan
        if self.trace is not None:
            self.trace(solved)

    def preview(self) -> Image.Image | None:
        from ..st_core.analysis.pictures import assignment_picture

        if self.plan is None or time.monotonic() < self.shown_at + PREVIEW_INTERVAL:
            return None
        self.shown_at = time.monotonic()
        return Image.fromarray(assignment_picture(self.plan[0], None if self.pictures is None else self.pictures[0]))


@checked(Sampling)
class SceneSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "SceneSampler",
            "Scene Sampler",
            "Samples on PartPacker's own schedule. Its preview shows which volume gets which patch.",
            inputs=[
                io.Model.Input("model", tooltip="From OT Gating, or from Load PartPacker for the ungated result."),
                io.Conditioning.Input("positive", tooltip="From Encode Image."),
                io.Conditioning.Input("negative", tooltip="From Encode Image."),
                io.Latent.Input(
                    "latent", tooltip="From Encode Image, or a sampled one to vary with denoise or a mask."
                ),
                *widgets(Sampling, "seed", "preset", "steps", "cfg"),
                io.Boolean.Input(
                    "record_trace", default=False, tooltip="Record the gate's work for Routing Inspector."
                ),
                *widgets(Denoising, "denoise", optional=True),
                *widgets(Sampling, "precision", optional=True, hidden=True),
            ],
            outputs=[
                io.Latent.Output(tooltip="For Decode Parts or Clustering Probe."),
                TraceType.Output(display_name="trace", tooltip="For Routing Inspector, with record_trace on."),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: ModelPatcher,
        positive: Any,
        negative: Any,
        latent: dict[str, Any],
        record_trace: bool,
        denoise: float = Denoising.denoise,
        **sampling: Any,
    ) -> io.NodeOutput:
        config = dit_config(model)
        if record_trace and gate_of(model) is None:
            raise st.SceneError("record_trace needs OT Gating on the model. At strength 0 it traces plain attention.")
        trace, settings = st.Trace(config.heads) if record_trace else None, settings_from(Sampling, sampling)
        sampled = sample_latent(model, positive, negative, latent, settings, Denoising(denoise).denoise, trace)
        return io.NodeOutput(sampled, (trace, positive[0][1].get(PICTURES)))


def _token_mask(mask: Tensor, tokens: int) -> Tensor:
    """A noise mask [..., rows, columns] as [B, 1, 2K], the only form that ComfyUI can fit to a latent of one axis."""
    mask = mask.float().reshape(-1, *mask.shape[-2:])
    if (mask != mask[:, :1]).any():
        raise st.SceneError(
            "The noise mask's rows differ. Its columns are the latent's tokens, which have no place in the picture: "
            "the left half is volume A, the right half B. To sample one object again, use Redo Parts."
        )
    return torch.nn.functional.interpolate(mask[:, :1], tokens, mode="linear")


def sample_latent(
    model: ModelPatcher,
    positive: Any,
    negative: Any,
    latent: dict[str, Any],
    settings: Sampling,
    denoise: float,
    trace: "Trace | None" = None,
    preview: bool = True,
) -> dict[str, Any]:
    """A LATENT from a LATENT. Its noise mask goes along, as it does through stock samplers."""
    config, gate, start = dit_config(model), gate_of(model), latent["samples"]
    settings = filled_in(settings, config)
    check_latent(start)
    mask = _token_mask(latent["noise_mask"], start.shape[-1]) if "noise_mask" in latent else None
    noise = comfy.sample.prepare_noise(start.float(), settings.seed, latent.get("batch_index"))
    samples = starting_latent(start, noise, denoise, mask)
    if denoise:
        watcher = _Watcher(positive[0][1].get(PICTURES), trace)
        update = progress_bar(watcher.preview) if preview else progress_bar()
        watched = with_gate(model, gate and replace(gate, observer=watcher))
        watched.model_options["transformer_options"] |= {SAMPLING: settings, DENOISE: denoise}
        samples = comfy.sample.sample_custom(
            watched,
            noise,
            settings.cfg,
            comfy.samplers.ksampler("euler"),
            torch.tensor(sigmas(settings, config, denoise)),
            positive,
            negative,
            samples,
            noise_mask=mask,
            callback=lambda step, _denoised, _x, steps: update(step + 1, steps),
            seed=settings.seed,
        )
    return {"samples": samples} | ({} if mask is None else {"noise_mask": mask})


NODES = [EncodeImage, SceneSampler]
