"""Where each model's three weight files come from."""

from dataclasses import dataclass
from pathlib import Path

from .errors import SceneError

ASSETS = Path(__file__).parent / "assets"
MINI_FLOW = ASSETS / "mini" / "flow.safetensors"
MINI_VAE = ASSETS / "mini" / "vae.safetensors"
EXAMPLE_SCENE = ASSETS / "example.glb"
EXAMPLE_PICTURES = {path.stem: path for path in sorted((ASSETS / "pictures").glob("*.png"))}


@dataclass(frozen=True)
class HubFile:
    """A file on Hugging Face, and the name it goes by in a folder of models."""

    repository: str
    filename: str
    name: str
    size: str

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/main/{self.filename}"

    def cached(self) -> Path | None:
        """The copy in the hub's cache, if there is one. Never touches the network."""
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.repository, self.filename)
        return Path(found) if isinstance(found, str) else None

    def download(self) -> Path:
        """Fetches the file into the hub's cache, with a progress bar."""
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, self.filename))
        except Exception as error:  # the hub's client raises its own, its HTTP library's and the disk's errors
            raise self.download_failure(error) from error

    def download_failure(self, error: Exception) -> SceneError:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return SceneError(
            f"Could not download {self.url} ({self.size}): {cause}. "
            f"You can fetch it by hand and name it {self.name} in your folder of models."
        )


FLOW = HubFile("nvidia/PartPacker", "flow.pt", "flow.pt", "2.5 GB")
VAE = HubFile("nvidia/PartPacker", "vae.pt", "vae.pt", "681 MB")
GIANT_ENCODER = HubFile("facebook/dinov2-giant", "model.safetensors", "dinov2-giant.safetensors", "4.5 GB")
SMALL_ENCODER = HubFile("facebook/dinov2-small", "model.safetensors", "dinov2-small.safetensors", "88 MB")
MODELS = ("partpacker", "mini")


def fetched(file: HubFile) -> Path:
    return file.cached() or file.download()


def network_files(model: str | Path) -> tuple[Path, Path]:
    """The flow model and the VAE of `partpacker`, of `mini`, or in a folder."""
    if model == "mini":
        return MINI_FLOW, MINI_VAE
    if model == "partpacker":
        return fetched(FLOW), fetched(VAE)
    if not Path(model).is_dir():
        raise SceneError(f"The model must be {', '.join(MODELS)} or a folder; there is no folder {model}.")
    return _required(Path(model), FLOW), _required(Path(model), VAE)


def encoder_file(model: str | Path, context_width: int) -> Path:
    """A folder's own encoder if it has one; otherwise the hub's DINOv2 of that width."""
    file = SMALL_ENCODER if context_width == 384 else GIANT_ENCODER
    own = [] if model in MODELS else copies_in(Path(model), file)
    return own[0] if own else fetched(file)


def _required(folder: Path, file: HubFile) -> Path:
    if found := copies_in(folder, file):
        return found[0]
    raise SceneError(f"{folder} has no {file.name}. Download {file.url} ({file.size}) into it.")


def copies_in(folder: Path, file: HubFile) -> list[Path]:
    """Also one level down, so that ComfyUI's `models` folder will do; there, other models use the looser names."""
    patterns = [file.name, f"*/{file.name}", Path(file.filename).with_suffix(".safetensors").name]
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]
