"""Furnished scenes, shaped like what the released model gives.

    parts(generated(7))                                        named parts, quickly
    named(st.extract_scene(fields(room()), 256), room())       through two noisy truncated fields, as if decoded

A layout is in metres, with z up and its front at -y. Touching objects alternate between the two volumes,
and sink a little into what they stand on. With `flaws`, the scene is tilted and may have an object that is
torn across both volumes, neighbours that are fused, and floaters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from furniture import (
    SINK,
    Shape,
    ball,
    bottle,
    box,
    bumpy,
    cabinet,
    chair,
    cone,
    floor_lamp,
    open_crate,
    pendant,
    rod,
    rotation,
    shelves,
    sofa,
    stool,
    table,
    tree,
    union,
    vessel,
    waves,
)
from skimage.measure import marching_cubes

from st_core.geometry.part import Part

TRUNCATION = 1 / 128  # in the model's units: the field is 1 or -1 beyond this distance
FILL = 0.95  # half the scene's longest side, in the model's units
A, B = 0, 1
HANGING = ("picture", "wall_shelf", "pendant")


@dataclass(frozen=True)
class Layout:
    objects: Sequence[tuple[str, int, Shape]]  # name, volume, shape
    tilt: float  # degrees about x
    roughness: float = 0.0012  # in the model's units

    @property
    def frame(self) -> tuple[np.ndarray, float]:
        """The centre in metres, and the metres in one of the model's units."""
        low = np.min([shape.low for *_, shape in self.objects], axis=0)
        high = np.max([shape.high for *_, shape in self.objects], axis=0)
        return (low + high) / 2, float((high - low).max() / 2 / FILL)

    def to_metres(self, points: np.ndarray) -> np.ndarray:
        centre, unit = self.frame
        return points @ rotation(2, 90) @ rotation(0, self.tilt) * unit + centre


def floaters(*positions: tuple[float, float, float], radius: float) -> list[tuple[str, int, Shape]]:
    return [(f"floater_{i}", i % 2, ball(radius, *position)) for i, position in enumerate(positions)]


def torn_sofa(x: float, y: float, yaw: float = 0) -> list[tuple[str, int, Shape]]:
    """The left half is in the floor's volume, so its legs are in the other."""
    pieces = [
        ("sofa_left", A, sofa() & box(2, 4, 0.098, 2, -0.99)),
        ("sofa_right", B, sofa() & box(2, 4, -1, 2, 0.99)),
        *((f"sofa_leg_{i}", B, rod(0.03, 0, 0.14, -0.75, side)) for i, side in enumerate((-0.3, 0.3))),
    ]
    return [(name, volume, shape.at(x, y, yaw=yaw)) for name, volume, shape in pieces]


def room(flaws: bool = True) -> Layout:
    """4 m wide, cut away: two walls of their own, a dining set, a sofa, shelves, and things that hang."""
    walls = union(box(4, 0.1, -SINK, 2.5, y=1.95), box(0.1, 4, -SINK, 2.5, x=-1.95)) - box(0.4, 1, 1, 2, -1.95, 0.6)
    objects = [
        ("floor", A, bumpy(box(4, 4, -0.1, 0), 0.004, 0.9)),
        ("walls", B, walls),
        ("table", B, table().at(0.5, -0.8, yaw=25)),
        ("chair_0", B, chair().at(0.25, -0.25, yaw=25)),
        ("chair_1", B, chair().at(0.75, -1.35, yaw=205)),
        ("chair_2", B, chair().at(1.45, -0.4, yaw=-50)),
        ("chair_3", B, chair().at(-0.45, -1.25, yaw=115)),
        ("bowl", A, vessel(0.1, 0.17, 0.12, 0.028).at(0.7, -0.7, 0.75 - SINK)),
        ("bottle", A, bottle().at(0.25, -0.95, 0.75 - SINK)),
        ("shelves", B, shelves().at(-0.9, 1.7)),
        *((f"book_{i}", A, box(0.05, 0.2, 0, 0.28).at(-1.1 + 0.11 * i, 1.67, 0.935 - SINK)) for i in range(3)),
        ("lamp", B, floor_lamp().at(-1.5, -1.5)),
        ("picture", A, box(0.9, 0.05, 1.3, 1.9, 0.9, 1.883)),
        ("wall_shelf", A, box(0.25, 0.8, 1.4, 1.44, -1.783, -0.6)),
        ("vase", B, cone(0.06, 0.09, 0, 0.22).at(-1.77, -0.6, 1.44 - SINK)),
        ("pendant", A, pendant(2.5).at(0.5, -0.8)),
    ]
    crate, barrel = box(0.45, 0.45, 0, 0.45).at(-1.3, 0.4), rod(0.2, 0, 0.6).at(-0.9 if flaws else -0.7, 0.4)
    objects += [("crate", B, crate), ("barrel", B, barrel)]
    if not flaws:
        return Layout([*objects, ("sofa", B, sofa().at(0.9, 1.45))], tilt=0)
    specks = floaters((0.1, 0.6, 1.2), (1.5, -1.6, 0.5), (-0.8, -0.4, 2.0), radius=0.028)
    return Layout([*objects, *torn_sofa(0.9, 1.45), *specks], tilt=1.5)


def kitchen(flaws: bool = True) -> Layout:
    """1.2 m wide: a table top with things to grasp, some inside or on top of others."""
    handle = box(0.07, 0.016, 0.02, 0.085, x=0.055) - box(0.04, 0.1, 0.035, 0.07, x=0.055)
    mug = union(vessel(0.042, 0.045, 0.1, 0.009), handle - rod(0.04, 0, 0.2))
    sink = -SINK / 4
    objects = [
        ("table", A, bumpy(table(1.2, 0.8, 0.75).at(0, 0, -0.75), 0.001, 0.4)),
        ("bowl", B, vessel(0.07, 0.13, 0.09, 0.01).at(-0.3, 0.1, sink)),
        ("apple", A, ball(0.04, -0.3, 0.1, 0.046)),
        ("mug", B, mug.at(0.05, -0.2, sink, yaw=30)),
        ("plate", B, vessel(0.09, 0.12, 0.025, 0.009).at(0.35, -0.15, sink)),
        ("bottle", B, union(rod(0.035, 0, 0.2), rod(0.014, 0, 0.29)).at(0.1, 0.22, sink)),
        ("orange", B, ball(0.04, -0.25, -0.25, 0.04 + sink)),
        *((f"box_{i}", (i + 1) % 2, box(0.16, 0.11, 0, 0.06).at(0.4, 0.2, 0.058 * i + sink, 15 * i)) for i in range(3)),
    ]
    specks = floaters((0, 0, 0.2), (-0.45, -0.1, 0.3), radius=0.009) if flaws else []
    return Layout([*objects, *specks], tilt=2 if flaws else 0)


def diorama(flaws: bool = True) -> Layout:
    """8 m wide: a hilly island that narrows downwards, with a hollow house, trees, rocks and a fence."""
    house = box(2.2, 1.8, 0, 1.7) - box(2, 1.6, 0.15, 1.6) - box(0.6, 0.6, 0.15, 1.3, y=-0.9)
    fence = union(*(rod(0.05, 0, 0.9, x) for x in np.arange(-1.2, 1.3, 0.4)), box(2.5, 0.06, 0.6, 0.7))
    trees = (2.2, 1.6), (2.7, -0.6), (-2.6, -1.2)
    rocks = (0.8, -1), (-1, -1.4)
    objects = [
        ("island", A, bumpy(cone(2.6, 4, -1.3, 0), 0.05, 2.5)),
        ("house", B, replace(house, thinnest=0.1).at(-0.8, 1.2, -0.07, yaw=20)),
        ("roof", A, cone(1.7, 0.05, 0, 1.2).at(-0.8, 1.2, 1.61)),
        ("fence", B, fence.at(0, -2.6, -0.1)),
        *((f"tree_{i}", B, tree(2.2).at(x, y, -0.08, 70 * i)) for i, (x, y) in enumerate(trees)),
        *((f"rock_{i}", B, bumpy(ball(0.3, x, y, 0.1), 0.04, 0.5)) for i, (x, y) in enumerate(rocks)),
    ]
    specks = floaters((1, 0, 2), (-2, -2, 1.5), radius=0.06) if flaws else []
    return Layout([*objects, *specks], tilt=1 if flaws else 0)


class _Furnishing:
    """A room that is being filled. Nothing that stands on the floor touches anything else that does."""

    GAP = 0.07

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.half = rng.uniform(1.75, 2.25, 2)
        self.objects: list[tuple[str, int, Shape]] = []
        self.taken: list[Shape] = []

    def add(self, noun: str, volume: int, shape: Shape) -> None:
        count = sum(name.rpartition("_")[0] == noun for name, *_ in self.objects)
        self.objects.append((f"{noun}_{count}", volume, shape))

    def spot(self, shape: Shape, by_wall: bool = False) -> tuple[float, float, float] | None:
        """Takes a free x, y and yaw, if one is found."""
        low, high = -self.half + 0.1 + self.GAP, self.half - 0.1 - self.GAP
        for _ in range(60):
            yaw = self.rng.choice([0, 90]) if by_wall else self.rng.uniform(0, 360)
            turned = shape.at(0, 0, yaw=yaw)
            x, y = self.rng.uniform(low - turned.low[:2], high - turned.high[:2])
            if by_wall:
                x, y = (low[0] - turned.low[0], y) if yaw else (x, high[1] - turned.high[1])
            new = shape.at(x, y, yaw=yaw)
            if all(np.maximum(new.low - old.high, old.low - new.high)[:2].max() > self.GAP for old in self.taken):
                self.taken.append(new)
                return x, y, yaw
        return None

    def stand(self, noun: str, shape: Shape, *carried: tuple[str, Shape], by_wall: bool = False) -> None:
        """What is carried is given in the shape's own coordinates."""
        if spot := self.spot(shape, by_wall):
            x, y, yaw = spot
            self.add(noun, B, shape.at(x, y, yaw=yaw))
            for name, thing in carried:
                self.add(name, A, thing.at(x, y, yaw=yaw))

    def small_thing(self, x: float, y: float, z: float) -> tuple[str, Shape]:
        things = {
            "bowl": vessel(0.1, 0.16, 0.12, 0.028),
            "bottle": bottle(),
            "vase": cone(0.07, 0.09, 0, 0.22),
            "box": box(0.2, 0.15, 0, 0.12),
        }
        noun = str(self.rng.choice(list(things)))
        return noun, things[noun].at(x, y, z - SINK, self.rng.uniform(0, 360))


def generated(seed: int, flaws: bool = True) -> Layout:
    """A room about 4 m wide, open towards +x and -y. All that is not torn, hanging or a floater is at rest.

    Names are a noun and a number. `HANGING` has the nouns of what is fixed to a wall or the missing ceiling.
    """
    rng = np.random.default_rng(seed)
    plan, height, torn = _Furnishing(rng), rng.uniform(2.4, 2.8), rng.random() < 0.4
    (right, back), between = plan.half, rng.uniform
    walls = union(box(2 * right, 0.1, -SINK, height, y=back - 0.05), box(0.1, 2 * back, -SINK, height, x=0.05 - right))
    opening = box(0.4, 0.9, rng.choice([-1, 1]), 2, -right, between(0.5, back - 0.7))  # a door or a window
    plan.objects += [("floor", A, bumpy(box(2 * right, 2 * back, -0.1, 0), 0.002, 0.9)), ("walls", B, walls - opening)]

    if rng.random() < 0.75 and (spot := plan.spot(sofa(), by_wall=True)):
        x, y, yaw = spot
        plan.objects += torn_sofa(x, y, yaw) if flaws and torn else [("sofa_0", B, sofa().at(x, y, yaw=yaw))]
    books = [("book", box(0.07, 0.2, 0, 0.24).at(0.14 * i - 0.25, -0.03, 0.935 - SINK)) for i in range(rng.integers(4))]
    if rng.random() < 0.7:
        plan.stand("shelves", shelves(), *books, by_wall=True)
    if rng.random() < 0.6:
        top = between(0.6, 0.9)
        things = plan.small_thing(0, -0.03, 0.06), plan.small_thing(0.1, 0, top)
        plan.stand("cabinet", cabinet(between(0.7, 1.1), top), *things, by_wall=True)
    width, top = between(0.9, 1.4), between(0.6, 0.8)
    things = (plan.small_thing(side * width / 4, between(-0.1, 0.1), top) for side in (-1, 1))
    plan.stand("table", table(width, between(0.65, 0.85), top), *things)
    for _ in range(rng.integers(1, 4)):
        plan.stand("chair", chair())
    extras = [
        ("lamp", floor_lamp()),
        ("stool", stool(between(0.4, 0.6))),
        ("bin", vessel(0.14, 0.18, 0.4, 0.03)),
        ("barrel", rod(0.2, 0, 0.6)),
        ("crate", open_crate(between(0.45, 0.6), 0.35), plan.small_thing(0, 0, 0.04)),
    ]
    for index in rng.permutation(len(extras))[: rng.integers(2, 6)]:
        plan.stand(*extras[index])

    # Above the tallest furniture, and clear of the opening.
    plan.add("picture", A, box(between(0.5, 1), 0.05, 1.88, height - 0.1, between(-0.8, 1), back - 0.117))
    shelf = between(0.5 - back, -0.5)
    plan.add("wall_shelf", A, box(0.25, 0.7, 1.9, 1.94, 0.217 - right, shelf))
    plan.add("vase", B, cone(0.06, 0.07, 0, 0.2).at(0.24 - right, shelf, 1.94 - SINK))
    if rng.random() < 0.6:
        plan.add("pendant", A, pendant(height).at(*between(-0.7, 0.7, 2)))
    if not flaws:
        return Layout(plan.objects, tilt=0)
    spots = [(x, between(-1, 1), between(1.7, 2.2)) for x in (1.1, 1.3, 1.5)[: rng.integers(4)]]
    return Layout([*plan.objects, *floaters(*spots, radius=0.028)], tilt=between(-2, 2))


def parts(layout: Layout, detail: float = 1) -> list[Part]:
    """Each object meshed alone under its own name, far sooner than `fields` are: closed, in metres, with y up.

    The front is at +z. Nothing is fused or rough. The count of faces grows with the square of `detail`.
    """
    to_gltf = (rotation(2, 90) @ rotation(0, layout.tilt)).T[:, [1, 2, 0]]
    made = []
    for name, volume, shape in layout.objects:
        cell = min(shape.thinnest / 1.6, (shape.high - shape.low).max() / 12) / detail
        start = shape.low - 2.37 * cell  # off the flat sides, where the distance is exactly 0
        ticks = [np.arange(low, high + 3 * cell, cell) for low, high in zip(start, shape.high, strict=True)]
        grid = np.stack(np.meshgrid(*ticks, indexing="ij"))
        distances = shape.distance(grid.reshape(3, -1).T).reshape(grid.shape[1:])
        distances[np.abs(distances) < 0.01 * cell] = 0.01 * cell  # or vertices would share a spot
        vertices, faces, *_ = marching_cubes(np.pad(distances, 1, constant_values=cell), 0)
        made.append(Part(name, ((vertices - 1) * cell + start) @ to_gltf, faces, source_volume=volume))
    return made


def fields(layout: Layout, seed: int = 0) -> list[Callable[[torch.Tensor], torch.Tensor]]:
    """The two volumes, as `extract_scene` takes them."""
    unit = layout.frame[1]

    def field_of(volume: int) -> Callable[[torch.Tensor], torch.Tensor]:
        shapes, noise = [shape for _, own, shape in layout.objects if own == volume], waves(2 * seed + volume, 0.05)

        def field(points: torch.Tensor) -> torch.Tensor:
            model = points.double().numpy()
            metres = np.asfortranarray(layout.to_metres(model))
            distance = np.min([shape.near(metres) for shape in shapes], axis=0) / unit
            return torch.from_numpy(((layout.roughness * noise(model) - distance) / TRUNCATION).clip(-1, 1)).float()

        return field

    return [field_of(A), field_of(B)]


def named(scene, layout: Layout):
    """A scene that has not been placed, with each part named after the objects whose surface it has."""
    names: dict[str, str] = {}
    for part in scene.parts:
        points = layout.to_metres(part.vertices[:: max(1, len(part.vertices) // 500), [2, 0, 1]])
        own = [(name, shape) for name, volume, shape in layout.objects if volume == part.source_volume]
        nearest = np.argmin([np.abs(shape.near(points)) for _, shape in own], axis=0)
        name = "+".join(own[i][0] for i in np.flatnonzero(np.bincount(nearest) > 0.03 * len(points)))
        names[part.name] = f"{name}.{len(names)}" if name in names.values() else name
    return scene.rename(names)


LAYOUTS = {"room": room, "kitchen": kitchen, "diorama": diorama}
