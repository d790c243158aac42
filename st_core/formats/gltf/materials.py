"""glTF's materials, textures and images, in both directions."""

import re
from functools import cache
from typing import Any

from ...geometry.materials import BASE, METAL_ROUGH, OCCLUSION, REPEAT, SLOTS, Bitmap, Material, Texture
from ..textures import checked_bitmap
from .document import Builder, Document, Json

TRANSFORM, WEBP, SPECULAR_GLOSSINESS = (
    "KHR_texture_transform",
    "EXT_texture_webp",
    "KHR_materials_pbrSpecularGlossiness",
)
# These hold only numbers and textures, so they can be passed on without being understood.
MATERIAL_EXTENSIONS = re.compile(
    r"KHR_materials_(anisotropy|clearcoat|diffuse_transmission|dispersion|emissive_strength|ior|iridescence"
    r"|pbrSpecularGlossiness|sheen|specular|transmission|unlit|volume|volume_scatter)|ADOBE_materials_\w+"
)
# Each of Material's fields: glTF's key, and its default.
PBR_FIELDS = {
    "colour": ("baseColorFactor", (1, 1, 1, 1)),
    "metallic": ("metallicFactor", 1),
    "roughness": ("roughnessFactor", 1),
}
OWN_FIELDS = {
    "name": ("name", None),
    "glow": ("emissiveFactor", (0, 0, 0)),
    "alpha_mode": ("alphaMode", "OPAQUE"),
    "alpha_cutoff": ("alphaCutoff", 0.5),
    "double_sided": ("doubleSided", False),
}


def _strength_key(slot: str) -> str:
    return "strength" if slot == OCCLUSION else "scale"


class MaterialReader:
    """Gives the same object for the same index, so that what the file shares stays shared."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.material, self._bitmap = cache(self._read_material), cache(self._read_bitmap)

    def _read_material(self, index: int | None) -> Material:
        entry = {} if index is None else self.document.item("materials", index)
        pbr = entry.get("pbrMetallicRoughness", {})
        extensions = {
            name: own for name, own in entry.get("extensions", {}).items() if MATERIAL_EXTENSIONS.fullmatch(name)
        }
        if (older := extensions.get(SPECULAR_GLOSSINESS)) is not None:  # which overrides what stands there
            diffuse = {BASE: older.get("diffuseTexture"), "baseColorFactor": older.get("diffuseFactor", (1, 1, 1, 1))}
            pbr = {"metallicFactor": 0, **pbr, **diffuse}
        values: Json = {
            field: tuple(value) if isinstance(value := holder.get(key, default), list) else value
            for holder, table in ((pbr, PBR_FIELDS), (entry, OWN_FIELDS))
            for field, (key, default) in table.items()
        }
        slots = {slot: pbr.get(slot) or entry.get(slot) for slot in SLOTS}
        slots |= {
            f"{name}/{key}": own[key] for name, own in extensions.items() for key in own if key.endswith("Texture")
        }
        textures = {slot: texture for slot, info in slots.items() if info and (texture := self._texture(info, slot))}
        numbers = {
            name: {key: value for key, value in own.items() if not isinstance(value, dict)}
            for name, own in extensions.items()
        }
        return Material(**values, textures=textures, extensions=numbers)

    def _texture(self, info: Json, slot: str) -> Texture | None:
        entry, transform = self.document.item("textures", info["index"]), info.get("extensions", {}).get(TRANSFORM, {})
        source = entry.get("extensions", {}).get(WEBP, entry).get("source")
        if source is None:
            return None
        sampler = self.document.item("samplers", entry["sampler"]) if "sampler" in entry else {}
        return Texture(
            self._bitmap(source),
            transform.get("texCoord", info.get("texCoord", 0)),
            tuple(transform.get("offset", Texture.offset)),
            transform.get("rotation", Texture.rotation),
            tuple(transform.get("scale", Texture.scale)),
            (sampler.get("wrapS", REPEAT), sampler.get("wrapT", REPEAT)),
            (sampler.get("magFilter"), sampler.get("minFilter")),
            info.get(_strength_key(slot), Texture.strength),
        )

    def _read_bitmap(self, index: int) -> Bitmap:
        entry, name = self.document.item("images", index), self.document.file.name
        data = self.document.linked(entry["uri"]) if "uri" in entry else bytes(self.document.view(entry["bufferView"]))
        return checked_bitmap(data, f"Image {index} of {name}")


class MaterialWriter:
    """Writes each material and each image once."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self._image = builder, cache(self._write_image)

    def material(self, material: Material, fallback_name: str) -> int:
        def stated(table: dict[str, tuple[str, Any]]) -> Json:
            return {
                key: value for field, (key, default) in table.items() if (value := getattr(material, field)) != default
            }

        pbr = {key: getattr(material, field) for field, (key, _) in PBR_FIELDS.items()}
        entry = {"name": fallback_name, **stated(OWN_FIELDS), "pbrMetallicRoughness": pbr}
        if material.alpha_mode != "MASK":
            entry.pop("alphaCutoff", None)
        for name, numbers in material.extensions.items():
            self.builder.once("extensionsUsed", name)
            entry.setdefault("extensions", {})[name] = dict(numbers)
        for slot, texture in material.textures.items():
            extension, _, key = slot.rpartition("/")
            holder = entry["extensions"][extension] if extension else pbr if key in (BASE, METAL_ROUGH) else entry
            holder[key] = self._texture(texture, slot)
        return self.builder.once("materials", entry)

    def _texture(self, texture: Texture, slot: str) -> Json:
        entry: Json = {"source": self._image(texture.bitmap)}
        if texture.bitmap.kind == "webp":
            entry = {"extensions": {WEBP: entry}}
            self.builder.once("extensionsUsed", WEBP)
            self.builder.once("extensionsRequired", WEBP)
        sampler = zip(("wrapS", "wrapT", "magFilter", "minFilter"), (*texture.wrap, *texture.filters), strict=True)
        if chosen := {key: value for key, value in sampler if value not in (None, REPEAT)}:
            entry["sampler"] = self.builder.once("samplers", chosen)
        info: Json = {"index": self.builder.once("textures", entry)}
        if texture.uv_set:
            info["texCoord"] = texture.uv_set
        if texture.strength != Texture.strength:
            info[_strength_key(slot)] = texture.strength
        moves = ("offset", "rotation", "scale")
        if transform := {key: getattr(texture, key) for key in moves if getattr(texture, key) != getattr(Texture, key)}:
            self.builder.once("extensionsUsed", TRANSFORM)
            info["extensions"] = {TRANSFORM: transform}
        return info

    def _write_image(self, bitmap: Bitmap) -> int:
        return self.builder.add(
            "images", {"bufferView": self.builder.view(bitmap.data), "mimeType": f"image/{bitmap.kind}"}
        )
