"""Trains the mini DiT, without the gate, on the encoded pictures.

python -m training.flow runs/mini
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from st_core.partpacker.checkpoint import DIT_PREFIX
from st_core.partpacker.dit import CHANNELS, TIMESTEPS, DiT, DiTConfig
from st_core.partpacker.layers import torch_attention

from .dataset import PICTURE_SIZE, load_dataset
from .fitting import arguments, fit, save_checkpoint
from .scenes import FEATURES, TOKENS

# The network trains on the context's whitened principal components; `export` folds that map into its weights.
CONFIG = DiTConfig(width=128, depth=4, context_width=224, heads=4)
PICTURES, DRAWS = 16, 4
CFG = 1.5


def whitening(contexts: Tensor) -> tuple[Tensor, Tensor]:
    """The mean [C] and the projection [C, components] of contexts [N, 1 + L, C]."""
    rows = contexts[:1000].flatten(0, 1).float()
    variances, directions = torch.linalg.eigh(rows.T.cov().double())
    # The ridge keeps the folded weights small enough to survive bfloat16.
    return rows.mean(dim=0), (directions / (variances + 0.05).sqrt())[:, -CONFIG.context_width :].float()


def shared_context_attention(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Lets the DRAWS noisy copies of a scene attend to one projection of its picture."""
    return torch_attention(q.reshape(len(k), -1, q.shape[-1]), k, v, heads).reshape(q.shape)


def export(dit: DiT, mean: Tensor, projection: Tensor, path: Path) -> None:
    tensors = {name: tensor.clone() for name, tensor in dit.state_dict().items()}
    for name in [name for name in tensors if name.endswith(("attn2.k_proj.weight", "attn2.v_proj.weight"))]:
        tensors[name] = tensors[name] @ projection.T
        tensors[name.replace("weight", "bias")] -= tensors[name] @ mean
    tensors["proj_in.weight"][:, FEATURES:] = 0
    tensors["proj_out.weight"][FEATURES:] = tensors["proj_out.bias"][FEATURES:] = 0
    prefixed = {DIT_PREFIX + name: tensor for name, tensor in tensors.items()}
    save_checkpoint(prefixed, path, heads=CONFIG.heads, tokens=TOKENS, picture_size=PICTURE_SIZE, cfg=CFG)


def main() -> None:
    args = arguments(__doc__, steps=7000)
    contexts, tokens = load_dataset(args.folder)
    mean, projection = whitening(contexts)
    contexts = torch.cat([((chunk.float() - mean) @ projection).half() for chunk in contexts.split(250)])
    torch.manual_seed(0)
    dit = DiT(CONFIG)
    nn.init.normal_(dit.part_embed, std=0.5)
    nn.init.normal_(dit.proj_in.weight, std=0.25)

    def loss() -> Tensor:
        chosen = torch.randint(len(contexts), (PICTURES,))
        context = contexts[chosen].float()
        context[0] = -mean @ projection  # the all-zero negative
        clean = tokens[chosen].repeat_interleave(DRAWS, dim=0)
        sigma, noise = (torch.randn(len(clean)) + 0.5).sigmoid(), torch.randn_like(clean)
        x = F.pad(clean.lerp(noise, sigma[:, None, None]), (0, CHANNELS - FEATURES))
        velocity = dit(x, TIMESTEPS * sigma, context, attention=shared_context_attention)
        return F.mse_loss(velocity[..., :FEATURES], noise - clean)

    fit(dit, loss, args.steps, rate=3e-3, state_path=args.folder / "flow.state")
    export(dit, mean, projection, args.folder / "flow.safetensors")


if __name__ == "__main__":
    main()
