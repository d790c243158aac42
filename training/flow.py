"""Trains the mini DiT, without the gate, on the encoded pictures.

python -m training.flow runs/mini
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from st_core.partpacker.checkpoint import DIT_PREFIX, read_dit
from st_core.partpacker.dit import CHANNELS, TIMESTEPS, DiT, DiTConfig
from st_core.partpacker.layers import torch_attention

from .dataset import PICTURE_SIZE, load_dataset, training_scene
from .fitting import arguments, fit, save_checkpoint
from .packing import TOKENS, Packer, step_generator
from .scenes import FEATURES

# The network trains on the context's whitened principal components; `export` folds that map into its weights.
CONFIG = DiTConfig(width=128, depth=4, context_width=224, heads=4)
PICTURES, DRAWS = 16, 4
CFG = 1.5
READS_CONTEXT = ("attn2.k_proj.weight", "attn2.v_proj.weight")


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
    for name in [name for name in tensors if name.endswith(READS_CONTEXT)]:
        tensors[name] = tensors[name] @ projection.T
        tensors[name.replace("weight", "bias")] -= tensors[name] @ mean
    tensors["proj_in.weight"][:, FEATURES:] = 0
    tensors["proj_out.weight"][FEATURES:] = tensors["proj_out.bias"][FEATURES:] = 0
    prefixed = {DIT_PREFIX + name: tensor for name, tensor in tensors.items()}
    save_checkpoint(prefixed, path, heads=CONFIG.heads, tokens=TOKENS, picture_size=PICTURE_SIZE, cfg=CFG)


def unfolded(path: Path, mean: Tensor, projection: Tensor) -> dict[str, Tensor]:
    """Undoes `export`."""
    tensors = {name: tensor.float() for name, tensor in read_dit(path).tensors.items()}
    for name in [name for name in tensors if name.endswith(READS_CONTEXT)]:
        tensors[name.replace("weight", "bias")] += tensors[name] @ mean
        tensors[name] = tensors[name] @ torch.linalg.pinv(projection.T)
    return tensors


def main() -> None:
    args = arguments(__doc__, steps=7000)
    contexts, seeds = load_dataset(args.folder)
    packers = [Packer(training_scene(seed)) for seed in seeds.tolist()]
    mean, projection = whitening(contexts)
    contexts = torch.cat([((chunk.float() - mean) @ projection).half() for chunk in contexts.split(250)])
    torch.manual_seed(0)
    dit = DiT(CONFIG)
    nn.init.normal_(dit.part_embed, std=0.5)
    nn.init.normal_(dit.proj_in.weight, std=0.25)
    if args.start:
        dit.load_state_dict(unfolded(args.start / "flow.safetensors", mean, projection))

    def loss() -> Tensor:
        chosen = torch.randint(len(contexts), (PICTURES,))
        context = contexts[chosen].float()
        context[0] = -mean @ projection  # the all-zero negative
        rng = step_generator()
        clean = torch.stack([packers[index].tokens(rng) for index in chosen.tolist() for _ in range(DRAWS)])
        sigma, noise = (torch.randn(len(clean)) + 0.5).sigmoid(), torch.randn_like(clean)
        x = F.pad(clean.lerp(noise, sigma[:, None, None]), (0, CHANNELS - FEATURES))
        velocity = dit(x, TIMESTEPS * sigma, context, attention=shared_context_attention)
        return F.mse_loss(velocity[..., :FEATURES], noise - clean)

    fit(dit, loss, args.steps, rate=2e-3, state_path=args.folder / "flow.state")
    export(dit, mean, projection, args.folder / "flow.safetensors")


if __name__ == "__main__":
    main()
