"""`metrics`, `probe` and `ablate`."""

import json
from argparse import Namespace

from tqdm import tqdm

from ..errors import SceneError
from ..formats.atomic import check_free
from ..formats.points import save_point_cloud
from ..measuring import overlap, white_point_cloud
from ..recipe import Recipe
from ..scene import load_scene
from ..settings import Framing, Measuring, Probing, Scoring
from ..settings.varying import Fusing
from .arguments import given


def metrics(args: Namespace) -> None:
    settings = Measuring(**given(args, Measuring.specs()))
    if args.pictures:
        _compare(args)
        return
    if args.cloud and len(args.scenes) > 1:
        raise SceneError("--cloud takes one scene.")
    for path in args.scenes:
        scene = load_scene(path)
        print(json.dumps({"scene": str(path), "parts": len(scene.parts), **overlap(scene)}))
        if args.cloud:
            save_point_cloud(white_point_cloud(scene, settings.points), args.cloud)


def _compare(args: Namespace) -> None:
    from ..batch import find_pictures
    from ..comparing import comparison, find_systems
    from ..matcher import Matcher

    if args.cloud:
        raise SceneError("--cloud takes one scene, and no --pictures.")
    framing, pictures = Framing(**given(args, Framing.specs())), find_pictures(args.pictures)
    systems = find_systems(args.scenes, pictures)
    matcher = Matcher.load(args.model, args.device)
    with tqdm(total=sum(map(len, systems.values())), unit="scene", disable=None) as bar:
        tables = comparison(systems, pictures, matcher, framing, bar.update)
    print(tables)


def probe(args: Namespace) -> None:
    from ..analysis.probe import regroup
    from ..encoding.encoder import SceneEncoder
    from ..image.framing import prepare_image
    from ..pipeline import Pipeline
    from .progress import stage_bar

    fusing = Fusing(**given(args, Fusing.specs()))
    settings = fusing.applied_to(Probing(**given(args, Probing.specs())))
    # The probe is about what plain PartPacker's latent holds, overlaps and all.
    recipe = Recipe.of(**{"gate": False, "separate": False} | given(args, Recipe.specs()))
    check_free(args.out)
    picture = prepare_image(args.picture, framing=recipe.framing)
    encoder = SceneEncoder.load(args.model, args.device) if fusing.fused else None
    pipeline = Pipeline.load(args.model, args.device)
    conditioning = pipeline.encode(picture, recipe.framing)
    with stage_bar() as progress:
        latent = pipeline.sample(conditioning, recipe, progress)
        if encoder:
            decoded = pipeline.scene_from_latent(latent, recipe.changed(separate=False), progress)
            latent = encoder.fused(decoded, len(latent) // 2, fit=False)
        grouping = regroup(latent, settings)
        scene = pipeline.scene_from_latent(latent, recipe, progress, grouping.labels)
    scene = scene.noting(**pipeline.record(conditioning, recipe).values(), probing=settings.values() | fusing.noted())
    print(f"{grouping.report()}\n{scene.export(args.out)}: {scene.summary()}")


def ablate(args: Namespace) -> None:
    from ..ablation import Ablation, chosen_rows, table
    from ..batch import find_pictures
    from ..pipeline import Pipeline
    from .generation import recipe_and_seeds

    (recipe, seeds), rows, pictures = recipe_and_seeds(args), chosen_rows(args.rows), find_pictures(args.pictures)
    scoring = Scoring(**given(args, Scoring.specs()))
    ablation = Ablation(Pipeline.load(args.model, args.device), recipe, args.out, args.clouds, scoring)
    runs = [(picture, seed, row) for picture in pictures for seed in seeds for row in rows]
    print(table([ablation.result(*run) for run in tqdm(runs, unit="run", disable=None)]))
