"""USD with physics: an Xform for each part, which holds its mesh and its hulls."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import optional_module
from ..geometry.part import IDENTITY
from ..geometry.shape import Shape
from .cameras import add_usd_camera
from .naming import companion_stem
from .simulation import PLANE, TO_Z_UP, Export, Link
from .textures import TextureFiles
from .usd_materials import bind_paint


def require_usd() -> None:
    optional_module("pxr.Usd", "usd-core", "USD export")


def write_usd(export: Export, path: Path) -> None:
    require_usd()
    from pxr import Gf, Usd, UsdGeom, UsdPhysics

    up, axes = ("Z", TO_Z_UP) if export.settings.z_up else ("Y", IDENTITY)
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, up)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    UsdPhysics.SetStageKilogramsPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/Scene").GetPrim())
    UsdPhysics.Scene.Define(stage, "/Physics")
    textures = TextureFiles(path.parent, f"{companion_stem(path.stem)}_{path.suffix[1:]}_textures/")
    for link in export.links(axes, is_light=False):
        _add_body(stage, link, textures)
    if (height := export.world.plane) is not None:
        holder = UsdGeom.Xform.Define(stage, f"/Scene/{PLANE}")
        holder.AddTranslateOp().Set(Gf.Vec3d(*axes[:3, 1] * height))
        plane = UsdGeom.Plane.Define(stage, holder.GetPath().AppendChild("plane"))
        plane.CreateAxisAttr(up)
        _make_collider(plane, _friction(holder.GetPrim(), export.world.friction))
    add_usd_camera(stage.GetDefaultPrim(), export.scene, axes)
    if not stage.GetRootLayer().Export(str(path)):
        raise OSError(f"USD could not write {path}")


def _add_body(stage: Any, link: Link, textures: TextureFiles) -> None:
    from pxr import Gf, UsdGeom, UsdPhysics, Vt

    xform = UsdGeom.Xform.Define(stage, f"/Scene/{link.identifier}")
    xform.AddTranslateOp().Set(Gf.Vec3d(*link.position))
    prim, shape = xform.GetPrim(), link.visual.posed
    prim.SetDisplayName(link.body.part.name)
    if not link.body.is_static:
        UsdPhysics.RigidBodyAPI.Apply(prim)
    mass, (moments, axes) = UsdPhysics.MassAPI.Apply(prim), link.principal_inertia
    mass.CreateMassAttr(link.body.mass)
    mass.CreateCenterOfMassAttr(Gf.Vec3f(*link.centre))
    mass.CreateDiagonalInertiaAttr(Gf.Vec3f(*moments))
    mass.CreatePrincipalAxesAttr(Gf.Quatf(*axes))

    visual = _mesh(prim, "mesh", shape)
    visual.SetNormalsInterpolation(UsdGeom.Tokens.faceVarying)
    visual.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(shape.corner_normals.reshape(-1, 3).astype(np.float32)))
    bind_paint(visual, link.visual.look, textures)
    friction = _friction(prim, link.body.friction)
    for index, hull in enumerate(link.hulls):
        collider = _mesh(prim, f"hull{index}", hull)
        _make_collider(collider, friction)
        UsdPhysics.MeshCollisionAPI.Apply(collider.GetPrim()).CreateApproximationAttr("convexHull")


def _friction(parent: Any, friction: float) -> Any:
    from pxr import UsdPhysics, UsdShade

    material = UsdShade.Material.Define(parent.GetStage(), parent.GetPath().AppendChild("friction"))
    physics = UsdPhysics.MaterialAPI.Apply(material.GetPrim())
    physics.CreateStaticFrictionAttr(friction)
    physics.CreateDynamicFrictionAttr(friction)
    return material


def _make_collider(geometry: Any, friction: Any) -> None:
    from pxr import UsdGeom, UsdPhysics, UsdShade

    geometry.CreatePurposeAttr(UsdGeom.Tokens.guide)  # which renderers leave out
    UsdPhysics.CollisionAPI.Apply(geometry.GetPrim())
    UsdShade.MaterialBindingAPI.Apply(geometry.GetPrim()).Bind(friction, materialPurpose="physics")


def _mesh(parent: Any, name: str, shape: Shape) -> Any:
    from pxr import UsdGeom, Vt

    mesh = UsdGeom.Mesh.Define(parent.GetStage(), parent.GetPath().AppendChild(name))
    mesh.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(shape.vertices.astype(np.float32)))
    mesh.CreateExtentAttr(Vt.Vec3fArray.FromNumpy(shape.bounds.astype(np.float32)))
    mesh.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(shape.faces), 3, np.int32)))
    mesh.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(shape.faces.ravel().copy()))
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    return mesh
