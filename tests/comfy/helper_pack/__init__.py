"""Nodes that only the tests install: inputs that the mini model cannot make, and a way to read tensors out."""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

import folder_paths
import torch
from comfy.cli_args import args

# Last on the path, so that the pack's nodes/ cannot shadow ComfyUI's nodes.py.
TESTS = Path(__file__).resolve().parents[2]
sys.path += [str(TESTS), str(TESTS.parent)]
import shapes  # noqa: E402

del sys.path[-2:]


def node(inputs, outputs, output_node=False):
    def register(function):
        required = {"required": {name: (kind, {}) for name, kind in inputs.items()}}
        NODE_CLASS_MAPPINGS[function.__name__] = type(
            function.__name__,
            (),
            {
                "INPUT_TYPES": staticmethod(lambda: required),
                "VALIDATE_INPUTS": staticmethod(lambda input_types: True),
                "RETURN_TYPES": outputs,
                "OUTPUT_NODE": output_node,
                "FUNCTION": "run",
                "CATEGORY": "tests",
                "run": staticmethod(function),
            },
        )

    return register


NODE_CLASS_MAPPINGS = {}


@node({"volumes": "STRING", "seconds_a_chunk": "FLOAT"}, ("SCENETRANSPORTER_DECODER", "LATENT"))
def analytic(volumes, seconds_a_chunk):
    """`volumes` names two fields for each picture, as in "ball+nothing;hollow+ball"."""
    latents = torch.stack([shapes.analytic_latent(*pair.split("+")).T for pair in volumes.split(";")])
    network = shapes.AnalyticDecoder()
    if seconds_a_chunk:
        network.field = lambda *_: lambda points: time.sleep(seconds_a_chunk) or shapes.nothing(points)
    decoder = SimpleNamespace(patcher=SimpleNamespace(load_device="cpu"), dtype=torch.float32, loaded=lambda _: network)
    decoder.weights = {}
    return decoder, {"samples": latents}


@node({"shape": "STRING", "fill": "STRING"}, ("LATENT",))
def filled_latent(shape, fill):
    return ({"samples": torch.full([int(side) for side in shape.split("x")], float(fill))},)


@node({"mesh": "TRIMESH"}, ("TRIMESH",))
def texture_in_place(mesh):
    painted = shapes.textured(mesh)
    mesh.apply_scale(50)
    return (painted,)


@node({"conditioning": "CONDITIONING"}, ("CONDITIONING",))
def slightly_off_zero(conditioning):
    """A negative of full length, which ComfyUI batches with the positive."""
    return ([[torch.full_like(conditioning[0][0], 1e-30), {}]],)


@node({"scene": "SCENETRANSPORTER_SCENE", "hidden": "BOOLEAN"}, ("SCENETRANSPORTER_SCENE",))
def hide_usd(scene, hidden):
    from pxr import Usd

    sys.modules["pxr.Usd"] = None if hidden else Usd
    return (scene,)


@node({"scene": "SCENETRANSPORTER_SCENE", "on": "BOOLEAN"}, ("SCENETRANSPORTER_SCENE",))
def no_metadata(scene, on):
    args.disable_metadata = on
    return (scene,)


@node({"scene": "SCENETRANSPORTER_SCENE"}, ("SCENETRANSPORTER_SCENE",))
def held(scene):
    """Waits for as long as the test keeps a file named hold."""
    while Path(folder_paths.get_output_directory(), "hold").exists():
        time.sleep(0.1)
    return (scene,)


@node({"value": "*", "name": "STRING"}, (), output_node=True)
def dump(value, name):
    torch.save(value["samples"] if isinstance(value, dict) else value, Path(folder_paths.get_output_directory(), name))
    return {"ui": {"dumped": [name]}}
