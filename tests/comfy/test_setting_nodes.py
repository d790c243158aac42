"""Each setting reaches the result through the nodes, as tests/test_settings.py shows it does through the pipeline."""

import pytest
import torch
from checks import manifest, relative_error
from server import PREFIX
from setting_cases import CHANGES, EXTRA_CHANGES, PAINTS, VOLUMES, before_and_after, write_pictures
from test_matching_nodes import photographed

from st_core.settings import Colouring, Cropping, Decoding

pytestmark = pytest.mark.xdist_group("comfyui")
SHAPING = [*Decoding.specs(), "separate"]


class Wiring:
    """Gives each setting to every node that has a widget of its name. The others say which nodes are wired in."""

    def __init__(self, graph):
        self.graph, self.made = graph, {}

    def node(self, name, settings, **links):
        """One node for the same inputs, so that cases share their work."""
        inputs = self.graph.server.definitions.get(PREFIX + name, {"input": {}})["input"]
        widgets = {key for section in inputs.values() for key in section} - {"mask", "edges", *PAINTS}
        given = {key: 0 if value is None else value for key, value in settings.items() if key in widgets}
        given |= {key: link for key, link in links.items() if link is not None}
        if (key := repr((name, given))) not in self.made:
            self.made[key] = getattr(self.graph, name)(**given)
        return self.made[key]

    def latent(self, loader, settings):
        def mask(name):
            return self.node("LoadImageMask", {}, image=settings[name], channel="red") if name in settings else None

        image = self.node("LoadImage", {}, image="picture.png")
        prepared, model = self.node("PrepareImage", settings, image=image, mask=mask("mask")), loader
        if settings.get("gate", True):
            maps = {n: self.node("AlignToPicture", {}, frame=prepared.at(2), map=mask(n)) for n in PAINTS if mask(n)}
            maps["edges"] = self.node("EdgeMap", settings, image=prepared) if settings.get("edges", True) else None
            maps["foreground"] = prepared.at(1) if settings.get("foreground_only") else None
            model = self.node("OTGating", settings, model=model, **maps)
        if "residual" in settings:
            model = self.node("ResidualCrossAttention", settings, model=model)
        encoded = self.node("EncodeImage", settings, encoder=loader.at(1), image=prepared)
        links = {"positive": encoded, "negative": encoded.at(1), "latent": encoded.at(2)}
        return self.node("SceneSampler", settings, model=model, **links)


def test_each_setting_changes_the_latent(graph, server):
    """test_arithmetic_nodes.py has `precision`."""
    write_pictures(server.input)
    wiring, loader = Wiring(graph), graph.mini()[0]
    names = [name for name in CHANGES if name == "preset" or name not in (*SHAPING, "precision")]
    latents = graph.values(*(wiring.latent(loader, settings) for name in names for settings in before_and_after(name)))
    before, after = (dict(zip(names, latents[start::2], strict=True)) for start in (0, 1))
    assert [name for name in names if torch.equal(before[name], after[name])] == []
    assert relative_error(after["paint_a"], after["paint_b"]) > 1e-4


@pytest.mark.parametrize("name", SHAPING)
def test_each_setting_changes_the_parts(graph, name):
    wiring, source = Wiring(graph), graph.analytic(volumes="+".join(VOLUMES), seconds_a_chunk=0)
    volumes = []
    for settings in before_and_after(name):
        scene = wiring.node("DecodeParts", settings, decoder=source, latent=source.at(1))
        (folder,) = graph.saved(
            graph.SeparateParts(scene=scene) if settings.get("separate", True) else scene, glb=False
        )
        volumes.append([part["volume"] for part in manifest(folder)["parts"]])
    assert volumes[0] != volumes[1]


def test_each_setting_changes_the_colours_or_the_crops(graph):
    """`colour`, `best_of` and `candidates` are a matter of wiring here. test_matching_nodes.py has `certainty`."""
    _, inputs = photographed(graph)
    scene, frame = graph.PickBestScene(**inputs), inputs["frame"]
    changes = {group: [{}, *({name: EXTRA_CHANGES[name]} for name in group.specs())] for group in (Colouring, Cropping)}
    coloured = (graph.ColourFromPicture(**inputs | {"scene": scene}, **change) for change in changes[Colouring])
    usual, *others = graph.values(*(graph.RenderScene(scene=each, view="camera", image_size=300) for each in coloured))
    assert not any(torch.equal(usual, other) for other in others)
    crops = (graph.PartToPicture(scene=scene, frame=frame, parts="crate", **change) for change in changes[Cropping])
    usual, *others = graph.values(*crops)
    assert not any(torch.equal(usual, other) for other in others)
