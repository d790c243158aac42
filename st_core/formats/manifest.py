"""manifest.json, and the shorter record that travels inside the GLB."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..errors import SceneError
from ..geometry.part import Part
from ..physics.supports import find_supports
from ..scene import Dropped, Scene
from ..version import VERSION

FORMAT_VERSION = 1
GENERATOR = f"SceneTransporter {VERSION}"
MANIFEST = "manifest.json"
WHOLE_GLB = "scene.glb"


def scene_record(scene: Scene) -> dict[str, Any]:
    """What a scene knows besides its parts."""
    return {
        "format_version": FORMAT_VERSION,
        "seed": scene.settings.get("sampling", {}).get("seed"),
        "settings": dict(scene.settings),
        "separated": scene.is_separated,
        "overlap": scene.overlap,
        "dropped": [asdict(entry) for entry in scene.dropped],
    }


def scene_from_record(parts: tuple[Part, ...], record: Mapping[str, Any] | None, source: object) -> Scene:
    if record is None:
        return Scene(parts)
    try:
        if record["format_version"] > FORMAT_VERSION:
            raise SceneError(f"{source} was saved by a later release of SceneTransporter. Update to open it.")
        dropped = tuple(
            Dropped(**{**entry, "position": tuple(entry["position"])}) for entry in record.get("dropped", ())
        )
    except (KeyError, TypeError) as error:
        raise SceneError(f"{source} has a damaged SceneTransporter record ({error}).") from error
    return Scene(parts, dropped, record.get("settings", {}), bool(record.get("separated")), record.get("overlap"))


def to_manifest(
    scene: Scene, files: Mapping[str, str], part_files: Mapping[str, Mapping[str, str]], job: str | None
) -> bytes:
    """`files` maps each format to the whole scene's file, and `part_files` does so for each part's name."""
    supports = find_supports(scene)
    manifest = {
        **scene_record(scene),
        "generator": GENERATOR,
        "job": job,
        "units": "metres",
        "axes": {"up": "+Y", "front": "+Z", "handedness": "right"},
        "bounds": scene.bounds.tolist(),
        "files": files,
        "ground": scene.ground.name,
        "parts": [
            {
                "name": part.name,
                "source_volume": part.source_volume,
                "file": next(iter(part_files[part.name].values()), WHOLE_GLB),
                "files": part_files[part.name],
                "transform": part.transform.tolist(),
                "bounds": part.bounds.tolist(),
                "volume": part.volume,
                "faces": len(part.faces),
                "rests_on": supports[part.name],
            }
            for part in scene.parts
        ],
    }
    return json.dumps(manifest, indent=1).encode()
