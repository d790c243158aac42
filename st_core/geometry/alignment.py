"""The turn, scale and shift that put a mesh where a part is."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from .area import points_on
from .arrays import Floats, bottom_centre, box_of, face_normals, unit
from .part import IDENTITY, Part, affine
from .shape import Shape
from .turns import UNTURNED, about_y, found_yaw

SAMPLES, QUERIES = 4000, 600
SAME = 1e-4  # of the part's size: how far the corners of a copy may lie from its own
# A candidate's misfit, a mean squared distance, must be this many times smaller to beat an earlier and plainer one.
BETTER, BETTER_IF_TUMBLED = 1.25, 4
ALIKE, CLOSE = 0.04**2, 0.015**2  # in the part's diagonals: the misfit of things of one kind, and of one shape
SNAP = 1.0  # degrees


def fit(new: Shape, old: Part) -> Floats:
    """[4, 4]: turns `new` to match the part, and gives it the diagonal and the bottom centre of the part's own box."""
    if (matrix := _copy_fit(new, old.posed)) is None:
        own_yaw = found_yaw(old.own)
        axes = old.axes @ about_y(own_yaw or 0)
        target = old.posed.transformed(affine(axes.T))
        # Tools hand a part back as it stood in the scene, or as its own file had it.
        turn = _turn(new, target, own_yaw is not None, plain=(axes.T, axes.T @ old.axes))
        scale, offset = _box_fit(new.vertices @ turn.T, target.bounds)
        matrix = affine(axes) @ affine(scale * turn, offset)
    moves = np.abs(new.bounds @ matrix[:3, :3].T + matrix[:3, 3] - new.bounds).max()
    return IDENTITY if moves < 1e-6 * old.size.max() and np.allclose(matrix[:3, :3], UNTURNED, atol=1e-6) else matrix


def _copy_fit(new: Shape, old: Shape) -> Floats | None:
    """If `new` is `old` face for face, as most texturing tools leave it, the corners say how it has been moved."""
    if len(new.faces) != len(old.faces):
        return None
    source, target = (each.vertices[each.faces[:: 1 + len(old.faces) // SAMPLES].ravel()] for each in (new, old))
    a, b = source - source.mean(axis=0), target - target.mean(axis=0)
    left, _, right = np.linalg.svd(b.T @ a)
    linear = left * [1, 1, np.linalg.det(left @ right)] @ right * (np.linalg.norm(b) / np.linalg.norm(a))
    if np.abs(a @ linear.T - b).max() > SAME * np.ptp(old.bounds, axis=0).max():
        return None
    return affine(linear, target.mean(axis=0) - linear @ source.mean(axis=0))


def _box_fit(points: Floats, wanted: Floats) -> tuple[float, Floats]:
    box = box_of(points)
    scale = float(np.linalg.norm(wanted[1] - wanted[0]) / np.linalg.norm(box[1] - box[0]))
    return scale, bottom_centre(wanted) - scale * bottom_centre(box)


def _turn(new: Shape, target: Shape, is_square: bool, plain: Sequence[Floats]) -> Floats:
    """[3, 3]. Of turns that fit alike, as with anything symmetrical, the nearest to a `plain` one wins."""
    misfit, yaw = _Misfit(new, target), found_yaw(new)
    candidates, enough = list(plain), ALIKE
    if is_square and yaw is not None:
        quarters = [about_y(quarter - yaw) for quarter in (0, 90, 180, 270)]
        candidates = sorted(quarters, key=lambda turn: min(_degrees_between(turn, each) for each in plain))
        enough = CLOSE
    rough = min(range(0, 360, 15), key=lambda degrees: misfit(about_y(degrees)))
    fine = minimize_scalar(lambda d: misfit(about_y(d)), bounds=(rough - 15, rough + 15), options={"xatol": 0.1})
    best = candidates[0]
    # Between things that are not alike, any odd angle may happen to fit least badly.
    for turn in [*candidates[1:], *(turn for turn in (*plain, about_y(fine.x)) if misfit(turn) < enough)]:
        best = turn if BETTER * misfit(turn) < misfit(best) else best
    if misfit(best) > CLOSE / BETTER_IF_TUMBLED:
        tumbled = misfit.best_of_all_turns()
        best = tumbled if misfit(tumbled) < min(CLOSE, misfit(best) / BETTER_IF_TUMBLED) else best
    return next((turn for turn in plain if _degrees_between(turn, best) < SNAP), best)


def _degrees_between(a: Floats, b: Floats) -> float:
    return float(np.degrees(np.arccos(np.clip((np.sum(a * b) - 1) / 2, -1, 1))))


class _Cloud:
    """Points spread evenly over a surface."""

    def __init__(self, shape: Shape) -> None:
        normals = face_normals(shape.vertices, shape.faces).T
        areas = np.linalg.norm(normals, axis=1)
        self.points, faces = points_on(shape.vertices, shape.faces, areas, SAMPLES, shuffled=True)
        self.normals, self.tree = unit(normals[faces]), KDTree(self.points)

    @property
    def principal_axes(self) -> Floats:
        axes = np.linalg.eigh(np.cov(self.points.T))[1]
        return np.asarray(axes * np.linalg.det(axes))

    def mean_squared_distance(self, points: Floats) -> float:
        """Mostly across the surface, since along it there are gaps between the samples."""
        distances, nearest = self.tree.query(points, eps=0.1)
        across = np.einsum("px,px->p", points - self.points[nearest], self.normals[nearest])
        return float(np.mean(0.8 * across**2 + 0.2 * distances**2))


class _Misfit:
    """How far apart the two surfaces are, both ways, once the new one is turned and its box is fitted."""

    def __init__(self, new: Shape, target: Shape) -> None:
        self.new, self.target, self.box = _Cloud(new), _Cloud(target), target.bounds
        self.outline = new.vertices[:: 1 + len(new.vertices) // SAMPLES]

    def __call__(self, turn: Floats) -> float:
        scale, offset = _box_fit(self.outline @ turn.T, self.box)
        there = self.target.mean_squared_distance(self.new.points[:QUERIES] @ turn.T * scale + offset)
        back = self.new.mean_squared_distance((self.target.points[:QUERIES] - offset) @ turn / scale) * scale**2
        return (there + back) / 2 / float(np.sum((self.box[1] - self.box[0]) ** 2))

    def best_of_all_turns(self) -> Floats:
        """For a mesh that is not upright: one with z up, or posed as a picture showed it."""
        cube = Rotation.create_group("O").as_matrix()
        start = min([*cube, *(self.target.principal_axes @ cube @ self.new.principal_axes.T)], key=self)
        options = {"initial_simplex": 0.1 * np.eye(4, 3, -1), "xatol": 2e-3, "maxfev": 80}
        found = minimize(
            lambda v: self(Rotation.from_rotvec(v).as_matrix() @ start),
            np.zeros(3),
            method="Nelder-Mead",
            options=options,
        )
        refined = Rotation.from_rotvec(found.x).as_matrix() @ start
        return np.asarray(refined if BETTER * self(refined) < self(start) else start)
