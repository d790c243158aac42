import io
from urllib.parse import urlencode

import numpy as np
import pytest
from checks import assert_solid, assert_valid_glb, manifest, rebuilt_from_files
from PIL import Image
from scipy.spatial import KDTree
from server import Failed
from shapes import DECODING_CASES, block, room, textured, yard
from test_simulators import load_mjcf, simulate

import st_core as st

pytestmark = pytest.mark.xdist_group("comfyui")


def decoded(graph, volumes, seconds_a_chunk=0):
    source = graph.analytic(volumes=volumes, seconds_a_chunk=seconds_a_chunk)
    return graph.DecodeParts(decoder=source, latent=source.at(1))


def loaded(graph, scene):
    path = graph.server.input / f"{scene.fingerprint}.glb"
    path.unlink(missing_ok=True)
    return graph.LoadScene(file=scene.save(path).name)


def result(graph, link):
    (folder,) = graph.saved(link)
    return st.load_scene(folder / "scene.glb")


@pytest.mark.parametrize(("first", "second", "outcome"), DECODING_CASES)
def test_awkward_fields(graph, first, second, outcome):
    if isinstance(outcome, str):
        with pytest.raises(Failed, match=outcome):
            graph.saved(decoded(graph, f"{first}+{second}"))
        return
    parts = result(graph, decoded(graph, f"{first}+{second}")).parts
    assert len(parts) == outcome
    for part in parts:
        assert_solid(part.mesh)


def test_a_batch_gives_scenes_with_their_own_numbers_of_parts(graph):
    folders = graph.saved(decoded(graph, "ball+crossing;floor and balls+nothing"))
    assert [len(manifest(folder)["parts"]) for folder in folders] == [2, 26]


@pytest.mark.parametrize(("fill", "words"), [("nan", "lower cfg"), ("0", "through a sampler")])
def test_a_latent_that_cannot_be_decoded_says_what_to_try(graph, fill, words):
    with pytest.raises(Failed, match=words):
        graph.saved(
            graph.DecodeParts(decoder=graph.mini()[0].at(2), latent=graph.filled_latent(shape="1x64x32", fill=fill))
        )


def test_decoding_can_be_cancelled(graph, server):
    graph.SaveScene(scene=decoded(graph, "ball+ball", seconds_a_chunk=0.2))
    progress = []

    def cancel(message):
        if message["type"] == "progress":
            progress.append(message["data"]["value"] / message["data"]["max"])
            server.request("interrupt", {})

    with pytest.raises(Failed, match="interrupted"):
        server.run(graph.nodes, cancel)
    assert max(progress) < 0.1


def test_saving_twice_gives_two_folders_that_the_browser_can_fetch(graph, server):
    scene = loaded(graph, yard())
    folders = [graph.saved(graph.Place(scene=scene, size=size), filename_prefix="3d/my scène")[0] for size in (4, 5)]
    assert [folder.name for folder in folders] == ["my scène_00001", "my scène_00002"]
    query = urlencode({"filename": "scene.glb", "subfolder": "3d/my scène_00002", "type": "output"})
    assert io.BytesIO(server.fetch(f"view?{query}")).read() == (folders[1] / "scene.glb").read_bytes()
    assert result(graph, graph.LoadScene(file="3d/my scène_00001/scene.glb [output]")).size == pytest.approx(4)


@pytest.mark.parametrize("prefix", ["../escaped", "3d/../../escaped", "{base}/escaped", "C:escaped"])
def test_nothing_is_written_outside_the_output_folder(graph, server, prefix):
    with pytest.raises(Failed):
        graph.saved(loaded(graph, yard()), filename_prefix=prefix.format(base=server.base))
    assert not list(server.base.rglob("*escaped*"))


@pytest.mark.parametrize("file", ["../outside.glb", "../outside.glb [output]", "{base}/outside.glb"])
def test_nothing_is_read_outside_the_input_and_output_folders(graph, server, file):
    (server.base / "outside.glb").unlink(missing_ok=True)
    yard().save(server.base / "outside.glb")
    with pytest.raises(Failed, match="outside ComfyUI's"):
        graph.saved(graph.LoadScene(file=file.format(base=server.base)))


def test_every_format_at_4_metres(graph):
    formats = dict.fromkeys(["obj", "ply", "stl", "usd", "mjcf", "preview"], True)
    (folder,) = graph.saved(graph.Place(scene=graph.SeparateParts(scene=loaded(graph, yard()))), **formats)
    assert_valid_glb(folder / "scene.glb")
    for suffix in ("glb", "obj", "ply", "stl"):
        for name, mesh in rebuilt_from_files(folder, suffix).items():
            assert KDTree(mesh.vertices).query(yard().placed(4).part(name).vertices)[0].max() <= 1e-5
    assert simulate(*load_mjcf(folder / "scene.xml"))["ball"] < 0.08
    assert set(manifest(folder)["files"]) == {"glb", "usd", "mjcf", "preview"}


def test_a_ball_rests_on_the_floor_of_an_l_shaped_room(graph):
    merged = graph.EditParts(scene=loaded(graph, room()), action="merge", parts="floor, wall")
    (folder,) = graph.saved(graph.SetPhysics(scene=merged, parts="ball", motion="free"), mjcf=True)
    model, data = load_mjcf(folder / "scene.xml")
    simulate(model, data)
    assert data.body("ball").xipos == pytest.approx([0, 0, 0.1], abs=0.02)


def test_an_absent_package_is_named(graph):
    try:
        with pytest.raises(Failed, match="pip install usd-core"):
            graph.saved(graph.hide_usd(scene=loaded(graph, yard()), hidden=True), usd=True)
    finally:
        graph.nodes.clear()
        assert graph.saved(graph.hide_usd(scene=loaded(graph, yard()), hidden=False), usd=True)


def test_edits_chain(graph):
    scene = graph.EditParts(scene=loaded(graph, yard()), action="drop", parts="lamp", chosen_for=yard().fingerprint)
    scene = graph.EditParts(scene=scene, action="rename", parts="2", new_names="<b>ball</b>")
    edited = result(graph, graph.Simplify(scene=scene, faces=300, min_faces=20))
    assert [part.name for part in edited.parts] == ["ground", "crate", "<b>ball</b>"]
    assert sum(len(part.faces) for part in edited.parts) <= 300


def test_a_choice_made_for_another_scene_is_not_applied(graph):
    other = yard().with_mesh("lamp", block((0, 0.4, 0), (0.3, 0.3, 0.3)), "as is")
    with pytest.raises(Failed, match="made for a different scene"):
        graph.saved(
            graph.EditParts(scene=loaded(graph, other), action="drop", parts="lamp", chosen_for=yard().fingerprint)
        )


def test_render(graph):
    ((picture,),) = graph.values(graph.RenderScene(scene=loaded(graph, yard()), image_size=64, explode=0.5))
    assert picture.shape == (64, 64, 3)
    assert picture.std() > 0.1


def test_parts_go_out_as_copies_and_come_back_in_place(graph):
    scene = loaded(graph, yard())
    meshes = graph.SceneToMeshes(scene=scene)
    for part, wanted in zip(
        result(graph, graph.ReplacePart(scene=scene, mesh=meshes, part=meshes.at(2))).parts, yard().parts, strict=True
    ):
        assert part.name == wanted.name
        np.testing.assert_allclose(part.vertices, wanted.vertices, atol=1e-6)


def assert_crate_is_textured(scene):
    crate, wanted = scene.part("crate"), textured(yard().part("crate").mesh).visual
    np.testing.assert_allclose(crate.bounds, yard().part("crate").bounds, atol=1e-6)
    np.testing.assert_allclose(crate.mesh.visual.uv[crate.mesh.faces], wanted.uv.reshape(-1, 3, 2), atol=1e-6)
    np.testing.assert_array_equal(crate.mesh.visual.material.baseColorTexture, wanted.material.baseColorTexture)


def test_a_part_textured_by_another_pack_comes_back_whole(graph):
    scene = loaded(graph, yard())
    painted = graph.texture_in_place(mesh=graph.SceneToMeshes(scene=scene, parts="crate").at(1))
    assert_crate_is_textured(result(graph, graph.ReplacePart(scene=scene, mesh=painted, part="crate")))


@pytest.mark.new_comfyui
@pytest.mark.parametrize("through_file", [False, True])
def test_a_texture_survives_core_mesh_and_core_glb(graph, through_file):
    painted = loaded(graph, yard().with_mesh("crate", textured(yard().part("crate").mesh)).drop("lamp"))
    mesh = graph.SceneToMeshes(scene=painted, parts="crate")
    mesh = graph.MeshToFile3D(mesh=mesh) if through_file else mesh
    assert_crate_is_textured(result(graph, graph.ReplacePart(scene=loaded(graph, yard()), mesh=mesh, part="1")))


def from_load_3d(graph, path):
    """Load 3D also wants the pictures that its viewer takes."""
    Image.new("RGB", (8, 8)).save(graph.server.input / "view.png")
    views = dict.fromkeys(["image", "mask", "normal"], "view.png") | {"camera_info": {}, "recording": ""}
    return graph.Load3D(model_file=f"3d/{path.name}", image=views).at(6)


@pytest.mark.new_comfyui
@pytest.mark.parametrize("suffix", ["glb", "obj"])
def test_load_3d_gives_a_scene_or_a_part(graph, server, suffix):
    crate = yard().with_mesh("crate", textured(yard().part("crate").mesh)).keep("crate")
    file = from_load_3d(graph, crate.save(server.input / "3d" / f"crate.{suffix}"))
    assert_crate_is_textured(result(graph, graph.FileToScene(file=file)))
    assert_crate_is_textured(result(graph, graph.ReplacePart(scene=loaded(graph, yard()), mesh=file, part="crate")))


@pytest.mark.new_comfyui
def test_an_fbx_from_load_3d_is_refused_by_name(graph, server):
    (path := server.input / "3d" / "chair.fbx").write_bytes(b"Kaydara FBX Binary")
    with pytest.raises(Failed, match=r"chair\.fbx is an FBX file"):
        graph.saved(graph.FileToScene(file=from_load_3d(graph, path)))


@pytest.mark.new_comfyui
def test_a_scene_comes_back_from_its_file_socket(graph):
    again = graph.FileToScene(file=graph.SceneToFile(scene=loaded(graph, yard())))
    assert result(graph, again).fingerprint == yard().fingerprint


@pytest.mark.new_comfyui
def test_the_scene_as_a_file_keeps_its_names(graph, server):
    save = graph.SaveGLB(mesh=graph.SceneToFile(scene=loaded(graph, yard())))
    (file,) = graph.run()[save[0]]["3d"]
    assert st.load_scene(server.output / file["subfolder"] / file["filename"]).fingerprint == yard().fingerprint
