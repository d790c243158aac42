"""`edit` and `render`. Neither needs torch, which is slow to import."""

from argparse import Namespace
from io import BytesIO
from pathlib import Path

from PIL import Image

from ..errors import SceneError
from ..formats.atomic import check_free, write_new
from ..formats.files import check_packages, export_scene
from ..formats.glb import load_scene, mesh_from_glb
from ..geometry import rendering
from ..recipe import Finishing
from ..selection import selected
from ..settings import Exporting, Placing, Rendering, Replacing, Simplifying
from .arguments import given


def finishing_of(args: Namespace) -> Finishing:
    simplifying, placing = given(args, Simplifying.specs()), given(args, Placing.specs())
    formats = Exporting.of(args.formats)
    check_packages(formats)
    return Finishing(
        Simplifying(**simplifying) if simplifying else None, Placing(**placing) if placing else None, formats
    )


def edit(args: Namespace) -> None:
    finishing = finishing_of(args)
    check_free(args.out)
    saved = scene = load_scene(args.scene)

    def names(*texts: str) -> list[str]:
        """Indices count in the saved scene, whatever has been dropped since."""
        return [part.name for text in texts for part in selected(saved, text)]

    for key, file in args.replace:
        scene = scene.with_mesh(key, mesh_from_glb(Path(file).read_bytes(), file), **given(args, Replacing.specs()))
    if args.keep:
        scene = scene.keep(*names(*args.keep))
    scene = scene.drop(*names(*args.drop))
    for members in args.merge:
        scene = scene.merge(*names(members))
    scene = scene.rename({saved.part(key).name: name for key, name in args.rename})
    scene = finishing.applied(scene.separated() if args.separate else scene)
    print(f"{export_scene(scene, [args.out], finishing.formats)}: {scene.summary()}")


def render(args: Namespace) -> None:
    settings = Rendering(**given(args, Rendering.specs()))
    if args.out.suffix.lower() != ".png":
        raise SceneError(f"--out must end in .png, not {args.out.name!r}.")
    check_free(args.out)
    png = BytesIO()
    Image.fromarray(rendering.render(load_scene(args.scene), settings).pixels).save(png, "PNG")
    print(write_new(args.out, png.getvalue()))
