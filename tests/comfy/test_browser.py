import io
import json
from datetime import date

import numpy as np
import pytest
from checks import ROOT, manifest
from PIL import Image
from playwright.sync_api import expect
from scipy.ndimage import distance_transform_edt
from server import PREFIX
from shapes import yard

import st_core as st
from st_core.weights import EXAMPLE_SCENE, SMALL_ENCODER

pytestmark = pytest.mark.xdist_group("comfyui")
expect.set_options(timeout=30_000)

EXAMPLES = ROOT / "example_workflows"
RELEASED = ROOT / "tests" / "releases"
NEEDS_NEW_HOST = ("07_scene_as_3d_file.json",)
# What a workflow cannot run without weights or a paid service, and the node whose output stands in for it.
STAND_INS = {"Edited picture": "LoadImage", "RemoveBackground": "LoadImage", "HEDPreprocessor": "EdgeMap"}


def workflows():
    """A frozen workflow is run once today's example differs from it."""
    paths = [*sorted(RELEASED.glob("*/workflows/*.json")), *sorted(EXAMPLES.glob("*.json"))]
    for path in {path.read_bytes(): path for path in paths}.values():
        marks = [pytest.mark.new_comfyui] * (path.name in NEEDS_NEW_HOST)
        yield pytest.param(path, id=path.relative_to(ROOT).as_posix(), marks=marks)


def open_workflow(page, workflow):
    page.evaluate("async (workflow) => { await app.loadGraphData(workflow); }", workflow)


def example(name):
    return json.loads((EXAMPLES / name).read_bytes())


def on_node(page, name, script):
    return page.evaluate(f"() => {{ const node = app.graph.nodes.find((n) => n.type === '{PREFIX}{name}'); {script} }}")


def set_widget(page, node, name, value):
    on_node(page, node, f"node.widgets.find((w) => w.name === '{name}').value = {json.dumps(value)};")


def get_widget(page, node, name):
    return on_node(page, node, f"return node.widgets.find((w) => w.name === '{name}').value;")


def look_at(page, name):
    on_node(page, name, "app.canvas.ds.scale = 1; app.canvas.centerOnNode(node); app.canvas.setDirty(true, true);")


def queue(page):
    """Presses Run, waits, and returns each node's output."""
    return page.evaluate(
        """() => new Promise((resolve) => {
            const outputs = {};
            app.api.addEventListener("executed", ({ detail }) => Object.assign(outputs, detail.output));
            app.api.addEventListener("execution_success", () => resolve(outputs));
            const fail = ({ detail }) => resolve({ error: detail.exception_message });
            app.api.addEventListener("execution_error", fail);
            app.queuePrompt(0);
        })"""
    )


def saved_names(server, outputs):
    return [part["name"] for part in manifest(server.output / outputs["3d"][0]["subfolder"])["parts"]]


def with_stand_ins(prompt, workflow):
    """On the mini model at a low resolution, with the example picture for what the editor would give."""
    prepare = next((key for key, node in prompt.items() if node.get("class_type") == PREFIX + "PrepareImage"), None)
    stand_ins = {
        "LoadImage": {"class_type": "LoadImage", "inputs": {"image": "example.png"}},
        "EdgeMap": {
            "class_type": PREFIX + "EdgeMap",
            "inputs": {"image": [prepare, 0], "detector": "sobel", "low_threshold": 0, "high_threshold": 0},
        },
    }
    for node in workflow["nodes"]:
        if stand_in := STAND_INS.get(node.get("title")) or STAND_INS.get(node["type"]):
            prompt[str(node["id"])] = stand_ins[stand_in]
        if node["type"] == "RemoveBackground":
            prompt[prepare]["inputs"]["mask"] = [str(node["id"]), 1]
        if node["type"] == PREFIX + "LoadPartPacker":
            assert prompt[str(node["id"])]["inputs"]["download_missing"] is False
            prompt[str(node["id"])]["inputs"] |= {"flow": "mini", "vae": "mini", "encoder": SMALL_ENCODER.name}
        if node["type"] == PREFIX + "DecodeParts":
            prompt[str(node["id"])]["inputs"]["resolution"] = 32
    return {key: node for key, node in prompt.items() if node.get("class_type")}


@pytest.mark.parametrize("path", list(workflows()))
def test_a_workflow_opens_whole_and_runs(page, server, path):
    workflow = json.loads(path.read_bytes())
    open_workflow(page, workflow)
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    for node in (node for node in workflow["nodes"] if node["type"].startswith(PREFIX)):
        inputs = prompt[str(node["id"])]["inputs"]
        assert all(isinstance(inputs[link["name"]], list) for link in node["inputs"] if link["link"] is not None)
        for name, stored in node.get("widgets_values_named", {}).items():
            assert (
                isinstance(inputs.get(name), list)
                or name in ("image", "control_after_generate")
                or inputs[name] == stored
            )
    outputs = server.run(with_stand_ins(prompt, workflow))
    shown = [file for output in outputs.values() for kind in ("3d", "images") for file in output.get(kind, [])]
    assert shown
    for file in shown:
        assert (server.base / file["type"] / file["subfolder"] / file["filename"]).stat().st_size > 1000


@pytest.mark.new_comfyui
@pytest.mark.parametrize("name", ["08_photo_local_editor.json", "09_photo_api_editor.json"])
def test_the_editors_are_wired_as_comfyui_defines_them(page, server, name):
    open_workflow(page, example(name))
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    for node in prompt.values():
        definition = server.definitions[node["class_type"]]["input"]
        assert definition.get("required", {}).keys() <= node["inputs"].keys()
        known = definition.get("required", {}) | definition.get("optional", {})
        for input_name, link in ((n, value) for n, value in node["inputs"].items() if isinstance(value, list)):
            wanted = "IMAGE" if input_name == "model.images.image_1" else known[input_name][0]
            assert server.definitions[prompt[link[0]]["class_type"]]["output"][link[1]] in wanted.split(",")


def test_save_scene_shows_the_scene_in_the_3d_viewer(page):
    open_workflow(page, example("06_part_out_and_back.json"))
    look_at(page, "SaveScene")
    set_widget(page, "SaveScene", "filename_prefix", "%date:yyyy%/scène")
    assert queue(page)["3d"][0]["subfolder"] == f"{date.today().year}/scène_00001"
    viewer = page.locator(".dom-widget canvas:visible").first
    for _ in range(30):
        pixels = np.asarray(Image.open(io.BytesIO(viewer.screenshot())).convert("RGB"), int)
        if colourful := (np.ptp(pixels, axis=-1) > 30).mean() > 0.01:
            break
    assert colourful


def test_picking_a_part_removes_it_and_a_stale_choice_is_noticed(page, server, tmp_path):
    scene = st.load_scene(EXAMPLE_SCENE)
    names = [part.name for part in scene.parts]
    open_workflow(page, example("04_edit_parts.json"))
    look_at(page, "EditParts")
    assert saved_names(server, queue(page)) == names

    picker = page.locator(".picker:visible")
    picker.get_by_role("button", name="Top").click()
    seen = st.render(scene, st.settings.Rendering(100, 0, 90)).parts
    depths = [distance_transform_edt(seen == index) for index in range(1, len(names))]
    row, column = np.unravel_index(np.max(depths, axis=0).argmax(), seen.shape)  # well inside some prop
    chosen = seen[row, column]
    box = picker.locator("canvas").bounding_box()
    side = min(box["width"], box["height"])
    page.mouse.click(
        box["x"] + box["width"] / 2 + (column / 100 - 0.5) * side,
        box["y"] + box["height"] / 2 + (row / 100 - 0.5) * side,
    )
    expect(picker.get_by_role("button", name=names[chosen])).to_have_attribute("aria-pressed", "true")
    listed = next(name for name in names[1:] if name != names[chosen])
    picker.get_by_role("button", name=listed).click()

    open_workflow(page, page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))"))
    look_at(page, "EditParts")
    assert saved_names(server, queue(page)) == [name for name in names if name not in (names[chosen], listed)]

    markup = '<img src=x onerror="window.injected=1">, "b"'
    with page.expect_file_chooser() as chooser:
        on_node(page, "LoadScene", "node.widgets.find((w) => w.type === 'button').callback();")
    chooser.value.set_files(yard().rename({"lamp": markup}).save(tmp_path / "another.glb"))
    page.wait_for_function("app.graph.nodes.some((node) => node.widgets?.[0].value === '3d/another.glb')")
    assert "different scene" in queue(page)["error"]
    expect(picker.get_by_text("made for a different scene")).to_be_visible()
    page.keyboard.press("Escape")  # closes the error's dialog
    picker.get_by_role("button", name="onerror").click()
    assert saved_names(server, queue(page)) == ["ground", "crate", "ball"]
    assert page.evaluate("window.injected") is None


def test_the_inspector_scrubs_through_steps_and_layers(page, server):
    open_workflow(page, example("11_routing_inspector.json"))
    set_widget(page, "SceneSampler", "steps", 6)
    look_at(page, "RoutingInspector")
    queue(page)
    scrubber = page.locator(".scrubber:visible")
    expect(scrubber.get_by_text("step 5, sigma 0.38")).to_be_visible()

    def assignment():
        pixels = (
            scrubber.locator("canvas")
            .nth(2)
            .evaluate("(c) => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]")
        )
        at_patch_centres = np.reshape(pixels, (518, 518, 4))[21::43, 21::43]
        return at_patch_centres[..., 0] > at_patch_centres[..., 2]

    last = assignment()
    for name in ("step", "layer"):
        scrubber.locator(f"input[name={name}]").fill("0")
        assert get_widget(page, "RoutingInspector", name) == 0
    expect(scrubber.get_by_text("step 0, sigma 1.00")).to_be_visible()
    first = assignment()
    assert (first != last).any()

    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    preview = next(key for key, node in prompt.items() if node["_meta"]["title"] == "Assignment")
    drawn = np.asarray(Image.open(server.base / "temp" / server.run(prompt)[preview]["images"][0]["filename"]))[
        21::43, 21::43
    ]
    np.testing.assert_array_equal(first, drawn[..., 0] > drawn[..., 2])
