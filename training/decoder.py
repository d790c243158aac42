"""Trains the mini decoder to turn primitives' tokens into their field.

python -m training.decoder runs/mini
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from st_core.partpacker.checkpoint import read_vae
from st_core.partpacker.dit import CHANNELS
from st_core.partpacker.vae import OCTAVES, Decoder, DecoderConfig

from .fitting import arguments, fit, save_checkpoint
from .packing import NOTHING, SEAM, TOKENS, Packer, step_generator
from .scenes import FEATURES, SLAB, VALIDATION_SEEDS, distance, random_scene

CONFIG = DecoderConfig(width=96, depth=2, heads=4, resolution=128)
VOLUMES, POINTS, HALFWAY_POINTS = 24, 384, 56
TRUNCATION = 0.08
# The field falls this much more steeply into the seam, so that small errors do not close it.
SEAM_SLOPE, SEAM_POINTS = 6, 64
# Primitives are smooth, and higher octaves only add ripples. Only the seam needs them, along z.
USED_FEATURES = torch.cat([(torch.arange(OCTAVES) < 3).repeat(4), torch.ones(2 * OCTAVES + 3)])


def example() -> tuple[Tensor, Tensor, Tensor]:
    """Slightly noisy tokens [TOKENS, FEATURES] in uneven shares, points [POINTS, 3] and their values [POINTS]."""
    scene = random_scene(int(torch.randint(VALIDATION_SEEDS, ())), crowded=bool(torch.rand(()) < 0.33))
    members = [scene[index] for index in Packer(scene).volumes(step_generator())[int(torch.rand(()) < 0.45)]]
    has_nothing = not members or torch.rand(()) < 0.1
    rows = torch.tensor([member.token() for member in members] + [NOTHING] * int(has_nothing))
    tokens = rows[torch.cat([torch.arange(len(rows)), torch.randint(len(rows), (TOKENS - len(rows),))])]
    tokens += 0.06 * torch.rand(()) * torch.randn_like(tokens)
    if not members:
        return tokens, _uniform(POINTS) * torch.rand(POINTS, 1) ** 0.25, -torch.ones(POINTS)

    near = torch.randint(len(members), (POINTS * 2 // 3,))
    centres, halves = torch.tensor([(member.centre, member.half_size) for member in members])[near].unbind(dim=1)
    points = torch.cat([centres + (halves + 0.07) * _uniform(len(near)), _uniform(POINTS - len(near))]).clamp(-1, 1)
    # Halfway between two primitives, attention blends their tokens into a third unless it is taught not to.
    halfway = (centres + centres.roll(1, dims=0))[:HALFWAY_POINTS] / 2
    points[-HALFWAY_POINTS:] = halfway + 0.06 * torch.randn_like(halfway)
    middle, half_height = sum(SEAM) / 2, (SEAM[1] - SEAM[0]) / 2
    points[:SEAM_POINTS, 2] = middle + 1.5 * half_height * torch.randn(SEAM_POINTS)
    values = distance(members, points)
    if SLAB in members:
        values = values.minimum(SEAM_SLOPE * ((points[:, 2] - middle).abs() - half_height))
    return tokens, points, (values / TRUNCATION).clamp(-1, 1)


def _uniform(count: int) -> Tensor:
    return 2 * torch.rand(count, 3) - 1


def main() -> None:
    args = arguments(__doc__, steps=4500)
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    decoder = Decoder(CONFIG)
    with torch.no_grad():
        nn.init.normal_(decoder.proj_up.weight, std=0.2)[:, FEATURES:] = 0
        decoder.proj_query.weight[:, -3:].normal_(std=1.0)
        decoder.proj_query.weight *= USED_FEATURES
    if args.start:
        decoder.load_state_dict(read_vae(args.start / "vae.safetensors").tensors)
    decoder.proj_query.weight.register_hook(lambda gradient: gradient * USED_FEATURES)

    def loss() -> Tensor:
        tokens, points, values = map(torch.stack, zip(*(example() for _ in range(VOLUMES)), strict=True))
        return F.smooth_l1_loss(decoder.fields(F.pad(tokens, (0, CHANNELS - FEATURES)))(points), values, beta=0.1)

    fit(decoder, loss, args.steps, rate=3e-3, state_path=args.folder / "vae.state")
    path = args.folder / "vae.safetensors"
    save_checkpoint(decoder.state_dict(), path, heads=CONFIG.heads, resolution=CONFIG.resolution)


if __name__ == "__main__":
    main()
