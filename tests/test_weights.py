"""Finding weights, telling them apart, and naming what is wrong with them."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from checks import VECTORS
from huggingface_hub import constants
from safetensors.torch import save_file
from user_files import WEB_PAGE

import st_core as st
from st_core import digests
from st_core.errors import is_out_of_memory
from st_core.weights import FLOW, GIANT_ENCODER, SMALL_ENCODER, VAE, encoder_file, fetched, network_files

SCALE = "encoder.layer.0.layer_scale1.lambda1"


def write_encoder(path, width=1536, positions=1370, others=(SCALE,)):
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors = {"embeddings.position_embeddings": torch.zeros(1, positions, width, dtype=torch.uint8)}
    save_file(tensors | {name: torch.ones(1) for name in others}, path)
    return path


@pytest.mark.parametrize(
    "place",
    [
        "model.safetensors",
        "model (1).safetensors",
        "dinov2-giant/model.safetensors",
        "clip_vision/facebook/dinov2-giant/model.safetensors",
        "mine/dinov2-giant.safetensors",
    ],
)
def test_a_file_under_the_hubs_own_name_is_found(tmp_path, place):
    path = write_encoder(tmp_path / place)
    assert (GIANT_ENCODER.find_in([tmp_path]), SMALL_ENCODER.find_in([tmp_path])) == (path, None)
    assert encoder_file(tmp_path, 1536) == path


@pytest.mark.parametrize(
    ("place", "differences"),
    [
        ("model.safetensors", {"others": ["vision_model.post_layernorm.weight"]}),
        ("model.safetensors", {"others": [SCALE, "embeddings.register_tokens"]}),
        ("model.safetensors", {"positions": 257}),
        ("dinov2-giant/model.safetensors", {"width": 384}),
        ("tuned-on-x-rays/model.safetensors", {}),
    ],
)
def test_another_models_file_of_that_name_is_not_taken(tmp_path, place, differences):
    write_encoder(tmp_path / place, **differences)
    assert GIANT_ENCODER.find_in([tmp_path]) is None


def test_the_real_encoder_is_recognised_behind_a_web_page(tmp_path):
    (tmp_path / SMALL_ENCODER.name).write_bytes(WEB_PAGE)
    (tmp_path / "model.safetensors").symlink_to(fetched(SMALL_ENCODER))
    assert SMALL_ENCODER.find_in([tmp_path]) == tmp_path / "model.safetensors"


def test_comfyuis_models_folder_will_do_among_other_models_vaes(tmp_path):
    for folder in ("diffusion_models", "vae/ours", "another"):
        (tmp_path / folder).mkdir(parents=True)
    torch.save({"decoder.conv_in.weight": torch.ones(1)}, tmp_path / "another" / VAE.name)
    save_file({"decoder.conv_in.weight": torch.ones(1)}, tmp_path / "vae.safetensors")
    ours = tmp_path / "diffusion_models" / FLOW.name, tmp_path / "vae/ours" / VAE.name
    for path in ours:
        shutil.copy(VECTORS / path.name, path)
    assert network_files(tmp_path) == ours


def test_no_encoder_is_fetched_for_a_model_that_none_fits(tmp_path):
    with pytest.raises(st.SceneError, match="768 channels wide"):
        encoder_file(tmp_path, 768)
    own = write_encoder(tmp_path / "model.safetensors", width=768)
    assert encoder_file(tmp_path, 768) == own


def test_the_digest_covers_every_byte_and_reads_a_file_once(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    read, hashed = [], digests.hashed
    monkeypatch.setattr(digests, "hashed", lambda path, hasher: read.append(path) or hashed(path, hasher))

    def write(name, last):
        (tmp_path / name).write_bytes(bytes(20 << 20) + last)
        os.utime(tmp_path / name, (1e9, 1e9))
        return tmp_path / name

    path = write("one", b"a")
    first = digests.weights_digest(path)
    assert (digests.weights_digest(path), read) == (first, [path])
    assert digests.weights_digest(write("copy", b"a")) == first
    assert digests.weights_digest(write("one", b"b")) != first


@pytest.mark.parametrize("hole", [slice(44_000_000, None), slice(30_000_000, 33_000_000)])
def test_an_unfinished_download_is_refused_and_doctor_says_so(cli, tmp_path, hole):
    data = bytearray(fetched(SMALL_ENCODER).read_bytes())
    data[hole] = bytes(len(data[hole]))
    (path := tmp_path / SMALL_ENCODER.name).write_bytes(data)
    with pytest.raises(st.SceneError, match="unfinished download"):
        st.load_encoder(path)
    code, report, _ = cli("doctor", tmp_path)
    assert (code, f"{path.name}: FAULT" in report) == (1, True)


def test_too_little_memory_is_not_called_damage(tmp_path):
    paths = tmp_path / "flow.pt", tmp_path / "flow.safetensors"
    tensors = {"padding": torch.zeros(64 << 20, dtype=torch.uint8)}
    torch.save(tensors, paths[0]), save_file(tensors, paths[1])
    script = """
import psutil, resource, sys, st_core as st
st.load_dit(sys.argv[1])
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (32 << 20), -1))
for path in sys.argv[2:]:
    try:
        st.load_dit(path)
    except st.SceneError as error:
        print(error)
"""
    command = [sys.executable, "-c", script, VECTORS / "flow.pt", *paths]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (printed.count("not enough free memory"), "truncated" in printed) == (2, False), printed


def test_a_checkpoint_in_torchs_older_format_is_not_called_damaged(tmp_path):
    stored = torch.load(VECTORS / "vae.pt", weights_only=True)
    torch.save(stored, tmp_path / "vae.pt", _use_new_zipfile_serialization=False)
    assert torch.equal(st.load_vae(tmp_path / "vae.pt").proj_up.weight, st.load_vae(VECTORS / "vae.pt").proj_up.weight)


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (torch.OutOfMemoryError("Allocation on device"), True),
        (torch.OutOfMemoryError("any other words"), True),
        (RuntimeError("MPS backend out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (OSError("Die Auslagerungsdatei ist zu klein. (os error 1455)"), True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False),
    ],
)
def test_running_out_of_memory_is_known_in_each_of_its_forms(error, verdict):
    assert is_out_of_memory(error) == verdict
