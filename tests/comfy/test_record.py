"""The manifest holds what is known to have made the scene, whatever stood between the sampler and the decoder."""

import json

import pytest
from checks import BLOCKS, manifest
from server import PREFIX, Failed
from test_sampling_nodes import gated, ksampler, masked

pytestmark = pytest.mark.xdist_group("comfyui")
EULER = {"sampler_name": "euler", "scheduler": "simple", "cfg": 1.5, "steps": 4}


def records(graph, loader, latent):
    scenes = graph.DecodeParts(decoder=loader.at(2), latent=latent, resolution=16)
    return [manifest(folder)["settings"] for folder in graph.saved(scenes)]


def origins(graph, loader, latent):
    """Each scene's seed, and which of its draws."""
    return [(made.get("sampling", {}).get("seed"), made.get("batch_index")) for made in records(graph, loader, latent)]


def custom(graph, inputs, noise, latent=None, sigmas=None):
    return graph.SamplerCustomAdvanced(
        noise=noise,
        guider=graph.CFGGuider(**{name: inputs[name] for name in ("model", "positive", "negative")}, cfg=1.5),
        sampler=graph.KSamplerSelect(sampler_name="euler"),
        sigmas=sigmas or graph.BasicScheduler(model=inputs["model"], scheduler="simple", steps=4),
        latent_image=latent or inputs["latent"],
    )


def test_the_nodes_and_the_pipeline_keep_the_same_record(graph, mini):
    loader, inputs = gated(graph, strength=2.0)
    (ours,) = records(graph, loader, graph.SceneSampler(**inputs, seed=7, steps=4))
    scene = mini.generate(BLOCKS, seed=7, steps=4, strength=2, resolution=16, tidy=False)
    theirs = json.loads(json.dumps(dict(scene.settings)))
    assert ours.pop("weights")["digest"] == theirs.pop("weights")["digest"]
    assert ours == theirs


def test_a_stock_sampler_is_recorded_with_a_linked_seed_and_no_gate(graph):
    loader, _, inputs = graph.mini()
    latent = ksampler(graph, inputs, **EULER | {"sampler_name": "heun"}, seed=graph.PrimitiveInt(value=12))
    (made,) = records(graph, loader, latent)
    assert made["sampling"] == EULER | {"sampler_name": "heun", "seed": 12}
    assert (made["stages"], "gating" in made) == ({"gate": False}, False)


def test_each_item_keeps_its_seed_and_draw_through_the_batch_nodes(graph):
    loader, inputs = gated(graph)
    pair = inputs | {"latent": graph.RepeatLatentBatch(samples=inputs["latent"], amount=2)}
    second = graph.LatentFromBatch(samples=graph.SceneSampler(**pair, seed=3, steps=4), batch_index=1)
    second_alone = inputs | {"latent": graph.LatentFromBatch(samples=pair["latent"], batch_index=1)}
    joined = graph.LatentBatch(
        samples1=graph.RepeatLatentBatch(samples=second, amount=2),
        samples2=graph.LatentBatch(
            samples1=ksampler(graph, inputs, **EULER, seed=4), samples2=ksampler(graph, second_alone, **EULER, seed=6)
        ),
    )
    assert origins(graph, loader, joined) == [(3, 1), (3, 1), (4, 0), (6, 1)]


def test_a_sampler_upstream_lends_no_seed(graph):
    """At full noise its latent counts for as little as an image editor's. A latent that was changed has no seed."""
    loader, inputs = gated(graph)
    last = ksampler(graph, inputs | {"latent": graph.SceneSampler(**inputs, seed=11, steps=4)}, **EULER, seed=12)
    changed = graph.LatentMultiply(samples=last, multiplier=1.01)
    kept, unknown = records(graph, loader, graph.LatentBatch(samples1=last, samples2=changed))
    assert (kept["sampling"]["seed"], "continues" in kept) == (12, False)
    assert unknown.keys() == {"weights", "decoding"}


def test_a_second_stage_goes_on_from_the_first_ones_seed(graph):
    loader, inputs = gated(graph)
    shared = {"positive": inputs["positive"], "negative": inputs["negative"], **EULER}
    first = graph.KSamplerAdvanced(
        **shared,
        model=inputs["model"],
        latent_image=inputs["latent"],
        add_noise="enable",
        noise_seed=21,
        end_at_step=3,
        return_with_leftover_noise="enable",
    )
    second = graph.KSamplerAdvanced(
        **shared,
        model=loader,
        latent_image=first,
        add_noise="disable",
        start_at_step=3,
        return_with_leftover_noise="disable",
    )
    (made,) = records(graph, loader, second)
    assert made["sampling"] == {"seed": 21, "steps": 1, "cfg": 1.5, "sampler_name": "euler", "sigmas": [0.5, 0]}
    assert (made["continues"]["sampling"]["steps"], made["continues"]["stages"]["gate"]) == (3, True)


def test_a_variation_says_what_it_kept_and_of_which_latent(graph):
    loader, _, inputs = graph.mini()
    start = masked(graph, graph.SceneSampler(**inputs, seed=3, steps=4), 0, 1)
    (made,) = records(graph, loader, graph.SceneSampler(**inputs | {"latent": start}, seed=4, steps=2, denoise=0.4))
    assert made["sampling"] == {"seed": 4, "steps": 2, "cfg": 1.5, "preset": "exact", "denoise": 0.4, "held": 0.5}
    assert made["continues"]["sampling"] == {"seed": 3, "steps": 4, "cfg": 1.5, "preset": "exact"}


def test_a_custom_sampler_has_a_seed_only_if_its_noise_came_from_one(graph):
    loader, inputs = gated(graph)
    seeded = custom(graph, inputs, graph.RandomNoise(noise_seed=31))
    late = graph.BasicScheduler(model=loader, scheduler="simple", steps=2, denoise=0.3)
    unseeded = custom(graph, inputs, graph.DisableNoise(), graph.LatentMultiply(samples=seeded, multiplier=0.9), late)
    joined = graph.LatentBatch(samples1=graph.LatentBatch(samples1=seeded, samples2=seeded.at(1)), samples2=unseeded)
    assert origins(graph, loader, joined) == [(31, 0), (31, 0), (None, None)]


def test_a_residual_with_no_gate_and_edge_settings_with_no_edges_are_left_out(graph):
    loader, _, inputs = graph.mini()
    models = graph.ResidualCrossAttention(model=loader), graph.OTGating(model=loader, edge_weight=2.0)
    first, second = (ksampler(graph, inputs | {"model": model}, **EULER) for model in models)
    alone, no_edges = records(graph, loader, graph.LatentBatch(samples1=first, samples2=second))
    assert "residual" not in json.dumps(alone)
    assert (no_edges["gating"]["strength"], "edge_weight" in no_edges["gating"]) == (2.5, False)


def test_a_cached_latent_keeps_its_record_and_a_new_seed_replaces_it(graph):
    loader, inputs = gated(graph)
    sampler = ksampler(graph, inputs, **EULER, seed=41)
    assert origins(graph, loader, sampler) == origins(graph, loader, graph.RepeatLatentBatch(samples=sampler))
    graph.nodes[sampler[0]]["inputs"]["seed"] = 42
    assert origins(graph, loader, sampler) == [(42, 0)]


def test_the_probes_groups_follow_their_sample(graph):
    loader, inputs = gated(graph)
    pair = inputs | {"latent": graph.RepeatLatentBatch(samples=inputs["latent"], amount=2)}
    probed = graph.ClusteringProbe(latent=graph.SceneSampler(**pair, seed=3, steps=4), groups=3)
    (made,) = records(graph, loader, graph.LatentFromBatch(samples=probed, batch_index=1))
    assert (made["probing"]["groups"], made["sampling"]["seed"], made["batch_index"]) == (3, 3, 1)


BETWEEN_AUTOMATIC_AND_LOWEST = {
    "density": 1e-4,
    "mass": 1e-4,
    "friction": 1e-4,
    "cfg": 0.05,
    "resolution": 15,
    "tau": 0.005,
    "steps": -1,
    "tokens": -1,
}


def test_every_automatic_widget_is_checked_before_anything_runs(graph, server):
    loader, _, inputs = graph.mini()
    latent = graph.SceneSampler(**inputs)
    scene = graph.DecodeParts(decoder=loader.at(2), latent=latent)
    links = {name: inputs[name] for name in ("model", "positive", "negative")}
    outputs = {
        "SetPhysics": graph.SetPhysics(scene=scene),
        "RedoParts": graph.RedoParts(scene=scene, decoder=loader.at(2), **links),
        "ClusteringProbe": graph.ClusteringProbe(latent=latent),
    }
    nodes = {node["class_type"]: node for node in graph.nodes.values()}
    widgets = [
        (class_type, name, options)
        for class_type, definition in server.definitions.items()
        for section in ("required", "optional")
        for name, (_, options) in (
            definition["input"].get(section, {}) if class_type.startswith(PREFIX) else {}
        ).items()
        if "(0: auto)" in options.get("display_name", "")
    ]
    assert {name for _, name, _ in widgets} == BETWEEN_AUTOMATIC_AND_LOWEST.keys()
    for class_type, name, options in widgets:
        # One output at a time, since ComfyUI goes on with any that does not depend on the refused node.
        own = outputs.get(class_type.removeprefix(PREFIX), outputs["SetPhysics"])
        prompt = {key: node for key, node in graph.nodes.items() if key == own[0] or [key, 0] not in outputs.values()}
        for value in (BETWEEN_AUTOMATIC_AND_LOWEST[name], options["max"] + 1):
            nodes[class_type]["inputs"][name] = value
            with pytest.raises(Failed, match=f"{name} must be|(smaller|bigger) than"):
                server.request("prompt", {"prompt": prompt})
        nodes[class_type]["inputs"][name] = 0


def test_a_linked_automatic_widget_is_checked_when_its_value_is_known(graph):
    sampler = graph.SceneSampler(**graph.mini()[2], cfg=graph.PrimitiveFloat(value=0.05))
    with pytest.raises(Failed, match=r"^cfg must be a number"):
        graph.values(sampler)
