"""A run that saved nothing never looks like success."""

import io
import json
import shutil
import struct
import zipfile
from urllib.parse import urlencode

import pytest
from checks import manifest
from server import Failed
from shapes import yard

import st_core as st
from st_core.weights import EXAMPLE_SCENE

pytestmark = pytest.mark.xdist_group("comfyui")


def test_what_was_deleted_is_saved_again_and_nothing_else_is(graph, server):
    scene = graph.LoadScene(file="example")
    saves = [graph.SaveScene(scene=scene, filename_prefix=prefix, preview=False) for prefix in ("lost", "kept")]
    graph.SceneMetrics(scene=scene, filename_prefix="cloud")

    def folders():
        outputs = graph.run()
        return [outputs[save[0]]["3d"][0]["subfolder"] for save in saves]

    assert folders() == folders() == ["lost_00001", "kept_00001"]
    for _ in range(2):
        shutil.rmtree(server.output / "lost_00001")
        (server.output / "cloud_00001.npy").unlink()
        assert folders() == ["lost_00001", "kept_00001"]
    (server.output / "lost_00001/parts/part_000.glb").unlink()
    assert folders() == ["lost_00002", "kept_00001"]
    assert (server.output / "lost_00002/parts/part_000.glb").exists()
    assert [path.name for path in server.output.glob("cloud_*")] == ["cloud_00001.npy"]


@pytest.mark.parametrize(
    ("prefix", "folder"),
    [("", "scene"), ("a/", "a/scene"), (" b \\ c ", "b/c"), ("d/.", "d/scene"), ("e/.f", "e/f")],
)
def test_a_prefix_never_gives_a_hidden_folder(graph, server, prefix, folder):
    scene = graph.LoadScene(file="example")
    saved = [graph.saved(graph.Place(scene=scene, size=size), filename_prefix=prefix, glb=False) for size in (1, 2)]
    assert saved == [[server.output / f"{folder}_0000{number}"] for number in (1, 2)]


def test_saves_go_by_their_folders_names_and_hold_the_prompt(graph, server):
    save = graph.SaveScene(scene=graph.LoadScene(file="example"), filename_prefix="3d/named")
    (file,) = graph.run()[save[0]]["3d"]
    assert file["display_name"] == "named_00001.glb"
    data = (server.output / file["subfolder"] / "scene.glb").read_bytes()
    extras = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])["asset"]["extras"]
    assert json.loads(extras["prompt"])[save[0]]["inputs"]["filename_prefix"] == "3d/named"


def test_the_switch_for_metadata_keeps_the_workflow_out(graph, server):
    try:
        (folder,) = graph.saved(graph.no_metadata(scene=graph.LoadScene(file="example"), on=True))
    finally:
        graph.nodes.clear()
        graph.saved(graph.no_metadata(scene=graph.LoadScene(file="example"), on=False))
    assert b"SceneTransporterSaveScene" not in (folder / "scene.glb").read_bytes()


def test_only_a_scenes_own_files_can_be_zipped(graph, server):
    (folder,) = graph.saved(graph.LoadScene(file="example"), glb=False)
    (folder / "link.txt").symlink_to(server.base / "log.txt")

    def fetch(name):
        return server.fetch(f"scenetransporter/zip?{urlencode({'folder': name})}")

    names = zipfile.ZipFile(io.BytesIO(fetch(folder.relative_to(server.output)))).namelist()
    assert names == [f"{folder.name}/manifest.json", f"{folder.name}/scene.glb"]
    outside = yard().export(server.base / "private")
    for name in ("", "3d", "../private", outside):
        with pytest.raises(Failed):
            fetch(name)


def test_load_scene_lists_any_case(server):
    yard().save(server.input / "UPPER.GLB")
    definition = server.request("object_info/SceneTransporterLoadScene")["SceneTransporterLoadScene"]
    assert "UPPER.GLB" in definition["input"]["required"]["file"][1]["options"]


def clicked(graph, edit, name):
    """What the picker writes into the node."""
    (shown,) = graph.run()[edit[0]]["scenetransporter_parts"]
    part = next(part for part in shown["parts"] if part["name"] == name)
    graph.nodes[edit[0]]["inputs"] |= {"parts": name, "chosen_for": f"{shown['fingerprint']} {part['fingerprint']}"}


def test_picks_outlive_earlier_edits_of_other_parts_only(graph):
    first = graph.EditParts(scene=graph.LoadScene(file="example"))
    second = graph.EditParts(scene=graph.Place(scene=first))
    clicked(graph, second, "part_002")
    clicked(graph, first, "part_000")
    names = [part["name"] for part in manifest(graph.saved(second)[0])["parts"]]
    assert names == [p.name for p in st.load_scene(EXAMPLE_SCENE).parts if p.name not in ("part_000", "part_002")]
    graph.nodes[first[0]]["inputs"] |= {"action": "merge", "parts": "part_002, part_003", "chosen_for": ""}
    with pytest.raises(Failed, match="different scene"):
        graph.run()


def test_picks_that_0_1_0_stored_still_apply(graph):
    edit = graph.EditParts(scene=graph.LoadScene(file="example"), parts="part_001", chosen_for="69b82e9ecb2f")
    assert "part_001" not in [part["name"] for part in manifest(graph.saved(edit)[0])["parts"]]


def test_a_failed_edit_still_shows_the_parts(graph, server):
    graph.EditParts(scene=graph.LoadScene(file="example"), action="merge", parts="part_001")
    messages = []
    with pytest.raises(Failed, match="at least two"):
        server.run(graph.nodes, messages.append)
    outputs = [message["data"]["output"] or {} for message in messages if message["type"] == "executed"]
    assert outputs[-1]["scenetransporter_parts"][0]["parts"][1]["name"] == "part_001"


def test_a_probe_runs_alone_and_a_slider_may_be_past_the_end(graph):
    loader, _, inputs = graph.mini()
    sampler = graph.SceneSampler(**inputs | {"model": graph.OTGating(model=loader)}, steps=3, record_trace=True)
    probe = graph.ClusteringProbe(latent=sampler)
    assert graph.run()[probe[0]]["scenetransporter_report"]
    past, last = graph.values(*(graph.RoutingInspector(trace=sampler.at(1), step=i, layer=i) for i in (41, -1)))
    assert (past == last).all()
