"""Sharing a toy scene's primitives out between the two volumes, as PartPacker's training data does."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .scenes import BALL, BOX, CYLINDER, FEATURES, FLOOR, Primitive

TOKENS = 16
NOTHING = [0.0] * FEATURES  # the token of no kind, which fills an empty volume
SHARE_IN_B = 0.55  # a little over half, since A also holds the ground
# Objects nearer than this count as touching: the model's own errors would fuse them in one volume.
TOUCHING = 0.05
# The volume that holds the ground is empty in this layer above it, so its objects stay parts of their own.
# The layer holds z = -0.5, a plane of every lattice whose resolution divides by 4.
SEAM = (FLOOR, FLOOR + 0.016)


def _gap(a: Primitive, b: Primitive) -> float:
    """Each shape is taken for a box that is rounded by a radius."""

    def core(primitive: Primitive) -> tuple[np.ndarray, float]:
        x, y, z = primitive.half_size
        half, radius = {BOX: ((x, y, z), 0.0), BALL: ((0, 0, 0), x), CYLINDER: ((0, 0, max(z - x / 2, 0)), x)}[
            primitive.kind
        ]
        return np.array(half), radius

    (half_a, radius_a), (half_b, radius_b) = core(a), core(b)
    between = np.abs(np.subtract(a.centre, b.centre)) - half_a - half_b
    return float(np.linalg.norm(between.clip(min=0))) - radius_a - radius_b


class Packer:
    """Draws one of the ways to pack a scene, whose first primitive is the ground."""

    def __init__(self, scene: Sequence[Primitive]) -> None:
        self.scene, self.rows = scene, torch.tensor([*(primitive.token() for primitive in scene), NOTHING])
        objects = range(1, len(scene))
        self.touching = {i: [j for j in objects if j != i and _gap(scene[i], scene[j]) < TOUCHING] for i in objects}

    def volumes(self, rng: np.random.Generator) -> tuple[list[int], list[int]]:
        """The primitives' indices in A and in B. Touching objects alternate, but for one pair in an odd ring."""
        in_b: dict[int, bool] = {}
        for first in (1 + rng.permutation(len(self.touching))).tolist():
            if first in in_b:
                continue
            in_b[first], cluster = bool(rng.random() < SHARE_IN_B), [first]
            for member in cluster:
                reached = [other for other in self.touching[member] if other not in in_b]
                in_b |= dict.fromkeys(reached, not in_b[member])
                cluster += reached
        return [0, *(i for i in in_b if not in_b[i])], [i for i in in_b if in_b[i]]

    def tokens(self, rng: np.random.Generator) -> Tensor:
        """[2 TOKENS, FEATURES]: each volume's primitives share its tokens evenly."""
        volumes = (members or [-1] for members in self.volumes(rng))
        return self.rows[[members[i % len(members)] for members in volumes for i in range(TOKENS)]]


def step_generator() -> np.random.Generator:
    """Follows torch's seed, which each training step sets."""
    return np.random.default_rng(int(torch.randint(2**31, ())))
