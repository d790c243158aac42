"""Every panel shows what its node last returned, whatever the user does meanwhile."""

import numpy as np
import pytest
from checks import manifest
from PIL import Image
from playwright.sync_api import expect
from scipy.ndimage import distance_transform_edt
from screen import example
from shapes import yard

import st_core as st
from st_core.weights import EXAMPLE_SCENE

pytestmark = pytest.mark.xdist_group("comfyui")


def saved_names(server, outputs):
    return [part["name"] for part in manifest(server.output / outputs["3d"][0]["subfolder"])["parts"]]


def undo_a_move(screen, name):
    screen.on_node(name, "node.pos = [node.pos[0] + 9, node.pos[1]];")
    screen.page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.checkState()")
    screen.press("Control+z")
    screen.page.wait_for_timeout(1500)


def click_a_prop(screen, scene):
    picker = screen.panel("picker")
    picker.get_by_role("button", name="Top").click()
    seen = st.render(scene, st.settings.Rendering(100, 0, 90)).parts
    depths = [distance_transform_edt(seen == index) for index in range(1, len(scene.parts))]
    row, column = np.unravel_index(np.max(depths, axis=0).argmax(), seen.shape)  # well inside some prop
    box = picker.locator("canvas").bounding_box()
    side = min(box["width"], box["height"])
    screen.page.mouse.click(
        box["x"] + box["width"] / 2 + (column / 100 - 0.5) * side,
        box["y"] + box["height"] / 2 + (row / 100 - 0.5) * side,
    )
    return scene.parts[seen[row, column]].name


def test_picks_are_applied_survive_undo_and_are_noticed_when_stale(screen, server, tmp_path):
    scene = st.load_scene(EXAMPLE_SCENE)
    names, picker = [part.name for part in scene.parts], screen.panel("picker")
    screen.open(example("04"))
    screen.look_at("EditParts")
    assert saved_names(server, screen.run()) == names

    chosen = click_a_prop(screen, scene)
    listed = next(name for name in names[1:] if name != chosen)
    picker.get_by_role("button", name=listed).click()
    expect(picker.locator(".list [aria-pressed=true]")).to_have_count(2)
    screen.press("Control+z")
    expect(picker.locator(".list [aria-pressed=true]")).to_have_text([chosen])
    assert saved_names(server, screen.run()) == [name for name in names if name != chosen]

    markup = '<img src=x onerror="window.injected=1">, "b" '  # other tools leave spaces at the ends of names
    screen.upload("LoadScene", yard().rename({"lamp": markup}).save(tmp_path / "ANOTHER.GLB"))
    for _ in range(2):
        error = screen.run()["error"]
        assert error["node_type"] == "SceneTransporterEditParts"
        assert "different scene" in error["exception_message"]
    expect(picker.get_by_text("made for a different scene")).to_be_visible()
    picker.get_by_role("button", name="onerror").dispatch_event("click")
    assert saved_names(server, screen.run()) == ["ground", "crate", "ball"]
    assert screen.page.evaluate("window.injected") is None


def test_a_run_that_ends_in_another_tab_fills_the_reports_and_the_viewer(screen, server, graph):
    source = graph.analytic(volumes="ball+nothing", seconds_a_chunk=0)
    held = graph.held(scene=graph.DecodeParts(decoder=source, latent=source.at(1), resolution=32))
    graph.SaveScene(scene=graph.SeparateParts(scene=held), filename_prefix="away")
    screen.open(example("06"), "elsewhere")
    screen.open_graph(graph)
    screen.look_at("SaveScene")
    screen.run()
    expect(screen.panel("report").last).to_contain_text("away_00001: 1 part,")

    (hold := server.output / "hold").touch()
    try:
        screen.set("analytic", volumes="ball+crossing")
        screen.press_run()
        screen.until(lambda: server.request("queue")["queue_running"])
        screen.switch_to("elsewhere")
    finally:
        hold.unlink()
    screen.outcome()
    assert "away" not in "".join(screen.panel("report").all_inner_texts())
    with screen.page.expect_request(lambda request: "scene.glb" in request.url and "away_00002" in request.url):
        screen.switch_to("opened")
    for _ in range(2):
        expect(screen.panel("report").filter(has_text="away_00002: 2 parts,")).to_be_visible()
        expect(screen.panel("downloads")).to_have_text("Download away_00002.zip")
        assert "1 part," not in "".join(screen.page.locator(".report").all_text_contents())
        undo_a_move(screen, "SaveScene")
    viewer = screen.page.locator(".dom-widget canvas:visible").first
    screen.until(lambda: (np.ptp(screen.pixels(viewer), axis=-1) > 30).mean() > 0.02)


@pytest.mark.new_comfyui
def test_run_refills_the_reports_of_cached_nodes(screen, graph):
    graph.SceneMetrics(scene=graph.Simplify(scene=graph.LoadScene(file="example"), faces=3000))
    graph.run()
    screen.open_graph(graph)
    screen.run()
    expect(screen.page.locator(".report")).to_have_count(3)


def test_the_inspector_scrubs_and_survives_undo_and_pasting(screen, server):
    screen.open(example("11"))
    screen.set("SceneSampler", steps=6)
    screen.set("OTGating", layers_from=0.25, layers_to=0.75)
    screen.look_at("RoutingInspector")
    screen.run()
    scrubber = screen.panel("scrubber")
    expect(scrubber.get_by_text("step 5, sigma 0.38")).to_be_visible()
    expect(scrubber.get_by_text("an even share")).to_have_count(2)

    def assignment():
        read = "(c) => [...c.getContext('2d').getImageData(0, 0, 518, 518).data].filter((_, i) => i % 2 === 0)"
        at_patch_centres = np.reshape(scrubber.locator("canvas").nth(2).evaluate(read), (518, 518, 2))[16::32, 16::32]
        return at_patch_centres[..., 0] > at_patch_centres[..., 1]

    last = assignment()
    for name in ("step", "layer"):
        scrubber.locator(f"input[name={name}]").fill("0")
        assert screen.get("RoutingInspector", name) == 0
    expect(scrubber.get_by_text("layer 0, the network's 1")).to_be_visible()
    first = assignment()
    assert (first != last).any()

    prompt = screen.prompt()
    preview = next(key for key, node in prompt.items() if node["_meta"]["title"] == "Assignment")
    drawn = np.asarray(Image.open(server.base / "temp" / server.run(prompt)[preview]["images"][0]["filename"]))
    np.testing.assert_array_equal(first, drawn[16::32, 16::32, 0] > drawn[16::32, 16::32, 2])

    undo_a_move(screen, "RoutingInspector")
    expect(scrubber.get_by_text("step 0, sigma 1.00")).to_be_visible()
    screen.on_node("RoutingInspector", "app.canvas.selectNode(node); app.canvas.copyToClipboard();")
    screen.page.evaluate("void app.canvas.pasteFromClipboard({ connectInputs: true })")
    screen.run()
    expect(screen.page.locator(".scrubber canvas")).to_have_count(6)
