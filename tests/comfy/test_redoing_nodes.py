import io
import shutil
import zipfile
from urllib.parse import urlencode

import numpy as np
import pytest
from checks import BLOCKS, manifest
from server import Failed
from test_sampling_nodes import gated

import st_core as st

pytestmark = pytest.mark.xdist_group("comfyui")


def sampled(graph):
    loader, inputs = gated(graph)
    scene = graph.DecodeParts(decoder=loader.at(2), latent=graph.SceneSampler(**inputs, steps=10), resolution=32)
    return loader, scene, redo_inputs(loader, inputs)


def redo_inputs(loader, inputs):
    return {name: inputs[name] for name in ("model", "positive", "negative")} | {"decoder": loader.at(2), "steps": 10}


def test_a_saved_scene_is_redone_as_the_library_does_it(graph, server, mini):
    _, scene, inputs = sampled(graph)
    (first,) = graph.saved(graph.Place(scene=graph.SeparateParts(scene=scene)))
    archive = server.fetch(f"scenetransporter/zip?{urlencode({'folder': first.relative_to(server.output)})}")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(server.input)
    redo = graph.RedoParts(scene=graph.LoadScene(file=f"{first.name}/scene.glb"), **inputs, parts="1", seed=3)
    (second,) = graph.saved(redo)

    files = [part["file"] for part in manifest(first)["parts"]]
    assert [file for file in files if (first / file).read_bytes() != (second / file).read_bytes()] == files[1:2]
    ours, library = st.load_scene(second / "scene.glb"), st.load_scene(first / "scene.glb")
    library = st.redo(mini, library, 1, picture=BLOCKS, seed=3)
    np.testing.assert_allclose(ours.latent.tokens, library.latent.tokens, atol=0.01)
    np.testing.assert_allclose(ours.parts[1].bounds, library.parts[1].bounds, atol=0.01)
    assert ours.settings["redone"] == library.settings["redone"]


def test_it_finds_its_picture_in_a_batch_and_refuses_another(graph):
    _, scene, _ = sampled(graph)
    trio = graph.ExamplePicture(picture="trio")
    both = gated(graph, graph.ImageBatch(image1=trio, image2=graph.ExamplePicture(picture="blocks")))
    redo = graph.RedoParts(scene=scene, **redo_inputs(*both), parts="1")
    shown = graph.run()[redo[0]]
    assert "part_001. Unchanged" in shown["scenetransporter_report"][0]
    assert shown["scenetransporter_parts"][0]["views"]
    graph.RedoParts(scene=scene, **redo_inputs(*gated(graph, trio)), parts="1")
    with pytest.raises(Failed, match="not the picture"):
        graph.run()


def test_a_scene_without_a_latent_passes_until_a_part_is_chosen(graph):
    redo = graph.RedoParts(scene=graph.LoadScene(file="example"), **redo_inputs(*gated(graph)))
    assert graph.run()[redo[0]]["scenetransporter_parts"]
    graph.nodes[redo[0]]["inputs"]["parts"] = "1"
    with pytest.raises(Failed, match="has no latent"):
        graph.run()


def test_load_scene_notices_a_latent_that_is_put_beside_it_later(graph, server):
    (folder,) = graph.saved(sampled(graph)[1])
    (server.input / "late").mkdir()
    for name in ("scene.glb", "latent.safetensors"):
        shutil.copy(folder / name, server.input / "late")
        graph.nodes.clear()
        (again,) = graph.saved(graph.LoadScene(file="late/scene.glb"))
        assert (again / "latent.safetensors").exists() == (name != "scene.glb")
