"""Where each model's three weight files come from."""

from dataclasses import replace
from pathlib import Path

from .errors import SceneError
from .hub import HubFile

ASSETS = Path(__file__).parent / "assets"
MINI_FLOW = ASSETS / "mini" / "flow.safetensors"
MINI_VAE = ASSETS / "mini" / "vae.safetensors"
EXAMPLE_SCENE = ASSETS / "example.glb"
EXAMPLE_PICTURES = {path.stem: path for path in sorted((ASSETS / "pictures").glob("*.png"))}


def _dinov2_signature(width: int) -> str:
    """Its 37 x 37 positions and its layer scales, and none of the registers of its later variant."""
    positions = rf'"embeddings\.position_embeddings":[^}}]*\[1, ?1370, ?{width}\]'
    return rf"\A(?!.*embeddings\.register_tokens)(?=.*layer_scale1\.lambda1)(?=.*{positions})"


def _dinov2(variant: str, width: int, size: str) -> HubFile:
    name = f"dinov2-{variant}"
    return HubFile(f"facebook/{name}", "model.safetensors", f"{name}.safetensors", size, _dinov2_signature(width))


GIANT_WIDTH, SMALL_WIDTH = 1536, 384
FLOW = HubFile("nvidia/PartPacker", "flow.pt", "flow.pt", "2.5 GB", r"dit\.part_embed")
VAE = HubFile("nvidia/PartPacker", "vae.pt", "vae.pt", "681 MB", r"attn_query\.attn\.")
GIANT_ENCODER = _dinov2("giant", GIANT_WIDTH, "4.5 GB")
SMALL_ENCODER = _dinov2("small", SMALL_WIDTH, "88 MB")
ENCODERS = {GIANT_WIDTH: GIANT_ENCODER, SMALL_WIDTH: SMALL_ENCODER}
MODELS = ("partpacker", "mini")
PLACEHOLDER = "is not weights but a saved web page, other text or an empty file"


def fetched(file: HubFile) -> Path:
    return file.find() or file.download()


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
    published = ENCODERS.get(context_width)
    file = published or replace(GIANT_ENCODER, signature=_dinov2_signature(context_width))
    if own := file.find_in([] if model in MODELS else [Path(model)]):
        return own
    if published is None:
        raise SceneError(f"{model} needs a DINOv2 encoder {context_width} channels wide, as {file.filename} in it.")
    return fetched(published)


def _required(folder: Path, file: HubFile) -> Path:
    if found := file.find_in([folder]):
        return found
    fault = f"{folder / file.name} {PLACEHOLDER}" if (folder / file.name).is_file() else f"{folder} has no {file.name}"
    raise SceneError(f"{fault}. Download {file.url} ({file.size}) into that folder.")
