"""The mini model with a tiny shape encoder of random weights."""

import torch
from checks import VECTORS
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import st_core as st
from st_core.partpacker.checkpoint import read_shape_encoder
from st_core.weights import MINI_FLOW, MINI_VAE


def write_encodable(flow, vae):
    flow.symlink_to(MINI_FLOW)
    with safe_open(MINI_VAE, "pt") as file:
        metadata = file.metadata() | {"surface_points": "512", "crease_points": "256", "resolution": "24"}
    encoder = {name: tensor.clone() for name, tensor in read_shape_encoder(VECTORS / "vae.pt").tensors.items()}
    # Random tokens would decode to nothing, so all of them are put near one that the mini model makes solid.
    encoder["proj_down_mean.weight"] *= 0.02
    encoder["proj_down_mean.bias"] = _solid_token()
    save_file(load_file(MINI_VAE) | encoder, vae, metadata)


def encodable_names(server):
    """Load PartPacker's `flow` and `vae` for that model, which is put in the server's folders."""
    paths = [server.base / "models" / folder / "encodable.safetensors" for folder in ("diffusion_models", "vae")]
    if not paths[0].exists():
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        write_encodable(*paths)
    return {"flow": paths[0].name, "vae": paths[1].name}


def _solid_token():
    tokens = torch.randn(256, 1, 64, generator=torch.Generator().manual_seed(0))
    points = torch.cartesian_prod(*[torch.linspace(-0.6, 0.6, 5)] * 3).expand(len(tokens), -1, -1)
    return tokens[(st.load_vae(MINI_VAE).fields(tokens)(points) > 0).sum(dim=1).argmax(), 0].clone()
