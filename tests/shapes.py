"""Fields and scenes whose right answer is known."""

from types import SimpleNamespace

import numpy as np
import torch
import trimesh
from PIL import Image

from benchmarks.fields import ball, box, together, truncated, without


def nothing(points):
    return torch.full((len(points),), -1.0)


def _small_gpu(points):
    if len(points) > 500:
        raise torch.OutOfMemoryError("CUDA out of memory")
    return ball((0, 0, 0), 0.5)(points)


_BALLS = [ball((0.3 * x + 0.011, 0.3 * y - 0.007, -0.3), 0.035) for x in range(-2, 3) for y in range(-2, 3)]
FIELDS = {
    "nothing": nothing,
    "ball": truncated(ball((0, 0, 0), 0.5)),
    "floor and balls": truncated(together(box((0, 0, -0.5), (0.9, 0.9, 0.05)), *_BALLS)),
    "crossing": truncated(ball((0.9, 0, 0), 0.4)),
    "hollow": truncated(without(ball((0, 0, 0), 0.6), ball((0.1, 0, 0), 0.3))),
    "nan": lambda points: ball((0, 0, 0), 0.5)(points).sqrt(),
    "small gpu": _small_gpu,
}
# The two volumes, and the parts that they make or the words of the error.
DECODING_CASES = [
    ("nothing", "ball", 1),
    ("floor and balls", "nothing", 26),
    ("crossing", "nothing", 1),
    ("hollow", "nothing", 1),
    ("small gpu", "nothing", 1),
    ("nothing", "nothing", "another seed"),
    ("ball", "nan", "NaN"),
]


class AnalyticDecoder:
    """Stands where the network does: a volume's tokens hold 1 + the place of its field in FIELDS."""

    config = SimpleNamespace(resolution=64)

    def field(self, tokens, attention=None):
        return list(FIELDS.values())[int(tokens[0, 0]) - 1]


def analytic_latent(*names):
    """[2K, 64]"""
    return torch.tensor([1.0 + list(FIELDS).index(name) for name in names]).repeat_interleave(2)[:, None].expand(-1, 64)


def block(centre, size):
    return trimesh.creation.box(size).apply_translation(centre)


def sphere(centre, radius, subdivisions=3):
    return trimesh.creation.icosphere(subdivisions, radius).apply_translation(centre)


def scene_of(**meshes):
    from st_core.geometry.colours import part_colour
    from st_core.geometry.part import Part
    from st_core.scene import Scene

    numbered = enumerate(meshes.items())
    return Scene(tuple(Part(name, m.vertices, m.faces, i % 2, part_colour(i)) for i, (name, m) in numbered))


def yard():
    """Asymmetric in every axis: a crate on a ground, a ball on the crate, and a lamp in the air."""
    return scene_of(
        ground=block((0.05, -0.55, 0), (1.8, 0.1, 1.4)),
        crate=block((0.4, -0.3, -0.2), (0.5, 0.4, 0.3)),
        ball=sphere((0.45, 0.0, -0.2), 0.1),
        lamp=block((-0.5, 0.5, 0.3), (0.1, 0.1, 0.2)),
    )


def room():
    """A floor and a wall, which make an L once merged, and a ball above the floor."""
    floor, wall = block((0, -0.05, 0), (2, 0.1, 2)), block((-0.95, 0.5, 0), (0.1, 1.1, 2))
    return scene_of(floor=floor, wall=wall, ball=sphere((0, 0.3, 0), 0.1))


def textured(mesh):
    """As a texturing tool returns it: recentred, rescaled, and cut along its seams."""
    painted = mesh.copy()
    painted.apply_translation(-mesh.bounds.mean(axis=0)).apply_scale(2 / mesh.extents.max())
    painted.unmerge_vertices()
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), dtype=np.uint8))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=image)
    painted.visual = trimesh.visual.TextureVisuals(painted.vertices[:, :2] / 2 + 0.5, material)
    return painted
