"""Bringing parts under a face budget, with each still whole and close to what it was."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..errors import SceneError
from ..settings import Simplifying
from ..threads import each
from .area import area_of
from .arrays import Floats, Ints
from .collapse import Collapsible
from .deviation import Surface
from .drafts import drafts_of
from .meshes import outward, welded, with_distinct_vertices
from .part import Dropped, Part, bounds_of, face_count
from .separation import separate
from .shape import Shape
from .transfer import after_decimating

# Distances from a part's draft, as shares of its size: what is aimed at; what will do after a second attempt;
# what weights alone will not mend; and what is refused.
AIM, PROMISE, FAR, LIMIT = 0.016, 0.018, 0.024, 0.05
# Attempts share this many faces between them: a large budget needs few, and they would be slow.
ATTEMPTED_FACES, ATTEMPTS, PATIENCE = 40_000, (2, 8), 2
TARGETS = 10  # tries at leaving just enough room for the cuts
# Of a part's size: no collapse strays farther from the draft, unless the budget cannot be met without.
TOLERANCE = 0.012
WORST_POINTS = 200  # of each part that strays
# So many of a part's vertices are tried for touching another, within this share of its size.
CONTACT_POINTS, TOUCHING, MOST_CONTACT_WEIGHT = 300, 0.02, 8
PAINTERS = 4  # threads; each may hold a million texels
SPENT = 0.97  # of the budget
# Drafts have this many times the budget's faces: more where the budget is small, and so faces are precious.
DRAFT_FACTORS, DRAFT_FACES = (1, 16), 60_000
# Errors count in proportion to a part's size, but for more in one that is thin, or a large share of the scene.
THICKNESSES, SHARE_OF_SCENE, MOST_FAVOUR = 25, 1 / 3, 3


class _Outcome(NamedTuple):
    parts: list[Part]
    dropped: list[Dropped]
    uncut: list[Part]  # before separating
    target: int  # their faces
    tolerance: float  # what they needed, as a share of a part's size
    distance: float = 0  # the largest, as a share of its part's size


class _Fault(NamedTuple):
    name: str
    share: float  # the largest distance, over the part's size
    points: Floats  # [P, 3] in the scene: where it is too far
    distances: Floats  # [P]


def simplify(
    parts: Sequence[Part], settings: Simplifying, ground: str | None, report: Callable[[float], None] = lambda _: None
) -> tuple[list[Part], list[Dropped]]:
    """Decimation moves surfaces, so parts that were separated, around a `ground`, are separated again.

    `report` is told the share of the drafts that are done, and may raise to cancel.
    """
    if sum(map(face_count, parts)) <= settings.faces:
        return list(parts), []
    originals = {part.name: part for part in each(outward, parts, face_count)}
    job = _Job(list(originals.values()), settings, report)
    outcome = job.best_outcome(ground)
    # Cuts can also take a wafer that lay along a neighbour. That is no loss, so the limit holds for the parts uncut.
    if outcome.distance > LIMIT and (faults := job.faults(outcome.uncut)):
        name, share, *_ = max(faults, key=lambda fault: fault.share)
        if share > LIMIT:
            raise SceneError(
                f"With {settings.faces:,} faces, {name!r} would stray from its shape by {share:.1%} of its size, "
                f"and {LIMIT:.0%} is the most. Raise faces, or lower min_faces."
            )
    return _repainted(outcome.parts, originals), outcome.dropped


class _Job:
    """A shape that several parts share is decimated once, and counts for each."""

    def __init__(self, parts: Sequence[Part], settings: Simplifying, report: Callable[[float], None]) -> None:
        self.parts, self.settings = parts, settings
        users = Counter(part.shape for part in parts)
        bare = [welded(replace(shape, paint=None) if shape.paint else shape) for shape in users]
        counts, copies = np.array([len(shape.faces) for shape in bare]), np.array(list(users.values()))
        if not counts.all():
            empty = next(part for part in parts if part.shape is list(users)[counts.argmin()])
            raise SceneError(f"{empty.name!r} has no surface, only points or lines. Drop it first.")
        floors = np.minimum(counts, settings.min_faces)
        if (needed := int((floors + floors % 2 * (floors < counts)) @ copies)) > settings.faces + (len(parts) == 1):
            raise self._too_few(needed)
        factor = np.clip(DRAFT_FACES / settings.faces, *DRAFT_FACTORS)
        drafts = drafts_of(bare, copies, 2 * floors + 100, factor * settings.faces, bool(factor == 1), report)
        self.drafts, self.copies, self.floors = dict(zip(users, drafts, strict=True)), copies, floors

    @cached_property
    def units(self) -> dict[Shape, float]:
        scene_size = np.ptp(bounds_of(self.parts), axis=0).max()
        shares = {part.shape: part.size.max() / scene_size for part in self.parts}
        return {shape: _unit(surface, shares[shape]) for shape, surface in self.drafts.items()}

    @cached_property
    def start(self) -> Collapsible:
        drafts = ((surface.shape, self.units[shape]) for shape, surface in self.drafts.items())
        scaled = [Shape((own.vertices - own.bounds[0]) / unit, own.faces) for own, unit in drafts]
        tolerances = [TOLERANCE * min(self.drafts[shape].size / unit, 2) for shape, unit in self.units.items()]
        return Collapsible.of(scaled, self.copies.tolist(), self.floors.tolist(), tolerances)

    def best_outcome(self, ground: str | None) -> _Outcome:
        """Where one attempt strays, errors count for more in the next, for as long as that helps."""
        count = sum(len(self.drafts[part.shape].shape.faces) for part in self.parts)
        if ground is None and count <= self.settings.faces:
            drafted = self._with_shapes({old: new.shape for old, new in self.drafts.items()})
            return _Outcome(drafted, [], drafted, count, TOLERANCE)
        mesh, target = self.start.reduced(3 * self.settings.faces), self.settings.faces
        mesh = mesh if ground is None else self._with_contacts(mesh)
        outcomes: list[_Outcome] = []
        attempts = np.clip(ATTEMPTED_FACES // self.settings.faces, *ATTEMPTS)
        while True:
            outcome = self._within_budget(mesh, target, ground)
            faults = self.faults(outcome.parts)
            outcomes.append(outcome._replace(distance=max((fault.share for fault in faults), default=0)))
            best = int(np.argmin([own.distance for own in outcomes]))
            is_enough = outcomes[best].distance < PROMISE and len(outcomes) > 1
            # If the budget itself forces such distances, no weights will help.
            is_enough |= outcome.tolerance > max(PROMISE, outcomes[best].distance / 1.5)
            if not faults or is_enough or len(outcomes) >= min(attempts, best + 1 + PATIENCE):
                return outcomes[best]
            mesh, target = self._emphasised(mesh, faults), outcome.target

    def faults(self, parts: Sequence[Part]) -> list[_Fault]:
        originals = {part.name: part for part in self.parts}
        return list(filter(None, each(lambda part: self._fault(part, originals[part.name]), parts)))

    def _with_shapes(self, shapes: dict[Shape, Shape]) -> list[Part]:
        for old, new in shapes.items():
            is_whole, new = len(new.faces) == len(old.faces), replace(new, faceted=old.faceted)
            shapes[old] = replace(old, paint=None) if is_whole else with_distinct_vertices(Part.of("new", new)).shape
        return [part.changed(shape=shapes[part.shape]) for part in self.parts]

    def _shapes_of(self, mesh: Collapsible) -> dict[Shape, Shape]:
        """What each original has become, in its coordinates."""
        triples = zip(self.drafts.items(), self.units.values(), mesh.meshes(), strict=True)
        return {
            old: Shape(vertices * unit + drafted.shape.bounds[0], faces)
            for (old, drafted), unit, (vertices, faces) in triples
        }

    def _within_budget(self, mesh: Collapsible, target: int, ground: str | None) -> _Outcome:
        """Cuts add faces, so the target is sought that leaves room for them and no more."""
        budget, best, most = self.settings.faces, None, 0
        mesh, low, high = mesh.reduced(budget), 0, budget + 1  # targets that are known to fit, and not to
        for attempt in range(TARGETS):
            reduced = mesh.reduced(target)
            uncut = self._with_shapes(self._shapes_of(reduced))
            parts, dropped = (uncut, []) if ground is None else separate(uncut, ground)
            count = sum(map(face_count, parts))
            loosened = float(reduced.tolerances[0] / self.start.tolerances[0])
            if most < count <= budget:
                best, most = _Outcome(parts, dropped, uncut, target, TOLERANCE * loosened), count
            if count <= budget:
                low = max(target, reduced.face_count)
            else:
                mesh, high = reduced, target
            if most >= SPENT * budget or (best and high - low <= max(2, budget // 100)) or reduced.face_count > high:
                break
            # Cuts shrink less than the rest does, so until something fits each step down is longer.
            target = int(reduced.face_count * ((1 + SPENT) / 2 * budget / count) ** (1 if best else 1.3 + attempt / 2))
            target = min(target, budget) if low < min(target, budget) < high else (low + high) // 2
        if best is None:
            raise self._too_few(count)
        return best

    def _too_few(self, needed: int) -> SceneError:
        return SceneError(
            f"{len(self.parts)} whole parts of at least {self.settings.min_faces} faces need {needed:,} faces, "
            f"but the budget is {self.settings.faces:,}. Raise faces, or lower min_faces."
        )

    def _fault(self, part: Part, old: Part) -> _Fault | None:
        drafted = self.drafts[old.shape]
        if part.pose is not old.pose:  # it was cut, and is now in the scene's coordinates
            drafted = Surface(drafted.shape.transformed(old.pose))
        surface = Surface(part.shape)
        points, distances = drafted.strays(surface, AIM)
        if surface.shell_count > drafted.shell_count:  # a neighbour has come to cut through it
            points = np.vstack([points, loose := surface.loose_points()])
            distances = np.concatenate([distances, np.full(len(loose), 0.99 * LIMIT * drafted.size)])
        if not len(points):
            return None
        worst = np.argsort(-distances)[:WORST_POINTS]
        points, distances = points[worst], distances[worst]
        scale = np.linalg.norm(part.pose[:3, :3], 2)
        return _Fault(part.name, float(distances.max() / drafted.size), _in_scene(part, points), distances * scale)

    def _with_contacts(self, mesh: Collapsible) -> Collapsible:
        """Where a large part will cut a small one, its errors become the small one's, and count as those do."""
        points, reaches, weights = [], [], []
        for part in self.parts:
            drafted = self.drafts[part.shape].shape.vertices
            points.append(some := _in_scene(part, drafted[:: 1 + len(drafted) // CONTACT_POINTS]))
            reaches.append(np.full(len(some), TOUCHING * part.size.max()))
            weights.append(np.full(len(some), self._unit_in_scene(part) ** -2))
        spots = np.vstack(points), np.concatenate(reaches), np.concatenate(weights)
        factors = np.ones(len(mesh.owners))
        for part, own, surface in self._placed(mesh):
            wanted = (spots[2] * self._unit_in_scene(part) ** 2).clip(max=MOST_CONTACT_WEIGHT)
            finer = np.flatnonzero(wanted > 1.5)
            near, corners = surface.faces_near(spots[0][finer], spots[1][finer])
            np.maximum.at(factors, own[corners], wanted[finer[near], None])
        return mesh.weighted(factors, np.zeros(len(factors), bool))

    def _emphasised(self, mesh: Collapsible, faults: Sequence[_Fault]) -> Collapsible:
        """Errors count for more in a part that strays, and most where it does, also in neighbours that may cut it."""
        points, reaches = np.vstack([f.points for f in faults]), 2 * np.concatenate([f.distances for f in faults])
        factors, pinned = np.ones(len(mesh.owners)), np.zeros(len(mesh.owners), bool)
        by_name = {fault.name: fault for fault in faults}
        for part, own, surface in self._placed(mesh):
            if fault := by_name.get(part.name):
                factors[own] = np.maximum(factors[own], min(fault.share / AIM, 2))
                far = fault.points[fault.distances > FAR * fault.distances.max() / fault.share]
                pinned[own[KDTree(surface.shape.vertices).query(far)[1]]] = True
            factors[own[surface.faces_near(points, reaches)[1]]] = 4
        return mesh.weighted(factors, pinned)

    def _placed(self, mesh: Collapsible) -> Iterator[tuple[Part, Ints, Surface]]:
        """Each part with its vertices' places in the mesh, and what it has become, in the scene."""
        shapes = self._shapes_of(mesh)
        places = {shape: np.flatnonzero(mesh.owners == index) for index, shape in enumerate(shapes)}
        for part in self.parts:
            yield part, places[part.shape], Surface(shapes[part.shape].transformed(part.pose))

    def _unit_in_scene(self, part: Part) -> float:
        return self.units[part.shape] * float(np.linalg.norm(part.pose[:3, :3], 2))


def _in_scene(part: Part, points: Floats) -> Floats:
    return points @ part.pose[:3, :3].T + part.pose[:3, 3]


def _unit(surface: Surface, share_of_scene: float) -> float:
    """The length that a shape's errors are measured against."""
    shape, wanted = surface.shape, surface.size * min(1, SHARE_OF_SCENE / share_of_scene)
    if shape.is_closed:
        wanted = min(wanted, THICKNESSES * 2 * abs(shape.volume) / area_of(shape))
    return float(max(wanted, surface.size / MOST_FAVOUR))


def _repainted(parts: Sequence[Part], originals: dict[str, Part]) -> list[Part]:
    """Paint is carried once, from the originals, however many attempts the faces took."""
    pairs = {}
    for part in parts:
        if part.shape.faces is not (old := originals[part.name]).shape.faces:
            pairs[part.shape] = old.shape if part.pose is old.pose else old.posed
    room = threading.Semaphore(PAINTERS)

    def repainted(shape: Shape) -> Shape:
        with room:
            return after_decimating(pairs[shape], shape)

    painted = dict(zip(pairs, each(repainted, pairs), strict=True))
    # A coarse barrel has corners, but still no turn.
    return [
        part.changed(shape=painted[part.shape], turn=originals[part.name].axes)
        if part.shape in painted
        else originals[part.name]
        for part in parts
    ]
