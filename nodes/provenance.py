"""How a picture, an edge map or a latent was made, as seen while it was being made.

Stock nodes pass on only the tensors: they slice, repeat and join them, and keep labels that are no longer true. So
facts are filed under the contents that they are about. Whatever has since been changed is simply not found.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any, Generic, TypeVar

import comfy.samplers
import torch
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from torch import Tensor

from ..st_core.limits import MAX_BATCH
from ..st_core.record import Gated, Record, Sampled
from ..st_core.settings import EdgeDetection, Framing
from .adapter import GATE
from .runs import ARITHMETIC, SAMPLING

KEY = "scenetransporter"  # in a LATENT, in a conditioning and among a model's wrappers
DETECTIONS, DENOISE = "scenetransporter_detections", "scenetransporter_denoise"  # in transformer_options
REMEMBERED = 4096

Fact = TypeVar("Fact")


def _fingerprint(item: Tensor) -> bytes:
    return hashlib.sha256(item.detach().to("cpu", torch.float32).numpy().tobytes()).digest()


class Ledger(Generic[Fact]):
    """Facts about single items of a batch. It holds no tensor, and forgets the longest unused first."""

    def __init__(self) -> None:
        self._facts: OrderedDict[bytes, Fact] = OrderedDict()

    def note(self, item: Tensor, fact: Fact) -> None:
        key = _fingerprint(item)
        self._facts[key] = fact
        self._facts.move_to_end(key)
        if len(self._facts) > REMEMBERED:
            self._facts.popitem(last=False)

    def about(self, item: Tensor) -> Fact | None:
        if (key := _fingerprint(item)) in self._facts:
            self._facts.move_to_end(key)
        return self._facts.get(key)


FRAMINGS = Ledger[Framing]()  # by prepared picture [518, 518, 3]
EDGE_DETECTIONS = Ledger[EdgeDetection]()  # by map [H, W]
RECORDS = Ledger[Record]()  # by sample [64, 2K]


@dataclass(frozen=True)
class Encoded:
    """Rides in a conditioning, and holds only while the context is still this one."""

    context: Tensor
    framings: Sequence[Framing | None]
    digests: Sequence[str]
    weights: Mapping[str, str]


@dataclass(frozen=True)
class Provenance:
    """The probe's result, in the LATENT. Stock nodes copy it along, so it says which samples it is about."""

    samples: Tensor
    settings: dict[str, Any] = field(default_factory=dict)
    groups: Tensor | None = None  # [B, 2K]

    @classmethod
    def of(cls, latent: dict[str, Any]) -> "Provenance":
        found, samples = latent.get(KEY), latent["samples"]
        if isinstance(found, cls) and found.groups is not None:
            groups = dict(zip(map(_fingerprint, found.samples), found.groups, strict=True))
            keys = [_fingerprint(sample) for sample in samples]
            if groups.keys() >= set(keys):
                return cls(samples, found.settings, torch.stack([groups[key] for key in keys]))
        return cls(samples)


def with_weights(record: Record, role: str, loaded_with: Mapping[str, str]) -> Record:
    """Names the encoder or the VAE. A digest is of one loader's three files, so a mix of loaders has none."""
    if record.weights == loaded_with:
        return record
    names = {name: file for name, file in record.weights.items() if name != "digest"}
    return replace(record, weights=names | {name: file for name, file in loaded_with.items() if name == role})


def recorded(model: ModelPatcher) -> ModelPatcher:
    """Has every sampler that runs the model, or a clone of it, file a record of what it made."""
    model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, KEY, _record_run)
    return model


def _record_run(
    executor: WrapperExecutor,
    noise: Tensor,
    latent_image: Tensor,
    sampler: Any,
    sigmas: Tensor,
    denoise_mask: Tensor | None = None,
    callback: Callable[..., Any] | None = None,
    disable_pbar: bool = False,
    seed: int | None = None,
    **options: Any,
) -> Tensor:
    results: dict[str, Tensor] = {}

    def watch(step: int, denoised: Tensor, *rest: Any) -> Any:
        results["denoised"] = denoised  # the custom samplers give the last one as an output too
        return callback and callback(step, denoised, *rest)

    arguments = (noise, latent_image, sampler, sigmas, denoise_mask, watch, disable_pbar, seed)
    results["output"] = executor(*arguments, **options)
    if len(sigmas) < 2:
        return results["output"]
    run = _describe(executor.class_obj, sampler, sigmas, len(noise), noise.shape[-1] // 2)
    uses_start = bool(sigmas[0] < 1) or denoise_mask is not None
    for index, (record, draw) in enumerate(zip(run, _draws(noise, seed), strict=True)):
        if draw is not None and record.sampled:
            record = replace(record, sampled=replace(record.sampled, seed=seed), batch_index=draw)
        if denoise_mask is not None and record.sampled:
            held = 1 - float(denoise_mask[index % len(denoise_mask)].float().mean())
            record = replace(record, sampled=replace(record.sampled, held=round(held, 4)))
        if uses_start:
            record = record.after(RECORDS.about(latent_image[index]), added_noise=bool(noise[index].any()))
        for result in results.values():
            sample = result[index].cpu()
            if not torch.equal(sample, latent_image[index].to(sample)):  # or a mask kept all of it
                RECORDS.note(sample, record)
                RECORDS.note(sample.half(), record)  # as --fp16-intermediates passes it on
    return results["output"]


def _draws(noise: Tensor, seed: int | None) -> list[int | None]:
    """Which of the seed's draws each item is. None for noise that did not come from the seed, whatever a node says."""
    found: list[int | None] = [None] * len(noise)
    if seed is None or not noise.any():
        return found
    generator = torch.Generator().manual_seed(seed)
    for draw in range(MAX_BATCH):
        drawn = torch.randn(noise.shape[1:], generator=generator).to(noise)
        found = [draw if torch.equal(item, drawn) else known for item, known in zip(noise, found, strict=True)]
        if None not in found:
            break
    return found


def _describe(guider: Any, sampler: Any, sigmas: Tensor, count: int, tokens: int) -> list[Record]:
    """All but the noise, for each item of the batch."""
    model, options = guider.model_patcher.model, guider.model_options["transformer_options"]
    is_plain_guidance = type(guider).predict_noise is comfy.samplers.CFGGuider.predict_noise
    preset = options[SAMPLING].preset if SAMPLING in options else None
    sampled = Sampled(None, len(sigmas) - 1, guider.cfg if is_plain_guidance else None, preset)
    if options.get(DENOISE, 1) < 1:
        sampled = replace(sampled, denoise=options[DENOISE])
    if sampled.preset is None:
        scheduler = _scheduler_name(guider.model_patcher.get_model_object("model_sampling"), sigmas)
        unnamed = None if scheduler else [round(sigma, 6) for sigma in sigmas.tolist()]
        sampled = replace(sampled, sampler_name=_sampler_name(sampler), scheduler=scheduler, sigmas=unnamed)
    gates = (Gated.of(options.get(GATE), model.dit_config, sigmas.tolist(), index) for index in range(count))
    weights, encoded = model.weights, _encoded(guider.original_conds.get("positive", ()))
    ran = options.get(ARITHMETIC)
    record = Record(weights, tokens=tokens, sampled=sampled, arithmetic=ran and ran.record)
    record = with_weights(record, "encoder", encoded.weights) if encoded else record
    framings, detections = encoded.framings if encoded else [None], options.get(DETECTIONS) or [None]
    digests: Sequence[str | None] = encoded.digests if encoded else [None]
    # ComfyUI tiles a short batch of conditionings over a longer one of latents.
    items = zip(gates, cycle(framings), cycle(detections), cycle(digests))
    return [
        replace(record, gated=gated, framing=framing, edge_detection=detection, picture_digest=digest)
        for gated, framing, detection, digest in items
    ]


def _encoded(positive: Sequence[Mapping[str, Any]]) -> Encoded | None:
    encoded: Encoded | None = positive[0].get(KEY) if len(positive) == 1 else None
    return encoded if encoded and encoded.context is positive[0]["cross_attn"] else None


def _sampler_name(sampler: Any) -> str | None:
    names = comfy.samplers.SAMPLER_NAMES
    return next((name for name in names if vars(comfy.samplers.sampler_object(name)) == vars(sampler)), None)


def _scheduler_name(model_sampling: Any, sigmas: Tensor) -> str | None:
    """Of the stock scheduler whose whole schedule this is. Those of other packs need not work on a flow model."""
    for name, handler in comfy.samplers.SCHEDULER_HANDLERS.items():
        if getattr(handler.handler, "func", handler.handler).__module__.startswith("comfy."):
            schedule = comfy.samplers.calculate_sigmas(model_sampling, name, len(sigmas) - 1)
            if torch.equal(schedule.to(sigmas), sigmas):
                return str(name)
    return None
