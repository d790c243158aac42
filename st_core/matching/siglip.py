"""SigLIP, which puts pictures and words in one space: finding it, fetching it and running it."""

import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from ..crew import errand
from ..downloads import Progress
from ..errors import SceneError, is_out_of_memory, one_line, optional_module
from ..geometry.arrays import Bytes, Floats
from ..hub import HubFile

NAME = "siglip-base-patch16-224"
FILES = tuple(
    HubFile(f"google/{NAME}", name, name, size)
    for name, size in (("config.json", "1 kB"), ("tokenizer.json", "2.4 MB"), ("model.safetensors", "813 MB"))
)
SIZE = 224
TOKENS = 64  # it was trained on texts padded to this length, and reads the last
BATCH = 16


def find_siglip(folders: Iterable[Path] = ()) -> Path | None:
    """A whole copy in a subfolder of the model's name, or else in the hub's cache. Never touches the network."""
    places = [place for folder in folders for below in ("", "*/") for place in sorted(folder.glob(f"{below}*{NAME}"))]
    places += [cached.parent] if (cached := FILES[-1].cached()) else []
    return next((place for place in places if all(file.find_in([place]) for file in FILES)), None)


def siglip_folder(
    folders: Iterable[Path] = (), into: Path | None = None, progress: Progress = lambda done, total: None
) -> Path:
    """Downloads it, if no copy is found, to a subfolder of `into` or else to the hub's cache."""
    if found := find_siglip([*folders, *([into] if into else [])]):
        return found
    optional_module("transformers", "transformers", "Naming parts")  # before the download, not after it
    folder = into and into / NAME
    return [(folder and file.find_in([folder])) or file.download(folder, progress) for file in FILES][-1].parent


def loaded_siglip(folder: Path) -> "Siglip":
    """The last one that was used stays loaded, on the host, for as long as its files are the same."""
    files = (file.find_in([folder]) for file in FILES)
    return _remembered(folder, tuple(path and (path.stat().st_mtime_ns, path.stat().st_size) for path in files))


@lru_cache(maxsize=1)
def _remembered(folder: Path, stamps: object) -> "Siglip":
    return Siglip(folder)


class Siglip:
    """Its vectors [N, C] are of unit length. A tower's weights are on the device only while it runs."""

    @errand  # loading changes settings of torch that all threads share
    def __init__(self, folder: Path) -> None:
        transformers = optional_module("transformers", "transformers", "Naming parts")
        for file in FILES:
            if not file.find_in([folder]):
                raise SceneError(f"{folder} has no {file.name}. Download {file.url} ({file.size}) into that folder.")
        try:
            model, report = transformers.SiglipModel.from_pretrained(
                folder, local_files_only=True, use_safetensors=True, output_loading_info=True
            )
            self.tokenizer = transformers.PreTrainedTokenizerFast(
                tokenizer_file=str(folder / "tokenizer.json"), pad_token="</s>"
            )
        except Exception as error:  # the tokenizer's library raises nothing narrower
            if is_out_of_memory(error):
                raise
            raise SceneError(f"SigLIP in {folder} cannot be read ({one_line(error)}). Download it again.") from error
        if report["missing_keys"]:
            raise SceneError(f"{folder} holds another model than {NAME}: {min(report['missing_keys'])} is missing.")
        self.model, self._lock = model.eval(), threading.Lock()
        self._known: dict[str, Floats] = {}

    def pictures(self, pictures: Sequence[Bytes], device: str | torch.device) -> Floats:
        """For RGB [SIZE, SIZE, 3]."""
        batches = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).split(BATCH)
        return self._vectors(self.model.vision_model, (batch / 127.5 - 1 for batch in batches), device)

    def texts(self, texts: Sequence[str], device: str | torch.device) -> Floats:
        """Each text is read once: our words cost more than a room's pictures do."""
        if new := [text for text in texts if text not in self._known]:
            with self._lock:
                tokens = self.tokenizer(new, padding="max_length", max_length=TOKENS, truncation=True)["input_ids"]
            vectors = self._vectors(self.model.text_model, torch.tensor(tokens).split(BATCH), device)
            self._known.update(zip(new, vectors, strict=True))
        return np.stack([self._known[text] for text in texts])

    @errand
    def _vectors(self, tower: torch.nn.Module, batches: Iterable[torch.Tensor], device: str | torch.device) -> Floats:
        with self._lock, torch.no_grad():  # the call swaps the tower's weights while it lasts
            weights = {name: each.to(device) for name, each in (*tower.named_parameters(), *tower.named_buffers())}
            outputs = (torch.func.functional_call(tower, weights, batch.to(device)) for batch in batches)
            vectors = torch.cat([output.pooler_output.float().cpu() for output in outputs])
        return torch.nn.functional.normalize(vectors, dim=1).numpy()
