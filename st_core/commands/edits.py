"""The steps of `edit`, in their order."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from ..dressing import Namer
from ..errors import SceneError
from ..formats.naming import part_names
from ..formats.source import ModelFile
from ..geometry.labels import Labels
from ..image.reading import read_mask
from ..scene import Scene
from ..selection import split_names
from ..settings import Plane, Replacing, Tidying
from .arguments import given


class Edits:
    """Indices and kinds count in the saved scene, whatever has happened since. Any member stands for a merged part."""

    def __init__(self, saved: Scene, args: Namespace, namer: Namer | None = None) -> None:
        self.saved, self.scene, self.args, self.namer = saved, saved, args, namer
        self.tidying = args.tidy or bool(given(args, Tidying.specs()))
        self.now_called: dict[str, str | None] = {part.name: part.name for part in saved.parts}

    def names(self, *texts: str) -> list[str]:
        """What the selected parts are called by now. Floaters that tidying has dropped are passed over."""
        keys = (key for text in texts for key in split_names(text))
        meant = (name for key in keys for name in self._meant_by(key))
        return [name for old in meant if (name := self.now_called[old])]

    def name(self, key: str) -> str:
        """For an edit of one part, whose name may then hold a comma."""
        names = [name for old in self._meant_by(key) if (name := self.now_called[old])]
        if len(set(names)) != 1:
            raise SceneError(f"{key!r} must be one part, but by now it is {len(names)}.")
        return names[0]

    def _meant_by(self, key: str) -> list[str]:
        return [key] if key in self.now_called else [part.name for part in self.saved.select(key)]

    def _follow(self, changes: dict[str, str | None]) -> None:
        self.now_called = {old: now and changes.get(now, now) for old, now in self.now_called.items()}

    def applied(self) -> Scene:
        args = self.args
        for key, file in args.replace:
            mesh = ModelFile.at(Path(file))
            names = [key] if key in self.now_called else self.names(key)  # one name may hold a comma
            self.scene = self.scene.with_mesh(names, mesh, **given(args, Replacing.specs()))
        if self.tidying:
            self._tidy()
        if args.keep:
            self.scene = self.scene.keep(*self.names(*args.keep))
        self.scene = self.scene.drop(*self.names(*args.drop))
        for members in map(self.names, args.merge):
            self.scene = self.scene.merge(*members)
            self._follow(dict.fromkeys(members, members[0]))
        self._split()
        self._change()
        self._label()
        self._rename()
        return self.scene.separated() if args.separate else self.scene

    def _tidy(self) -> None:
        self.scene = self.scene.tidied(**given(self.args, Tidying.specs()))
        gone: dict[str, str | None] = dict.fromkeys(self.now_called.keys() - {part.name for part in self.scene.parts})
        self._follow(gone | {name: names[0] for names in self.scene.settings["tidying"]["merged"] for name in names})

    def _split(self) -> None:
        def take(scene: Scene) -> None:
            """New pieces can be named in the edits that follow."""
            self.now_called |= {part.name: part.name for part in scene.parts[len(self.scene.parts) :]}
            self.scene = scene

        for name in (name for text in self.args.split for name in self.names(text)):
            take(self.scene.split(name))
        for key, axis, position, turn in self.args.split_plane:
            take(self.scene.split(self.name(key), Plane(axis, _number(position), _number(turn))))
        for key, *files in self.args.split_masks:
            take(self.scene.split(self.name(key), masks=[read_mask(Path(file)) for file in files]))

    def _change(self) -> None:
        for setting in ("scale", "roll", "pitch", "turn"):
            for text, value in getattr(self.args, setting):
                self.scene = self.scene.moved(*self.names(text), **{setting: _number(value)})
        for text, *offset in self.args.move:
            self.scene = self.scene.moved(*self.names(text), **dict(zip("xyz", map(_number, offset), strict=True)))
        for text, colour in self.args.recolour:
            self.scene = self.scene.recoloured(*self.names(text), colour=colour)

    def _label(self) -> None:
        def label(text: str, **labels: object) -> None:
            self.scene = self.scene.labelled(*self.names(text), **labels)

        for text in self.args.automatic:
            label(text, **asdict(Labels()))
        for text, kind in self.args.kind:
            label(text, kind=kind)
        for setting in ("density", "mass", "friction"):
            for text, value in getattr(self.args, setting):
                label(text, **{setting: _number(value)})
        for texts, static in ((self.args.static, True), (self.args.free, False)):
            for text in texts:
                label(text, static=static)

    def _rename(self) -> None:
        typed = {self.name(key): name for key, name in self.args.rename}
        self.scene = self.scene.rename(dict(typed.items()))
        self._follow({**typed})
        if self.namer:
            self._name(self.namer, list(typed.values()))

    def _name(self, namer: Namer, typed: list[str]) -> None:
        """The names that were typed stay, and a noun that one of them has taken is numbered."""
        pairs = zip(self.scene.parts, namer(self.scene).parts, strict=True)
        nouns = {old.name: new.name for old, new in pairs if old.name not in typed}
        free = list(zip(nouns, part_names([*typed, *nouns.values()])[len(typed) :], strict=True))
        self.scene = self.scene.rename(dict(free)).noting(naming=namer.settings.values())
        self._follow(dict(free))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise SceneError(f"{text!r} is not a number.") from error
