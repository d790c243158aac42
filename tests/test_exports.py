import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from checks import assert_solid, assert_valid_glb, manifest, rebuilt_from_files
from foreign import glb_tree
from pxr import Usd, UsdGeom, UsdPhysics
from scipy.spatial import KDTree
from shapes import sphere, textured, yard
from test_simulators import load_mjcf

import st_core as st
from st_core.formats import files
from st_core.settings import Exporting

PER_PART = ["glb", "obj", "ply", "stl"]
AWKWARD_NAMES = ['../../<b>"é" & 椅子</b>', "world", "CON", "con\\"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    scene = yard().placed(4)
    return scene, scene.export(tmp_path_factory.mktemp("exports") / "my scène", [*PER_PART, "usd", "mjcf", "preview"])


def test_glb_has_a_named_node_a_pivot_and_a_plain_material_for_each_part(exported):
    scene, folder = exported
    for path in folder.rglob("*.glb"):
        assert_valid_glb(path)
    tree = glb_tree(folder / "scene.glb")
    for part, node in zip(scene.parts, tree["nodes"], strict=True):
        (primitive,) = tree["meshes"][node["mesh"]]["primitives"]
        material, positions = (
            tree["materials"][primitive["material"]],
            tree["accessors"][primitive["attributes"]["POSITION"]],
        )
        assert node["name"] == material["name"] == part.name
        assert material["pbrMetallicRoughness"]["metallicFactor"] == 0
        assert "NORMAL" in primitive["attributes"]
        assert positions["min"] == pytest.approx(part.size * [-0.5, 0, -0.5], abs=1e-6)
    assert len({str(material["pbrMetallicRoughness"]) for material in tree["materials"]}) == 4


@pytest.mark.parametrize("suffix", PER_PART)
def test_part_files_and_the_manifest_rebuild_the_scene(exported, suffix):
    scene, folder = exported
    for name, mesh in rebuilt_from_files(folder, suffix).items():
        assert_solid(trimesh.Trimesh(mesh.vertices, mesh.faces))
        assert KDTree(mesh.vertices).query(scene.part(name).vertices)[0].max() <= 1e-5
        assert mesh.volume == pytest.approx(scene.part(name).volume, rel=1e-4)


def test_the_manifest(exported):
    scene, folder = exported
    record = manifest(folder)
    assert (record["format_version"], record["units"], record["axes"]["up"]) == (1, "metres", "+Y")
    assert all((folder / file).exists() for file in record["files"].values())
    crate = record["parts"][1]
    assert {key: crate[key] for key in ("name", "source_volume", "file", "faces", "rests_on")} == {
        "name": "crate",
        "source_volume": 1,
        "file": "parts/crate.glb",
        "faces": 12,
        "rests_on": ["ground"],
    }
    assert crate["volume"] == pytest.approx(0.5 * 0.4 * 0.3 * (4 / 1.8) ** 3)
    assert crate["bounds"] == scene.part("crate").bounds.tolist()


@pytest.mark.parametrize("suffix", PER_PART)
def test_a_whole_scene_is_4_metres_with_its_floor_at_0(tmp_path, suffix):
    bounds = trimesh.load_scene(yard().placed(4).save(tmp_path / f"scene.{suffix}")).bounds
    thickness = 0.1 * 4 / 1.8
    assert [bounds[0, 1], np.ptp(bounds, axis=0).max()] == pytest.approx([-thickness, 4], abs=1e-5)


def test_usd_has_a_static_ground_and_rigid_props(exported):
    scene, folder = exported
    stage = Usd.Stage.Open(str(folder / "scene.usdc"))
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Y", 1)
    prims = stage.GetDefaultPrim().GetChildren()
    assert [prim.HasAPI(UsdPhysics.RigidBodyAPI) for prim in prims] == [False, True, True, False]
    for part, prim in zip(scene.parts, prims, strict=True):
        assert prim.GetChild("hull0").HasAPI(UsdPhysics.CollisionAPI)
        mesh = UsdGeom.Mesh(prim.GetChild("mesh"))
        offset = np.array(mesh.ComputeLocalToWorldTransform(0).ExtractTranslation())
        np.testing.assert_allclose(np.array(mesh.GetPointsAttr().Get()) + offset, part.vertices, atol=1e-5)


def test_names_stay_text_in_every_format(tmp_path):
    scene = yard().rename(dict(enumerate(AWKWARD_NAMES)))
    folder = scene.export(tmp_path / "deep" / "scene", [*PER_PART, "usd", "mjcf", "urdf"])
    assert all(folder in path.parents for path in tmp_path.rglob("*") if path.is_file())
    assert {path.stem for path in (folder / "parts").iterdir()} == {"b_é_椅子_b", "world", "CON_", "con__2"}
    assert_valid_glb(folder / "scene.glb")
    assert [part.name for part in st.load_scene(folder / "scene.glb").parts] == AWKWARD_NAMES
    assert list(rebuilt_from_files(folder, "obj")) == AWKWARD_NAMES
    stage = Usd.Stage.Open(str(folder / "scene.usdc"))
    assert [prim.GetDisplayName() for prim in stage.GetDefaultPrim().GetChildren()] == AWKWARD_NAMES
    model, _ = load_mjcf(folder / "scene.xml")
    assert [model.body(index).name for index in range(1, 5)] == [AWKWARD_NAMES[0], "world_2", "CON", "con\\"]


def test_a_textured_part_comes_back_with_its_name_pose_uvs_and_texture(tmp_path):
    painted = textured(yard().part("crate").mesh)
    folder = yard().with_mesh("crate", painted).export(tmp_path / "scene", ["obj", "ply"])
    assert_valid_glb(folder / "scene.glb")
    texture = np.asarray(painted.visual.material.baseColorTexture)
    crate = st.load_scene(folder / "scene.glb").part("crate")
    np.testing.assert_allclose(crate.bounds, yard().part("crate").bounds, atol=1e-6)
    np.testing.assert_allclose(crate.mesh.visual.uv[crate.mesh.faces], painted.visual.uv.reshape(-1, 3, 2), atol=1e-6)
    np.testing.assert_array_equal(crate.mesh.visual.material.baseColorTexture, texture)
    np.testing.assert_array_equal(rebuilt_from_files(folder, "obj")["crate"].visual.material.image, texture)


def test_vertex_colours_survive_a_round_trip(tmp_path):
    painted = yard().part("ball").mesh
    painted.visual.vertex_colors = np.random.default_rng(0).integers(0, 256, (len(painted.vertices), 4), dtype=np.uint8)
    path = yard().with_mesh("ball", painted).save(tmp_path / "scene.glb")
    assert_valid_glb(path)
    np.testing.assert_array_equal(
        st.load_scene(path).part("ball").mesh.visual.vertex_colors, painted.visual.vertex_colors
    )


def test_a_glb_from_another_tool_is_welded_and_placed(tmp_path):
    flat_shaded = sphere((0, 0, 0), 1)
    flat_shaded.unmerge_vertices()
    foreign = trimesh.Scene()
    foreign.graph.update("group", matrix=np.diag([-2.0, 2, 2, 1]))
    foreign.add_geometry(
        flat_shaded, "Sphere", parent_node_name="group", transform=trimesh.transformations.translation_matrix((1, 0, 0))
    )
    foreign.export(tmp_path / "foreign.glb")
    (part,) = st.load_scene(tmp_path / "foreign.glb").parts
    assert_solid(part.mesh)
    assert (part.name, part.pivot.tolist()) == ("Sphere", pytest.approx([-2, -2, 0]))


def with_material(mesh, colour):
    """As Blender exports an untextured object: with UVs all the same."""
    material = trimesh.visual.material.PBRMaterial(baseColorFactor=colour)
    mesh.visual = trimesh.visual.TextureVisuals(np.zeros((len(mesh.vertices), 2)), material)
    return mesh


def test_bare_uvs_are_kept_with_the_colour_but_do_not_stop_an_edit(tmp_path):
    boxes = {"floor": ((2, 0.2, 2), (0, 0, 255, 255)), "cube": ((0.5, 0.1, 0.5), (255, 0, 0, 255))}
    meshes = {name: with_material(trimesh.creation.box(size), colour) for name, (size, colour) in boxes.items()}
    meshes["cube"].apply_translation((0, 0.1, 0))
    trimesh.Scene(meshes).export(tmp_path / "foreign.glb")
    path = st.load_scene(tmp_path / "foreign.glb").separated().save(tmp_path / "scene.glb")
    assert_valid_glb(path)
    floor, cube = map(st.load_scene(path).part, boxes)
    assert (floor.colour, cube.colour, floor.mesh.visual.uv.shape) == ((0, 0, 255), (255, 0, 0), (8, 2))
    assert cube.bounds[0, 1] == pytest.approx(0.1)


def test_an_object_with_two_materials_is_one_part(tmp_path):
    def as_one_object(tree):
        tree["meshes"] = [{"primitives": [mesh["primitives"][0] for mesh in tree["meshes"]]}]
        tree["nodes"], tree["scenes"] = [{"name": "sofa", "mesh": 0, "translation": [0, 2, 0]}], [{"nodes": [0]}]

    halves = trimesh.creation.box().submesh([range(6), range(6, 12)], repair=False)
    coloured = [with_material(*pair) for pair in zip(halves, [(255, 0, 0, 255), (0, 0, 255, 255)], strict=True)]
    trimesh.Scene(coloured).export(tmp_path / "sofa.glb", tree_postprocessor=as_one_object)
    (sofa,) = st.load_scene(tmp_path / "sofa.glb").parts
    assert (sofa.name, sofa.volume, sofa.pivot[1]) == ("sofa", pytest.approx(1), 1.5)
    assert_valid_glb(st.Scene((sofa,)).save(tmp_path / "again.glb"))
    assert {tuple(colour[:3]) for colour in sofa.mesh.visual.vertex_colors} == {(255, 0, 0), (0, 0, 255)}


def test_a_rename_that_windows_refuses_at_first_is_tried_again(tmp_path, monkeypatch):
    refusals, rename = [PermissionError("in use")] * 2, Path.rename

    def busy(self, target):
        if refusals:
            raise refusals.pop()
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", busy)
    assert manifest(yard().export(tmp_path / "scene", []))["ground"] == "ground"


@pytest.mark.parametrize("damage", [lambda data: data[:900], lambda data: b"<html>", lambda data: b""])
def test_a_damaged_glb_is_named(tmp_path, damage):
    path = yard().save(tmp_path / "scene.glb")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(st.SceneError, match=r"scene\.glb is not a GLB"):
        st.load_scene(path)


def test_a_later_format_is_refused(tmp_path):
    path = yard().save(tmp_path / "scene.glb")
    path.write_bytes(path.read_bytes().replace(b'"format_version":1', b'"format_version":9'))
    with pytest.raises(st.SceneError, match="later release"):
        st.load_scene(path)


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "a.glb").write_text("mine"), (tmp_path / "b.mtl").write_text("mine")
    for write in (
        lambda: yard().save(tmp_path / "a.glb"),
        lambda: yard().save(tmp_path / "b.obj"),
        lambda: yard().export(tmp_path),
    ):
        with pytest.raises(st.SceneError, match="never overwritten"):
            write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.glb": "mine", "b.mtl": "mine"}


def test_a_failed_export_leaves_nothing(tmp_path, monkeypatch):
    def disk_full(scene, path):
        raise OSError("No space left on device")

    monkeypatch.setitem(files.WRITERS, ".stl", disk_full)
    with pytest.raises(OSError, match="No space"):
        yard().export(tmp_path / "scene", PER_PART)
    assert not list(tmp_path.iterdir())


def test_an_absent_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pxr.Usd", None)
    with pytest.raises(st.SceneError, match="pip install usd-core"):
        yard().save(tmp_path / "a.usda")


def test_metadata_goes_into_the_whole_glb_alone_and_no_further(tmp_path):
    metadata = {"prompt": '{"1": "a private word"}'}
    folder = files.export_scene(yard(), [tmp_path / "scene"], Exporting(), metadata=metadata)
    assert glb_tree(folder / "scene.glb")["asset"]["extras"] == metadata
    st.load_scene(folder / "scene.glb").export(tmp_path / "again")
    holders = [path for path in tmp_path.rglob("*.*") if b"a private word" in path.read_bytes()]
    assert holders == [folder / "scene.glb"]


@pytest.mark.parametrize("suffix", ["obj", "xml", "usda", "sdf"])
def test_models_whose_names_differ_in_any_way_share_a_folder(tmp_path, suffix):
    scene = yard().with_mesh("crate", textured(yard().part("crate").mesh)).keep("ground", "crate")
    stems = ["椅子", "桌子", "🪑", "🛋", "a b", "a_b", "é", "e"]
    for stem in stems:
        scene.save(tmp_path / f"{stem}.{suffix}")
    assert len(list(tmp_path.rglob("*.png"))) == len(stems)
