"""The main job on screen: a picture goes in, the scene shows, and all its files come out."""

import shutil
import zipfile
from datetime import date

import numpy as np
import pytest
from checks import BLOCKS, assert_valid_glb
from playwright.sync_api import expect
from screen import Screen, example
from server import PREFIX

pytestmark = pytest.mark.xdist_group("comfyui")


def shows_a_scene(screen, locator):
    """The viewer's grid and our backdrop are grey."""
    return (np.ptp(screen.pixels(locator), axis=-1) > 30).mean() > 0.02


def viewer(screen):
    return screen.page.locator(".dom-widget canvas:visible").first


def test_an_uploaded_picture_reaches_the_viewer_and_the_zip(screen, server, tmp_path):
    screen.open(example("02"))
    screen.set("LoadPartPacker", flow="mini", vae="mini", encoder="dinov2-small.safetensors")
    screen.set("SceneSampler", steps=10)
    screen.set("DecodeParts", resolution=32)
    screen.set("SaveScene", filename_prefix="%date:yyyy%/my scène", obj=True)
    screen.upload("LoadImage", shutil.copy(BLOCKS, tmp_path / "my room.png"))
    screen.look_at("SaveScene")
    (file,) = screen.run()["3d"]
    assert file["subfolder"] == f"{date.today().year}/my scène_00001"
    screen.until(lambda: shows_a_scene(screen, viewer(screen)))

    with screen.page.expect_download() as download:
        screen.page.get_by_role("button", name="Download my scène_00001.zip").click()
    assert download.value.suggested_filename == "my scène_00001.zip"
    folder = server.output / file["subfolder"]
    with zipfile.ZipFile(download.value.path()) as archive:
        zipped = {name: archive.read(name) for name in archive.namelist()}
    assert zipped == {p.relative_to(folder.parent).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}
    assert "my scène_00001/parts/part_000.obj" in zipped

    assert screen.run()["3d"] == [file], "an unchanged graph must not save again"
    screen.page.evaluate("app.graph.clear()")
    assert_valid_glb(folder / "scene.glb")
    screen.page.locator("#comfy-file-input").set_input_files(folder / "scene.glb")
    screen.page.wait_for_function(f"app.graph.nodes.some((node) => node.type === '{PREFIX}SaveScene')")
    assert screen.get("LoadImage", "image") == "my room.png"
    assert screen.get("SaveScene", "filename_prefix") == "%date:yyyy%/my scène"


def test_without_the_hosts_viewer_our_own_picture_shows_and_says_why(page, server):
    page.add_init_script("OffscreenCanvas.prototype.getContext = () => null")  # as with graphics acceleration off
    screen = Screen(page, server.address)
    screen.open(example("06"))
    screen.set("SaveScene", preview=False)
    screen.look_at("SaveScene")
    screen.run()
    expect(screen.panel("fallback")).to_contain_text("The 3D viewer is missing (this browser has no WebGL 2)")
    screen.until(lambda: shows_a_scene(screen, screen.panel("fallback").locator("img")))


def test_missing_weights_are_explained_on_the_screen(screen):
    screen.open(example("02"))
    screen.press_run()
    screen.page.get_by_test_id("error-overlay-see-errors").click()
    body = screen.page.locator("body")
    for words in ("huggingface.co/nvidia/PartPacker", "models/vae/vae.pt", "models/diffusion_models/flow.pt"):
        expect(body).to_contain_text(words, use_inner_text=True)
    assert "redacted" not in body.inner_text()
    assert screen.page.evaluate("runs") == [], "nothing may run first"
