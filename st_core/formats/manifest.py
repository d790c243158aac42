"""manifest.json, and the shorter record that travels inside the GLB."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..errors import SceneError
from ..geometry.part import Dropped, Part
from ..physics.supports import find_supports
from ..version import VERSION
from .contents import Contents

FORMAT_VERSION = 1
PRODUCT = "SceneTransporter"
GENERATOR = f"{PRODUCT} {VERSION}"
EXTRAS = "scenetransporter"  # the key of what is ours in a GLB's extras
MANIFEST = "manifest.json"
WHOLE_GLB = "scene.glb"


def scene_record(scene: Contents) -> dict[str, Any]:
    """What a scene knows besides its parts."""
    return {
        "format_version": FORMAT_VERSION,
        "seed": scene.settings.get("sampling", {}).get("seed"),
        "settings": dict(scene.settings),
        "separated": scene.is_separated,
        "overlap": scene.overlap,
        "score": scene.score,
        "seen": dict(scene.seen),
        "dropped": [asdict(entry) for entry in scene.dropped],
    }


def with_record(parts: tuple[Part, ...], record: Mapping[str, Any] | None, source: object) -> Contents:
    if record is None:
        return Contents(parts)
    try:
        if record["format_version"] > FORMAT_VERSION:
            raise SceneError(f"{source} was saved by a later release of SceneTransporter. Update to open it.")
        dropped = tuple(
            Dropped(**{**entry, "position": tuple(entry["position"])}) for entry in record.get("dropped", ())
        )
        score = None if record.get("score") is None else float(record["score"])
        seen = {part.name: float(record["seen"][part.name]) for part in parts if part.name in record.get("seen", ())}
    except SceneError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise SceneError(f"{source} has a damaged SceneTransporter record ({error}).") from error
    settings, is_separated = record.get("settings", {}), bool(record.get("separated"))
    return Contents(parts, dropped, settings, is_separated, record.get("overlap"), score=score, seen=seen)


def to_manifest(
    scene: Contents,
    files: Mapping[str, str],
    part_files: Mapping[str, Mapping[str, str]],
    job: str | None,
    sizes: Mapping[str, int],
) -> bytes:
    """`files` maps each format to the whole scene's file, and `part_files` does so for each part's name.

    `sizes` has every file's length in bytes, by which a batch tells that the folder is whole.
    """
    supports = find_supports(scene.parts, scene.ground)
    manifest = {
        **scene_record(scene),
        "generator": GENERATOR,
        "job": job,
        "units": "metres",
        "axes": {"up": "+Y", "front": "+Z", "handedness": "right"},
        "bounds": scene.bounds.tolist(),
        "camera": scene.camera and scene.camera.to_json(),
        "files": files,
        "sizes": sizes,
        "ground": scene.ground.name,
        "parts": [
            {
                "name": part.name,
                "source_volume": part.source_volume,
                "file": next(iter(part_files[part.name].values()), WHOLE_GLB),
                "files": part_files[part.name],
                "transform": part.transform.tolist(),
                "bounds": part.bounds.tolist(),
                "size": part.own_size.tolist(),
                "volume": part.volume,
                "faces": len(part.shape.faces),
                "rests_on": supports[part.name],
            }
            for part in scene.parts
        ],
    }
    return json.dumps(manifest, indent=1).encode()
