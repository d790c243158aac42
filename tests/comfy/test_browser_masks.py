"""Strokes made in ComfyUI's own mask editor."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("comfyui")

MASK_BRUSH, COLOUR_BRUSH = 0, 1
CENTRE = np.s_[257:261, 250:268]


def stroke_across_the_centre(screen, node, brush):
    page, before = screen.page, screen.get(node, "image")
    screen.until(lambda: screen.on_node(node, "return !!node.imgs?.length;"))
    command = "app.extensionManager.command.execute('Comfy.MaskEditor.OpenMaskEditor')"
    screen.on_node(node, f"app.canvas.selectNode(node); {command};")
    canvas = page.get_by_role("dialog").locator("canvas").first
    screen.until(lambda: canvas.count() and canvas.evaluate("(canvas) => canvas.width") == 240)
    page.wait_for_timeout(1000)  # the editor is still fitting the picture
    page.get_by_test_id("tool-button").nth(brush).click()
    box = canvas.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x - 40, y)
    page.mouse.down()
    page.mouse.move(x + 40, y, steps=4)
    page.mouse.up()
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    screen.until(lambda: screen.get(node, "image") != before)
    return screen.get(node, "image")


def test_strokes_erase_on_a_cut_out_and_paint_with_either_brush(screen, server, graph):
    pixels = np.full((240, 240, 4), (40, 120, 200, 255), np.uint8)
    pixels[:80, :80] = 0  # cropped so closely that the subject holds most of the border
    Image.fromarray(pixels).save(server.input / "close.png")
    loaded = graph.LoadImage(image="close.png")
    graph.PreviewImage(images=graph.PrepareImage(image=loaded, mask=loaded.at(1)))
    screen.open_graph(graph)
    erased = stroke_across_the_centre(screen, "LoadImage", MASK_BRUSH)
    screen.look_at("PrepareImage")
    screen.run()
    expect(screen.panel("report")).to_have_text("The mask marks the background; the rest is kept.")
    screen.until(lambda: screen.panel("report").locator("img").evaluate("(img) => img.naturalWidth") == 518)

    graph.nodes.clear()
    loaded = graph.LoadImage(image="close.png")
    graph.PreviewImage(images=loaded)
    screen.open_graph(graph)
    coloured = stroke_across_the_centre(screen, "LoadImage", COLOUR_BRUSH)

    frame, edited = graph.PrepareImage(image=loaded, mask=loaded.at(1)).at(2), graph.LoadImage(image=erased)
    (kept,), (unpainted,), *painted = graph.values(
        graph.PrepareImage(image=edited, mask=edited.at(1)).at(1),
        *(
            graph.AlignToPicture(frame=frame, map=graph.LoadImage(image=n).at(1))
            for n in ("close.png", erased, coloured)
        ),
    )
    assert (kept[CENTRE].max(), kept[400, 400], kept[60, 60]) == (0, 1, 0)
    assert unpainted.max() < 0.01
    for (paint,) in painted:
        assert (paint[CENTRE].min(), paint[400, 400], paint[60, 60]) == (1, 0, 0)
