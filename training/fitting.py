"""A resumable training loop, and the checkpoint that it ends in."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm import trange

SAVE_EVERY = 200
WARM_UP = 100


def arguments(description: str | None, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds the data set, the training state and the result")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--start", type=Path, metavar="FOLDER", help="a mini model to go on from [random weights]")
    return parser.parse_args()


def fit(network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, state_path: Path) -> None:
    """Each step is seeded by its number, so a resumed run ends where an unbroken one would."""
    matrices = [p for p in network.parameters() if p.ndim == 2 and min(p.shape) > 64]
    others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(matrices, rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, (0.9, 0.95), weight_decay=0),
    ]
    stateful: list[nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    done = 0
    if state_path.exists():
        done, states = torch.load(state_path, weights_only=True)
        for holder, state in zip(stateful, states, strict=True):
            holder.load_state_dict(state)

    recent = 0.0
    for step in (bar := trange(done, steps, initial=done, total=steps, mininterval=20)):
        torch.manual_seed(step)
        network.zero_grad()
        value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(1, (step + 1) / WARM_UP, (steps - step) / (0.6 * steps))
            optimiser.step()
        recent += (value.item() - recent) / min(step - done + 1, 100)
        bar.set_postfix(loss=recent, refresh=False)
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            torch.save((step + 1, [holder.state_dict() for holder in stateful]), state_path.with_suffix(".part"))
            state_path.with_suffix(".part").replace(state_path)


def save_checkpoint(tensors: dict[str, Tensor], path: Path, **metadata: float) -> None:
    stored = {name: tensor.detach().bfloat16().contiguous() for name, tensor in tensors.items()}
    save_file(stored, path, {name: str(value) for name, value in metadata.items()})
