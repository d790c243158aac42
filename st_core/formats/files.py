"""Choosing formats, and laying a scene's files out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import SceneError
from ..geometry.part import Part, face_count
from ..geometry.rendering import render_parts
from ..settings import Exporting, Rendering
from ..threads import each, together
from .atomic import check_free, publish, staging_folder
from .contents import Contents
from .gltf.writer import to_glb
from .latent import PREPARED_PICTURE
from .manifest import MANIFEST, WHOLE_GLB, to_manifest
from .meshes import write_obj, write_ply, write_stl
from .mjcf import write_mjcf
from .naming import distinct, safe_stem
from .simulation import Export, Progress
from .stored import Stored
from .urdf import urdf_files, write_sdf
from .usd import require_usd, write_usd

SceneWriter = Callable[[Export, Path], object]


def _of_parts(write: Callable[[Sequence[Part], Path], None]) -> SceneWriter:
    return lambda export, path: write(export.scene.parts, path)


def _write_glb(export: Export, path: Path, metadata: Mapping[str, str] | None = None) -> None:
    path.write_bytes(to_glb(export.scene, metadata, export.settings.parenting))


def _write_png(parts: Sequence[Part], path: Path) -> None:
    Image.fromarray(render_parts(parts, Rendering()).pixels).save(path, compress_level=3)


WRITERS: dict[str, SceneWriter] = {
    ".glb": _write_glb,
    ".obj": _of_parts(write_obj),
    ".ply": _of_parts(write_ply),
    ".stl": _of_parts(write_stl),
    ".usd": write_usd,
    ".usda": write_usd,
    ".usdc": write_usd,
    ".xml": write_mjcf,
    ".sdf": write_sdf,
    ".png": _of_parts(_write_png),
}
PER_PART = ("glb", "obj", "ply", "stl")
SIMULATED = {"usd": "scene.usdc", "mjcf": "scene.xml", "urdf": "scene.sdf"}
WHOLE = SIMULATED | {"preview": "preview.png"}


def check_packages(formats: Exporting) -> None:
    """So that a long batch is refused at its start."""
    if formats.usd:
        require_usd()


def save_scene(scene: Contents, path: Path, settings: Exporting = Exporting()) -> Path:
    if path.suffix.lower() not in WRITERS:
        raise SceneError(f"{path.name} names no known format; use one of {', '.join(WRITERS)}.")
    check_free(path)
    with staging_folder(path.parent) as folder:
        WRITERS[path.suffix.lower()](Export(scene, settings), folder / path.name)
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
    progress: Progress | None = None,
) -> Path:
    """Writes the scene's folder under the first free name of `candidates`, which share a parent.

    `key` identifies the work in the manifest, so that a batch can tell that it is done.
    `metadata` goes into scene.glb's `asset.extras`, and nowhere else. `attachments` are more files, by name.
    `progress` is called while hulls are worked out, and may raise to cancel.
    """
    check_packages(formats)
    attachments = dict(attachments or {})
    if scene.latent:
        latent = replace(scene.latent, picture=attachments.get(PREPARED_PICTURE, scene.latent.picture))
        scene, attachments = replace(scene, latent=latent), attachments | latent.files()
    candidates, export = iter(candidates), Export(scene, formats, progress)
    first = next(candidates)
    with staging_folder(first.parent, key) as folder:
        files = {name: file for name, file in WHOLE.items() if getattr(formats, name)}
        stems = distinct(safe_stem(part.name) for part in scene.parts)
        part_files = {
            part.name: {name: f"parts/{stem}.{name}" for name in PER_PART if getattr(formats, name)}
            for part, stem in zip(scene.parts, stems, strict=True)
        }
        together(partial(_write_meshes, export, folder, metadata, part_files), lambda: export.survey)
        for name, file in files.items():
            if name in SIMULATED:  # here, since they report progress
                _write(export, folder / file)
        if formats.urdf:
            for own, file in zip(part_files.values(), urdf_files(export, Path(WHOLE["urdf"])), strict=True):
                own["urdf"] = file
        for name, data in attachments.items():
            (folder / name).write_bytes(data)
        written = sorted(file for file in folder.rglob("*") if file.is_file())
        sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in written}
        physics = export.physics() if files.keys() & SIMULATED else None
        manifest = to_manifest(scene, {"glb": WHOLE_GLB} | files, part_files, key, sizes, export.survey, physics)
        (folder / MANIFEST).write_bytes(manifest)
        return publish(folder, chain([first], candidates))


def _write_meshes(
    export: Export, folder: Path, metadata: Mapping[str, str] | None, part_files: Mapping[str, Mapping[str, str]]
) -> None:
    """scene.glb, the parts' own files and the preview, side by side."""
    parts = export.scene.parts

    def write_alone(part: Part) -> None:
        for file in part_files[part.name].values():
            alone, stored = part.at_origin(), export.scene.stored.get(part)
            is_own = np.allclose(part.pose, part.transform, atol=1e-6 * part.size.max())  # a shared mesh may be scaled
            at_origin = Stored({"translation": [0.0, 0.0, 0.0]}, stored.primitives if stored and is_own else ())
            _write(Export(Contents((alone,), stored={alone: at_origin}), Exporting()), folder / file)

    shapes = {p.shape for p in parts if not (p.shape.faceted or p.shape.has_authored_normals)}
    each(lambda shape: shape.shading, shapes, lambda shape: len(shape.faces))  # or all three would work it out
    together(
        lambda: _write(export, folder / WHOLE["preview"]) if export.settings.preview else None,
        lambda: _write_glb(export, folder / WHOLE_GLB, metadata),
        lambda: each(write_alone, parts, face_count),
    )


def _write(export: Export, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    WRITERS[path.suffix](export, path)
