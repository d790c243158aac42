"""Load PartPacker, on a server of its own that has no weights and knows only the stand-in hub."""

import json
import re
import time
from pathlib import Path

import pytest
from server import Failed, Graph, Server
from stand_in_hub import StandInHub
from user_files import BAD_WEIGHTS, WEB_PAGE

from st_core.weights import GIANT_ENCODER, MINI_FLOW, MINI_VAE, SMALL_ENCODER, fetched

pytestmark = pytest.mark.xdist_group("weights")

# What the frontend blanks: an address with a scheme, and a path that is absolute or starts with a dot or a tilde.
BLANKED = re.compile(r"""://|(^|[\s(="'])(/|~[\\/]|[a-z]:[\\/]|\\\\|\.{1,2}[\\/])""", re.IGNORECASE | re.MULTILINE)
RELEASED = {"flow": "flow.pt", "vae": "vae.pt", "encoder": GIANT_ENCODER.name}


class BareServer(Server):
    def _install(self):
        super()._install()
        (self.base / "custom_nodes/weights_pack").symlink_to(Path(__file__).parent / "weights_pack")
        self.environment.setenv("HF_ENDPOINT", self.hub.endpoint)
        self.environment.setenv("HF_HOME", str(self.base / "hub home"))
        self.environment.delenv("HF_TOKEN", raising=False)


@pytest.fixture(scope="module")
def bare_server(tmp_path_factory):
    BareServer.hub = StandInHub()
    with pytest.MonkeyPatch.context() as BareServer.environment:
        server = BareServer(tmp_path_factory.mktemp("bare"))
    yield server
    server.stop()
    server.hub.close()


@pytest.fixture
def server(bare_server):
    """With no weights, and nothing cached."""
    for folder in (bare_server.base / "models", bare_server.elsewhere):
        for path in [path for path in folder.rglob("*") if not path.is_dir()]:
            path.unlink()
    bare_server.hub.reset({f"{SMALL_ENCODER.repository}/model.safetensors": fetched(SMALL_ENCODER).read_bytes()})
    (bare_server.output / "bill").unlink(missing_ok=True)
    evicting = Graph(bare_server)
    evicting.values(evicting.filled_latent(shape="1", fill="0"))
    return bare_server


def place(server, path):
    (server.base / "models" / path).parent.mkdir(parents=True, exist_ok=True)
    return server.base / "models" / path


def edited_photo(server, **options):
    """As the photo templates: the editor's picture is previewed, and encoded."""
    graph = Graph(server)
    edited = graph.PaidEditor(image=graph.LoadImage(image="example.png"))
    graph.PreviewImage(images=edited)
    loader = graph.LoadPartPacker(**{"flow": "mini", "vae": "mini", "encoder": SMALL_ENCODER.name} | options)
    return graph, graph.EncodeImage(encoder=loader.at(1), image=edited).at(2)


def load(server, **options):
    graph, latent = edited_photo(server, **options)
    assert graph.values(latent)[0].shape == (1, 64, 32)
    assert (server.output / "bill").exists()


def refusal(server, **options):
    """The message, which has to be readable and to come before the editor is paid."""
    with pytest.raises(Failed) as failure:
        load(server, **options)
    message = str(failure.value)
    if message.startswith("{"):
        (refused,) = json.loads(message)["node_errors"].values()
        message = refused["errors"][0]["details"]
    while server.request("queue")["queue_running"]:
        time.sleep(0.05)
    assert not (server.output / "bill").exists()
    assert not BLANKED.search(message), message
    return message


def test_missing_weights_give_their_addresses_and_folders_and_nothing_downloads(server):
    message = refusal(server, **RELEASED)
    assert (
        "huggingface.co/nvidia/PartPacker/resolve/main/flow.pt (2.5 GB) as models/diffusion_models/flow.pt" in message
    )
    assert "vae.pt (681 MB) as models/vae/vae.pt" in message
    assert "dinov2-giant/resolve/main/model.safetensors (4.5 GB) as models/clip_vision/dinov2-giant.safet" in message
    assert server.hub.requests == []


def test_a_loader_that_no_output_needs_stops_nothing(server):
    graph, _ = edited_photo(server, **RELEASED)
    graph.run()
    assert (server.output / "bill").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "dinov2-small/model.safetensors"])
def test_a_file_under_the_hubs_own_name_is_found(server, name):
    place(server, f"clip_vision/{name}").symlink_to(fetched(SMALL_ENCODER))
    assert GIANT_ENCODER.address in refusal(server, **RELEASED)
    load(server)


@pytest.mark.parametrize("case", BAD_WEIGHTS)
def test_bad_weights_are_named_with_what_was_expected(server, case):
    name, write, words = BAD_WEIGHTS[case]
    (server.elsewhere / SMALL_ENCODER.name).symlink_to(fetched(SMALL_ENCODER))
    files = {}
    for role, folder, good in (("flow", "diffusion_models", MINI_FLOW), ("vae", "vae", MINI_VAE)):
        path = place(server, f"{folder}/{case} {name if name.startswith(role) else good.name}")
        write(path) if name.startswith(role) else path.symlink_to(good)
        files[role] = path.name
    message = refusal(server, **files)
    assert f"{case} {name}" in message
    assert words in message


def test_a_bad_file_in_a_folder_of_the_users_choosing_is_named_and_left(server):
    path, cut = server.elsewhere / SMALL_ENCODER.name, fetched(SMALL_ENCODER).read_bytes()[:100_000]
    path.write_bytes(cut)
    assert f"other drive/encoders/{path.name} cannot be read" in refusal(server, download_missing=True)
    assert path.read_bytes() == cut


@pytest.mark.parametrize(
    ("files", "fitting"), [({"encoder": GIANT_ENCODER.name}, "small"), ({"flow": "flow.pt", "vae": "vae.pt"}, "giant")]
)
def test_nothing_is_fetched_for_an_encoder_that_does_not_fit(server, files, fitting):
    assert f"Set encoder to dinov2-{fitting}" in refusal(server, download_missing=True, **files)
    assert server.hub.requests == []


@pytest.mark.parametrize(("fault", "cause"), [("all refused", "403"), ("all portal", "sign-in"), ("page", "not the")])
def test_a_failed_download_says_what_to_fetch_before_the_editor_is_paid(server, fault, cause):
    server.hub.faults = [fault]
    message = refusal(server, download_missing=True)
    assert all(words in message for words in (cause, SMALL_ENCODER.address, f"models/clip_vision/{SMALL_ENCODER.name}"))


def test_a_stalled_download_shows_progress_is_cancelled_and_resumes_past_a_kept_web_page(server):
    path = place(server, f"clip_vision/{SMALL_ENCODER.name}")
    path.write_bytes(WEB_PAGE)
    assert "web page" in refusal(server)
    data, cancelled = fetched(SMALL_ENCODER).read_bytes(), []

    def cancel_near_half(message):
        if not cancelled and message["type"] == "progress" and message["data"]["value"] > 0.4 * len(data):
            assert message["data"]["max"] == len(data)
            cancelled.append(time.monotonic())
            server.request("interrupt", {})

    server.hub.faults = ["stall"]
    graph, latent = edited_photo(server, download_missing=True)
    graph.dump(value=latent, name="never.pt")
    with pytest.raises(Failed, match="interrupted"):
        server.run(graph.nodes, cancel_near_half)
    assert time.monotonic() - cancelled[0] < 5
    load(server, download_missing=True)
    assert server.hub.starts[1] > 0.4 * len(data)
    assert sorted(file.read_bytes() for file in path.parent.glob("*.*")) == sorted([WEB_PAGE, data])


def test_each_network_takes_the_attention_of_its_own_device(server):
    """This server's main attention refuses the CPU."""
    (server.elsewhere / SMALL_ENCODER.name).symlink_to(fetched(SMALL_ENCODER))
    graph = Graph(server)
    loader, _, inputs = graph.mini()
    latent = graph.SceneSampler(**inputs, steps=4)
    (folder,) = graph.saved(graph.DecodeParts(decoder=loader.at(2), latent=latent, resolution=32))
    assert (folder / "scene.glb").stat().st_size
