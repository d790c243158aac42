"""A 3D file to be read, on disk or in memory."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from ..errors import SceneError
from ..limits import MAX_LOADED_FACES, MAX_LOADED_PARTS


@dataclass(frozen=True)
class ModelFile:
    data: bytes = field(repr=False)
    kind: str  # its suffix, in lower case and without the dot
    name: str  # for messages
    folder: Path | None = None  # where the files that it refers to are

    @classmethod
    def at(cls, path: Path) -> "ModelFile":
        return cls(_read(path), path.suffix[1:].lower(), str(path), path.parent)

    def companion(self, reference: str) -> bytes:
        """Only from its own folder or below: a model must not pull a user's other files into what they publish."""
        relative = PureWindowsPath(reference)  # which knows both kinds of slash
        if self.folder is None or relative.anchor or ".." in relative.parts or ":" in reference:
            raise SceneError(
                f"{self.name} needs {reference[:200]!r}, which is not in its folder. Export it as one GLB."
            )
        return _read(self.folder.joinpath(*relative.parts))

    def check_size(self, parts: int, faces: int) -> None:
        for count, limit, things in ((parts, MAX_LOADED_PARTS, "meshes"), (faces, MAX_LOADED_FACES, "faces")):
            if count > limit:
                raise SceneError(
                    f"{self.name} places {count:,} {things}, and the limit is {limit:,}. Export less of it."
                )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SceneError(f"{path} cannot be read: {error.strerror}.") from error
