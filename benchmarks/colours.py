"""Colours and names, measured. `python -m benchmarks.matching` runs these."""

import re
import time
import tracemalloc
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import trimesh
from scipy.spatial import KDTree

from st_core.devices import pick_device
from st_core.geometry.arrays import Bytes, Flags, Floats, Ints, barycentric, face_normals
from st_core.geometry.camera import Camera
from st_core.geometry.colours import to_srgb
from st_core.geometry.part import Part, bare_mesh
from st_core.geometry.sight import look
from st_core.matching.colouring import colour_parts
from st_core.matching.fitting import match_picture
from st_core.matching.names import name_parts
from st_core.matching.reference import Encode, Reference
from st_core.matching.siglip import siglip_folder
from st_core.matching.visibility import at

from .measure import print_table
from .rendered_pairs import albedo, as_generated, photograph, random_camera

# What else is right for an object of the furnished scenes.
SYNONYMS = {
    "walls": {"wall"},
    "island": {"ground"},
    "floor": {"ground"},
    "wall_shelf": {"shelves"},
    "pendant": {"lamp"},
    "crate": {"box"},
    "apple": {"fruit"},
    "orange": {"fruit"},
}


def colours_at(part: Part, faces: Ints, weights: Floats) -> Floats:
    """sRGB [P, 3] up to 255."""
    return 255 * to_srgb(part.look.base_colours(faces, weights))[:, :3]


def unlit(parts: Sequence[Part], camera: Camera) -> tuple[Floats, Ints]:
    """The parts' own colours [H, W, 3] through a camera, and the index of the part at each pixel, or -1."""
    whole, owners = bare_mesh(parts)
    sight = look(camera, whole.vertices, whole.faces)
    pixels, seen = np.zeros((*sight.face.shape, 3)), np.where(sight.covered, owners[sight.face], -1)
    for index, part in enumerate(parts):
        faces = sight.face[seen == index] - np.searchsorted(owners, index)
        weights = barycentric(part.vertices[part.faces[faces]], sight.points(*np.nonzero(seen == index)))
        pixels[seen == index] = colours_at(part, faces, weights)
    return pixels, seen


def colour_error(parts: Sequence[Part], camera: Camera, original: Bytes) -> float:
    """The mean absolute error where parts cover the foreground, over that of the foreground's mean colour."""
    pixels, seen = unlit(parts, camera)
    both = (seen >= 0) & (original[..., 3] > 127)
    truth = original[both][:, :3].astype(float)
    return float(np.abs(pixels[both] - truth).mean() / np.abs(truth - truth.mean(axis=0)).mean())


def hidden_errors(parts: Sequence[Part], camera: Camera, seed: int, rebuilt: Sequence[Part]) -> tuple[float, float]:
    """Ours and the nearest seen vertex's, in bytes, on hidden faces by area, from an unlit picture of `parts`.

    `rebuilt` is what gets coloured: some of the parts, with their vertices moved or not.
    """
    whole, owners = bare_mesh(parts)
    sight, picture = look(camera, whole.vertices, whole.faces), np.zeros((camera.height, camera.width, 4), np.uint8)
    for index in range(len(parts)):
        own = sight.covered & (owners[sight.face] == index)
        picture[own, :3], picture[own, 3] = 255 * albedo(sight.points(*np.nonzero(own)), [seed, 2, index]), 255
    whole = bare_mesh(rebuilt)[0]
    depth = look(camera, whole.vertices, whole.faces).depth

    def is_seen(points: Floats, normals: Floats) -> Flags:
        projected, slack = camera.project(points), 3 * camera.view_height / camera.height
        is_facing = ((camera.axes[2] if camera.orthographic else points - camera.position) * normals).sum(axis=1) < 0
        return is_facing & (projected[:, 2] < at(depth, projected) + slack) & (at(picture[..., 3], projected) > 0)

    meshes = (trimesh.Trimesh(part.vertices, part.faces, process=False) for part in rebuilt)
    seen = [mesh.vertices[is_seen(mesh.vertices, mesh.vertex_normals)] for mesh in meshes]
    totals, names = np.zeros(3), [part.name for part in parts]
    for part, own_seen in zip(colour_parts(rebuilt, camera, picture).parts, seen, strict=True):
        index, normals = names.index(part.name), face_normals(part.vertices, part.faces).T
        middles = part.vertices[part.faces].mean(axis=1)
        faces = np.flatnonzero(~is_seen(middles, normals))
        truth = 255 * albedo(parts[index].vertices[part.faces[faces]].mean(axis=1), [seed, 2, index])
        lenders = own_seen if len(own_seen) else np.concatenate(seen)
        x, y, _ = camera.project(lenders[KDTree(lenders).query(middles[faces])[1]]).astype(int).T
        guesses = colours_at(part, faces, np.full((len(faces), 3), 1 / 3)), picture[y, x, :3]
        areas = np.linalg.norm(normals[faces], axis=1)
        totals += [*(np.abs(guess - truth).mean(axis=1) @ areas for guess in guesses), areas.sum()]
    return float(totals[0] / totals[2]), float(totals[1] / totals[2])


def _scenes(seeds: Iterable[int]) -> Iterator[tuple[str, int, list[Part]]]:
    """The room, the kitchen and the diorama, then a generated room for each seed."""
    import furnished

    for seed, (name, layout) in enumerate(furnished.LAYOUTS.items()):
        yield name, seed, furnished.parts(layout(False))
    for seed in seeds:
        yield f"generated {seed}", seed, furnished.parts(furnished.generated(seed, False))


def print_hidden(seeds: Iterable[int]) -> None:
    rows: list[list[object]] = []
    for name, seed, parts in _scenes(seeds):
        camera = random_camera(parts, seed, False)
        meshes = parts, as_generated(parts, seed)
        rows.append([name, *(error for mesh in meshes for error in hidden_errors(parts, camera, seed, mesh))])
    print_table(["Scene", "Exact mesh: ours", "nearest seen vertex", "Rough mesh: ours", "nearest seen vertex"], rows)


def is_right(noun: str, true_name: str) -> bool:
    truth = re.sub(r"_\d+$", "", true_name)
    return noun == truth or noun in SYNONYMS.get(truth, ())


def print_nouns(seeds: Iterable[int]) -> None:
    rows: list[list[object]] = []
    for name, seed, parts in _scenes(seeds):
        camera = random_camera(parts, seed, False)
        coloured = colour_parts(parts, camera, photograph(parts, camera, seed)).parts
        named = name_parts(coloured, siglip_folder(), pick_device())
        given = [(new.noun, part.name) for new, part in zip(named, parts, strict=True) if new.noun]
        wrong = [f"{truth}: {noun}" for noun, truth in given if not is_right(noun, truth)]
        rows.append([name, len(parts), len(given), len(given) - len(wrong), ", ".join(wrong)])
    print_table(["Scene", "Parts", "Named", "Right", "Wrong"], rows)


def print_million(encode: Encode) -> None:
    import furnished

    light = furnished.parts(furnished.room(False))
    camera = random_camera(light, 0, False)
    original = photograph(light, camera, 0)
    parts = furnished.parts(furnished.room(False), (1e6 / sum(len(part.faces) for part in light)) ** 0.5)
    steps = {
        "Camera and score": lambda: match_picture(parts, Reference.of(original, encode)),
        "Textures": lambda: colour_parts(parts, camera, original),
    }
    rows: list[list[object]] = []
    for name, step in steps.items():
        wall, cores = time.perf_counter(), time.process_time()
        step()
        rows.append([name, time.perf_counter() - wall, time.process_time() - cores])
        tracemalloc.start()
        step()
        rows[-1].append(tracemalloc.get_traced_memory()[1] // 10**6)
        tracemalloc.stop()
    print_table([f"{sum(len(part.faces) for part in parts):,} faces", "Seconds", "Core-seconds", "MB of arrays"], rows)
