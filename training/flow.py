"""Trains the mini DiT, without the gate, on the encoded pictures.

python -m training.flow runs/mini
"""

from itertools import islice
from pathlib import Path

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from st_core.partpacker.checkpoint import DIT_PREFIX, read_dit
from st_core.partpacker.dit import CHANNELS, TIMESTEPS, DiT, DiTConfig

from .dataset import PICTURE_SIZE, shards, training_scene
from .fitting import arguments, fit, save_checkpoint
from .packing import TOKENS, Packer, step_generator
from .scenes import FEATURES
from .targets import expected_tokens

# The network trains on the context's whitened principal components; `export` folds that map into its weights.
CONFIG = DiTConfig(width=192, depth=4, context_width=256, heads=6)
PICTURES, DRAWS = 24, 4
CFG = 1.5
READS_CONTEXT = ("attn2.k_proj.weight", "attn2.v_proj.weight")


def whitening(contexts: Tensor) -> tuple[Tensor, Tensor]:
    """The mean [C] and the projection [C, components] of contexts [N, 1 + L, C]."""
    rows = contexts.flatten(0, 1)
    variances, directions = torch.linalg.eigh(rows.T.cov().double())
    # The ridge keeps the folded weights small enough to survive bfloat16.
    return rows.mean(dim=0), (directions / (variances + 0.05).sqrt())[:, -CONFIG.context_width :].float()


def shared_context_attention(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Lets the DRAWS noisy copies of a scene attend to one projection of its picture.

    At these lengths, plain products are quicker on a CPU than the fused attention.
    """
    queries = q.reshape(len(k), -1, q.shape[-1])
    queries, k, v = (rearrange(x, "b t (h d) -> b h t d", h=heads) for x in (queries, k, v))
    attended = (queries * k.shape[-1] ** -0.5 @ k.mT).softmax(dim=-1) @ v
    return rearrange(attended, "b h t d -> b t (h d)").reshape(q.shape)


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
    args = arguments(__doc__, steps=12000)
    mean, projection = whitening(torch.cat([contexts for contexts, _ in islice(shards(args.folder), 4)]))
    examples = [
        (context, Packer(training_scene(seed)))
        for contexts, seeds in shards(args.folder)
        for context, seed in zip(((contexts - mean) @ projection).bfloat16(), seeds, strict=True)
    ]
    torch.manual_seed(0)
    dit = DiT(CONFIG)
    nn.init.normal_(dit.part_embed, std=0.5)
    nn.init.normal_(dit.proj_in.weight, std=0.25)
    if args.start:
        dit.load_state_dict(unfolded(args.start / "flow.safetensors", mean, projection))

    @torch.compile(dynamic=False)
    def velocity(noisy: Tensor, sigma: Tensor, context: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            x = F.pad(noisy, (0, CHANNELS - FEATURES))
            return dit(x, TIMESTEPS * sigma, context, attention=shared_context_attention)[..., :FEATURES].float()

    def loss() -> Tensor:
        rng = step_generator()
        chosen = [examples[index] for index in rng.integers(len(examples), size=PICTURES)]
        context = torch.stack([context for context, _ in chosen])
        context[0] = -mean @ projection  # the all-zero negative
        clean = torch.stack([packer.tokens(rng) for _, packer in chosen for _ in range(DRAWS)])
        sigma = (1.2 * torch.randn(len(clean))).sigmoid()
        noisy = clean.lerp(torch.randn_like(clean), sigma[:, None, None])
        target = (noisy - expected_tokens(noisy, clean, sigma)) / sigma[:, None, None]
        return F.mse_loss(velocity(noisy, sigma, context), target)

    fit(dit, loss, args.steps, rate=2e-3, state_path=args.folder / "flow.state")
    export(dit, mean, projection, args.folder / "flow.safetensors")


if __name__ == "__main__":
    main()
