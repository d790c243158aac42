"""A part's paint as UsdPreviewSurface materials."""

from typing import Any

import numpy as np

from ..geometry.flattening import corner_colours, from_bottom
from ..geometry.materials import BASE, CLAMP, GLOW, METAL_ROUGH, MIRROR, NORMAL, OCCLUSION, REPEAT, Material, Texture
from ..geometry.paint import Paint
from .textures import TextureFiles

WRAPS = {REPEAT: "repeat", CLAMP: "clamp", MIRROR: "mirror"}


def bind_paint(mesh: Any, paint: Paint, files: TextureFiles) -> None:
    from pxr import Gf, UsdGeom, UsdShade, Vt

    groups, binding = list(paint.by_material()), UsdShade.MaterialBindingAPI.Apply(mesh.GetPrim())
    if len(groups) == 1 and paint.colours is None and BASE not in groups[0][0].textures:
        mesh.CreateDisplayColorAttr([Gf.Vec3f(*groups[0][0].colour[:3])])
    else:
        colours = Vt.Vec3fArray.FromNumpy(corner_colours(paint)[..., :3].reshape(-1, 3).astype(np.float32))
        mesh.CreateDisplayColorPrimvar(UsdGeom.Tokens.faceVarying).Set(colours)
    if any(material.double_sided for material, _ in groups):
        mesh.CreateDoubleSidedAttr(True)
    shading = _Shading(mesh, paint, files)
    if len(groups) == 1:
        binding.Bind(shading.material("material", *groups[0]))
        return
    for number, (material, faces) in enumerate(groups):
        subset = binding.CreateMaterialBindSubset(f"faces_{number}", Vt.IntArray.FromNumpy(faces.astype(np.int32)))
        UsdShade.MaterialBindingAPI.Apply(subset.GetPrim()).Bind(
            shading.material(f"material_{number}", material, faces)
        )


class _Shading:
    def __init__(self, mesh: Any, paint: Paint, files: TextureFiles) -> None:
        from pxr import Sdf

        self.mesh, self.paint, self.files, self.types = mesh, paint, files, Sdf.ValueTypeNames
        self._primvars: dict[object, str] = {}

    def material(self, name: str, material: Material, faces: Any) -> Any:
        from pxr import UsdShade

        types, colour = self.types, np.array(material.colour)
        result = UsdShade.Material.Define(self.mesh.GetPrim().GetStage(), self.mesh.GetPath().AppendChild(name))
        surface = self._shader(result, "surface", "UsdPreviewSurface")
        result.CreateSurfaceOutput().ConnectToSource(surface.ConnectableAPI(), "surface")
        if self.paint.colours is not None:  # USD cannot multiply a texture by them, so their mean stands in
            colour = colour * self.paint.colours[faces].mean(axis=(0, 1))
        bump, shade = (
            material.textures[slot].strength if slot in material.textures else 1 for slot in (NORMAL, OCCLUSION)
        )
        # For each slot: the inputs that it feeds, with their channels; then its texels' scale and bias.
        wiring: dict[str, tuple[dict[str, str], Any, Any]] = {
            BASE: ({"diffuseColor": "rgb"} | ({} if material.alpha_mode == "OPAQUE" else {"opacity": "a"}), colour, 0),
            METAL_ROUGH: ({"roughness": "g", "metallic": "b"}, (1, material.roughness, material.metallic, 1), 0),
            GLOW: ({"emissiveColor": "rgb"}, (*material.glow, 1), 0),
            NORMAL: ({"normal": "rgb"}, (2 * bump, 2 * bump, 2, 1), (-bump, -bump, -1, 0)),
            OCCLUSION: ({"occlusion": "r"}, shade, 1 - shade),
        }
        for slot, (inputs, scale, bias) in wiring.items():
            scale, bias = (tuple(np.broadcast_to(each, 4).astype(float).tolist()) for each in (scale, bias))
            texture = material.textures.get(slot)
            source = self._texture(result, slot, texture, scale, bias) if texture else None
            for key, channels in inputs.items() if source or slot not in (NORMAL, OCCLUSION) else ():
                is_triple = channels == "rgb"
                own = surface.CreateInput(
                    key, (types.Normal3f if slot == NORMAL else types.Color3f) if is_triple else types.Float
                )
                if source:
                    own.ConnectToSource(source.CreateOutput(channels, types.Float3 if is_triple else types.Float))
                else:
                    own.Set(scale[:3] if is_triple else scale["rgba".index(channels)])
        if self.paint.colours is not None and BASE not in material.textures:
            surface.GetInput("diffuseColor").ConnectToSource(self._reader(result, "displayColor", "float3"))
        if material.alpha_mode == "MASK":
            surface.CreateInput("opacityThreshold", types.Float).Set(material.alpha_cutoff)
        elif material.transmission and material.alpha_mode == "OPAQUE":
            surface.CreateInput("opacity", types.Float).Set(1.0 - material.transmission)
        return result

    def _texture(
        self, material: Any, slot: str, texture: Texture, scale: tuple[float, ...], bias: tuple[float, ...]
    ) -> Any:
        shader, types = self._shader(material, slot, "UsdUVTexture"), self.types
        shader.CreateInput("file", types.Asset).Set("./" + self.files.name(texture.bitmap.as_kind("png", "jpeg")))
        shader.CreateInput("st", types.Float2).ConnectToSource(self._reader(material, self._primvar(texture), "float2"))
        shader.CreateInput("sourceColorSpace", types.Token).Set("sRGB" if slot in (BASE, GLOW) else "raw")
        for key, mode in zip(("wrapS", "wrapT"), texture.wrap, strict=True):
            shader.CreateInput(key, types.Token).Set(WRAPS.get(mode, "repeat"))
        shader.CreateInput("scale", types.Float4).Set(scale)
        shader.CreateInput("bias", types.Float4).Set(bias)
        return shader

    def _primvar(self, texture: Texture) -> str:
        """UVs with the texture's transform worked in, since few programs read USD's own."""
        from pxr import UsdGeom, Vt

        if (key := (texture.uv_set, texture.offset, texture.rotation, texture.scale)) not in self._primvars:
            name = self._primvars[key] = f"st{len(self._primvars) or ''}"
            uv = from_bottom(texture.coordinates(self.paint.uvs[texture.uv_set])).reshape(-1, 2).astype(np.float32)
            primvar = UsdGeom.PrimvarsAPI(self.mesh).CreatePrimvar(name, self.types.TexCoord2fArray, "faceVarying")
            primvar.Set(Vt.Vec2fArray.FromNumpy(uv))
        return self._primvars[key]

    def _reader(self, material: Any, primvar: str, kind: str) -> Any:
        reader = self._shader(material, primvar, f"UsdPrimvarReader_{kind}")
        reader.CreateInput("varname", self.types.String).Set(primvar)
        return reader.CreateOutput("result", self.types.Find(kind))

    @staticmethod
    def _shader(material: Any, name: str, kind: str) -> Any:
        from pxr import UsdShade

        shader = UsdShade.Shader.Define(material.GetPrim().GetStage(), material.GetPath().AppendChild(name))
        shader.CreateIdAttr(kind)
        return shader
