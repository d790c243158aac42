"""The latent that a scene was decoded from, and where each part that it made has gone since."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..geometry.arrays import Floats, frozen
from ..geometry.part import IDENTITY

LATENT_FILE, PREPARED_PICTURE = "latent.safetensors", "picture.png"


@dataclass(frozen=True, eq=False)
class Latent:
    """The box is where parts lie as they are decoded: [-1, 1]^3, with glTF's axes."""

    tokens: Floats = field(repr=False)  # float32 [2K, 64]
    moves: Mapping[str, Floats]  # for each part that it made, by name: [4, 4], how that alone has moved, in the box
    frame: Floats = field(default_factory=lambda: IDENTITY)  # [4, 4]: from the box to the scene
    picture: bytes | None = field(default=None, repr=False)  # the prepared picture's PNG, if its folder had it

    def __post_init__(self) -> None:
        vars(self).update(tokens=frozen(self.tokens, np.float32))

    @classmethod
    def of(cls, tokens: Floats, names: Iterable[str]) -> "Latent":
        return cls(tokens, dict.fromkeys(names, IDENTITY))

    def place(self, name: str) -> Floats:
        """[4, 4]: from where that part was decoded to where it is."""
        return self.frame @ self.moves[name]

    def transformed(self, matrix: Floats, names: Iterable[str] | None = None) -> "Latent":
        """After the whole scene, or only those parts, went through `matrix`."""
        if names is None:
            return replace(self, frame=matrix @ self.frame)
        moved = {name: np.linalg.solve(self.frame, matrix @ self.place(name)) for name in names if name in self.moves}
        return replace(self, moves={**self.moves, **moved})

    def inherited(self, origins: Mapping[str, Iterable[str]]) -> "Latent":
        """For new parts, given the old ones that each came of. It made a part if it made all those, in one place."""
        moves = {}
        for name, olds in origins.items():
            own = [self.moves.get(old, np.full((4, 4), np.nan)) for old in olds]
            if own and all(np.allclose(move, own[0], atol=1e-6) for move in own):
                moves[name] = own[0]
        return replace(self, moves=moves)

    def files(self) -> dict[str, bytes]:
        """For the scene's folder, by name."""
        pictures = {PREPARED_PICTURE: self.picture} if self.picture else {}
        return {LATENT_FILE: safetensors.numpy.save({"tokens": self.tokens})} | pictures

    def to_json(self) -> dict[str, Any]:
        return {
            "files": {name: _digest(data) for name, data in self.files().items()},
            "frame": self.frame.tolist(),
            "parts": {name: None if move is IDENTITY else move.tolist() for name, move in self.moves.items()},
        }

    @classmethod
    def read(cls, entry: Mapping[str, Any], folder: Path) -> "Latent | None":
        """None unless its very file is in the folder. Any other file of that name is not the scene's."""

        def own(name: str) -> bytes | None:
            with suppress(OSError):  # missing, locked or not synced yet: the scene opens all the same
                if name in entry["files"] and _digest(data := (folder / name).read_bytes()) == entry["files"][name]:
                    return data
            return None

        if (stored := own(LATENT_FILE)) is None:
            return None
        moves = {name: IDENTITY if move is None else _matrix(move) for name, move in entry["parts"].items()}
        return cls(safetensors.numpy.load(stored)["tokens"], moves, _matrix(entry["frame"]), own(PREPARED_PICTURE))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _matrix(rows: Any) -> Floats:
    return np.array(rows, float).reshape(4, 4)
