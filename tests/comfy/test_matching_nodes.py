"""Colour from Picture, Pick Best Scene, Part to Picture, Name Parts, and Render Scene's cameras."""

import os
import shutil

import numpy as np
import pytest
import torch
from checks import manifest
from PIL import Image
from server import Failed
from setting_cases import EXTRA_CHANGES, write_photographed
from test_sampling_nodes import gated

import st_core as st
from st_core.matching import siglip
from st_core.record import picture_digest
from st_core.weights import EXAMPLE_PICTURES, SMALL_ENCODER

pytestmark = pytest.mark.xdist_group("comfyui")
PAIRS = {}


def photographed(graph):
    """Written once for each server, so that it fits the camera once."""
    if (folder := graph.server.input) not in PAIRS:
        PAIRS[folder] = write_photographed(folder)
    pair, loader = PAIRS[folder], graph.LoadPartPacker(flow="mini", vae="mini", encoder=SMALL_ENCODER.name)
    frame = graph.PrepareImage(image=graph.LoadImage(image=pair.picture.name)).at(2)
    return pair, {"scene": graph.LoadScene(file=pair.glb.name), "encoder": loader.at(1), "frame": frame}


def said(outputs, node):
    return outputs[node[0]]["scenetransporter_report"][0]


def test_any_glb_is_coloured_and_its_parts_go_out_as_pictures_and_come_back(graph, server):
    pair, inputs = photographed(graph)
    coloured = graph.ColourFromPicture(**inputs)
    crops = graph.PartToPicture(scene=coloured, frame=inputs["frame"], parts="ball, 1")
    meshes = graph.SceneToMeshes(scene=inputs["scene"], parts="2, 1").at(1)
    save = graph.SaveScene(
        scene=graph.ReplacePart(scene=coloured, mesh=meshes, part=crops.at(2)), filename_prefix="c/c"
    )
    outputs = graph.run()
    assert (said(outputs, coloured).count("% seen"), len(outputs[coloured[0]]["scenetransporter_pictures"])) == (4, 1)
    folder = server.output / outputs[save[0]]["3d"][0]["subfolder"]
    scene = st.load_scene(folder / "scene.glb")
    assert [part.name for part in scene.parts if part.is_painted] == list(scene.seen) == ["ground", "post"]
    assert scene.camera.angle_to(pair.camera) < 5
    assert str(server.base).encode() not in (folder / "scene.glb").read_bytes()
    score, (image,), (mask,) = graph.values(coloured.at(1), crops, crops.at(1))  # the last of each list: the crate
    assert (score, image.shape[:2]) == (scene.score, mask.shape)
    assert image[mask > 0.5].median(dim=0).values.argmax() == 0


def test_scenes_find_their_own_pictures_in_a_repeated_and_sliced_batch(graph):
    """Two pictures, repeated to four latents, of which the middle two are taken: the second picture's comes first."""
    names = ("blocks", "trio")
    images = [graph.ExamplePicture(picture=name) for name in names]
    loader, prepared, _ = graph.mini(graph.ImageBatch(image1=images[0], image2=images[1]))
    encoded = graph.EncodeImage(encoder=loader.at(1), image=graph.RepeatImageBatch(image=prepared, amount=2))
    four = graph.SceneSampler(model=loader, positive=encoded, negative=encoded.at(1), latent=encoded.at(2), steps=4)
    latent = graph.LatentFromBatch(samples=four, batch_index=1, length=2)
    scenes = graph.DecodeParts(decoder=loader.at(2), latent=latent, resolution=24)
    folders = graph.saved(graph.ColourFromPicture(scene=scenes, encoder=loader.at(1), frame=prepared.at(2)), glb=False)
    digests = [picture_digest(st.prepare_image(EXAMPLE_PICTURES[name]).pixels) for name in reversed(names)]
    assert [manifest(folder)["settings"]["matching"]["picture_digest"] for folder in folders] == digests
    alone = graph.PrepareImage(image=images[0]).at(2)
    with pytest.raises(Failed, match="Scene 1 of 2 is not known to come from this picture"):
        graph.saved(graph.ColourFromPicture(scene=scenes, encoder=loader.at(1), frame=alone))


def test_the_best_of_gated_and_ungated_keeps_its_own_record(graph):
    loader, prepared, inputs = graph.mini()
    pair = inputs | {"latent": graph.RepeatLatentBatch(samples=inputs["latent"], amount=2)}
    runs = {3: inputs | {"model": gated(graph)[1]["model"]}, 4: pair}
    latents = (graph.SceneSampler(**links, seed=seed, steps=4) for seed, links in runs.items())
    first, second = (graph.DecodeParts(decoder=loader.at(2), latent=latent, resolution=24) for latent in latents)
    best = graph.PickBestScene(scene=first, more_scenes=second, encoder=loader.at(1), frame=prepared.at(2))
    (record,) = map(manifest, graph.saved(best))
    candidates = [(each["score"], each["seed"], each["gate"]) for each in record["settings"]["candidates"]]
    assert [each[1:] for each in candidates] == [(3, True), (4, False), (4, False)]
    assert (record["score"], record["seed"], record["settings"]["stages"]["gate"]) == max(candidates)
    (sheet,) = graph.values(best.at(1))
    assert (sheet.shape[0], sheet.shape[3], min(sheet.shape[1:3]) > 500) == (1, 3, True)


def test_part_to_picture_needs_a_camera_for_that_picture(graph):
    _, inputs = photographed(graph)
    with pytest.raises(Failed, match="no camera"):
        graph.values(graph.PartToPicture(scene=inputs["scene"], frame=inputs["frame"]))
    graph.nodes.clear()
    _, inputs = photographed(graph)
    square = graph.PrepareImage(image=graph.ExamplePicture(picture="blocks")).at(2)
    with pytest.raises(Failed, match="a picture of 400 x 300"):
        graph.values(graph.PartToPicture(scene=graph.ColourFromPicture(**inputs), frame=square))


@pytest.mark.parametrize("view", ["camera", "angles"])
def test_render_scene_gives_a_camera_that_it_takes_back(graph, view):
    pair, inputs = photographed(graph)
    scene = graph.ColourFromPicture(**inputs)
    first = graph.RenderScene(scene=scene, view=view, image_size=400)
    again = graph.RenderScene(scene=scene, camera_info=first.at(1), image_size=400, azimuth=170)
    first, again = graph.values(first, again)
    assert (first - again).abs().mean() < 1e-3
    if view == "camera":
        assert (first[0] - torch.tensor(np.array(Image.open(pair.picture))) / 255).abs().mean() < 0.08


def test_render_scene_takes_a_viewers_camera_and_its_fitted_model(graph):
    pair, inputs = photographed(graph)
    camera = {"position": {"x": 0, "y": 9, "z": 12}, "target": {"x": 0, "y": 0, "z": 0}, "cameraType": "perspective"}
    model = {"position": {"x": 0, "y": 0, "z": 0}, "quaternion": {"x": 0, "y": 0, "z": 0, "w": 1}}
    viewer = {"camera_info": camera | {"zoom": 2, "fov": 90, "aspect": 2}}
    viewer["model_3d_info"] = {"__value__": [model | {"scale": {"x": 5, "y": 5, "z": 5}}]}
    ((picture,),) = graph.values(graph.RenderScene(scene=inputs["scene"], image_size=128, **viewer))
    same = st.Camera(2, 1, (0, 0, 0), 3, 3, elevation=np.degrees(np.arctan2(9, 12)))
    wanted = st.render(st.load_scene(pair.glb), st.Rendering(128), same).pixels
    assert np.abs(picture.numpy() - wanted / 255).mean() < 1e-3


def test_name_parts_downloads_nothing_unasked_and_takes_a_copy_placed_by_hand(graph, server):
    pair, _ = photographed(graph)
    st.load_scene(pair.glb).keep("ball").rename({0: "x"}).save(server.input / "x.glb")
    scene = graph.LoadScene(file="x.glb")
    named = graph.NameParts(scene=scene, words="ball,\nbox", certainty=EXTRA_CHANGES["certainty"])
    with pytest.raises(Failed, match=f"models/clip_vision/{siglip.NAME}") as refusal:
        graph.saved(named)
    assert ("://" in str(refusal.value), str(server.base) in str(refusal.value)) == (False, False)
    shutil.copytree(siglip.siglip_folder(), server.elsewhere / siglip.NAME, copy_function=os.symlink)
    unsure = graph.NameParts(scene=scene, words="ball, sphere, orb", certainty=1.0)
    assert [manifest(graph.saved(each)[0])["parts"][0]["name"] for each in (named, unsure)] == ["ball", "x"]
