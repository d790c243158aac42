"""The whole way from a picture to a scene, outside ComfyUI."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .choosing import Contest, candidate_recipes
from .crew import Crew
from .decoding import begin_decoding
from .devices import fitted, pick_device, pick_dtype
from .digests import weights_record
from .dressing import Extras
from .errors import SceneError
from .geometry.arrays import Bytes
from .image.assignment import assign_volumes
from .image.edges import edge_map
from .image.framing import Picture, PictureSource, Pixels, prepare_image
from .image.object_masks import MaskSources
from .matcher import Matcher, coloured
from .partpacker.checkpoint import placement, read_dit, read_encoder, read_vae
from .partpacker.dinov2 import Encoder
from .partpacker.dit import DiT
from .partpacker.precision import arithmetic
from .partpacker.vae import Decoder
from .recipe import Recipe
from .record import Gated, Record, Sampled, picture_digest
from .sampling import Correction, draw_noise, filled_in, sample, sigmas
from .scene import Scene
from .settings import Choosing, Colouring, Framing, Tidying, TidyingStage
from .settings.redoing import Denoising
from .settings.segments import Segmenting
from .threads import outcome
from .transport.gate import Gate, Observer
from .transport.terms import calibrate_edges
from .weights import encoder_file, network_files

# (stage, done, total)
StageProgress = Callable[[str, int, int], None]


def _taken(settings: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: settings.pop(name) for name in names if name in settings}


@dataclass(frozen=True)
class Conditioning:
    """All that sampling needs of a picture. Make it once, and try many seeds."""

    picture: Picture
    context: Tensor  # [1, 1 + L, C]
    paint_a: Tensor | None = None  # [518, 518]
    paint_b: Tensor | None = None
    framing: Framing | None = None  # how the picture was prepared, if that is known


@dataclass(frozen=True)
class Pipeline:
    encoder: Encoder
    dit: DiT
    decoder: Decoder
    weights: dict[str, str]  # each network's file name, and a digest of all three
    files: dict[str, Path]  # where each came from

    @classmethod
    def load(
        cls,
        model: str | Path = "partpacker",
        device: str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> "Pipeline":
        """`partpacker`, `mini` or a folder. What is missing is fetched from Hugging Face."""
        device = pick_device(device)
        dtype = dtype or pick_dtype(device)
        flow_file, vae_file = network_files(model)
        flow, vae = read_dit(flow_file), read_vae(vae_file)
        encoder = read_encoder(encoder_file(model, flow.config.context_width), for_dit=flow)
        paths = {"flow": flow.path, "vae": vae.path, "encoder": encoder.path}
        dit, decoder = fitted(flow, dtype, device), fitted(vae, dtype, device)  # these have first call on the card
        return cls(fitted(encoder, dtype, device), dit, decoder, weights_record(**paths), paths)

    def generate(
        self,
        picture: PictureSource,
        mask: Pixels | None = None,
        *,
        progress: StageProgress | None = None,
        colour: bool = False,
        tidy: bool = TidyingStage.tidy,
        object_masks: MaskSources | None = None,
        masks_from: str = Segmenting.masks_from,
        **settings: Any,
    ) -> Scene:
        """`settings` are any of `Recipe`'s, by their own names: seed, steps, cfg, resolution, preset, strength, ...

        Also `best_of` and `candidates`, and with `colour`, `paint` and `texture_size`. A textured part's `mesh` is
        split along its seams and so is not watertight, which is why a program has to ask for colour.

        `object_masks` and `masks_from` are as in `st.assign_volumes`.
        """
        choosing, colouring = (_taken(settings, group.specs()) for group in (Choosing, Colouring))
        if colouring and not colour:
            raise SceneError(f"{min(colouring)} needs colour=True.")
        recipe, tidying = Recipe.of(**settings), Tidying() if TidyingStage(tidy).tidy else None
        extras = Extras(Choosing(**choosing), Colouring(**colouring) if colour else None, tidying=tidying)
        conditioning = self.condition(picture, mask, recipe.framing)
        if object_masks is not None:
            assignment = assign_volumes(conditioning.picture, object_masks, masks_from)
            conditioning = replace(conditioning, paint_a=assignment.paint_a, paint_b=assignment.paint_b)
        with Crew() as crew:
            finish = self.begin_choosing(conditioning, recipe, extras, crew, progress)
        scene, _ = finish()
        return coloured(scene, conditioning.picture, extras.colouring) if extras.colouring else scene

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher.of(self.encoder, *placement(self.dit))

    def begin_choosing(
        self,
        conditioning: Conditioning,
        recipe: Recipe,
        extras: Extras,
        crew: Crew,
        progress: StageProgress | None = None,
    ) -> Callable[[], tuple[Scene, Bytes | None]]:
        """Does the device's share for one scene, or for each candidate. What it returns does the rest, on any thread.

        That gives the scene, with a camera if `extras` need one; and a contact sheet if it is the best of several.
        """
        picture, progress = conditioning.picture, crew.serving(progress)
        needs_camera = extras.colouring or extras.choosing.best_of > 1

        def begin(candidate: Recipe) -> Callable[[], Scene]:
            return partial(finish, self.begin(conditioning, candidate, progress))

        def finish(begun: Callable[[], Scene]) -> Scene:
            scene = begun().tidied(**extras.tidying.values()) if extras.tidying else begun()
            return self.matcher.matched(scene, picture) if needs_camera else scene

        if extras.choosing.best_of > 1:
            return _begin_contest(begin, recipe, extras.choosing, picture, crew)
        only = begin(recipe)
        return lambda: (only(), None)

    def condition(self, source: PictureSource, mask: Pixels | None, framing: Framing) -> Conditioning:
        """Prepares a picture, and encodes it."""
        return self.encode(prepare_image(source, mask, framing), framing)

    @torch.no_grad()
    def encode(self, picture: Picture, framing: Framing | None = None) -> Conditioning:
        """`framing` is how the picture was prepared, for the record."""
        device, dtype = placement(self.dit)
        context = self.encoder(picture.pixels[None].to(device), self.dit.config.picture_size, dtype)
        return Conditioning(picture, context, framing=framing)

    def sample(
        self,
        conditioning: Conditioning,
        recipe: Recipe = Recipe(),
        progress: StageProgress | None = None,
        observer: Observer | None = None,
        *,
        start: Tensor | None = None,
        denoise: float = Denoising.denoise,
        mask: Tensor | None = None,
        correction: Correction | None = None,
    ) -> Tensor:
        """The latent [2K, 64]. An `observer`, such as a `Trace`, sees the gate's work.

        `start` [2K, 64], `denoise`, `mask` [2K] and `correction` are as in `st.sample`.
        """
        noise = draw_noise(recipe.sampling.seed, 1, self._tokens(recipe))
        gate = self._gate(conditioning, recipe, observer)
        options = {name: value for name, value in recipe.sampling.values().items() if name != "seed"}
        options |= {"start": None if start is None else start[None], "denoise": denoise, "mask": mask}
        report = progress and partial(progress, "sampling")
        return sample(
            self.dit, conditioning.context, noise, gate=gate, progress=report, correction=correction, **options
        )[0]

    def scene_from_latent(
        self,
        latent: Tensor,
        recipe: Recipe = Recipe(),
        progress: StageProgress | None = None,
        groups: Tensor | None = None,
    ) -> Scene:
        """Decodes a latent [2K, 64], or the probe's `groups` [2K] of its tokens, and separates the parts."""
        return self._begin_decoding(latent, recipe, progress, groups)()

    def scene(
        self, conditioning: Conditioning, recipe: Recipe = Recipe(), progress: StageProgress | None = None
    ) -> Scene:
        return self.begin(conditioning, recipe, progress)()

    def begin(
        self, conditioning: Conditioning, recipe: Recipe = Recipe(), progress: StageProgress | None = None
    ) -> Callable[[], Scene]:
        """Does the device's share of `scene`. What it returns does the rest, on any thread."""
        decoded = self._begin_decoding(self.sample(conditioning, recipe, progress), recipe, progress)
        record = self.record(conditioning, recipe)
        return lambda: decoded().noting(**record.values())

    def _begin_decoding(
        self, latent: Tensor, recipe: Recipe, progress: StageProgress | None, groups: Tensor | None = None
    ) -> Callable[[], Scene]:
        latent, report = latent.to(*placement(self.decoder)), progress and partial(progress, "decoding")
        decoded = begin_decoding(self.decoder, latent, recipe.decoding, groups, progress=report)
        return lambda: decoded().separated() if recipe.stages.separate else decoded()

    def record(self, conditioning: Conditioning, recipe: Recipe) -> Record:
        """How `sample` makes its latent from these."""
        config, sampling = self.dit.config, self.filled_in(recipe).sampling
        schedule, context = sigmas(sampling, config), conditioning.context.to(*placement(self.dit))
        return Record(
            self.weights,
            conditioning.framing,
            recipe.edge_detection,
            self._tokens(recipe),
            Gated.of(self._gate(conditioning, recipe), config, schedule),
            Sampled(sampling.seed, len(schedule) - 1, sampling.cfg, sampling.preset),
            batch_index=0,
            picture_digest=picture_digest(conditioning.picture.pixels),
            arithmetic=arithmetic(self.dit, context, self._tokens(recipe), sampling.bits).record,
        )

    def filled_in(self, recipe: Recipe) -> Recipe:
        """With what the preset and the checkpoint decide about sampling."""
        used = replace(recipe, sampling=filled_in(recipe.sampling, self.dit.config))
        return used.changed(tokens=self._tokens(recipe))

    def _tokens(self, recipe: Recipe) -> int:
        return recipe.encoding.tokens or self.dit.config.tokens

    def _gate(self, conditioning: Conditioning, recipe: Recipe, observer: Observer | None = None) -> Gate | None:
        if not recipe.stages.gate:
            return None
        picture, edges = conditioning.picture, None
        if recipe.stages.edges:
            side = self.dit.config.patches_a_side
            edges = calibrate_edges(edge_map(picture.pixels, recipe.edge_detection), side)
        return Gate(
            recipe.gating,
            edges=edges,
            foreground=picture.mask if recipe.stages.foreground_only else None,
            paint_a=conditioning.paint_a,
            paint_b=conditioning.paint_b,
            observer=observer,
        )


def _begin_contest(
    begin: Callable[[Recipe], Callable[[], Scene]], recipe: Recipe, choosing: Choosing, picture: Picture, crew: Crew
) -> Callable[[], tuple[Scene, Bytes]]:
    """While a candidate is sampled, the `crew` finishes and enters the one before. What it returns does the last.

    One that fails with a `SceneError`, as a seed that decodes to nothing does, is passed over, unless they all do.
    """
    contest = Contest(picture)

    def attempt(candidate: Recipe) -> Future[Callable[[], Scene]]:
        begun = outcome(begin, candidate)
        with suppress(SceneError):
            begun.result()  # any other error is raised now
        return begun

    def enter(begun: Future[Callable[[], Scene]], is_last: bool = False) -> None:
        try:
            finish = begun.result()
            contest.enter(finish())
        except SceneError:
            if is_last and not contest.entries:
                raise

    def choose() -> tuple[Scene, Bytes]:
        enter(latest, is_last=True)
        choice = contest.choice()
        return choice.scene.noting(choosing=choosing.values()), choice.sheet

    first, *others = candidate_recipes(recipe, choosing)
    latest = attempt(first)
    for candidate in others:
        entering = crew.in_turn(partial(enter, latest))
        latest = attempt(candidate)
        crew.result(entering)
    return choose
