"""Choosing formats, and laying a scene's files out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from PIL import Image

from ..errors import SceneError
from ..geometry.part import Part
from ..geometry.rendering import render_parts
from ..physics.convex import require_coacd
from ..settings import Exporting, Rendering
from .atomic import check_free, publish, staging_folder
from .contents import Contents
from .gltf.writer import to_glb
from .manifest import MANIFEST, WHOLE_GLB, to_manifest
from .meshes import write_obj, write_ply, write_stl
from .mjcf import write_mjcf
from .naming import distinct, safe_stem
from .usd import require_usd, write_usd

SceneWriter = Callable[[Contents, Path], object]


def _of_parts(write: Callable[[Sequence[Part], Path], None]) -> SceneWriter:
    return lambda scene, path: write(scene.parts, path)


WRITERS: dict[str, SceneWriter] = {
    ".glb": lambda scene, path: path.write_bytes(to_glb(scene)),
    ".obj": _of_parts(write_obj),
    ".ply": _of_parts(write_ply),
    ".stl": _of_parts(write_stl),
    ".usd": write_usd,
    ".usda": write_usd,
    ".usdc": write_usd,
    ".xml": write_mjcf,
    ".png": lambda scene, path: Image.fromarray(render_parts(scene.parts, Rendering()).pixels).save(
        path, compress_level=3
    ),
}
PER_PART = ("glb", "obj", "ply", "stl")
WHOLE = {"usd": "scene.usdc", "mjcf": "scene.xml", "preview": "preview.png"}


def check_packages(formats: Exporting) -> None:
    """So that a long batch is refused at its start."""
    if formats.usd:
        require_usd()
    if formats.mjcf:
        require_coacd()


def save_scene(scene: Contents, path: Path) -> Path:
    if path.suffix.lower() not in WRITERS:
        raise SceneError(f"{path.name} names no known format; use one of {', '.join(WRITERS)}.")
    check_free(path)
    with staging_folder(path.parent) as folder:
        WRITERS[path.suffix.lower()](scene, folder / path.name)
        companions = [file for file in folder.iterdir() if file.name != path.name]
        for file in companions:
            check_free(path.with_name(file.name))
        for file in companions:  # first, so that the file never refers to something that is not there
            publish(file, [path.with_name(file.name)])
        return publish(folder / path.name, [path])


def export_scene(
    scene: Contents,
    candidates: Iterable[Path],
    formats: Exporting,
    key: str | None = None,
    metadata: Mapping[str, str] | None = None,
    attachments: Mapping[str, bytes] | None = None,
) -> Path:
    """Writes the scene's folder under the first free name of `candidates`, which share a parent.

    `key` identifies the work in the manifest, so that a batch can tell that it is done.
    `metadata` goes into scene.glb's `asset.extras`, and nowhere else. `attachments` are more files, by name.
    """
    candidates = iter(candidates)
    first = next(candidates)
    with staging_folder(first.parent, key) as folder:
        (folder / WHOLE_GLB).write_bytes(to_glb(scene, metadata))
        files = {name: file for name, file in WHOLE.items() if getattr(formats, name)}
        for file in files.values():
            _write(scene, folder / file)
        part_files = {}
        for part, stem in zip(scene.parts, distinct(safe_stem(part.name) for part in scene.parts), strict=True):
            part_files[part.name] = {name: f"parts/{stem}.{name}" for name in PER_PART if getattr(formats, name)}
            alone = Contents((part.at_origin(),))
            for file in part_files[part.name].values():
                _write(alone, folder / file)
        for name, data in (attachments or {}).items():
            (folder / name).write_bytes(data)
        written = sorted(file for file in folder.rglob("*") if file.is_file())
        sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in written}
        (folder / MANIFEST).write_bytes(to_manifest(scene, {"glb": WHOLE_GLB} | files, part_files, key, sizes))
        return publish(folder, chain([first], candidates))


def _write(scene: Contents, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    WRITERS[path.suffix](scene, path)
