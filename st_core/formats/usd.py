"""USD with physics: the ground is a static collider, and every other part a rigid body."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import optional_module
from ..geometry.part import Part, linear_colour
from ..physics.convex import is_convex
from ..scene import Scene
from .glb import ROUGHNESS
from .naming import ascii_identifiers


def require_usd() -> None:
    optional_module("pxr.Usd", "usd-core", "USD export")


def write_usd(scene: Scene, path: Path) -> None:
    require_usd()
    from pxr import Usd, UsdGeom, UsdPhysics, UsdShade

    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/Scene").GetPrim())
    UsdPhysics.Scene.Define(stage, "/Physics")
    ground = scene.ground
    for part, identifier in zip(scene.parts, ascii_identifiers(part.name for part in scene.parts), strict=True):
        prim = _mesh(stage, f"/Scene/{identifier}", part)
        prim.SetDisplayName(part.name)
        UsdShade.MaterialBindingAPI.Apply(prim).Bind(_material(stage, f"/Scene/{identifier}/material", part))
        UsdPhysics.CollisionAPI.Apply(prim)
        approximation = "none"
        if part is not ground:
            UsdPhysics.RigidBodyAPI.Apply(prim)
            approximation = "convexHull" if is_convex(part) else "convexDecomposition"
        UsdPhysics.MeshCollisionAPI.Apply(prim).CreateApproximationAttr(approximation)
    if not stage.GetRootLayer().Export(str(path)):
        raise OSError(f"USD could not write {path}")


def _mesh(stage: Any, path: str, part: Part) -> Any:
    from pxr import Gf, UsdGeom, Vt

    mesh = UsdGeom.Mesh.Define(stage, path)
    mesh.AddTranslateOp().Set(Gf.Vec3d(*part.pivot))
    mesh.CreatePointsAttr(Vt.Vec3fArray.FromNumpy((part.vertices - part.pivot).astype(np.float32)))
    mesh.CreateExtentAttr(Vt.Vec3fArray.FromNumpy((part.bounds - part.pivot).astype(np.float32)))
    mesh.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(part.vertex_normals.astype(np.float32)))
    mesh.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(part.faces), 3, np.int32)))
    mesh.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(part.faces.ravel().copy()))
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    mesh.CreateDisplayColorAttr([Gf.Vec3f(*linear_colour(part.colour))])
    return mesh.GetPrim()


def _material(stage: Any, path: str, part: Part) -> Any:
    from pxr import Gf, Sdf, UsdShade

    material, shader = UsdShade.Material.Define(stage, path), UsdShade.Shader.Define(stage, f"{path}/surface")
    shader.CreateIdAttr("UsdPreviewSurface")
    shader.CreateInput("diffuseColor", Sdf.ValueTypeNames.Color3f).Set(Gf.Vec3f(*linear_colour(part.colour)))
    shader.CreateInput("roughness", Sdf.ValueTypeNames.Float).Set(ROUGHNESS)
    material.CreateSurfaceOutput().ConnectToSource(shader.ConnectableAPI(), "surface")
    return material
