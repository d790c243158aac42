"""What the forwards of one sampler's run share: the picture's keys, and the guard's choice of arithmetic."""

from dataclasses import dataclass
from typing import Any

import torch
from comfy.cli_args import args
from comfy.patcher_extension import WrapperExecutor
from torch import Tensor

from ..st_core.kernels.products import Products
from ..st_core.partpacker.dit import Reading
from ..st_core.partpacker.precision import arithmetic
from ..st_core.settings import Sampling
from .operations import comfy_attention

# In transformer_options: the Run, Scene Sampler's settings, and the Arithmetic that ran.
RUN, SAMPLING, ARITHMETIC = "scenetransporter_run", "scenetransporter_sampling", "scenetransporter_arithmetic"


@dataclass(frozen=True)
class Run:
    products: Products
    picture: Reading | None  # none if the weights change from step to step

    def reading(self, context: Tensor) -> Reading:
        """ComfyUI hands each forward a new copy of a context, and a patch may have changed it."""
        own = self.picture
        if own and (own.context.shape, own.context.device) == (context.shape, context.device):
            return own if torch.equal(own.context, context) else Reading(context)
        return Reading(context)


def with_a_run(
    executor: WrapperExecutor,
    guider: Any,
    sigmas: Tensor,
    extra_args: dict[str, Any],
    callback: Any,
    noise: Tensor,
    *rest: Any,
    **keywords: Any,
) -> Tensor:
    """Wraps any sampler, once the model is on its device."""
    model, options = guider.inner_model, extra_args["model_options"]["transformer_options"]
    first = next(conds[0] for conds in (guider.conds.get("positive"), *guider.conds.values()) if conds)
    context = first["model_conds"]["c_crossattn"].cond.to(noise.device, model.manual_cast_dtype or model.get_dtype())
    has_hooks = any(cond.get("hooks") for conds in guider.conds.values() for cond in conds)
    is_changing = has_hooks or torch.is_grad_enabled()  # as when a LoRA is being trained
    is_shared = "multigpu_clones" in extra_args["model_options"]  # the other cards have layers of their own
    settings: Sampling = options.get(SAMPLING, Sampling())
    is_forced = (args.force_fp32 or args.fp32_unet) and settings.precision == "auto"
    chosen = arithmetic(
        model.diffusion_model.dit,
        context,
        noise.shape[-1] // 2,
        "full" if is_changing or is_shared or is_forced else settings.bits,
        comfy_attention(options),
        guider.model_patcher.patches_uuid,
    )
    options[RUN] = Run(chosen.products, None if is_changing else Reading(context, keep=True))
    guider.model_options["transformer_options"][ARITHMETIC] = chosen
    return executor(guider, sigmas, extra_args, callback, noise, *rest, **keywords)
