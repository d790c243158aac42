"""`redo`."""

from argparse import Namespace
from functools import partial

from ..errors import SceneError
from ..formats.atomic import check_free
from ..formats.files import export_scene
from ..formats.manifest import physics_report
from ..image.reading import read_mask
from ..pipeline import Pipeline
from ..redoing.attempt import Attempt, redo_report
from ..redoing.origins import keeping, own_picture
from ..redoing.running import redo as redo_parts
from ..scene import Scene, load_scene
from ..selection import selected
from ..settings import Sampling
from ..settings.redoing import Redoing
from ..weights import MINI_FLOW
from .arguments import given
from .editing import finishing_of
from .progress import stage_bar


def redo(args: Namespace) -> None:
    # Everything that can be refused is, before gigabytes are loaded.
    finishing = finishing_of(args)
    check_free(args.out)
    if args.mask and not args.picture:
        raise SceneError("--mask needs --picture: the folder's picture.png is cut out already.")
    scene = load_scene(args.scene)
    names = [part.name for part in selected(scene, args.parts)]
    Attempt(scene, *names)
    picture = own_picture(scene, args.picture, read_mask(args.mask) if args.mask else None)

    pipeline = Pipeline.load(args.model or _likely_model(scene), args.device)
    settings = given(args, Sampling.specs() | Redoing.specs())
    with stage_bar() as progress:
        redone = redo_parts(pipeline, scene, *names, picture=picture, progress=progress, **settings)
        finished = keeping(finishing.applied(redone), picture)
        folder = export_scene(finished, [args.out], finishing.formats, progress=partial(progress, "hulls"))
    print(f"{folder}: {finished.summary()}", *redo_report(scene, redone), *physics_report(folder), sep="\n  ")


def _likely_model(scene: Scene) -> str:
    return "mini" if scene.settings.get("weights", {}).get("flow") == MINI_FLOW.name else "partpacker"
