import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download, hf_hub_url, scan_cache_dir
from stand_in_hub import StandInHub
from user_files import WEB_PAGE

from st_core import SceneError
from st_core.hub import HubFile
from st_core.weights import fetched

FILE = HubFile("maker/model", "model.safetensors", "ours.safetensors", "1 MB")
CONFIG = HubFile("maker/model", "config.json", "config.json", "1 kB")
DATA = random.Random(0).randbytes(1 << 20)
HALF = len(DATA) // 2


class Cancelled(Exception):
    pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = StandInHub()
    hub.reset({"maker/model/model.safetensors": DATA, "maker/model/config.json": b"{}"})
    settings = {
        "ENDPOINT": hub.endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": hub.endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "DOWNLOAD_CHUNK_SIZE": 1 << 16,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(file_download, name, value, raising=False)  # older clients keep a copy there
    assert hf_hub_url("maker/model", "any").startswith(hub.endpoint)
    monkeypatch.setattr(file_download.time, "sleep", lambda seconds, sleep=time.sleep: sleep(seconds / 100))
    yield hub
    hub.close()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "mes modèles"


def assert_downloads(folder, *others):
    assert FILE.download(folder).read_bytes() == DATA
    assert sorted(path.name for path in folder.iterdir()) == [FILE.name, *others]


def test_files_land_together_in_a_sound_cache_and_are_fetched_once(hub, tmp_path):
    weights, config = fetched(FILE), fetched(CONFIG)
    assert (weights.read_bytes(), config.read_bytes(), weights.parent) == (DATA, b"{}", config.parent)
    scanned = scan_cache_dir(tmp_path / "cache")
    assert (scanned.warnings, scanned.size_on_disk) == ([], len(DATA) + 2)
    hub.requests.clear()
    assert (fetched(FILE), fetched(CONFIG), hub.requests) == (weights, config, [])


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_broken_transfer_goes_on_by_itself(hub, folder, monkeypatch, fault):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1)
    hub.faults = [fault]
    assert_downloads(folder)
    assert hub.starts == [0, HALF]


def cut_off(hub, folder):
    hub.faults = ["cut", "refuse"]
    with pytest.raises(SceneError, match="403"):
        FILE.download(folder)
    assert FILE.find([folder]) is None
    hub.starts.clear()


def test_the_next_try_goes_on_where_a_failed_one_stopped(hub, folder):
    cut_off(hub, folder)
    assert_downloads(folder)
    assert hub.starts == [HALF]


@pytest.mark.parametrize("trouble", ["damaged half", "no ranges", "other file"])
def test_a_half_that_is_of_no_use_does_not_spoil_the_file(hub, folder, trouble):
    if trouble == "other file":
        hub.files["maker/model/model.safetensors"] = DATA[::-1]
    cut_off(hub, folder)
    hub.files["maker/model/model.safetensors"] = DATA
    if trouble == "damaged half":
        next(folder.glob("*.partial")).write_bytes(bytes(HALF))
    hub.faults = ["no ranges"] * (trouble == "no ranges")
    assert_downloads(folder)


@pytest.mark.parametrize(("fault", "arrived"), [("stall", HALF), ("all silent", 0)])
def test_a_stalled_download_is_cancelled_at_once_and_resumes(hub, folder, fault, arrived):
    def progress(done, total):
        if hub.stalled.is_set() and done == arrived:
            raise Cancelled(total)

    hub.faults, started = [fault], time.monotonic()
    with pytest.raises(Cancelled, match=str(len(DATA)) if arrived else None):
        FILE.download(folder, progress)
    assert time.monotonic() - started < 8  # the client's own timeout is 10 s
    hub.faults, hub.starts = [], []
    assert_downloads(folder)
    assert hub.starts == [arrived]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("all refused", "refused it with status 403"),
        ("all portal", "sign-in page"),
        ("page", "not the file"),
        ("altered", "not the file"),
        ("endless", "not the file"),
    ],
)
def test_a_refusal_or_a_lie_keeps_nothing_and_says_what_to_fetch(hub, folder, fault, cause):
    hub.faults = [fault]
    with pytest.raises(SceneError, match=cause) as failure:
        FILE.download(folder)
    assert FILE.url in str(failure.value)
    assert str(folder / FILE.name) in str(failure.value)
    assert [path for path in folder.glob("*") if path.suffix != ".lock"] == []
    hub.faults = []
    assert_downloads(folder)


def test_a_small_file_is_verified_too(hub):
    hub.faults = ["altered"]
    with pytest.raises(SceneError, match="not the file"):
        fetched(CONFIG)


def test_a_full_disk_is_named_before_the_transfer(hub, folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(SceneError, match="1 MB more free space"):
        FILE.download(folder)
    assert hub.starts == []


def test_a_kept_web_page_is_set_aside_and_a_users_weights_are_left(hub, folder):
    folder.mkdir()
    (folder / FILE.name).write_bytes(WEB_PAGE)
    assert FILE.find([folder]) is None
    assert_downloads(folder, f"{FILE.name}.replaced-1")
    assert (folder / f"{FILE.name}.replaced-1").read_bytes() == WEB_PAGE
    (folder / FILE.name).write_bytes(b"my own\0")
    assert FILE.download(folder).read_bytes() == b"my own\0"


def test_two_downloads_at_once_make_one_transfer(hub, folder):
    with ThreadPoolExecutor() as pool:
        assert [path.read_bytes() for path in pool.map(FILE.download, [folder] * 3)] == [DATA] * 3
    assert hub.starts == [0]
