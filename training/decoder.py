"""Trains the mini decoder to turn primitives' tokens into their field.

python -m training.decoder runs/mini
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from st_core.partpacker.dit import CHANNELS
from st_core.partpacker.vae import OCTAVES, Decoder, DecoderConfig

from .fitting import arguments, fit, save_checkpoint
from .scenes import FEATURES, TOKENS, VALIDATION_SEEDS, distance, in_volume, random_scene

CONFIG = DecoderConfig(width=96, depth=2, heads=4, resolution=128)
VOLUMES, POINTS = 24, 384
TRUNCATION = 0.08
# Primitives are smooth, and higher octaves only add ripples.
USED_FEATURES = torch.cat([(torch.arange(OCTAVES) < 3).repeat(6), torch.ones(3)])


def example() -> tuple[Tensor, Tensor, Tensor]:
    """Slightly noisy tokens [TOKENS, FEATURES] in uneven shares, points [POINTS, 3] and their values [POINTS]."""
    scene = random_scene(int(torch.randint(VALIDATION_SEEDS, ())), crowded=bool(torch.rand(()) < 0.1))
    members = in_volume(scene, int(torch.rand(()) < 0.6))
    owners = torch.cat([torch.arange(len(members)), torch.randint(len(members), (TOKENS - len(members),))])
    tokens = torch.tensor([member.token() for member in members])[owners]
    tokens += 0.06 * torch.rand(()) * torch.randn_like(tokens)

    near = torch.randint(len(members), (POINTS * 3 // 4,))
    centres, halves = torch.tensor([(member.centre, member.half_size) for member in members])[near].unbind(dim=1)
    points = torch.cat([centres + (halves + 0.07) * _uniform(len(near)), _uniform(POINTS - len(near))]).clamp(-1, 1)
    return tokens, points, (distance(members, points) / TRUNCATION).clamp(-1, 1)


def _uniform(count: int) -> Tensor:
    return 2 * torch.rand(count, 3) - 1


def main() -> None:
    args = arguments(__doc__, steps=6000)
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    decoder = Decoder(CONFIG)
    with torch.no_grad():
        nn.init.normal_(decoder.proj_up.weight, std=0.2)[:, FEATURES:] = 0
        decoder.proj_query.weight[:, -3:].normal_(std=1.0)
        decoder.proj_query.weight *= USED_FEATURES
    decoder.proj_query.weight.register_hook(lambda gradient: gradient * USED_FEATURES)

    def loss() -> Tensor:
        tokens, points, values = map(torch.stack, zip(*(example() for _ in range(VOLUMES)), strict=True))
        return F.smooth_l1_loss(decoder.fields(F.pad(tokens, (0, CHANNELS - FEATURES)))(points), values, beta=0.1)

    fit(decoder, loss, args.steps, rate=4e-3, state_path=args.folder / "vae.state")
    path = args.folder / "vae.safetensors"
    save_checkpoint(decoder.state_dict(), path, heads=CONFIG.heads, resolution=CONFIG.resolution)


if __name__ == "__main__":
    main()
