"""Taking in meshes that other tools made, and welding."""

import numpy as np
import trimesh

from ..errors import SceneError
from .part import Part, copied_visual

# As shares of the coordinates: about float32's rounding; and well above that, but far below anything visible.
SAME_SPOT, NUDGE = 3e-7, 1e-5


def part_from_mesh(mesh: trimesh.Trimesh, name: str) -> Part:
    """Copies the mesh. An unpainted one is welded; a painted one keeps the seams of its UVs."""
    vertices, faces = np.array(mesh.vertices), np.array(mesh.faces)
    if not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
        raise SceneError(f"The mesh for {name!r} has no faces, or faces that name missing vertices.")
    if not np.isfinite(vertices).all() or not np.ptp(vertices, axis=0).any():
        raise SceneError(f"The mesh for {name!r} has no extent, or NaN or infinite vertices.")
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    if not used.all():  # a stray vertex would stretch the part's box, and move its pivot
        mesh = mesh.copy()
        mesh.remove_unreferenced_vertices()
        return part_from_mesh(mesh, name)
    if mesh.visual is not None and mesh.visual.defined:
        return Part(name, vertices, faces, visual=copied_visual(mesh.visual))
    return welded(Part(name, vertices, faces))


def welded(part: Part) -> Part:
    """The bare surface, with the vertices joined that exporters split along seams and sharp edges."""
    if part.is_closed:
        return part if part.visual is None else part.changed(visual=None)
    vertices, merged = np.unique(part.vertices, axis=0, return_inverse=True)
    faces = merged.ravel()[part.faces]
    return part.reshaped(vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])


def closed(part: Part) -> Part:
    """The welded surface, for whatever needs an inside."""
    bare = welded(part)
    if not bare.is_closed:
        raise SceneError(f"{part.name!r} is not a closed surface, so it has no inside. Close its holes, or drop it.")
    return bare


def with_distinct_vertices(part: Part) -> Part:
    """Moves vertices that share a spot a little towards their neighbours. A tool that welds would pinch them."""
    scale = np.abs(part.bounds).max()
    order = np.argsort(part.vertices @ [1, np.pi, np.e**2])  # along a slant, so that only near twins end up adjacent
    gaps = np.diff(part.vertices.take(order, axis=0), axis=0)
    twins = np.flatnonzero(np.einsum("vx,vx->v", gaps, gaps) < (SAME_SPOT * scale) ** 2)
    if not len(twins):
        return part
    crowded = np.zeros(len(order), bool)
    crowded[order[twins]] = crowded[order[twins + 1]] = True
    faces = part.faces[crowded[part.faces].any(axis=1)]
    pull = np.zeros_like(part.vertices)
    np.add.at(pull, faces, part.vertices[faces].mean(axis=1, keepdims=True) - part.vertices[faces])
    # Twins may be pulled the same way, or not at all, so some chance is mixed in.
    pull = pull[crowded] / np.linalg.norm(pull[crowded], axis=1, keepdims=True).clip(min=1e-30)
    vertices = part.vertices.copy()
    vertices[crowded] += NUDGE * scale * (pull + np.random.default_rng(0).normal(0, 0.3, pull.shape))
    return part.reshaped(vertices, part.faces)
