"""Pictures of a scene in part colours, with no OpenGL."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..scene import Scene
from ..settings import Rendering
from .arrays import Floats, Ints, face_normals
from .raster import cast_rays

FILL = 0.92
SUPERSAMPLED_UP_TO = 768
# In the camera's axes, which are right, down and away.
TO_LIGHT = np.array([-0.35, -0.75, -0.56])
OUTLINE_SHADE = 0.45


class View(NamedTuple):
    pixels: NDArray[np.uint8]  # [S, S, 3], on white
    parts: Ints  # [S, S]: the index of the part that is seen, or -1


def render(scene: Scene, settings: Rendering = Rendering()) -> View:
    """An orthographic view that fits the scene."""
    factor = 2 if settings.image_size <= SUPERSAMPLED_UP_TO else 1
    size = factor * settings.image_size
    whole, owners = (_exploded(scene, settings.explode) if settings.explode else scene).joined()
    vertices = _fitted(whole.vertices @ _camera(settings).T, size)
    normals = face_normals(vertices, whole.faces)
    front = np.flatnonzero(normals[2] < 0)
    hits = cast_rays(vertices, whole.faces.take(front, axis=0), size)

    nearest = np.full(size * size, np.inf)
    np.minimum.at(nearest, hits.pixel, hits.depth)
    visible = hits.depth == nearest.take(hits.pixel)
    seen = np.full((size, size), -1, np.int32)  # -1 picks the background's entry, which comes last
    seen.put(hits.pixel[visible], hits.face[visible])

    owners, normals = owners[front], normals.take(front, axis=1)
    shade = 0.64 + 0.4 * (TO_LIGHT @ normals) / np.linalg.norm(normals, axis=0)
    colours = np.array([part.colour for part in scene.parts])[owners] * shade.clip(max=1)[:, None]
    pixels = np.vstack([colours, [255] * 3]).astype(np.uint8).take(seen, axis=0)
    parts = np.append(owners, -1).astype(np.int32).take(seen)
    outline = (np.diff(parts, axis=0, prepend=parts[:1]) != 0) | (np.diff(parts, axis=1, prepend=parts[:, :1]) != 0)
    pixels[outline] = pixels[outline] * OUTLINE_SHADE
    shrunk = cv2.resize(pixels, (settings.image_size,) * 2, interpolation=cv2.INTER_AREA)
    return View(np.asarray(shrunk, np.uint8), parts[::factor, ::factor])


def _exploded(scene: Scene, amount: float) -> Scene:
    origin = scene.ground.bounds.mean(axis=0)
    return scene.with_parts(part.moved(amount * (part.bounds.mean(axis=0) - origin)) for part in scene.parts)


def _camera(settings: Rendering) -> Floats:
    azimuth, elevation = np.radians([settings.azimuth, settings.elevation])
    right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
    away = -np.array([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])
    return np.stack([right, np.cross(away, right), away])


def _fitted(vertices: Floats, size: int) -> Floats:
    low, high = (np.array([reduce(column) for column in vertices.T]) for reduce in (np.min, np.max))
    return (vertices - (low + high) / 2) * (FILL * size / (high - low)[:2].max()) + size / 2
