"""manifest.json, and the shorter record that travels inside the GLB."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..errors import SceneError
from ..geometry.part import Dropped, Part
from ..physics.kinds import Survey
from ..version import VERSION
from .contents import Contents
from .latent import Latent

FORMAT_VERSION = 1
PRODUCT = "SceneTransporter"
GENERATOR = f"{PRODUCT} {VERSION}"
EXTRAS = "scenetransporter"  # the key of what is ours in a GLB's extras
MANIFEST = "manifest.json"
WHOLE_GLB = "scene.glb"
FAULTS = {
    "penetrating": "Inside another part",
    "will_move": "Free, but not at rest",
    "pinned": "Made static, since they would not stay",
    "coarse": "Hulls looser than the tolerance",
}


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
        "latent": scene.latent and scene.latent.to_json(),
    }


def with_record(
    parts: tuple[Part, ...], record: Mapping[str, Any] | None, source: object, folder: Path | None = None
) -> Contents:
    """`folder` is where its latent may be."""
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
        latent = Latent.read(record["latent"], folder) if record.get("latent") and folder else None
    except SceneError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise SceneError(f"{source} has a damaged SceneTransporter record ({error}).") from error
    settings, is_separated = record.get("settings", {}), bool(record.get("separated"))
    return Contents(
        parts, dropped, settings, is_separated, record.get("overlap"), score=score, seen=seen, latent=latent
    )


def to_manifest(
    scene: Contents,
    files: Mapping[str, str],
    part_files: Mapping[str, Mapping[str, str]],
    job: str | None,
    sizes: Mapping[str, int],
    survey: Survey,
    physics: tuple[Mapping[str, Any], Sequence[Mapping[str, Any]]] | None,
) -> bytes:
    """`files` maps each format to the whole scene's file, and `part_files` does so for each part's name.

    `sizes` has every file's length in bytes, by which a batch tells that the folder is whole.
    `physics` is the scene's and each part's, if a simulator's format was written.
    """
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
        "ground": survey.ground[0].name if survey.ground else None,
        "physics": physics and physics[0],
        "parts": [
            {
                "name": part.name,
                "source_volume": part.source_volume,
                "file": next((file for kind, file in part_files[part.name].items() if kind != "urdf"), WHOLE_GLB),
                "files": part_files[part.name],
                "transform": part.transform.tolist(),
                "bounds": part.bounds.tolist(),
                "size": part.own_size.tolist(),
                "volume": part.volume,
                "faces": len(part.shape.faces),
                "rests_on": survey.rests_on[part.name],
                "kind": survey.kinds[part.name],
                "labels": part.labels.stated(),
                "physics": physics and physics[1][index],
            }
            for index, part in enumerate(scene.parts)
        ],
    }
    return json.dumps(manifest, indent=1).encode()


def physics_report(folder: Path) -> list[str]:
    """Lines for a user on what the checks in a folder's manifest found, if a simulator's format was written."""
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if not (physics := manifest["physics"]):
        return []
    bodies = [part["physics"] for part in manifest["parts"]]
    static, hulls = sum(body["static"] for body in bodies), sum(body["hulls"] for body in bodies)
    plane = "" if physics["plane"] is None else "; a plane stands in for the ground"
    faults = (f"{text}: {', '.join(physics['checks'][key])}" for key, text in FAULTS.items() if physics["checks"][key])
    return [f"{len(bodies) - static} free and {static} static, in {hulls} hulls{plane}", *faults]
