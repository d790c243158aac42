"""Nodes for the tests of loading: an image editor that charges, and a host whose attention needs its GPU."""

from pathlib import Path

import comfy.ldm.modules.attention
import folder_paths


def _gpu_only(*_, **__):
    raise NotImplementedError("This attention has no kernel for the CPU.")


# As with xformers under --cpu-vae: the host's main attention cannot take these tensors.
comfy.ldm.modules.attention.optimized_attention = _gpu_only


class PaidEditor:
    """Async, as ComfyUI's API nodes are."""

    RETURN_TYPES, FUNCTION, CATEGORY = ("IMAGE",), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE", {})}}

    async def run(self, image):
        Path(folder_paths.get_output_directory(), "bill").touch()
        return (image,)


NODE_CLASS_MAPPINGS = {"PaidEditor": PaidEditor}
