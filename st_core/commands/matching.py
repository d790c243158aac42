"""`colour` and `crops`."""

from argparse import Namespace
from functools import partial

from PIL import Image

from ..formats.atomic import check_free, publish, staging_folder
from ..formats.files import export_scene
from ..formats.manifest import physics_report
from ..formats.naming import distinct, safe_stem
from ..image.framing import Picture, prepare_image
from ..image.reading import read_mask
from ..listing import crop_lines, seen_lines
from ..matcher import Matcher, cropped
from ..scene import Scene, load_scene
from ..selection import selected
from ..settings import Colouring, Cropping, Framing
from .arguments import given
from .editing import finishing_of
from .naming import namer_of
from .progress import stage_bar


def _inputs(args: Namespace) -> tuple[Scene, Picture]:
    """Everything that can be refused is, before the encoder is loaded."""
    check_free(args.out)
    mask = read_mask(args.mask) if args.mask else None
    return load_scene(args.scene), prepare_image(args.picture, mask, Framing(**given(args, Framing.specs())))


def colour(args: Namespace) -> None:
    finishing, (scene, picture), namer = finishing_of(args), _inputs(args), namer_of(args)
    matcher = Matcher.load(args.model, args.device)

    def dress(scene: Scene) -> Scene:
        scene = matcher.coloured(scene, picture, **given(args, Colouring.specs()))
        return namer(scene) if namer else scene

    scene = finishing.applied(scene, dress)
    with stage_bar() as progress:
        folder = export_scene(scene, [args.out], finishing.formats, progress=partial(progress, "hulls"))
    print(f"{folder}: {scene.summary()}", *physics_report(folder), sep="\n  ")
    print(*seen_lines(scene), sep="\n")


def crops(args: Namespace) -> None:
    scene, picture = _inputs(args)
    names = [part.name for part in selected(scene, args.parts)]
    matcher = Matcher.load(args.model, args.device)
    scene = matcher.with_camera(scene, picture)
    made = cropped(scene, picture, names, Cropping(**given(args, Cropping.specs())))
    shown = {name: crop for name, crop in made.items() if crop.mask.any()}
    with staging_folder(args.out.parent) as folder:
        (folder / "masks").mkdir()
        for crop, stem in zip(shown.values(), distinct(map(safe_stem, shown)), strict=True):
            Image.fromarray(crop.pixels).save(folder / f"{stem}.png", compress_level=3)
            Image.fromarray(crop.mask).save(folder / "masks" / f"{stem}.png", compress_level=3)
        print(f"{publish(folder, [args.out])}:", *crop_lines(scene, made), sep="\n")
