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
from .reading import read_model
from .simulation import Export, Progress
from .source import ModelFile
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
    candidates = iter(candidates)
    first = next(candidates)
    with staging_folder(first.parent, key) as folder:
        for name, data in attachments.items():
            (folder / name).write_bytes(data)
        export = _write_meshes(Export(scene, formats, progress), folder, metadata)
        files = {name: file for name, file in WHOLE.items() if getattr(formats, name)}
        part_files = _part_files(export)
        for name, file in files.items():
            if name in SIMULATED:  # here, since they report progress
                _write(export, folder / file)
        if formats.urdf:
            for own, file in zip(part_files.values(), urdf_files(export, Path(WHOLE["urdf"])), strict=True):
                own["urdf"] = file
        written = sorted(file for file in folder.rglob("*") if file.is_file())
        sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in written}
        physics = export.physics() if files.keys() & SIMULATED else None
        manifest = to_manifest(export.scene, {"glb": WHOLE_GLB} | files, part_files, key, sizes, export.survey, physics)
        (folder / MANIFEST).write_bytes(manifest)
        return publish(folder, chain([first], candidates))


def _write_meshes(export: Export, folder: Path, metadata: Mapping[str, str] | None) -> Export:
    """scene.glb and the parts' own files, beside the preview. Returns what all other files are to be written from."""

    def write_parts() -> Export:
        _write_glb(export, folder / WHOLE_GLB, metadata)
        saved = _as_loaded(export, folder / WHOLE_GLB)
        together(partial(_write_each_part, saved, folder), lambda: saved.survey)
        return saved

    shapes = {p.shape for p in export.scene.parts if not (p.shape.faceted or p.shape.has_authored_normals)}
    each(lambda shape: shape.shading, shapes, lambda shape: len(shape.faces))  # or both would work it out
    previews = [partial(_write, export, folder / WHOLE["preview"])] if export.settings.preview else []
    saved: Export = together(write_parts, *previews)[0]
    return saved


def _as_loaded(export: Export, glb: Path) -> Export:
    """A scene that can be redone is exported from its GLB's rounded numbers, as it will be after it is loaded again."""
    if not export.scene.latent:
        return export
    loaded = read_model(ModelFile.at(glb))
    return Export(replace(export.scene, parts=loaded.parts, stored=loaded.stored), export.settings, export.progress)


def _part_files(export: Export) -> dict[str, dict[str, str]]:
    """By part and format."""
    names, formats = [part.name for part in export.scene.parts], [f for f in PER_PART if getattr(export.settings, f)]
    stems = distinct(map(safe_stem, names))
    return {name: {f: f"parts/{stem}.{f}" for f in formats} for name, stem in zip(names, stems, strict=True)}


def _write_each_part(export: Export, folder: Path) -> None:
    part_files = _part_files(export)

    def write_alone(part: Part) -> None:
        for file in part_files[part.name].values():
            alone, stored = part.at_origin(), export.scene.stored.get(part)
            is_own = np.allclose(part.pose, part.transform, atol=1e-6 * part.size.max())  # a shared mesh may be scaled
            at_origin = Stored({"translation": [0.0, 0.0, 0.0]}, stored.primitives if stored and is_own else ())
            _write(Export(Contents((alone,), stored={alone: at_origin}), Exporting()), folder / file)

    each(write_alone, export.scene.parts, face_count)


def _write(export: Export, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    WRITERS[path.suffix](export, path)
