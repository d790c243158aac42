"""A node that only the benchmark installs: it gives the decoder an analytic scene's values."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

# Last on the path, and only for this import, so that the checkout's nodes/ cannot shadow ComfyUI's nodes.py.
sys.path.append(str(Path(__file__).resolve().parents[2]))
stand_in = import_module("benchmarks.stand_in")
sys.path.pop()

DECODER = "SCENETRANSPORTER_DECODER"


class AnalyticValues:
    RETURN_TYPES, FUNCTION, CATEGORY = (DECODER,), "run", "benchmarks"

    @staticmethod
    def INPUT_TYPES() -> dict[str, Any]:
        return {"required": {"decoder": (DECODER, {}), "every": ("INT", {})}}

    def run(self, decoder: Any, every: int) -> tuple[Any]:
        if "field" not in vars(decoder.patcher.model):
            stand_in.StandIn(decoder.patcher.model, every)
        return (decoder,)


NODE_CLASS_MAPPINGS = {"AnalyticValues": AnalyticValues}
