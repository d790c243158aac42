"""A scene as rigid bodies, in its own coordinates. Each simulator's format only spells this out."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.arrays import Floats
from ..geometry.labels import GROUND, PROP, WALL
from ..geometry.part import Part, bounds_of, face_count
from ..settings import Exporting
from ..threads import each
from .convex import CUBE, UP, Hull
from .decomposition import Limits, convex_pieces
from .kinds import Survey
from .masses import Solid
from .seating import BALANCED, Surroundings
from .supports import GAP

# As shares of the scene's size. A part that is larger than the first gets no looser hulls.
LARGEST_PROP, THINNEST, GROUND_DEPTH, CLEARANCE, MOST_PENETRATION = 0.13, 2.5e-4, 0.01, 2.5e-5, 5e-4
# A prop's most hulls at the default tolerance. Ground and walls may have twice as many.
MOST_HULLS = 64
# A ball would bounce off its hull's facets and roll away, so what is this close to a sphere gets rolling friction,
# as a share of its size.
ROUND, ROLLING = 0.8, 0.03
# Why a part is static, besides its kind.
AS_SET, UNSUPPORTED, WOULD_TOPPLE, BURIED = "set", "unsupported", "would topple", "buried"


@dataclass(frozen=True, eq=False)
class Body:
    """`hulls` and `centre` are relative to the part's pivot, along the scene's axes."""

    part: Part
    static_because: str | None
    mass: float
    centre: Floats  # [3]
    inertia: Floats  # [3, 3], about the centre
    friction: float
    rolling_friction: float  # metres
    hulls: list[Hull]
    keeps_tolerance: bool
    lift: float = 0.0  # how far above its place in the scene it starts
    is_balanced: bool = True
    penetration: float = 0.0

    @property
    def is_static(self) -> bool:
        return self.static_because is not None

    @property
    def position(self) -> Floats:
        """Of its pivot."""
        return self.part.pivot + self.lift * UP


@dataclass(frozen=True)
class World:
    bodies: list[Body]  # in the parts' order
    plane: float | None  # the height of the plane that stands in for a ground
    friction: float  # of that plane
    size: float

    def checks(self) -> dict[str, object]:
        """What the hulls show before any step is simulated."""

        def names(is_wrong: Callable[[Body], bool]) -> list[str]:
            return [body.part.name for body in self.bodies if is_wrong(body)]

        faults = {
            "penetrating": names(lambda body: body.penetration > MOST_PENETRATION * self.size),
            "will_move": names(lambda body: not body.is_balanced and not body.is_static),
            "pinned": names(lambda body: body.static_because in (UNSUPPORTED, WOULD_TOPPLE, BURIED)),
            "coarse": names(lambda body: not body.keeps_tolerance),
        }
        penetration = max(body.penetration for body in self.bodies)
        return {"passed": not any(faults.values()), "penetration": penetration, **faults}


class _Progress:
    """Of work on several threads. Only the one that began it reports, and a cancel then stops them all."""

    def __init__(self, report: Callable[[int], None]) -> None:
        self.done: list[int] = []
        self._report, self._thread = report, threading.current_thread()
        self._cancel: BaseException | None = None

    def tick(self) -> None:
        if self._cancel:
            raise self._cancel
        if threading.current_thread() is self._thread:
            try:
                self._report(len(self.done))
            except BaseException as cancel:
                self._cancel = cancel
                raise


def build_world(parts: Sequence[Part], survey: Survey, settings: Exporting, report: Callable[[int], None]) -> World:
    """`report` is often told how many steps are done, of two for each part, and may raise to cancel."""
    size = survey.gap / GAP
    limits = [_limits(part, survey.kinds[part.name], size, settings) for part in parts]
    progress = _Progress(report)

    def body_of(index: int) -> Body:
        progress.tick()
        body = _body(parts[index], survey.kinds[parts[index].name], limits[index], settings, progress.tick)
        progress.done.append(index)
        return body

    bodies = each(body_of, range(len(parts)), lambda index: face_count(parts[index]))

    surroundings, lowered = Surroundings(CLEARANCE * size), 0.0
    if survey.plane is not None:
        low, high = bounds_of(parts)
        surroundings.add([Hull(np.where(CUBE < 0, low - size, [high[0] + size, survey.plane, high[2] + size]))])
    # What is static is in place first, and then each part after those that it may rest on.
    order = sorted(range(len(parts)), key=lambda index: (not bodies[index].is_static, parts[index].bounds[0, 1]))
    for done, index in enumerate(order):
        report(len(parts) + done)
        if not bodies[index].is_static:
            bodies[index] = _seated(bodies[index], surroundings, limits[index].tolerance, 1.5 * survey.gap + lowered)
            lowered = max(lowered, -bodies[index].lift)
        surroundings.add([hull.moved(bodies[index].position) for hull in bodies[index].hulls])
    return World(bodies, survey.plane, settings.default_friction, size)


def _limits(part: Part, kind: str, size: float, settings: Exporting) -> Limits:
    thinnest = THINNEST * size
    tolerance = max(settings.hull_tolerance / 100 * min(part.size.max(), LARGEST_PROP * size), thinnest)
    most = MOST_HULLS * (2 if kind in (GROUND, WALL) else 1) * Exporting.hull_tolerance / settings.hull_tolerance
    return Limits(tolerance, round(most), thinnest, GROUND_DEPTH * size if kind == GROUND else thinnest)


def _body(part: Part, kind: str, limits: Limits, settings: Exporting, tick: Callable[[], None]) -> Body:
    labels, local = part.labels, part.moved(-part.pivot)
    solid = Solid.of(local.posed)
    mass = labels.mass or solid.volume * (labels.density or settings.default_density)
    friction = settings.default_friction if labels.friction is None else labels.friction
    static_because = {None: None if kind == PROP else kind, True: AS_SET, False: None}[labels.static]
    hulls, is_fine = convex_pieces(local, limits, kind == GROUND, tick)
    is_round = len(hulls) == 1 and 36 * np.pi * hulls[0].volume ** 2 > ROUND * hulls[0].area ** 3
    rolling = ROLLING * float(part.size.max()) * is_round
    return Body(part, static_because, mass, solid.centre, solid.inertia(mass), friction, rolling, hulls, is_fine)


def _seated(body: Body, surroundings: Surroundings, tolerance: float, reach: float) -> Body:
    """A part that cannot stay where it is becomes static, unless the user has said that it is free or a prop."""
    labels, pivot = body.part.labels, body.part.pivot
    hulls = [hull.moved(pivot) for hull in body.hulls]
    seat = surroundings.seat(hulls, pivot + body.centre, tolerance, reach)
    is_balanced = seat.steadiness > BALANCED and not seat.is_buried
    if is_balanced or labels.static is False or labels.kind == PROP:
        body, hulls = replace(body, lift=seat.lift, is_balanced=is_balanced), seat.hulls or hulls
    else:
        because = BURIED if seat.is_buried else WOULD_TOPPLE if np.isfinite(seat.steadiness) else UNSUPPORTED
        body, hulls = replace(body, static_because=because), surroundings.trimmed(hulls, tolerance, rests=False)
    return replace(body, penetration=surroundings.deepest(hulls), hulls=[hull.moved(-body.position) for hull in hulls])
