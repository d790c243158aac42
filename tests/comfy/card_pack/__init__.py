"""Nodes for the tests of the arithmetic: the ways in which a host changes weights, and a CPU treated as a card."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import comfy.ops
import comfy.sample
import folder_paths
import pytest
import torch
from comfy.cli_args import args
from comfy.patcher_extension import WrappersMP

CHANGED = ("attn1.qkv_proj", "attn1.k_norm", "attn2.k_proj", "attn2.q_norm", "ff.net.0")
FACTOR = 1.25


def pack():
    return next(name for name in sys.modules if name.endswith(".nodes.adapter")).removesuffix(".nodes.adapter")


def scale_weights(model, how):
    model = model.clone()
    for name in (f"diffusion_model.dit.layers.1.{layer}" for layer in CHANGED):
        layer, key = model.get_model_object(name), f"{name}.weight"
        if how == "patch":
            model.add_patches({key: ("diff", ((FACTOR - 1) * layer.weight,))})
        elif how == "on the fly":  # as under --lowvram
            model.add_weight_wrapper(key, lambda weight: FACTOR * weight)
        else:  # as a bypassing LoRA does
            bias, own = 0 if layer.bias is None else layer.bias, type(layer).forward
            model.add_object_patch(f"{name}.forward", lambda x, f=own, s=layer, b=bias: FACTOR * (f(s, x) - b) + b)
    return model


def fading_context(model):
    model = model.clone()

    def faded(apply, call):
        context = call["c"]["c_crossattn"] * call["timestep"][0]
        return apply(call["input"], call["timestep"], **call["c"] | {"c_crossattn": context})

    model.set_model_unet_function_wrapper(faded)
    return model


def as_on_a_card(model):
    def wrapper(executor, *arguments, **options):
        offer = runpy.run_path(str(Path(__file__).resolve().parents[2] / "offering.py"))["offer"]
        with pytest.MonkeyPatch.context() as patch:
            offer(patch, Path(folder_paths.get_temp_directory()), package=f"{pack()}.st_core")
            return executor(*arguments, **options)

    model = model.clone()
    model.add_wrapper(WrappersMP.OUTER_SAMPLE, wrapper)
    return model


class ChangedModel:
    RETURN_TYPES, FUNCTION, CATEGORY = ("MODEL",), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL", {}), "how": ("STRING", {})}}

    def run(self, model, how):
        ways = {"fading context": fading_context, "card": as_on_a_card}
        return (ways[how](model) if how in ways else scale_weights(model, how),)


class OnCuda(torch.Tensor):
    is_cuda = True


class WhoseAttention:
    """Whether ComfyUI's attention or our measured one gets a card's tensors, under a flag or with a patch."""

    RETURN_TYPES, FUNCTION, CATEGORY = ("STRING",), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"choice": ("STRING", {})}}

    def run(self, choice):
        operations, q = sys.modules[f"{pack()}.nodes.operations"], torch.ones(1, 4, 8).as_subclass(OnCuda)
        options = {choice: lambda *_, **__: "the patch"} if choice == "optimized_attention_override" else {}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(args, choice, True, raising=False)
            patch.setattr(torch.version, "cuda", "13.0")
            patch.setattr(operations, "quickest_attention", lambda *_: "measured")
            result = operations.comfy_attention(options)(q, q, q, 2)
        return (result if isinstance(result, str) else "ComfyUI's",)


class Gradients:
    """Steps backwards through two forwards of one run, as ComfyUI's Train LoRA does."""

    RETURN_TYPES, FUNCTION, CATEGORY = ("FLOAT",), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL", {}), "positive": ("CONDITIONING", {})}}

    def run(self, model, positive):
        with torch.inference_mode(False), torch.enable_grad():
            loaded = sys.modules[f"{pack()}.nodes.adapter"]._reload_model(*model.cached_patcher_init[1])
            weight = loaded.get_model_object("diffusion_model.dit.layers.0.attn2.k_proj").weight.requires_grad_()

            def sample(guider, sigmas, extra_args, _callback, noise, *_):
                for _ in range(2):
                    guider(noise, sigmas[:1], **extra_args).square().mean().backward()
                return noise

            conditioning, noise = [[positive[0][0].clone(), {}]], torch.randn(1, 64, 32)
            steps = (SimpleNamespace(sample=sample), torch.tensor([0.5, 0]))
            comfy.sample.sample_custom(loaded, noise, 1, *steps, conditioning, conditioning, noise)
        return (float(weight.grad.norm()),)


class Lending:
    """Whether a layer lends its weights under the operations that `--fast` picks, by the weights' type."""

    RETURN_TYPES, FUNCTION, CATEGORY = ("*",), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        layers = sys.modules[f"{pack()}.nodes.operations"].comfy_layers
        kinds = (torch.bfloat16, torch.float8_e4m3fn)
        return ([hasattr(layers(comfy.ops.fp8_ops, kind).linear(8, 8), "lend") for kind in kinds],)


NODE_CLASS_MAPPINGS = {
    "Gradients": Gradients,
    "Lending": Lending,
    "ChangedModel": ChangedModel,
    "WhoseAttention": WhoseAttention,
}
