import pytest
from checks import manifest, relative_error
from encodable import encodable_names, write_encodable
from server import Failed

import st_core as st
from st_core.weights import EXAMPLE_SCENE

pytestmark = pytest.mark.xdist_group("comfyui")


def test_a_scene_is_encoded_as_in_python_varied_and_probed(graph, server, tmp_path):
    write_encodable(tmp_path / "flow.safetensors", tmp_path / "vae.safetensors")
    loader, _, inputs = graph.mini()
    graph.nodes[loader[0]]["inputs"] |= encodable_names(server)
    scene = graph.LoadScene(file="example")
    encoded = graph.EncodeScene(shape_encoder=loader.at(3), scene=scene)
    varied = graph.SceneSampler(**inputs | {"latent": encoded}, steps=3, denoise=0.01)
    start, end, size = graph.values(encoded, varied, encoded.at(1))
    wanted = st.SceneEncoder.load(tmp_path, "cpu").encode(st.load_scene(EXAMPLE_SCENE)).latent.T[None]
    assert relative_error(start, wanted) < 1e-5
    assert 0 < relative_error(end, wanted) < 0.2
    assert size == st.load_scene(EXAMPLE_SCENE).size

    probe = graph.ClusteringProbe(latent=graph.SceneSampler(**inputs, steps=5, seed=7), shape_encoder=loader.at(3))
    (folder,) = graph.saved(graph.DecodeParts(decoder=loader.at(2), latent=probe, split=False))
    made = manifest(folder)["settings"]
    assert (made["probing"]["fused"], made["probing"]["debias"], made["sampling"]["seed"]) == (True, False, 7)
    assert graph.values(probe)[0].shape == (1, 64, wanted.shape[2] // 2)


@pytest.mark.parametrize("node", ["EncodeScene", "ClusteringProbe"])
def test_the_mini_model_is_refused_before_anything_is_sampled(graph, server, node):
    loader, _, inputs = graph.mini()
    sampler = graph.SceneSampler(**inputs, seed=9876)
    given = {"latent": sampler}
    if node == "EncodeScene":
        given = {"scene": graph.DecodeParts(decoder=loader.at(2), latent=sampler)}
    graph.dump(value=getattr(graph, node)(shape_encoder=loader.at(3), **given), name="never.pt")
    messages = []
    with pytest.raises(Failed, match="The mini model has no shape encoder"):
        server.run(graph.nodes, messages.append)
    started = [each["data"]["node"] for each in messages if isinstance(each, dict) and each["type"] == "executing"]
    assert (len(started) > 1, sampler[0] in started) == (True, False)
