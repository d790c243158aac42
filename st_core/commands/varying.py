"""`vary`."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

import numpy as np

from ..encoding.encoder import SceneEncoder
from ..formats.files import export_scene
from ..formats.manifest import WHOLE_GLB, physics_report
from ..formats.naming import numbered
from ..image.framing import prepare_image
from ..pipeline import Pipeline
from ..redoing.origins import keeping
from ..scene import load_scene, render, scene_file
from ..settings import Dressing
from ..settings.varying import Fitting
from .arguments import given
from .editing import finishing_of
from .generation import recipe_and_seeds
from .progress import stage_bar


def vary(args: Namespace) -> None:
    (recipe, seeds), finishing = recipe_and_seeds(args), finishing_of(args)
    fitting, dressing = Fitting(**given(args, Fitting.specs())), Dressing(**given(args, Dressing.specs()))
    file = scene_file(args.scene)
    original, name = load_scene(file), file.resolve().parent.name if file.name == WHOLE_GLB else file.stem
    if args.picture:
        picture = prepare_image(args.picture, framing=recipe.framing)
    else:
        view = render(original)
        picture = prepare_image(
            np.dstack([view.pixels, 255 * (view.parts >= 0)]).astype(np.uint8), None, recipe.framing
        )
    encoded = SceneEncoder.load(args.model, args.device).encode(original, recipe.encoding.tokens, **fitting.values())
    print(encoded.report(), flush=True)
    args.out.mkdir(parents=True, exist_ok=True)
    pipeline = Pipeline.load(args.model, args.device)
    conditioning = pipeline.encode(picture, recipe.framing)
    dress = partial(pipeline.matcher.coloured, picture=picture) if dressing.colour else lambda scene: scene
    for seed in dict.fromkeys(seeds):
        own = recipe.changed(seed=seed)
        folders = (args.out / free for free in numbered(f"{name}_seed{seed}"))
        with stage_bar() as progress:
            latent = pipeline.sample(conditioning, own, progress, start=encoded.latent, denoise=args.denoise)
            record = pipeline.record(conditioning, own)  # only now, since sampling may have given up on fewer bits
            record = replace(record, sampled=record.sampled and replace(record.sampled, denoise=args.denoise))
            scene = encoded.restored(pipeline.scene_from_latent(latent, own, progress))
            scene = scene.noting(**record.values(), varying={"scene": name} | fitting.values())
            scene = keeping(finishing.applied(scene, dress), picture)
            folder = export_scene(scene, folders, finishing.formats, progress=partial(progress, "hulls"))
        print(f"{folder}: {scene.summary()}", *physics_report(folder), sep="\n  ", flush=True)
