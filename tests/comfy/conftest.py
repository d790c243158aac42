import shutil

import pytest
from playwright.sync_api import sync_playwright
from screen import Screen
from server import Graph, Server

BROWSER_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    # Only WebGL needs the emulated GPU, which is slow at drawing the page itself.
    "--disable-gpu-compositing",
    "--disable-accelerated-2d-canvas",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def running_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("comfyui"))
    yield server
    server.stop()


@pytest.fixture
def server(running_server, request):
    if request.node.get_closest_marker("new_comfyui") and not running_server.is_new:
        pytest.skip("needs ComfyUI 0.33 or later in COMFYUI_ROOT")
    return running_server


@pytest.fixture
def graph(server):
    return Graph(server)


@pytest.fixture(scope="session")
def browser(running_server):
    executable = shutil.which("chromium")
    assert executable, "These tests need Chromium on the PATH."
    running_server.request("settings", {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False})
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)


@pytest.fixture
def page(browser, server):
    """Fresh for each test: what an earlier workflow loaded has hidden faults before."""
    page = browser.new_page(viewport={"width": 1280, "height": 860})
    yield page
    page.close()


@pytest.fixture
def screen(page, server):
    return Screen(page, server.address)
