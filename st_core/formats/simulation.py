"""What the simulators' formats share. Each thing is worked out once, and only if a format asks for it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import SceneError
from ..geometry.arrays import Floats
from ..geometry.colours import to_srgb
from ..geometry.flattening import corner_texture, single_texture
from ..geometry.materials import BASE
from ..geometry.part import Part
from ..geometry.shape import Shape
from ..geometry.simplification import simplify
from ..physics.kinds import Survey, survey
from ..physics.world import Body, World, build_world
from ..settings import Exporting, Simplifying
from .contents import Contents
from .meshes import ObjText
from .naming import ascii_identifiers
from .textures import TextureFiles

Progress = Callable[[int, int], None]

TO_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
PLANE = "ground_plane"
FEWEST_VISUAL_FACES = 100  # a part, on average, however many there are


@dataclass(frozen=True, eq=False)
class Link:
    """A body in a format's axes. All but `position` is relative to its pivot."""

    body: Body
    identifier: str
    visual: Part
    axes: Floats  # [4, 4]: from the scene's

    @property
    def position(self) -> Floats:
        return self.axes[:3, :3] @ self.body.position

    @property
    def centre(self) -> Floats:
        return self.axes[:3, :3] @ self.body.centre

    @property
    def inertia(self) -> Floats:
        return self.axes[:3, :3] @ self.body.inertia @ self.axes[:3, :3].T

    @property
    def principal_inertia(self) -> tuple[Floats, Floats]:
        """The three moments, and their axes as a quaternion with w first."""
        moments, axes = np.linalg.eigh(self.inertia)
        return moments, np.roll(Rotation.from_matrix(axes * np.sign(np.linalg.det(axes))).as_quat(), 1)

    @property
    def hulls(self) -> list[Shape]:
        return [Shape(hull.vertices @ self.axes[:3, :3].T, hull.faces) for hull in self.body.hulls]


class Export:
    """A scene on its way into files."""

    def __init__(self, scene: Contents, settings: Exporting, progress: Progress | None = None) -> None:
        self.scene, self.settings, self.progress = scene, settings, progress

    def _report(self, done: int) -> None:
        """Each part takes three steps: its hulls, its seat and its visual mesh."""
        if self.progress:
            self.progress(done, 3 * len(self.scene.parts))

    @cached_property
    def survey(self) -> Survey:
        return survey(self.scene.parts)

    @cached_property
    def world(self) -> World:
        return build_world(self.scene.parts, self.survey, self.settings, self._report)

    @cached_property
    def identifiers(self) -> list[str]:
        """Simulators keep the name "world" for themselves."""
        return ascii_identifiers(["world", PLANE, *(part.name for part in self.scene.parts)])[2:]

    @cached_property
    def light_parts(self) -> Sequence[Part]:
        parts = self.scene.parts
        faces = max(self.settings.visual_faces, FEWEST_VISUAL_FACES * len(parts))
        try:
            return simplify(parts, Simplifying(faces), None, lambda done: self._report(int((2 + done) * len(parts))))[0]
        except SceneError:  # they would not stay whole, and a larger file does less harm
            return parts

    def links(self, axes: Floats = TO_Z_UP, is_light: bool = True) -> list[Link]:
        bodies, visuals = self.world.bodies, self.light_parts if is_light else self.scene.parts
        return [
            Link(body, identifier, visual.moved(-body.part.pivot).transformed(axes), axes)
            for body, identifier, visual in zip(bodies, self.identifiers, visuals, strict=True)
        ]

    def physics(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """For the manifest: the scene's physics, and each part's."""
        whole = {"plane": self.world.plane, "checks": self.world.checks()}
        return whole, [
            {
                "static": body.is_static,
                "static_because": body.static_because,
                "mass": body.mass,
                "friction": body.friction,
                "hulls": len(body.hulls),
                "lift": body.lift,
                "position_z_up": (TO_Z_UP[:3, :3] @ body.position).tolist(),
            }
            for body in self.world.bodies
        ]


class Look(NamedTuple):
    """One colour and at most one texture, which is all that simulators know of a mesh."""

    obj: str  # the mesh, as text
    rgba: list[float]  # sRGB
    texture: str | None  # its file

    @classmethod
    def of(cls, part: Part, textures: TextureFiles) -> "Look":
        if len(part.vertices) < 4:  # which MuJoCo refuses
            part = Part.joined([part, part])
        paint = part.look
        materials = [material for material, _ in paint.by_material()]
        is_textured = any(BASE in material.textures for material in materials)
        if not is_textured and len(materials) == 1 and paint.colours is None:
            *colour, alpha = to_srgb(materials[0].colour)
            return cls(
                ObjText().of(part.posed, None), [*colour, alpha if materials[0].alpha_mode == "BLEND" else 1], None
            )
        bitmap, uv = single_texture(paint) if is_textured or paint.colours is None else corner_texture(paint)
        # Vertex colours cannot be multiplied with a texture, so their mean stands in.
        tint = paint.colours.mean(axis=(0, 1))[:3] if is_textured and paint.colours is not None else np.ones(3)
        return cls(ObjText().of(part.posed, uv), [*to_srgb(tint), 1], textures.name(bitmap.as_kind("png")))


def write_xml(root: ElementTree.Element, path: Path) -> None:
    ElementTree.indent(root)
    path.write_bytes(ElementTree.tostring(root, encoding="utf-8"))


def numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.8g}" for value in values)
