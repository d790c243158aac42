"""Telling finished work from new: the key that names a piece of work, and whether its folder is whole."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .dressing import Extras
from .errors import SceneError
from .formats.atomic import STAGING
from .formats.manifest import MANIFEST
from .recipe import Finishing, Recipe
from .settings import Settings, Simplifying

# Stored keys depend on this table, so it never changes. Any other setting counts only when it is off its default,
# so adding one does not make finished work new. Whoever changes such a default must make the old one count.
ALWAYS_COUNTED = {
    "stages": "gate edges foreground_only separate",
    "framing": "mask_marks backdrop",
    "edge_detection": "detector low_threshold high_threshold",
    "encoding": "tokens",
    "gating": "strength floor epsilon iterations edge_weight edge_sensitivity contrast weighting "
    "layers_from layers_to sigma_max sigma_min anneal budget_a paint_strength residual",
    "sampling": "seed preset steps cfg",
    "decoding": "preset resolution split min_size",
    "simplifying": "faces min_faces",
    "placing": "size measure",
    "formats": "glb obj ply stl usd mjcf preview",
}
# 0.1.0 lacked these stages, so what it finished serves a run that has them off as well as one that has them on.
OFF_IN_FIRST_RELEASE = {"colouring": False, "tidying": False}
FIRST_RELEASE_MIN_FACES = 200
HEAD = 8 << 20  # bytes


def check_is_file(path: Path) -> None:
    if not path.is_file():
        raise SceneError(f"{path} holds no pictures." if path.is_dir() else f"{path} does not exist.")


def identity(file: Path | None) -> tuple[str, str] | None:
    if file is None:
        return None
    check_is_file(file)
    return str(file.resolve()), hashlib.sha256(file.read_bytes()).hexdigest()


def counted(chosen: Recipe | Finishing) -> dict[str, dict[str, Any] | None]:
    groups = {title: group for title, group in vars(chosen).items() if title in ALWAYS_COUNTED}
    return {
        title: group and {name: getattr(group, name) for name in ALWAYS_COUNTED[title].split()}
        for title, group in groups.items()
    }


def as_first_release(finishing: Finishing) -> Finishing:
    """What the same command meant to 0.1.0."""
    if finishing.simplifying is None or finishing.simplifying.min_faces != Simplifying.min_faces:
        return finishing
    return replace(finishing, simplifying=replace(finishing.simplifying, min_faces=FIRST_RELEASE_MIN_FACES))


def _off_default(chosen: Recipe | Finishing | Extras) -> dict[str, Any]:
    """Of the settings and stages that `counted` leaves out."""
    groups: dict[str, Settings | None] = vars(chosen)
    usual = vars(type(chosen)())
    changes: dict[str, Any] = {}
    for title, group in groups.items():
        if title not in ALWAYS_COUNTED and (group is None) != (usual[title] is None):
            changes[title] = group is not None
        for name, spec in group.specs().items() if group else ():
            if name not in ALWAYS_COUNTED.get(title, "").split() and getattr(group, name) != spec.default:
                changes[f"{title}.{name}"] = getattr(group, name)
    return changes


def _first_release_identity(files: Mapping[str, Path]) -> dict[str, str]:
    """All that keys stored by 0.1.0 know of the weights: each file's name, size and head."""
    digest = hashlib.sha256()
    for path in files.values():
        with path.open("rb") as file:
            digest.update(str(path.stat().st_size).encode() + file.read(HEAD))
    return {role: path.name for role, path in files.items()} | {"digest": digest.hexdigest()[:16]}


@dataclass(frozen=True)
class Keys:
    """Names work by its weights, its settings, and the place and contents of each input file."""

    weights: tuple[Mapping[str, str], ...]  # as new work names them, then as stored work may

    @classmethod
    def for_weights(cls, digest: str, files: Mapping[str, Path]) -> "Keys":
        return cls(({"digest": digest}, _first_release_identity(files)))

    def of(
        self, files: Iterable[Path | None], chosen: Iterable[Recipe | Finishing | Extras], filled_in: Recipe, *rest: Any
    ) -> list[str]:
        """The key for new work comes first. `filled_in` is the recipe with what the checkpoint decides."""
        inputs = [identity(file) for file in files]
        changes, works = [_off_default(each) for each in chosen], []
        for weights in self.weights:
            works.append([inputs, [{"weights": weights, **counted(filled_in)}, *rest, *filter(None, changes)]])
            changes = [dict(changed.items() - OFF_IN_FIRST_RELEASE.items()) for changed in changes]
        return [hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:20] for work in works]


def _manifest(folder: Path) -> dict[str, Any]:
    """Empty unless a batch wrote it."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) and isinstance(manifest.get("job"), str) else {}


def folders_by_key(out: Path) -> dict[str, list[Path]]:
    folders: dict[str, list[Path]] = {}
    for folder in sorted(out.glob("*")):
        if not folder.name.startswith(STAGING) and (manifest := _manifest(folder)):
            folders.setdefault(manifest["job"], []).append(folder)
    return folders


def is_done(folder: Path, keys: Collection[str]) -> bool:
    """Whether the folder holds that work, with every file there in full."""
    manifest = _manifest(folder)
    if manifest.get("job") not in keys:
        return False
    try:
        if "sizes" in manifest:
            return all((folder / name).stat().st_size == size for name, size in manifest["sizes"].items())
        listed = (name for holder in (manifest, *manifest["parts"]) for name in holder["files"].values())
        return all(_looks_whole(folder / name) for name in listed)
    except (OSError, LookupError, TypeError, AttributeError):  # a file is gone, or the manifest was edited
        return False


def _looks_whole(path: Path) -> bool:
    """For a manifest that gives no sizes, as 0.1.0's: going by what the format itself says of its end."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(84)
        file.seek(max(0, size - 12))
        tail = file.read()
    by_suffix = {
        ".glb": size == int.from_bytes(head[8:12], "little"),
        ".stl": size == 84 + 50 * int.from_bytes(head[80:], "little"),
        ".obj": tail.endswith(b"\n"),
        ".png": b"IEND" in tail,
        ".xml": b"</mujoco>" in tail,
    }
    return size > 0 and by_suffix.get(path.suffix, True)
