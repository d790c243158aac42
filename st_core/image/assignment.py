"""Paint from a segmenter's masks: objects that touch go to different volumes, so that they stay separate parts."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ..alternating import alternate
from ..settings.segments import Segmenting
from .framing import Picture
from .object_masks import MaskSources, read_object_masks
from .segments import NO_MASK, Labels, contacts, framed, labelled

# The ground or a wall: its hull covers this share of the foreground, and this many times a usual mask's.
GROUND_SHARE, GROUND_RATIO = 0.35, 3
HELD_SHARE = 0.1  # and this share of some smaller mask, which stands on it


@dataclass(frozen=True)
class Assignment:
    """Masks are named by their place among those given, from 0."""

    labels: Labels  # [518, 518]: each pixel's mask, or -1
    volumes: tuple[int | None, ...]  # 0 for A and 1 for B; None for a mask that is not painted
    grounds: tuple[int, ...]
    ignored: dict[int, str]  # with the reason
    clashes: tuple[tuple[int, int], ...]  # pairs that touch, and had to share a volume
    made_from: str  # the original picture, or the prepared one
    names: tuple[str, ...]  # each mask's file or label, if it has one
    inverted: bool  # whether they came black on white

    @property
    def paint_a(self) -> Tensor:
        """[518, 518]"""
        return self._paint(0)

    @property
    def paint_b(self) -> Tensor:
        return self._paint(1)

    def _paint(self, volume: int) -> Tensor:
        return torch.from_numpy(np.isin(self.labels, self._members(volume))).float()

    def _members(self, volume: int | None) -> list[int]:
        return [index for index, own in enumerate(self.volumes) if own == volume]

    def report(self) -> list[str]:
        if not self.volumes:
            return ["There are no masks, so nothing is painted."]
        if len(self.volumes) == 1:
            return ["There is one mask, so nothing is painted. Give one for each object, not their union."]
        groups = {
            "Volume A": self._members(0),
            "Volume B": self._members(1),
            "Ground or wall, not painted": list(self.grounds),
            "Touching nothing, not painted": sorted({*self._members(None)} - {*self.grounds, *self.ignored}),
        }
        for index, reason in self.ignored.items():
            groups.setdefault(f"Ignored, {reason}", []).append(index)
        listed = {
            title: [f"{index} ({self.names[index]})" if self.names[index] else str(index) for index in members]
            for title, members in groups.items()
        }
        listed["Touching within one volume (an odd ring)"] = [f"{first} and {second}" for first, second in self.clashes]
        lines = [f"{title}: {', '.join(members)}." for title, members in listed.items() if members]
        polarity = ", black on white" * self.inverted
        return [f"{len(self.volumes)} masks of the {self.made_from} picture{polarity}.", *lines]


def assign_volumes(picture: Picture, masks: MaskSources, masks_from: str = Segmenting.masks_from) -> Assignment:
    """`masks` are files, a batch [..., h, w] or a list, or one map of labels; of the original or the prepared picture.

    The ground is taken to go to A, so what touches it prefers B. It is not painted itself: both volumes need to see it.
    """
    objects, inverted = read_object_masks(masks)
    given = framed(picture, [mask.region for mask in objects], Segmenting(masks_from).masks_from)
    foreground = picture.mask.numpy() > 0.5
    labels, ignored = labelled(given, foreground)
    grounds, touching = _grounds(labels, int(foreground.sum())), contacts(labels)
    between = [pair for pair in touching if not set(pair) & set(grounds)]
    on_ground = {index for pair in touching if set(pair) & set(grounds) for index in pair} - set(grounds)
    painted = on_ground.union(*between)
    areas = np.bincount(labels[labels != NO_MASK], minlength=len(given.regions)).tolist()
    sizes = [area * (index in painted) for index, area in enumerate(areas)]
    sides = alternate(sizes, between, [1 if index in on_ground else None for index in range(len(given.regions))])
    volumes = tuple(side if index in painted else None for index, side in enumerate(sides))
    clashes = tuple((first, second) for first, second in between if sides[first] == sides[second])
    return Assignment(
        labels, volumes, grounds, ignored, clashes, given.made_from, tuple(mask.name for mask in objects), inverted
    )


def _grounds(labels: Labels, foreground: int) -> tuple[int, ...]:
    present, areas = np.unique(labels[labels != NO_MASK], return_counts=True)
    outlines = {index: cv2.convexHull(cv2.findNonZero((labels == index).view(np.uint8))) for index in present.tolist()}
    hulls = {index: cv2.contourArea(outline) for index, outline in outlines.items()}

    def usual(but: int) -> float:
        others = [area for index, area in hulls.items() if index != but]
        return float(np.quantile(others, 0.5, method="lower")) if others else 0.0

    broad = [index for index, area in hulls.items() if area >= GROUND_SHARE * foreground]
    grounds = [index for index in broad if hulls[index] >= GROUND_RATIO * usual(but=index)]

    def holds_something(ground: int) -> bool:
        within = labels[cv2.fillConvexPoly(np.zeros(labels.shape, np.uint8), outlines[ground], (1,)) > 0]
        held = np.bincount(within[within != NO_MASK], minlength=present[-1] + 1)[present]
        return bool((held >= HELD_SHARE * areas)[~np.isin(present, grounds)].any())

    return tuple(filter(holds_something, grounds))
