"""Asking a latent about surfaces: whether it has them, and which of its tokens made them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from ..decoding import extract_scene
from ..errors import SceneError
from ..geometry.area import area_of
from ..geometry.arrays import Flags, Floats
from ..geometry.part import Part
from ..partpacker.layers import Attention
from ..partpacker.vae import Decoder
from ..surface.extraction import GLTF_AXES
from ..tidying.samples import Samples

MODEL_AXES = np.argsort(GLTF_AXES)
# Where the field is read along a normal, in units of the slack. It is closer near 0, so as to see thin sheets.
OFFSETS = np.array([-1, -0.5, -0.2, -0.05, 0.05, 0.2, 0.5, 1])
MOST_SCORES = 1 << 24  # points x tokens x heads at one time: 64 MB
POINTS_AT_ONCE = 2048
POINTS_A_TOKEN, FEWEST_POINTS, POINTS_A_PART = 2, 512, 48
# Of a part's surface: the latent must have the first share, and a volume with the second had a hand in it.
KNOWN, INVOLVED = 0.25, 0.05


def solids_where(field: Callable[[Floats], Floats], slack: float) -> Sequence[Part]:
    """Where a field of points [P, 3] in the box is positive, in cells of half the slack."""

    def in_model_axes(points: Tensor) -> Tensor:
        return torch.from_numpy(field(points.numpy()[:, GLTF_AXES])).float()

    try:
        return extract_scene([in_model_axes], round(4 / slack), preset="fast").parts
    except SceneError:  # nowhere
        return []


class Volume:
    """One volume's tokens [K, 64], on the decoder's device and in its dtype. Points are in the box."""

    def __init__(self, decoder: Decoder, tokens: Tensor, attention: Attention) -> None:
        self.tokens, self.heads = tokens, decoder.config.heads
        self._watch: Callable[[Tensor, Tensor], None] = lambda _q, _k: None

        def watched(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
            self._watch(q[0], k[0])
            return attention(q, k, v, heads)

        self._field = decoder.field(tokens, watched)

    def values(self, points: Floats, at_once: int = POINTS_AT_ONCE) -> Floats:
        """[P] for points [P, 3]."""
        chunks = torch.tensor(points[:, MODEL_AXES], dtype=torch.float32).split(at_once)
        return torch.cat([self._field(chunk) for chunk in chunks]).cpu().numpy() if len(points) else np.empty(0)

    def misfits(self, samples: Samples, slack: float) -> Floats:
        """[P]: how far along its normal the volume has a surface that faces the same way; infinite beyond `slack`."""
        lines = samples.points[:, None] + slack * OFFSETS[:, None] * samples.normals[:, None]
        inside = self.values(lines.reshape(-1, 3)).reshape(-1, len(OFFSETS)) > 0
        distances = slack * np.abs(OFFSETS[:-1] + OFFSETS[1:]) / 2
        return np.asarray(np.where(inside[:, :-1] & ~inside[:, 1:], distances, np.inf).min(axis=1))

    def peaks(self, points: Floats) -> Floats:
        """[K]: the most attention that any of the points pays each token, in the mean over the heads."""
        peaks = self.tokens.new_zeros(len(self.tokens), dtype=torch.float32)
        rows = max(1, MOST_SCORES // (self.heads * len(self.tokens)))

        def watch(q: Tensor, k: Tensor) -> None:
            q, k = (rearrange(x.float(), "t (h d) -> h t d", h=self.heads) for x in (q, k))
            attention = (q @ k.mT / q.shape[-1] ** 0.5).softmax(dim=-1).mean(dim=0)
            torch.maximum(peaks, attention.amax(dim=0), out=peaks)

        if len(points):
            # Whole chunks of a power of two, since a field may pad others with points of its own.
            rows = min(1 << rows.bit_length() - 1, 1 << (len(points) - 1).bit_length(), POINTS_AT_ONCE)
            idle, self._watch = self._watch, watch
            self.values(np.resize(points, (len(points) + -len(points) % rows, 3)), rows)
            self._watch = idle
        return peaks.cpu().numpy()


def _spread_over(parts: Sequence[Part], count: int) -> list[Samples]:
    """About so many points in all, and enough on even the smallest part."""
    areas = [max(area_of(part), 1e-12) for part in parts]
    each = (min(sum(areas) / count, own / POINTS_A_PART) for own in areas)
    return [Samples.of(part, share**0.5) for part, share in zip(parts, each, strict=True)]


def _made_by(volumes: Sequence[Volume], samples: Samples, slack: float) -> Flags:
    """[volumes, P]: which have each point. Both do where an object was made twice."""
    misfits = np.stack([volume.misfits(samples, slack) for volume in volumes])
    return np.asarray(np.isfinite(misfits) & (misfits <= misfits.min(axis=0) + slack / 2))


def tokens_of(volumes: Sequence[Volume], chosen: Sequence[Part], others: Sequence[Part], slack: float) -> Flags:
    """[volumes, K]: the tokens that some point of the chosen parts attends to more than any point of the others.

    Peaks, unlike sums, favour neither large parts nor the heads that attend to everything alike.
    """
    count = max(FEWEST_POINTS, POINTS_A_TOKEN * len(volumes[0].tokens))
    own: list[list[Floats]] = [[] for _ in volumes]
    for part, samples in zip(chosen, _spread_over(chosen, count // 2), strict=True):
        made = _made_by(volumes, samples, slack)
        if made.any(axis=0).mean() < KNOWN:
            raise SceneError(
                f"The scene's latent does not hold {part.name!r} as it is now: it was changed by other means than "
                "our edits, or these are not the weights that made it."
            )
        for points, flags in zip(own, made, strict=True):
            points += [samples.points[flags]] * bool(flags.mean() >= INVOLVED)
    rest = _spread_over(others, 2 * count) or [Samples(np.empty((0, 3)), np.empty((0, 3)))]
    held = Samples(np.concatenate([each.points for each in rest]), np.concatenate([each.normals for each in rest]))

    def free(volume: Volume, points: Sequence[Floats]) -> Flags:
        if not points:
            return np.zeros(len(volume.tokens), bool)
        rivals = held.points[np.isfinite(volume.misfits(held, slack))]
        return volume.peaks(np.concatenate(points)) > volume.peaks(rivals)

    return np.stack([free(volume, points) for volume, points in zip(volumes, own, strict=True)])
