"""The matrices that move some parts, or give a whole scene its size and its place."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import SceneError
from ..geometry.arrays import Floats, bottom_centre
from ..geometry.part import Part, affine, bounds_of, translation
from ..physics.ground import ground_pieces
from ..settings import Moving, Placing, Tidying
from .floaters import find_floaters
from .floor import find_floor

AXES = {"longest side": [0, 1, 2], "width": [0, 2], "height": [1]}


def about(point: Floats, linear: Floats) -> Floats:
    """[4, 4]: the linear map [3, 3], with `point` staying where it is."""
    return affine(linear, point - linear @ point)


def movement_of(parts: Sequence[Part], settings: Moving) -> Floats:
    """Scales, rolls, pitches and turns the parts as one, about the centre of their bottom, and then moves them."""
    pivot = parts[0].pivot if len(parts) == 1 else bottom_centre(bounds_of(parts))
    turn = Rotation.from_euler("zxy", [settings.roll, settings.pitch, settings.turn], degrees=True).as_matrix()
    return translation(np.array([settings.x, settings.y, settings.z])) @ about(pivot, settings.scale * turn)


def placement_of(parts: Sequence[Part], settings: Placing, known: Part | None = None) -> Floats:
    """Gives the scene, or its `known` part, the size. Floaters count for neither the size nor the place."""
    floaters = find_floaters(parts, Tidying.floater_size)
    parts = [part for part in parts if part not in floaters]
    bounds = bounds_of(parts)
    extent = float((np.ptp(bounds, axis=0) if known is None else known.own_size)[AXES[settings.measure]].max())
    if extent <= 1e-9 * np.abs(bounds).max():
        raise SceneError(f"{repr(known.name) if known else 'The scene'} has no {settings.measure} to scale by.")
    origin, scale = bottom_centre(bounds), settings.size / extent
    floor = find_floor(parts) if settings.zero == "walkable surface" else None
    if floor and set(floor.parts) & set(ground_pieces(parts)):  # a table carries things too, but nobody walks on it
        origin[1] = floor.centre[1]
    return affine(scale * np.eye(3), -scale * origin)
