import io
import json
from urllib.parse import quote

import numpy as np
import psutil
import pytest
import torch
from checks import BLOCKS, QUICK, ROOT, manifest, relative_error
from PIL import Image
from server import PACK, PREFIX, Failed

import st_core as st
from st_core.sampling import draw_noise
from st_core.weights import EXAMPLE_PICTURES

pytestmark = pytest.mark.xdist_group("comfyui")
SAME = 1e-4  # after several steps, each through another attention function and rounding


def gated(graph, image=None, **options):
    loader, prepared, inputs = graph.mini(image)
    return loader, inputs | {"model": graph.OTGating(model=loader, edges=graph.EdgeMap(image=prepared), **options)}


def ksampler(graph, inputs, **options):
    inputs = {"latent_image" if name == "latent" else name: link for name, link in inputs.items()}
    return graph.KSampler(
        **inputs, **{"seed": 5, "steps": 10, "sampler_name": "euler", "scheduler": "simple"} | options
    )


def test_every_node_has_a_description_tooltips_and_a_help_page(server):
    ours = {name: node for name, node in server.definitions.items() if name.startswith(PREFIX)}
    assert ours.keys() == {folder.name for folder in (ROOT / "web/docs").iterdir()}
    for name, node in ours.items():
        inputs = node["input"].get("required", {}) | node["input"].get("optional", {})
        page = server.fetch(quote(f"extensions/{PACK}/docs/{name}/en.md"), root="").decode()
        assert node["description"]
        assert all(node["output_tooltips"]), f"an output of {name} has no tooltip"
        for input_name, (_, options) in inputs.items():
            assert options["tooltip"]
            assert f"`{input_name}`" in page, f"{name}'s help does not mention {input_name}"


def test_the_examples_are_offered_as_templates(server):
    names = server.request("workflow_templates")[PACK]
    assert sorted(names) == sorted(path.stem for path in (ROOT / "example_workflows").glob("*.json"))
    assert server.request(quote(f"workflow_templates/{PACK}/{names[0]}.json"))["nodes"]
    assert server.fetch(quote(f"workflow_templates/{PACK}/{names[0]}.jpg")).startswith(b"\xff\xd8")


def test_every_sampler_and_the_command_line_give_the_same_latent(graph, mini, cli, tmp_path, monkeypatch):
    latents, sample, cfg = [], st.Pipeline.sample, mini.dit.config.cfg
    monkeypatch.setattr(st.Pipeline, "sample", lambda *given: latents.append(sample(*given)) or latents[0])
    cli("generate", BLOCKS, "--out", tmp_path, *QUICK, "--steps", 10, "--seed", 5)

    loader, inputs = gated(graph)
    custom = graph.SamplerCustomAdvanced(
        noise=graph.RandomNoise(noise_seed=5),
        guider=graph.CFGGuider(
            model=inputs["model"], positive=inputs["positive"], negative=inputs["negative"], cfg=cfg
        ),
        sampler=graph.KSamplerSelect(sampler_name="euler"),
        sigmas=graph.BasicScheduler(model=inputs["model"], scheduler="simple", steps=10),
        latent_image=inputs["latent"],
    )
    ungated = graph.SceneSampler(**inputs | {"model": loader}, seed=5, steps=10)
    *same, other = graph.values(
        graph.SceneSampler(**inputs, seed=5, steps=10), ksampler(graph, inputs, cfg=cfg), custom, ungated
    )
    for latent in same:
        assert relative_error(latent[0].T, latents[0]) <= SAME
    assert relative_error(other[0].T, latents[0]) > 10 * SAME


@pytest.mark.parametrize("settings", [{"preset": "fast"}, {"steps": 7, "cfg": 1.0}])
def test_scene_sampler_matches_the_library(graph, mini, settings):
    (latent,) = graph.values(graph.SceneSampler(**gated(graph)[1], **settings))
    assert (
        relative_error(latent[0].T, mini.sample(mini.encode(st.prepare_image(BLOCKS)), st.Recipe.of(**settings)))
        <= SAME
    )


def masked(graph, latent, left, right):
    """With one value over volume A and one over B."""
    halves = graph.MaskComposite(
        destination=graph.SolidMask(value=left),
        source=graph.SolidMask(value=right - left, width=256),
        x=256,
        operation="add",
    )
    return graph.SetLatentNoiseMask(samples=latent, mask=halves)


@pytest.mark.parametrize(("denoise", "halves"), [(0.5, None), (1.0, (0, 1)), (0.4, (0.25, 1))])
def test_denoise_and_a_noise_mask_work_as_in_ksampler_and_the_library(graph, mini, denoise, halves):
    _, _, inputs = graph.mini()
    first = graph.SceneSampler(**inputs, steps=10)
    inputs["latent"], options = masked(graph, first, *halves) if halves else first, {"seed": 5, "steps": 10, "cfg": 1.5}
    passed_on = inputs | {"latent": graph.SceneSampler(**inputs, denoise=0)}
    start, same, ours, stock = graph.values(
        first,
        passed_on["latent"],
        graph.SceneSampler(**inputs, **options, denoise=denoise),
        ksampler(graph, passed_on, **options, denoise=denoise),
    )
    tokens, context = mini.dit.config.tokens, mini.encode(st.prepare_image(BLOCKS)).context
    mask = halves and torch.tensor(halves).repeat_interleave(tokens)
    noise = draw_noise(5, 1, tokens)
    library = st.sample(mini.dit, context, noise, 10, 1.5, start=start.mT, denoise=denoise, mask=mask)
    assert torch.equal(same, start)
    assert max(relative_error(ours, stock), relative_error(ours.mT, library)) <= SAME
    assert relative_error(ours[..., tokens:], start[..., tokens:]) > 100 * SAME
    assert (relative_error(ours[..., :tokens], start[..., :tokens]) <= SAME) == (halves == (0, 1))


def test_at_denoise_1_only_the_latents_shape_counts(graph, mini):
    _, _, inputs = graph.mini()
    full = graph.filled_latent(shape=f"1x64x{2 * mini.dit.config.tokens}", fill="nan")
    assert torch.equal(
        *graph.values(*(graph.SceneSampler(**inputs | {"latent": each}, steps=2) for each in (full, inputs["latent"])))
    )


def test_an_empty_latent_cannot_be_varied(graph):
    with pytest.raises(Failed, match="needs a sampled latent"):
        graph.values(graph.SceneSampler(**graph.mini()[2], denoise=0.5))


def test_a_mask_drawn_on_the_picture_is_refused(graph):
    _, prepared, inputs = graph.mini()
    drawn = graph.SetLatentNoiseMask(samples=graph.SceneSampler(**inputs, steps=1), mask=prepared.at(1))
    with pytest.raises(Failed, match="use Redo Parts"):
        graph.values(graph.SceneSampler(**inputs | {"latent": drawn}))


def test_a_negative_batched_with_the_positive_agrees_with_one_apart(graph):
    _, inputs = gated(graph, strength=0)
    negatives = (
        inputs["negative"],
        graph.ConditioningZeroOut(conditioning=inputs["positive"]),
        graph.slightly_off_zero(conditioning=inputs["positive"]),
    )
    apart, zeroed, batched = graph.values(*(ksampler(graph, inputs | {"negative": n}, cfg=2) for n in negatives))
    assert torch.equal(zeroed, apart)
    assert relative_error(batched, apart) <= SAME


def test_the_patches_work_in_either_order_and_residual_alone_says_that_it_does_nothing(graph, server):
    (loader, _, inputs), logged = graph.mini(), len(server.log)
    gate, residual = graph.OTGating(model=loader), graph.ResidualCrossAttention(model=loader)
    models = graph.ResidualCrossAttention(model=gate), graph.OTGating(model=residual), gate, residual, loader
    after, before, gate_only, alone, plain = graph.values(
        *(graph.SceneSampler(**inputs | {"model": m}, steps=3) for m in models)
    )
    assert torch.equal(after, before)
    assert not torch.equal(after, gate_only)
    assert torch.equal(alone, plain)
    assert server.log[logged:].count("no effect without OT Gating") == 1


def test_easy_cache_skips_steps_and_stays_close(graph, server):
    _, inputs = gated(graph)
    cached = inputs | {"model": graph.EasyCache(model=inputs["model"], reuse_threshold=0.1)}
    exact, *approximations = graph.values(
        graph.SceneSampler(**inputs, seed=5, cfg=1.5),
        graph.SceneSampler(**cached, seed=5, cfg=1.5),
        ksampler(graph, cached, steps=50, cfg=1.5),
    )
    for latent in approximations:
        assert SAME < relative_error(latent, exact) < 0.3
    assert "EasyCache - skipped" in server.log
    assert "EasyCache - skipped 0/" not in server.log


def test_edges_from_any_detector_as_image_or_mask(graph):
    loader, prepared, inputs = graph.mini()
    own = graph.EdgeMap(image=prepared)
    as_learned = graph.ImageScale(
        image=graph.MaskToImage(mask=own), upscale_method="bilinear", width=512, height=512, crop="disabled"
    )
    models = [
        graph.OTGating(model=loader, edges=e)
        for e in (own, as_learned, graph.Canny(image=prepared, low_threshold=0.1, high_threshold=0.2))
    ]
    wanted, *others, none = graph.values(
        *(graph.SceneSampler(**inputs | {"model": m}, steps=1) for m in [*models, graph.OTGating(model=loader)])
    )
    for latent in others:
        assert relative_error(latent, wanted) < relative_error(none, wanted) / 3


def test_each_picture_of_a_batch_is_sampled_as_if_alone_and_gets_its_scene(graph, mini):
    pictures = graph.ImageBatch(
        image1=graph.ExamplePicture(picture="blocks"), image2=graph.ExamplePicture(picture="trio")
    )
    loader, inputs = gated(graph, pictures)
    both = graph.SceneSampler(**inputs, steps=10)
    second = graph.LatentFromBatch(samples=inputs["latent"], batch_index=1)
    alone = graph.SceneSampler(**gated(graph, graph.ExamplePicture(picture="trio"))[1] | {"latent": second}, steps=10)
    batch, single = graph.values(both, alone)
    assert relative_error(batch[1:], single) <= SAME
    assert len(graph.saved(graph.DecodeParts(decoder=loader.at(2), latent=both, resolution=24))) == 2
    assert mini.dit.config.tokens * 2 == batch.shape[-1]


@pytest.mark.parametrize(
    ("shape", "words"), [("1x64x32", "2 pictures"), ("2x64x8x8", "Encode Image"), ("65x64x32", "limit of 64")]
)
def test_a_latent_that_does_not_fit_is_refused(graph, shape, words):
    picture = graph.ExamplePicture(picture="blocks")
    _, _, inputs = graph.mini(graph.ImageBatch(image1=picture, image2=picture))
    with pytest.raises(Failed, match=words):
        graph.values(ksampler(graph, inputs | {"latent": graph.filled_latent(shape=shape, fill="0")}))


def test_sampling_shows_the_assignment_and_can_be_cancelled(graph, server):
    graph.dump(value=graph.SceneSampler(**gated(graph)[1], steps=1000), name="never.pt")
    previews, steps = [], []

    def cancel_on_preview(message):
        if isinstance(message, bytes):
            previews.append(np.asarray(Image.open(io.BytesIO(message[8:])), int))
            server.request("interrupt", {})
        elif message["type"] == "progress" and message["data"]["max"] == 1000:
            steps.append(message["data"]["value"])

    with pytest.raises(Failed, match="interrupted"):
        server.run(graph.nodes, cancel_on_preview)
    redness = previews[0][..., 0] - previews[0][..., 2]
    assert min((redness > 60).mean(), (redness < -60).mean()) > 0.3
    assert 1 <= max(steps) < 1000


def test_the_inspector_shows_the_trace_which_changes_nothing(graph, mini):
    _, inputs = gated(graph)
    traced, plain = (graph.SceneSampler(**inputs, steps=5, record_trace=record) for record in (True, False))
    inspector = graph.RoutingInspector(trace=traced.at(1), step=2, layer=0)
    with_trace, without, *pictures = graph.values(traced, plain, *(inspector.at(output) for output in range(5)))
    assert torch.equal(with_trace, without)
    assert all(picture.shape[0] == 1 and picture.std() > 0.05 for picture in pictures)
    trace = st.Trace(mini.dit.config.heads)
    mini.sample(mini.encode(st.prepare_image(BLOCKS)), st.Recipe.of(steps=5), observer=trace)
    at_patch_centres = pictures[2][0, 16::32, 16::32]
    assert torch.equal(
        at_patch_centres[..., 0] > at_patch_centres[..., 2], trace.at(2, 0).plan[0].argmax(dim=0).view(16, 16) == 1
    )

    graph.RoutingInspector(trace=plain.at(1))
    with pytest.raises(Failed, match="Switch on record_trace"):
        graph.run()


def test_paint_and_foreground_steer_the_plan(graph):
    loader, prepared, inputs = graph.mini()
    left = graph.MaskComposite(destination=graph.SolidMask(value=0), source=graph.SolidMask(width=256), operation="add")
    model = graph.OTGating(
        model=loader, foreground=prepared.at(1), paint_b=graph.AlignToPicture(frame=prepared.at(2), map=left)
    )
    sampler = graph.SceneSampler(**inputs | {"model": model}, steps=2, record_trace=True)
    ((shown,),) = graph.values(graph.RoutingInspector(trace=sampler.at(1)).at(2))
    redness = shown[..., 0] - shown[..., 2]
    assert redness[230:320, 100:220].min() > 0.3
    assert redness[:40].abs().max() == 0


def test_the_probe_and_the_metrics(graph, server):
    loader, _, inputs = graph.mini()
    probe = graph.ClusteringProbe(latent=graph.SceneSampler(**inputs, steps=10), groups=3)
    scene = graph.DecodeParts(decoder=loader.at(2), latent=probe, resolution=24, split=False)
    (folder,) = graph.saved(scene)
    assert sorted(part["source_volume"] for part in manifest(folder)["parts"]) == [0, 1, 2]
    metrics = graph.SceneMetrics(scene=graph.SeparateParts(scene=scene), filename_prefix="clouds/white", points=50)
    assert graph.values(metrics, metrics.at(1)) == list(manifest(folder)["overlap"].values())
    assert np.load(server.output / "clouds/white_00001.npy").shape == (50, 6)


def test_memory_stays_flat_over_20_runs(graph, server):
    loader, inputs = gated(graph)
    sampler = graph.SceneSampler(**inputs, steps=2)
    graph.SaveScene(
        scene=graph.SeparateParts(scene=graph.DecodeParts(decoder=loader.at(2), latent=sampler, resolution=24)),
        preview=False,
    )
    picture = next(node for node in graph.nodes.values() if node["class_type"].endswith("ExamplePicture"))
    sizes = []
    for run in range(23):
        picture["inputs"]["picture"] = list(EXAMPLE_PICTURES)[run % 3]
        graph.nodes[sampler[0]]["inputs"]["seed"] = run
        assert "3d" in json.dumps(graph.run())
        sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    assert min(sizes[-3:]) - min(sizes[3:6]) < 30e6
