"""One try at redoing parts, for the pipeline and the nodes alike."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..decoding import begin_decoding
from ..errors import SceneError
from ..formats.latent import LATENT_FILE, Latent
from ..geometry.part import Part
from ..image.framing import Picture
from ..partpacker.layers import Attention
from ..partpacker.vae import Decoder
from ..sampling import Correction
from ..scene import REMOVED, PartKey, Scene
from ..settings import RESOLUTION, Decoding, Sampling
from ..settings.redoing import Redoing
from .absent import absent_solids, split_from
from .origins import as_coloured, recorded
from .settling import settled
from .successors import Succession
from .tether import tether
from .volumes import Volume, tokens_of

LEAST_SLACK = 0.03  # in the box: how far simplifying or coarse meshing may have taken a surface from its field's

Progress = Callable[[int, int], None]


class Resample(Protocol):
    def __call__(self, seed: int, start: Tensor, mask: Tensor, correction: Correction) -> Tensor:
        """`start` [2K, 64] and `mask` [2K], as `Pipeline.sample` takes them -> the new latent [2K, 64]."""


class Attempt:
    """Refuses what cannot be redone as soon as it is made, before any network is needed."""

    def __init__(self, scene: Scene, *keys: PartKey) -> None:
        if scene.latent is None:
            raise SceneError(
                f"This scene has no latent, so nothing in it can be redone. Its {LATENT_FILE} is not beside it, is "
                "damaged, or is another scene's. Imported scenes, those of release 0.1.0 and those that another tool "
                "saved without their extras have none."
            )
        self.scene, self.latent, self.chosen = scene, scene.latent, scene.select(*keys)
        if not self.chosen:
            raise SceneError("Name at least one part to redo.")
        if foreign := [part.name for part in self.chosen if part.name not in self.latent.moves]:
            raise SceneError(
                f"{foreign[0]!r} is not as the model made it: it was replaced, renamed in another tool, or merged "
                "from parts that had been replaced or moved apart. Redo it before that edit."
            )
        self.decoding = replace(Decoding(**recorded(scene, "decoding", Decoding)), split=True)
        self.slack = max(LEAST_SLACK, 2 / (self.decoding.resolution or RESOLUTION))

    def check_weights(self, *loaded: Mapping[str, str]) -> None:
        own = self.scene.settings.get("weights", {})
        if "digest" in own and any(weights.get("digest", own["digest"]) != own["digest"] for weights in loaded):
            names = ", ".join(str(own[role]) for role in ("flow", "vae", "encoder") if role in own)
            raise SceneError(f"These are not the weights that made the scene. Load those: they were named {names}.")

    @torch.no_grad()
    def run(
        self,
        decoder: Callable[[], tuple[Decoder, torch.device, torch.dtype]],
        attention: Attention,
        resample: Resample,
        picture: Picture,
        settings: tuple[Sampling, Redoing],
        progress: Progress | None = None,
    ) -> Scene:
        """`decoder` is asked for anew after sampling, which may evict it. `settings` are what `resample` uses."""
        olds = [_in_box(part, self.latent) for part in self.chosen]
        others = (part for part in self.scene.parts if part not in self.chosen and part.name in self.latent.moves)
        held, start = [_in_box(part, self.latent) for part in others], torch.tensor(self.latent.tokens)

        network, device, dtype = decoder()
        on_device = start.to(device, dtype)
        before = [Volume(network, tokens, attention) for tokens in on_device.chunk(2)]
        absent = list(absent_solids(before, [*olds, *held], self.slack)) if self._has_lost_parts() else []
        free = torch.from_numpy(tokens_of(before, olds, [*held, *absent], self.slack).ravel())
        if not free.any():
            raise SceneError(
                f"{olds[0].name!r} has no tokens of its own: it is a by-product of its neighbours. "
                "Choose them too, or drop it."
            )
        sampled = resample(self._noise_seed(settings[0].seed), start, free, tether(network, on_device, free))
        tokens = sampled.float().cpu().where(free[:, None], start)

        solids = self._solids(decoder()[0], tokens.to(device, dtype), free, attention, progress)
        neighbours = [*held, *split_from(olds, absent, self.slack)]
        found = Succession(olds, neighbours, before, self.slack).successors(solids)
        latent, successors = replace(self.latent, tokens=tokens.numpy()), dict(zip(self.chosen, found, strict=True))
        scene = settled(self.scene, latent, successors, as_coloured(self.scene, picture), absent)
        entry = {"parts": [part.name for part in self.chosen], "tokens": int(free.sum())}
        entry |= settings[0].values() | settings[1].values()
        return scene.noting(redone=[*self.scene.settings.get("redone", ()), entry])

    def _has_lost_parts(self) -> bool:
        is_replaced = (part.name not in self.latent.moves for part in self.scene.parts)
        return any(is_replaced) or any(entry.reason == REMOVED for entry in self.scene.dropped)

    def _solids(
        self, decoder: Decoder, tokens: Tensor, free: Tensor, attention: Attention, progress: Progress | None
    ) -> list[Part]:
        """All of each volume in which a token changed."""
        changed = free.view(2, -1).any(dim=1).nonzero()[:, 0].tolist()
        volumes = tokens.unflatten(0, (2, -1))[changed]
        groups = torch.arange(len(changed)).repeat_interleave(volumes.shape[1])
        decoded = begin_decoding(decoder, volumes.flatten(0, 1), self.decoding, groups, attention, progress)()
        return [part.changed(source_volume=changed[part.source_volume or 0]) for part in decoded.parts]

    def _noise_seed(self, seed: int) -> int:
        """The noise that made the old object would make it again, so each latent has draws of its own."""
        return int.from_bytes(hashlib.sha256(self.latent.tokens.tobytes() + b"%d" % seed).digest()[:8], "little")


def _in_box(part: Part, latent: Latent) -> Part:
    """Without its paint."""
    return part.reshaped(part.vertices, part.faces).transformed(np.linalg.inv(latent.place(part.name)))


def redo_report(before: Scene, after: Scene) -> list[str]:
    """Lines for a user on what a try did."""
    new, entry = [part for part in after.parts if part not in before.parts], after.settings["redone"][-1]
    tokens, kept = entry["tokens"], len(after.parts) - len(new)
    lines = [f"Redone from {tokens} token{'s' * (tokens > 1)}: {', '.join(p.name for p in new)}. Unchanged: {kept}."]
    if any(before.part(name).is_painted for name in entry["parts"]) and not any(part.is_painted for part in new):
        lines.append("The scene's colours are not from this picture, so what is new has the old part's plain colour.")
    return lines
