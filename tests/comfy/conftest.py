import shutil

import pytest
from playwright.sync_api import sync_playwright
from server import Graph, Server

BROWSER_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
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
def open_page(running_server):
    executable = shutil.which("chromium")
    assert executable, "These tests need Chromium on the PATH."
    quiet = {"Comfy.Workflow.ShowMissingModelsWarning": False, "Comfy.Workflow.ShowMissingNodesWarning": False}
    running_server.request("settings", {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, **quiet})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(60_000)
        page.goto(f"http://{running_server.address}")
        page.wait_for_function("!!window.app?.extensionManager?.workflow?.activeWorkflow")
        yield page


@pytest.fixture
def page(open_page, server):
    yield open_page
    open_page.evaluate("app.graph.clear()")  # a 3D viewer left open keeps a core busy
