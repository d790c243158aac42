"""USD with physics: the ground is a static collider, and every other part a rigid body."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import optional_module
from ..geometry.part import Part
from ..physics.convex import is_convex
from .contents import Contents
from .naming import ascii_identifiers, companion_stem
from .textures import TextureFiles
from .usd_materials import bind_paint


def require_usd() -> None:
    optional_module("pxr.Usd", "usd-core", "USD export")


def write_usd(scene: Contents, path: Path) -> None:
    require_usd()
    from pxr import Usd, UsdGeom, UsdPhysics

    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/Scene").GetPrim())
    UsdPhysics.Scene.Define(stage, "/Physics")
    ground, textures = (
        scene.ground,
        TextureFiles(path.parent, f"{companion_stem(path.stem)}_{path.suffix[1:]}_textures/"),
    )
    for part, identifier in zip(scene.parts, ascii_identifiers(part.name for part in scene.parts), strict=True):
        mesh = _mesh(stage, f"/Scene/{identifier}", part)
        bind_paint(mesh, part.look, textures)
        prim = mesh.GetPrim()
        prim.SetDisplayName(part.name)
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
    normals = part.posed.corner_normals.reshape(-1, 3)
    mesh.SetNormalsInterpolation(UsdGeom.Tokens.faceVarying)
    mesh.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(normals.astype(np.float32)))
    mesh.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(part.faces), 3, np.int32)))
    mesh.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(part.faces.ravel().copy()))
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    return mesh
