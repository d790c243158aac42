"""Several systems' scenes, scored on the same pictures."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .ablation import interval, markdown
from .errors import SceneError
from .formats.manifest import WHOLE_GLB
from .image.framing import prepare_image
from .matcher import Matcher
from .measuring import overlap
from .scene import load_scene
from .settings import Framing

Systems = dict[Path, dict[str, Path]]  # each system's folder, and its files by their picture's stem
Figures = dict[str, float]
COLUMNS = {"score": ("Score", 3), "iou_max": ("IoU max", 4), "iou_mean": ("IoU mean", 4), "parts": ("Parts", 1)}


def find_systems(paths: Sequence[Path], pictures: Sequence[Path]) -> Systems:
    """A system is a folder. Its scene for room.jpg is room.glb or room/scene.glb."""
    stems = [picture.stem for picture in pictures]
    if twice := {stem for stem in stems if stems.count(stem) > 1}:
        raise SceneError(f"Two pictures are called {min(twice)}, so their scenes cannot be told apart.")
    systems: Systems = {}
    for path in paths:
        if not path.exists():
            raise SceneError(f"{path} does not exist.")
        files = (
            [*sorted(path.glob(f"*/{WHOLE_GLB}")), *sorted(path.glob("*.[gG][lL][bB]"))] if path.is_dir() else [path]
        )
        found = {file: place for file in files if (place := _place(file, stems))}
        if not found and path.is_file() and len(stems) == 1:  # there is nothing to confuse it with
            found = {path: (path, stems[0])}
        if not found:
            raise SceneError(f"{path} has no scene that is named after a picture, such as {stems[0]}.glb.")
        for file, (system, stem) in found.items():
            if systems.setdefault(system, {}).setdefault(stem, file) != file:
                raise SceneError(f"Both {systems[system][stem]} and {file} are scenes of the picture {stem}.")
    return systems


def _place(file: Path, stems: Sequence[str]) -> tuple[Path, str] | None:
    if file.name == WHOLE_GLB and file.parent.name in stems:
        return file.parent.parent, file.parent.name
    return (file.parent, file.stem) if file.stem in stems else None


def comparison(
    systems: Systems, pictures: Sequence[Path], matcher: Matcher, framing: Framing, on_scene: Callable[[], object]
) -> str:
    """Markdown. Every camera is fitted anew, so that all scenes are judged alike."""
    results: dict[Path, dict[Path, Figures]] = {}
    faults = []
    for path in pictures:
        files = {system: own[path.stem] for system, own in systems.items() if path.stem in own}
        if not files:
            continue
        try:
            picture = prepare_image(path, framing=framing)
        except SceneError as error:
            faults.append(f"- {error}")
            continue
        for system, file in files.items():
            try:
                scene = matcher.matched(load_scene(file), picture)
                figures = {"score": scene.score or 0.0, "parts": len(scene.parts), **overlap(scene)}
                results.setdefault(path, {})[system] = figures
            except SceneError as error:
                faults.append(f"- {file}: {error}")
            on_scene()
    return "\n\n".join(filter(None, [_scores(systems, results), _means(systems, results), "\n".join(faults)]))


def _scores(systems: Systems, results: dict[Path, dict[Path, Figures]]) -> str:
    rows = [
        [picture.name, *(f"{own[system]['score']:.3f}" if system in own else "-" for system in systems)]
        for picture, own in results.items()
    ]
    return markdown(["Score", *map(str, systems)], rows)


def _means(systems: Systems, results: dict[Path, dict[Path, Figures]]) -> str:
    """Over the pictures that every system has a scene for: otherwise leaving out the hard ones would pay."""
    shared = [own for own in results.values() if len(own) == len(systems)]
    rows = [
        [
            str(system),
            *(interval([own[system][name] for own in shared], digits) for name, (_, digits) in COLUMNS.items()),
            str(sum(system not in own for own in results.values())),
        ]
        for system in systems
    ]
    return markdown([f"System, on {len(shared)} shared", *(title for title, _ in COLUMNS.values()), "Missing"], rows)
