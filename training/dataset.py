"""Encodes pictures of training scenes, in shards. Finished shards are kept, so it resumes.

python -m training.dataset runs/mini [--worker I --workers N]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from st_core.image.framing import prepare_image
from st_core.partpacker.checkpoint import load_encoder
from st_core.weights import SMALL_ENCODER, fetched

from .pictures import render
from .scenes import Primitive, random_scene

PICTURE_SIZE = 224
SHARD = 250
FIRST_SEED = 100_000


def training_scene(seed: int) -> list[Primitive]:
    return random_scene(seed, crowded=seed % 3 == 0)


def shards(folder: Path) -> Iterator[tuple[Tensor, list[int]]]:
    """Each one's contexts [SHARD, 1 + L, 384], and their scenes' seeds."""
    for shard in map(load_file, sorted(folder.glob("shard_*.safetensors"))):
        yield shard["contexts"].float(), shard["seeds"].tolist()


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=32000)
    parser.add_argument("--worker", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    encoder = load_encoder(fetched(SMALL_ENCODER))

    for first in tqdm(range(FIRST_SEED, FIRST_SEED + args.scenes, SHARD)[args.worker :: args.workers]):
        path = args.folder / f"shard_{first:06}.safetensors"
        if path.exists():
            continue
        scenes = {seed: training_scene(seed) for seed in range(first, first + SHARD)}
        pictures = [prepare_image(render(s, seed, 392, backdrop=seed % 2 == 0)).pixels for seed, s in scenes.items()]
        with torch.autocast("cpu", torch.bfloat16):
            contexts = torch.cat([encoder(few, PICTURE_SIZE) for few in torch.stack(pictures).split(5)])
        save_file({"contexts": contexts.half(), "seeds": torch.tensor(list(scenes))}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)


if __name__ == "__main__":
    main()
