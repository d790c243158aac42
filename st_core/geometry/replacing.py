"""Putting a new mesh in the place of one part, or of several."""

from collections.abc import Sequence

import numpy as np

from ..errors import SceneError
from ..settings import Replacing
from .alignment import fit
from .meshes import outward
from .part import IDENTITY, Part
from .turns import rotation_in


def stand_ins(new: Part, olds: Sequence[Part], settings: Replacing) -> list[Part]:
    """For each old part one with its name and labels, and the shape and colour of `new`. Several share that shape."""
    new = outward(new)
    if settings.placement == "as is":
        if len(olds) > 1:
            raise SceneError("With placement 'as is', the copies of one mesh would all lie in one place. Use 'fit'.")
        return [olds[0].changed(shape=new.shape, pose=new.pose, turn=new.turn, colour=new.colour)]
    if not np.ptp(new.bounds, axis=0).any():
        raise SceneError(f"The mesh for {olds[0].name!r} has no extent.")
    fits = [fit(new.posed, old) for old in olds]
    if len(olds) == 1:
        pose = new.pose if fits[0] is IDENTITY else fits[0] @ new.pose
        return [olds[0].changed(shape=new.shape, pose=pose, turn=olds[0].axes, colour=new.colour)]
    # The shared shape is square to its axes, so that each pose is all there is to say about a copy.
    to_shared = np.linalg.inv(olds[0].transform) @ fits[0]
    shape, poses = new.posed.transformed(to_shared), np.array(fits) @ np.linalg.inv(to_shared)
    return [
        old.changed(shape=shape, pose=pose, turn=rotation_in(pose[:3, :3]), colour=new.colour)
        for old, pose in zip(olds, poses, strict=True)
    ]
