"""Pictures of furnished scenes from known cameras, each with a mesh that is not quite the pictured one."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import trimesh
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial.transform import Rotation

from st_core.geometry.arrays import Floats, face_normals
from st_core.geometry.camera import Camera
from st_core.geometry.part import Part
from st_core.geometry.sight import look

SHAPES = ((512, 512), (640, 480), (640, 360), (432, 576))
SHADOW_SIZE = 512


def albedo(points: Floats, seed: Sequence[int]) -> Floats:
    """A part's colours [P, 3] in [0, 1] at points [P, 3] in metres: plain, striped, chequered or grained."""
    rng = np.random.default_rng(seed)
    colour = rng.uniform(0.15, 0.95, 3)
    other = (colour * rng.uniform(0.55, 0.85) + rng.normal(0, 0.05, 3)).clip(0, 1)
    x, y, z = (points / rng.uniform(0.12, 0.45) + rng.random(3)).T
    grain = 0.5 + 0.5 * np.sin(14 * x + 3 * np.sin(2 * z + y) + 9 * y)
    pattern = (0 * x, (x + z) % 1 > 0.5, (np.floor(x) + np.floor(y) + np.floor(z)) % 2, grain)[rng.integers(4)]
    return colour + pattern[:, None] * (other - colour)


def _joined(parts: Sequence[Part]) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
    offsets = np.cumsum([0, *(len(part.vertices) for part in parts)])
    owners = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
    faces = np.concatenate([part.faces for part in parts]) + offsets[owners, None]
    return np.concatenate([part.vertices for part in parts]), faces, owners


def photograph(parts: Sequence[Part], camera: Camera, seed: int) -> NDArray[np.uint8]:
    """RGBA [H, W, 4]: patterned parts under a tinted sun that casts shadows, with a sensor's blur and noise."""
    rng = np.random.default_rng([seed, 1])
    vertices, faces, owners = _joined(parts)
    sight = look(camera, vertices, faces)
    points, seen = sight.points(*np.nonzero(sight.covered)), sight.face[sight.covered]
    colours = np.empty_like(points)
    for index in range(len(parts)):
        colours[owners[seen] == index] = albedo(points[owners[seen] == index], [seed, 2, index])

    size = float(np.linalg.norm(np.ptp(vertices, axis=0)))
    centre = tuple((vertices.min(axis=0) + vertices.max(axis=0)) / 2)
    angles = camera.azimuth + rng.uniform(-70, 70), rng.uniform(30, 65)
    sun = Camera(SHADOW_SIZE, SHADOW_SIZE, centre, size, size, *angles, orthographic=True)
    normals = face_normals(vertices, faces[seen]).T
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    column, row, depth = sun.project(points + normals * 2 * size / SHADOW_SIZE).T
    cells = tuple(axis.astype(int).clip(0, SHADOW_SIZE - 1) for axis in (row, column))
    sunlit = (depth < look(sun, vertices, faces).depth[cells]) * (normals @ -sun.axes[2]).clip(min=0)
    light = (0.45 + 0.1 * normals[:, 1:2] + 0.06 * normals[:, :1]) + sunlit[:, None] * rng.uniform(0.4, 0.6, 3)

    clouds = rng.uniform(0.4, 1, (12, 12, 3))
    pixels = cv2.resize(clouds, (camera.width, camera.height), interpolation=cv2.INTER_CUBIC)
    pixels[sight.covered] = colours * light
    pixels = cv2.GaussianBlur(pixels, (0, 0), 0.7) + rng.normal(0, 0.012, pixels.shape)
    return (np.dstack([pixels, sight.covered]).clip(0, 1) * 255).astype(np.uint8)


def _cameras(parts: Sequence[Part], rng: np.random.Generator, fills_frame: bool) -> Iterator[Camera]:
    """From a room's open corner, or from anywhere round a scene with no walls: ever closer, or ever further."""
    boxes = np.array([part.bounds for part in parts])
    low, high = boxes.min(axis=(0, 1)), boxes.max(axis=(0, 1))
    has_walls, size = any(part.name == "walls" for part in parts), float((high - low).max())
    width, height = SHAPES[rng.integers(len(SHAPES))]
    azimuth, elevation = rng.uniform((5, 8), (85, 40)) if has_walls else rng.uniform((-180, 25), (180, 55))
    roll = rng.normal(0, 1)
    spread = 2 * np.tan(np.radians(rng.uniform(35, 65) if fills_frame else rng.uniform(20, 45)) / 2)
    target = tuple((boxes.mean(axis=(0, 1)) if fills_frame else (low + high) / 2) + rng.normal(0, 0.05 * size, 3))
    orthographic = not fills_frame and rng.random() < 0.25
    for view in size * (0.9 ** np.arange(2, 10) if fills_frame else 1.1 ** np.arange(20)):
        yield Camera(width, height, target, view / spread, view, azimuth, elevation, roll, orthographic)


def random_camera(parts: Sequence[Part], seed: int, fills_frame: bool) -> Camera:
    """One that has the whole scene in its frame, or else has 90% of its frame filled and sees half of the parts."""
    rng = np.random.default_rng([seed, 3])
    vertices, faces, owners = _joined(parts)
    while True:
        for camera in _cameras(parts, rng, fills_frame):
            if not fills_frame:
                if (np.abs(camera.project(vertices)[:, :2] / (camera.width, camera.height) - 0.5) < 0.47).all():
                    return camera
                continue
            sight = look(replace(camera, width=camera.width // 8, height=camera.height // 8), vertices, faces)
            if len(np.unique(owners[sight.face[sight.covered]])) < len(parts) / 2:
                break
            if sight.covered.mean() > 0.9:
                return camera


def as_generated(parts: Sequence[Part], seed: int) -> list[Part]:
    """As a model might rebuild them: a prop is missing, the rest are moved, turned and resized, and all is bent."""
    rng = np.random.default_rng([seed, 4])
    size = max(np.ptp(part.bounds, axis=0).max() for part in parts)
    waves, phases = rng.normal(0, 4 / size, (3, 3)), rng.uniform(0, 2 * np.pi, 3)
    missing, rebuilt = rng.integers(2, len(parts)), []
    for index, part in enumerate(parts):
        vertices, middle = part.vertices, part.bounds.mean(axis=0)
        if np.ptp(part.bounds, axis=0).max() < 0.7 * size:
            turn = Rotation.from_euler("y", rng.normal(0, 4), degrees=True).as_matrix()
            shift = rng.normal(0, 0.01 * size, 3) * (1, 0.2, 1)
            vertices = (vertices - middle) @ turn * rng.normal(1, 0.05, 3) + middle + shift
        if index != missing:
            rebuilt.append(Part(part.name, vertices + 0.006 * size * np.sin(vertices @ waves + phases), part.faces))
    return rebuilt


def write_pair(folder: Path, name: str, parts: Sequence[Part], seed: int, fills_frame: bool) -> None:
    """NAME.png, NAME.glb and NAME.json. The mesh is turned by chance, so that no azimuth is likelier than another."""
    camera = random_camera(parts, seed, fills_frame)
    Image.fromarray(photograph(parts, camera, seed)[..., : 3 if fills_frame else 4]).save(folder / f"{name}.png")
    turn = trimesh.transformations.rotation_matrix(np.random.default_rng([seed, 5]).uniform(0, 2 * np.pi), (0, 1, 0))
    meshes: dict[str, trimesh.parent.Geometry] = {
        part.name: trimesh.Trimesh(part.vertices @ turn[:3, :3].T, part.faces, process=False)
        for part in as_generated(parts, seed)
    }
    trimesh.Scene(meshes).export(folder / f"{name}.glb")
    (folder / f"{name}.json").write_text(json.dumps(camera.transformed(turn).to_json()), encoding="utf-8")


def write_pairs(folder: Path, seeds: range) -> None:
    """Odd seeds fill the frame. Of ten pairs, six are generated rooms, two the kitchen and two the diorama."""
    import furnished

    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        kind = {3: "kitchen", 4: "diorama"}.get(seed // 2 % 5, "room")
        layout = furnished.generated(seed) if kind == "room" else furnished.LAYOUTS[kind]()
        write_pair(folder, f"{seed:03}_{kind}", furnished.parts(layout), seed, fills_frame=seed % 2 == 1)
