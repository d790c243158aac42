"""Giving parts one flat colour in place of their paint."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from .colours import Colour
from .materials import Material
from .part import Part
from .shape import Shape


def in_flat_colours(parts: Sequence[Part], colours: Sequence[Colour], double_sided: Sequence[bool]) -> list[Part]:
    """A shared shape stays shared. A double-sided one needs a material, and so is copied for each colour."""
    bare = cache(_bare)

    @cache
    def two_sided(shape: Shape, colour: Colour) -> Shape:
        material = replace(Material.plain(colour), double_sided=True)
        return replace(shape, paint=replace(bare(shape).paint_or(colour), materials=(material,)))

    return [
        part.changed(shape=two_sided(part.shape, colour) if is_double else bare(part.shape), colour=colour)
        for part, colour, is_double in zip(parts, colours, double_sided, strict=True)
    ]


def _bare(shape: Shape) -> Shape:
    """Without its colours. An artist's normals and UVs stay."""
    paint = shape.paint
    if paint is None or not (paint.uvs or paint.normals is not None):
        return shape if paint is None else replace(shape, paint=None)
    unpainted = replace(paint, materials=(), face_materials=0 * paint.face_materials, colours=None, tangents=None)
    return replace(shape, paint=unpainted)
