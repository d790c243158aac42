"""The DiT as a native MODEL, and the other two networks under ComfyUI's memory management."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import comfy.conds
import comfy.latent_formats
import comfy.model_base
import comfy.model_management as memory
import comfy.model_patcher
import comfy.ops
import comfy.supported_models_base
import torch
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrapperExecutor, WrappersMP, get_all_wrappers
from torch import Tensor, nn

from ..st_core.errors import SceneError
from ..st_core.kernels.products import AS_LOADED
from ..st_core.partpacker.checkpoint import Checkpoint, read_dit
from ..st_core.partpacker.dit import CHANNELS, TIMESTEPS, DiT, DiTConfig, Reading
from ..st_core.sampling import check_batch
from .operations import comfy_attention, comfy_layers
from .runs import RUN, Run, with_a_run

GATE = "scenetransporter_gate"  # the key in transformer_options
SAFE_DTYPES = [torch.bfloat16, torch.float32]
# A forward holds about this many values for each token and channel of width.
ACTIVATIONS = 24


def check_latent(latent: Tensor) -> None:
    if latent.ndim != 3 or latent.shape[1] != CHANNELS or latent.shape[2] % 2 or not latent.numel():
        raise SceneError(
            f"The latent has shape {list(latent.shape)}, but PartPacker's is [batch, {CHANNELS}, 2 x tokens]. "
            "Use the latent that Encode Image gives."
        )


class SceneLatentFormat(comfy.latent_formats.LatentFormat):
    latent_channels = CHANNELS
    latent_dimensions = 1


class SceneModelConfig(comfy.supported_models_base.BASE):
    unet_extra_config: dict[str, Any] = {}  # noqa: RUF012
    latent_format = SceneLatentFormat
    supported_inference_dtypes = SAFE_DTYPES


class DiffusionModel(nn.Module):
    """Takes latents channels first, as ComfyUI holds them."""

    def __init__(self, checkpoint: Checkpoint[DiT], dtype: torch.dtype, device: Any, operations: Any) -> None:
        super().__init__()
        self.dtype = dtype
        self.dit = checkpoint.build(dtype, device, comfy_layers(operations, dtype))

    def forward(
        self, x: Tensor, timestep: Tensor, context: Tensor, transformer_options: dict[str, Any], **_: Any
    ) -> Tensor:
        wrappers = get_all_wrappers(WrappersMP.DIFFUSION_MODEL, transformer_options)
        # EasyCache is such a wrapper, and edits x in place.
        executor = WrapperExecutor.new_class_executor(self._forward, self, wrappers)
        return executor.execute(x.clone(), timestep, context, transformer_options)

    def _forward(self, x: Tensor, timestep: Tensor, context: Tensor, transformer_options: dict[str, Any]) -> Tensor:
        run: Run | None = transformer_options.get(RUN)
        gate = transformer_options.get(GATE) if context.shape[1] > 1 else None
        modulations = self.dit.modulations(timestep, x.dtype)  # launched before the host waits for the card, below
        sigma = float(timestep[0]) / TIMESTEPS if gate else None
        reading, products = (run.reading(context), run.products) if run else (Reading(context), AS_LOADED)
        inputs = (x.mT, modulations, [reading], gate, comfy_attention(transformer_options))
        return products.checked(lambda products: self.dit.velocities(*inputs, products, sigma)[0]).mT


class PartPacker(comfy.model_base.BaseModel):
    def __init__(
        self, model_config: SceneModelConfig, config: DiTConfig, weights: dict[str, str], device: torch.device
    ) -> None:
        super().__init__(model_config, comfy.model_base.ModelType.FLOW, device, unet_model=DiffusionModel)
        self.dit_config, self.weights = config, weights

    def extra_conds(self, cross_attn: Tensor, noise: Tensor, **_: Any) -> dict[str, Any]:
        check_latent(noise)
        self.diffusion_model.dit.check_context(cross_attn)
        if not cross_attn.any():
            cross_attn = cross_attn[:1, :1]  # one zero token gives what any number of them would
        check_batch(len(cross_attn), len(noise))
        return {"c_crossattn": comfy.conds.CONDRegular(cross_attn)}

    def memory_required(self, input_shape: list[int], cond_shapes: Any = None) -> float:
        values = input_shape[0] * input_shape[-1] * self.dit_config.width * ACTIVATIONS
        return float(values * memory.dtype_size(self.manual_cast_dtype or self.get_dtype()))


def dit_config(model: ModelPatcher) -> DiTConfig:
    if not isinstance(model.model, PartPacker):
        raise SceneError(f"This node needs the MODEL from Load PartPacker, not a {type(model.model).__name__}.")
    return model.model.dit_config


def _reload_model(path: Path, weights: dict[str, str], disable_dynamic: bool = False) -> ModelPatcher:
    """How ComfyUI makes a copy for another device."""
    return load_model(read_dit(path), weights, disable_dynamic)


def load_model(checkpoint: Checkpoint[DiT], weights: dict[str, str], disable_dynamic: bool = False) -> ModelPatcher:
    device, offload_device = memory.get_torch_device(), memory.unet_offload_device()
    parameters = sum(tensor.numel() for tensor in checkpoint.tensors.values())
    dtype = memory.unet_dtype(device, parameters, SAFE_DTYPES)
    if dtype == torch.float32 and device.type == "cuda" and not args.fp32_unet:
        # A card without bfloat16 can still store it, in half the room, and widen it for each product.
        stored = {tensor.dtype for tensor in checkpoint.tensors.values()}
        dtype = torch.bfloat16 if stored == {torch.bfloat16} else dtype
    config = SceneModelConfig({"checkpoint": checkpoint})
    config.sampling_settings = {"shift": checkpoint.config.shift, "multiplier": TIMESTEPS}
    config.set_inference_dtype(dtype, memory.unet_manual_cast(dtype, device, SAFE_DTYPES))
    model = PartPacker(config, checkpoint.config, weights, offload_device)
    del config.unet_config["checkpoint"]  # or its tensors would stay in memory beside the network's
    # Looked up now, because ComfyUI rebinds the name once it has decided on dynamic VRAM.
    patcher_class = ModelPatcher if disable_dynamic else comfy.model_patcher.CoreModelPatcher
    patcher = patcher_class(model, load_device=device, offload_device=offload_device)
    patcher.add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, RUN, with_a_run)
    patcher.cached_patcher_init = (_reload_model, (checkpoint.path, weights))
    return patcher


@dataclass(frozen=True)
class Managed:
    """The encoder or the decoder."""

    patcher: ModelPatcher
    dtype: torch.dtype
    flow: DiTConfig  # of the model that it was loaded with
    weights: dict[str, str]  # the manifest's record of all three networks

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint[Any],
        flow: DiTConfig,
        weights: dict[str, str],
        device: torch.device,
        offload: torch.device,
    ) -> "Managed":
        dtype = torch.bfloat16 if memory.should_use_bf16(device) else torch.float32
        network = checkpoint.build(dtype, offload, comfy_layers(comfy.ops.manual_cast, dtype))
        patcher = comfy.model_patcher.CoreModelPatcher(network, load_device=device, offload_device=offload)
        return cls(patcher, dtype, flow, weights)

    def loaded(self, tokens: int) -> Any:
        """The network, with room made on its device for a forward over that many tokens."""
        network = self.patcher.model
        working = tokens * network.config.width * ACTIVATIONS * memory.dtype_size(self.dtype)
        memory.load_models_gpu([self.patcher], memory_required=working)
        return network
