"""`edit`, `render` and `parts`. Unless parts are to be named, none needs torch, which is slow to import."""

from argparse import Namespace
from io import BytesIO
from pathlib import Path

from PIL import Image

from ..errors import SceneError
from ..formats.atomic import check_free, write_new
from ..formats.files import check_packages, export_scene
from ..formats.source import ModelFile
from ..listing import parts_table
from ..recipe import Finishing
from ..scene import PartKey, load_scene
from ..scene import render as render_scene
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
    merged_into: dict[str, str] = {}

    def now_called(name: str) -> str:
        return now_called(merged_into[name]) if name in merged_into else name

    def names(*texts: str) -> list[str]:
        """Indices count in the saved scene, whatever has been dropped since. Any member stands for a merged part."""
        return [now_called(part.name) for text in texts for part in selected(saved, text)]

    for key, file in args.replace:
        scene = scene.with_mesh(key, ModelFile.at(Path(file)), **given(args, Replacing.specs()))
    if args.keep:
        scene = scene.keep(*names(*args.keep))
    scene = scene.drop(*names(*args.drop))
    for members in args.merge:
        keys = names(members)
        scene = scene.merge(*keys)
        merged_into.update({key: keys[0] for key in keys if key != keys[0]})
    typed: dict[PartKey, str] = {now_called(saved.part(key).name): name for key, name in args.rename}
    scene = scene.rename(typed)
    scene = finishing.applied(scene.separated() if args.separate else scene)
    print(f"{export_scene(scene, [args.out], finishing.formats)}: {scene.summary()}")


def parts(args: Namespace) -> None:
    scene = load_scene(args.scene)
    print(f"{scene.summary()}\n{parts_table(scene)}")


def render(args: Namespace) -> None:
    settings = Rendering(**given(args, Rendering.specs()))
    if args.out.suffix.lower() != ".png":
        raise SceneError(f"--out must end in .png, not {args.out.name!r}.")
    check_free(args.out)
    png = BytesIO()
    Image.fromarray(render_scene(load_scene(args.scene), settings).pixels).save(png, "PNG")
    print(write_new(args.out, png.getvalue()))
