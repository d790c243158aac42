"""ComfyUI's page, driven as a user would drive it."""

import io
import json

import numpy as np
from checks import ROOT
from PIL import Image
from playwright.sync_api import expect
from server import PREFIX

EXAMPLES = ROOT / "example_workflows"
expect.set_options(timeout=40_000)

_LISTEN = """() => {
    window.runs = [];
    const outputs = {};
    app.api.addEventListener("executed", ({ detail }) => Object.assign(outputs, detail.output));
    app.api.addEventListener("execution_success", () => runs.push({ ...outputs }));
    app.api.addEventListener("execution_error", ({ detail }) => runs.push({ error: detail }));
}"""


def example(name):
    (path,) = EXAMPLES.glob(f"{name}*.json")
    return json.loads(path.read_bytes())


class Screen:
    def __init__(self, page, address):
        self.page, self.runs = page, 0
        page.set_default_timeout(120_000)
        page.goto(f"http://{address}")
        page.wait_for_function("!!window.app?.extensionManager?.workflow?.activeWorkflow")
        page.evaluate(_LISTEN)

    def open(self, workflow, title="opened"):
        self.page.evaluate(
            "async ([w, title]) => { await app.loadGraphData(w, true, true, title); }", [workflow, title]
        )

    def open_graph(self, graph):
        self.page.evaluate("async (prompt) => { await app.loadApiJson(prompt, 'opened'); }", graph.nodes)

    def on_node(self, name, script):
        """`name` is a node's title, or its type with or without our prefix."""
        names = json.dumps([name, PREFIX + name])
        find = f"app.graph.nodes.find((n) => {names}.includes(n.type) || {names}.includes(n.title))"
        return self.page.evaluate(f"async () => {{ const node = {find}; {script} }}")

    def set(self, node, **values):
        for name, value in values.items():
            self.on_node(node, f"node.widgets.find((w) => w.name === '{name}').value = {json.dumps(value)};")

    def get(self, node, name):
        return self.on_node(node, f"return node.widgets.find((w) => w.name === '{name}').value;")

    def look_at(self, name):
        self.on_node(name, "app.canvas.ds.scale = 0.9; app.canvas.centerOnNode(node); app.canvas.setDirty(true, true);")

    def prompt(self):
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def press_run(self):
        self.page.get_by_test_id("queue-button").click()

    def outcome(self):
        """Waits for the next run to end, and returns the nodes' outputs, or the `error`."""
        self.runs += 1
        self.page.wait_for_function(f"runs.length >= {self.runs}", polling=200)
        return self.page.evaluate(f"runs[{self.runs - 1}]")

    def run(self):
        self.press_run()
        return self.outcome()

    def upload(self, node, path):
        before = self.on_node(node, "return node.widgets[0].value;")
        with self.page.expect_file_chooser() as chooser:
            self.on_node(node, "node.widgets.find((w) => w.type === 'button').callback();")
        chooser.value.set_files(path)
        self.until(lambda: self.on_node(node, "return node.widgets[0].value;") != before)

    def switch_to(self, title):
        self.page.locator(".workflow-tabs").get_by_text(title).click()
        self.page.wait_for_function(f"app.extensionManager.workflow.activeWorkflow.filename === '{title}'")

    def press(self, keys):
        self.page.locator("#graph-canvas").focus()
        self.page.keyboard.press(keys)

    def panel(self, name):
        return self.page.locator(f".scenetransporter.{name}:visible")

    def pixels(self, locator):
        picture = self.page.screenshot(clip=locator.bounding_box())
        return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), int)

    def until(self, condition):
        for _ in range(120):
            if condition():
                return
            self.page.wait_for_timeout(500)
        raise AssertionError("The screen never showed it.")
