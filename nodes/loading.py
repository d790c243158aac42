"""Finding the weights in ComfyUI's model folders, and loading them."""

from pathlib import Path
from urllib.request import urlretrieve

import comfy.model_management as memory
import folder_paths
from comfy_api.latest import io

from ..st_core import weights
from ..st_core.digests import weights_record
from ..st_core.errors import SceneError
from ..st_core.partpacker.checkpoint import read_dit, read_encoder, read_vae
from ..st_core.weights import HubFile
from .adapter import Managed, load_model
from .progress import progress_bar
from .schema import DecoderType, EncoderType, schema

MINI = "mini"
PUBLISHED = {
    "diffusion_models": [weights.FLOW],
    "vae": [weights.VAE],
    "clip_vision": [weights.GIANT_ENCODER, weights.SMALL_ENCODER],
}
BUNDLED = {"diffusion_models": weights.MINI_FLOW, "vae": weights.MINI_VAE}


def _choices(folder: str) -> list[str]:
    """The published names are always listed, so that a missing file gets our error, with its address."""
    known = [file.name for file in PUBLISHED[folder]] + [MINI] * (folder in BUNDLED)
    return list(dict.fromkeys(known + folder_paths.get_filename_list(folder)))


def _locate(folder: str, name: str) -> Path | HubFile:
    """The file, or else where it can be downloaded."""
    if name == MINI and folder in BUNDLED:
        return BUNDLED[folder]
    if path := folder_paths.get_full_path(folder, name):
        return Path(path)
    published = next((file for file in PUBLISHED[folder] if file.name == name), None)
    if published is None:
        raise SceneError(f"{name} is not in {_home(folder)}.")
    in_subfolders = (listed for listed in folder_paths.get_filename_list(folder) if Path(listed).name == name)
    path = next((folder_paths.get_full_path(folder, listed) for listed in in_subfolders), None)
    return Path(path) if path else published.cached() or published


def _home(folder: str) -> Path:
    paths = [Path(path) for path in folder_paths.get_folder_paths(folder)]
    return next((path for path in paths if path.name == folder), paths[0])


def _download(file: HubFile, home: Path) -> Path:
    """Not through the hub's client, which could neither report to ComfyUI's progress bar nor be cancelled."""
    from huggingface_hub import hf_hub_url

    from ..st_core.formats.atomic import staging_folder

    update = progress_bar()

    def progress(blocks: int, block_size: int, size: int) -> None:
        if blocks % 256 == 0:
            update(blocks * block_size, max(size, 1))

    with staging_folder(home, key=file.name) as folder:
        try:
            urlretrieve(hf_hub_url(file.repository, file.filename), folder / "download", progress)
        except OSError as error:
            raise file.download_failure(error) from error
        return (folder / "download").replace(home / file.name)


def _weight_files(names: dict[str, str], download: bool) -> list[Path]:
    found = {folder: _locate(folder, name) for folder, name in names.items()}
    missing = [(folder, file) for folder, file in found.items() if isinstance(file, HubFile)]
    if missing and not download:
        lines = [f"Save {file.url} ({file.size}) as {_home(folder) / file.name}" for folder, file in missing]
        raise SceneError(
            "\n".join(["Weights are missing. Switch on download_missing, or fetch them yourself:", *lines])
        )
    return [file if isinstance(file, Path) else _download(file, _home(folder)) for folder, file in found.items()]


class LoadPartPacker(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def file_input(name: str, folder: str, tooltip: str) -> io.Input:
            return io.Combo.Input(name, options=_choices(folder), tooltip=f"From models/{folder}. {tooltip}")

        return schema(
            "LoadPartPacker",
            "Load PartPacker",
            "Loads the three networks. NVIDIA's weights are for non-commercial use only.",
            inputs=[
                file_input("flow", "diffusion_models", "mini is the bundled toy model."),
                file_input("vae", "vae", "mini goes with the mini flow model."),
                file_input("encoder", "clip_vision", "dinov2-giant for flow.pt, dinov2-small for mini."),
                io.Boolean.Input(
                    "download_missing",
                    default=False,
                    tooltip="Fetch missing files from Hugging Face: 7.7 GB for the released weights, 88 MB for mini.",
                ),
            ],
            outputs=[
                io.Model.Output(),
                EncoderType.Output(display_name="encoder"),
                DecoderType.Output(display_name="decoder"),
            ],
        )

    @classmethod
    def execute(cls, flow: str, vae: str, encoder: str, download_missing: bool) -> io.NodeOutput:
        if (flow == MINI) != (vae == MINI):
            raise SceneError(
                "The mini flow model and the mini VAE only work together. Choose mini for both, or neither."
            )
        names = {"diffusion_models": flow, "vae": vae, "clip_vision": encoder}
        flow_path, vae_path, encoder_path = _weight_files(names, download_missing)
        dit = read_dit(flow_path)
        image_encoder, decoder = read_encoder(encoder_path, for_dit=dit), read_vae(vae_path)
        record = weights_record(flow_path, vae_path, encoder_path)
        return io.NodeOutput(
            load_model(dit, record),
            Managed.of(
                image_encoder, dit.config, record, memory.text_encoder_device(), memory.text_encoder_offload_device()
            ),
            Managed.of(decoder, dit.config, record, memory.vae_device(), memory.vae_offload_device()),
        )


NODES = [LoadPartPacker]
