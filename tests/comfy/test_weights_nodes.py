import pytest
from server import Failed
from user_files import BAD_WEIGHTS

from st_core.weights import MINI_FLOW, MINI_VAE, SMALL_ENCODER

pytestmark = pytest.mark.xdist_group("comfyui")


def load(graph, **files):
    loader = graph.LoadPartPacker(**{"flow": "mini", "vae": "mini", "encoder": SMALL_ENCODER.name} | files)
    return graph.values(graph.EncodeImage(encoder=loader.at(1), image=graph.ExamplePicture(picture="trio")).at(2))


def test_missing_weights_give_their_addresses_and_folders_and_nothing_downloads(graph, server):
    with pytest.raises(Failed) as failure:
        load(graph, flow="flow.pt", vae="vae.pt", encoder="dinov2-giant.safetensors")
    assert "https://huggingface.co/nvidia/PartPacker/resolve/main/flow.pt" in str(failure.value)
    for place in ("diffusion_models/flow.pt", "vae/vae.pt", "clip_vision/dinov2-giant.safetensors"):
        assert str(server.base / "models" / place) in str(failure.value)
    assert not (server.base / "hub").exists()


@pytest.mark.parametrize("case", BAD_WEIGHTS)
def test_bad_weights_are_named_with_what_was_expected(graph, server, case):
    name, write, words = BAD_WEIGHTS[case]
    files = {}
    for role, folder, good in (("flow", "diffusion_models", MINI_FLOW), ("vae", "vae", MINI_VAE)):
        path = server.base / "models" / folder / (f"{case} {name}" if name.startswith(role) else f"{case} {good.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path) if name.startswith(role) else path.symlink_to(good)
        files[role] = path.name
    with pytest.raises(Failed) as failure:
        load(graph, **files)
    assert f"{case} {name}" in str(failure.value)
    assert words in str(failure.value)


def test_the_download_is_a_choice(graph, server):
    by_hand, downloaded = server.elsewhere / SMALL_ENCODER.name, server.base / "models/clip_vision" / SMALL_ENCODER.name
    aside = by_hand.rename(server.base / "aside")
    try:
        assert load(graph, download_missing=True)[0].shape == (1, 64, 32)
        assert list(downloaded.parent.iterdir()) == [downloaded]
        assert downloaded.read_bytes() == aside.read_bytes()
    finally:
        aside.rename(by_hand)
