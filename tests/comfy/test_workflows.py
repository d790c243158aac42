"""Today's templates and each release's workflows, opened in the browser and run."""

import json

import pytest
from checks import ROOT
from encodable import encodable_names
from PIL import Image
from screen import EXAMPLES, example
from server import PREFIX

from st_core.weights import SMALL_ENCODER

pytestmark = pytest.mark.xdist_group("comfyui")

RELEASED = sorted((ROOT / "tests" / "releases").glob("*/workflows"))
NEED_NEW_HOST = {PREFIX + "SceneToFile"}
# What a workflow cannot run without weights or a paid service, and the node whose output stands in for it.
STAND_INS = {
    "Edited picture": "LoadImage",
    "RemoveBackground": "LoadImage",
    "HEDPreprocessor": "EdgeMap",
    "Detailed part": "SceneToMeshes",
}
LARGEST_READABLE = (2000, 1250)  # ComfyUI fits a template to the window, and leaves the text out under 57%


def workflows(folder):
    """A frozen workflow is run once today's template differs from it."""
    templates = set() if folder == EXAMPLES else {path.read_bytes() for path in EXAMPLES.glob("*.json")}
    return [path for path in sorted(folder.glob("*.json")) if path.read_bytes() not in templates]


def with_stand_ins(prompt, workflow, server):
    """On the mini model at a low resolution, with the example picture for what the editor would give."""
    prepare = next((key for key, node in prompt.items() if node.get("class_type") == PREFIX + "PrepareImage"), None)
    stand_ins = {
        "LoadImage": {"class_type": "LoadImage", "inputs": {"image": "example.png"}},
        "SceneToMeshes": {"class_type": PREFIX + "SceneToMeshes", "inputs": {"scene": ["saved", 0], "parts": "1"}},
        "EdgeMap": {
            "class_type": PREFIX + "EdgeMap",
            "inputs": {"image": [prepare, 0], "detector": "sobel", "low_threshold": 0, "high_threshold": 0},
        },
    }
    prompt["saved"] = {"class_type": PREFIX + "LoadScene", "inputs": {"file": "example"}}
    for node in workflow["nodes"]:
        if stand_in := STAND_INS.get(node.get("title")) or STAND_INS.get(node["type"]):
            prompt[str(node["id"])] = stand_ins[stand_in]
        if node["type"] == "RemoveBackground":
            prompt[prepare]["inputs"]["mask"] = [str(node["id"]), 1]
        if node["type"] == PREFIX + "LoadPartPacker":
            assert prompt[str(node["id"])]["inputs"]["download_missing"] is False
            prompt[str(node["id"])]["inputs"] |= {"flow": "mini", "vae": "mini", "encoder": SMALL_ENCODER.name}
            if any(other["type"] == PREFIX + "EncodeScene" for other in workflow["nodes"]):
                prompt[str(node["id"])]["inputs"] |= encodable_names(server)
        if node["type"] == PREFIX + "DecodeParts":
            prompt[str(node["id"])]["inputs"]["resolution"] = 24
        if node["type"] == PREFIX + "SceneSampler":
            prompt[str(node["id"])]["inputs"]["steps"] = 10
    return {key: node for key, node in prompt.items() if node.get("class_type")}


def assert_opened_whole(workflow, prompt):
    for node in (node for node in workflow["nodes"] if node["type"].startswith(PREFIX)):
        inputs = prompt[str(node["id"])]["inputs"]
        assert all(isinstance(inputs[link["name"]], list) for link in node["inputs"] if link["link"] is not None)
        assert inputs.get("urdf", False) is node.get("widgets_values_named", {}).get("urdf", False)
        for name, stored in node.get("widgets_values_named", {}).items():
            if name not in ("image", "control_after_generate") and not isinstance(inputs[name], list):
                assert inputs[name] == stored


@pytest.mark.parametrize(
    "folder",
    [folder for folder in (EXAMPLES, *RELEASED) if workflows(folder)],
    ids=lambda path: "templates" if path == EXAMPLES else path.parent.name,
)
def test_workflows_open_whole_and_run(screen, server, folder, subtests):
    for path in workflows(folder):
        with subtests.test(path.name):
            workflow = json.loads(path.read_bytes())
            if not server.is_new and NEED_NEW_HOST & {node["type"] for node in workflow["nodes"]}:
                pytest.skip("needs ComfyUI 0.33 or later in COMFYUI_ROOT")
            screen.open(workflow)
            assert_opened_whole(workflow, prompt := screen.prompt())
            screen.page.evaluate("app.graph.clear()")  # a 3D viewer left open keeps a core busy
            outputs = server.run(with_stand_ins(prompt, workflow, server)).values()
            shown = [file for output in outputs for kind in ("3d", "images") for file in output.get(kind, [])]
            assert shown
            for file in shown:
                assert (server.base / file["type"] / file["subfolder"] / file["filename"]).stat().st_size > 1000


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_a_template_has_a_thumbnail_and_fits_a_screen_readably(path):
    assert Image.open(path.with_suffix(".jpg")).width >= 256
    nodes = json.loads(path.read_bytes())["nodes"]
    for axis, limit in enumerate(LARGEST_READABLE):
        sizes = [(180, 0) if node["flags"].get("collapsed") else node["size"] for node in nodes]
        far = max(node["pos"][axis] + size[axis] for node, size in zip(nodes, sizes, strict=True))
        assert far - min(node["pos"][axis] for node in nodes) <= limit


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_a_templates_values_by_name_are_those_by_position(path):
    """A frontend may read either."""
    for node in json.loads(path.read_bytes())["nodes"]:
        if "widgets_values_named" in node:
            assert list(node["widgets_values_named"].values()) == node["widgets_values"]


def test_every_input_and_output_has_a_tooltip(server):
    ours = {name: definition for name, definition in server.definitions.items() if name.startswith(PREFIX)}
    assert len(ours) > 20
    for name, definition in ours.items():
        inputs = definition["input"]["required"] | definition["input"].get("optional", {})
        assert all(options.get("tooltip") for _, options in inputs.values()), name
        assert all(definition["output_tooltips"]), name


@pytest.mark.new_comfyui
@pytest.mark.parametrize("name", ["08", "09", "16"])
def test_the_editors_are_wired_as_comfyui_defines_them(screen, server, name):
    screen.open(example(name))
    prompt = screen.prompt()
    for node in prompt.values():
        definition = server.definitions[node["class_type"]]["input"]
        assert definition.get("required", {}).keys() <= node["inputs"].keys()
        known = definition.get("required", {}) | definition.get("optional", {})
        for input_name, link in ((n, value) for n, value in node["inputs"].items() if isinstance(value, list)):
            wanted = "IMAGE" if input_name == "model.images.image_1" else known[input_name][0]
            assert server.definitions[prompt[link[0]]["class_type"]]["output"][link[1]] in wanted.split(",")
