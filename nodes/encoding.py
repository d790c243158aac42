"""From a scene back to a latent."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from .. import st_core as st
from ..st_core.partpacker.checkpoint import read_shape_encoder
from ..st_core.settings.varying import Fitting
from .adapter import Managed, comfy_attention
from .progress import progress_bar
from .schema import SceneType, report, schema, widgets
from .weight_files import readable_errors

if TYPE_CHECKING:
    from ..st_core.encoding.encoder import SceneEncoder
    from ..st_core.scene import Scene

ShapeEncoderType = io.Custom("SCENETRANSPORTER_SHAPE_ENCODER")
POINTS_A_TOKEN = 4  # a point of a cloud needs about a quarter of the working memory that a token does


@dataclass(frozen=True)
class ShapeEncoding:
    """The VAE's other half. It is read only once a node asks for it, and a file need not hold it until then."""

    path: Path
    decoder: Managed

    @cached_property
    def managed(self) -> Managed:
        decoder, patcher = self.decoder, self.decoder.patcher
        with readable_errors():
            checkpoint = read_shape_encoder(self.path)
            return Managed.of(checkpoint, decoder.flow, decoder.weights, patcher.load_device, patcher.offload_device)

    def loaded(self) -> "SceneEncoder":
        patcher, dtype = self.managed.patcher, self.managed.dtype
        network = self.managed.loaded(patcher.model.config.surface_points // POINTS_A_TOKEN)
        return st.SceneEncoder(network, patcher.load_device, dtype, self.decoder.flow.tokens, comfy_attention())


def once_it_can_encode(shape_encoder: ShapeEncoding | None, lazy_input: str, value: Any) -> list[str]:
    """For `check_lazy_status`: a model with no shape encoder is refused before what it would encode is made."""
    if shape_encoder is not None:
        _ = shape_encoder.managed
    return [lazy_input] if value is None else []


class EncodeScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "EncodeScene",
            "Encode Scene",
            "Turns any scene into a latent, for variations at a low denoise. It needs the released weights.",
            inputs=[
                ShapeEncoderType.Input("shape_encoder", tooltip="From Load PartPacker. The mini model has none."),
                SceneType.Input("scene", lazy=True, tooltip="From Load Scene, Decode Parts or an edit, with y up."),
                *widgets(Fitting, "fit"),
            ],
            outputs=[
                io.Latent.Output(tooltip="For Scene Sampler with a low denoise, or for Decode Parts."),
                io.Float.Output(display_name="size", tooltip="The scene's longest side, for Place Scene to give back."),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def check_lazy_status(cls, shape_encoder: ShapeEncoding, scene: "Scene | None" = None, **_: Any) -> list[str]:
        return once_it_can_encode(shape_encoder, "scene", scene)

    @classmethod
    def execute(cls, shape_encoder: ShapeEncoding, scene: "Scene", fit: bool) -> io.NodeOutput:
        encoded = shape_encoder.loaded().encode(scene, fit=fit, progress=progress_bar())
        return io.NodeOutput({"samples": encoded.latent.T[None].contiguous()}, scene.size, ui=report(encoded.report()))


NODES = [EncodeScene]
