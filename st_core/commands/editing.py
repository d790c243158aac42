"""`edit`, `render` and `parts`. Unless parts are to be named, none needs torch, which is slow to import."""

import hashlib
import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

from PIL import Image

from ..dressing import Namer
from ..errors import SceneError, one_line
from ..formats.atomic import check_free, write_new
from ..formats.files import check_packages, export_scene
from ..formats.manifest import WHOLE_GLB, physics_report
from ..formats.naming import distinct
from ..listing import parts_table, tears_report, tidying_report
from ..recipe import Finishing
from ..resuming import identity, is_done
from ..scene import load_scene
from ..scene import render as render_scene
from ..settings import Exporting, Placing, Rendering, Simplifying
from .arguments import given
from .edits import Edits
from .naming import namer_of
from .progress import stage_bar


def finishing_of(args: Namespace) -> Finishing:
    simplifying, placing = given(args, Simplifying.specs()), given(args, Placing.specs())
    formats = Exporting.of(args.formats, **given(args, Exporting.options()))
    check_packages(formats)
    return Finishing(
        Simplifying(**simplifying) if simplifying else None, Placing(**placing) if placing else None, formats
    )


def edit(args: Namespace) -> int:
    finishing = finishing_of(args)
    if args.size_of and args.size is None:
        raise SceneError("--size-of needs --size: how large that part is, in metres.")
    namer = namer_of(args)
    source = args.scene / WHOLE_GLB if (args.scene / WHOLE_GLB).is_file() else args.scene
    if not source.is_dir():
        print(_edit(source, args.out, args, finishing, namer))
        return 0

    failures, scenes = [], _scenes_in(source)
    for number, (file, name) in enumerate(scenes.items(), start=1):
        try:
            key, out = _key(file, args), args.out / name
            outcome = f"{out}: done before" if is_done(out, [key]) else _edit(file, out, args, finishing, namer, key)
            print(f"[{number}/{len(scenes)}] {file} -> {outcome}", flush=True)
        except Exception as error:  # one bad scene must not cost the rest
            if args.traceback:
                raise
            failures.append(f"{file}: {one_line(error)}")
    if failures:
        print(
            f"scenetransporter: {len(failures)} of {len(scenes)} scenes failed:", *failures, sep="\n  ", file=sys.stderr
        )
    return 1 if failures else 0


def _edit(
    file: Path, out: Path, args: Namespace, finishing: Finishing, namer: Namer | None, key: str | None = None
) -> str:
    """Writes the folder, and says what is in it."""
    check_free(out)
    edits = Edits(load_scene(file), args, namer)
    scene = replace(finishing, placing=None).applied(edits.applied())
    if finishing.placing:
        size_of = edits.name(args.size_of) if args.size_of else None
        scene = scene.placed(**finishing.placing.values(), size_of=size_of)
    notes = tidying_report(scene, "--merge-torn merges it.") if edits.tidying else []
    with stage_bar() as progress:
        folder = export_scene(scene, [out], finishing.formats, key, progress=partial(progress, "hulls"))
    return "\n  ".join([f"{folder}: {scene.summary()}", *notes, *physics_report(folder)])


def _scenes_in(folder: Path) -> dict[Path, str]:
    """The scenes' folders and the GLB files directly inside, each with the name for its result."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    scenes = {path / WHOLE_GLB: path.name for path in entries if (path / WHOLE_GLB).is_file()}
    scenes |= {path: path.stem for path in entries if path.suffix.lower() == ".glb" and path.is_file()}
    if not scenes:
        raise SceneError(f"{folder} holds no scenes: neither GLB files nor folders with a {WHOLE_GLB}.")
    return dict(zip(scenes, distinct(scenes.values()), strict=True))


def _key(file: Path, args: Namespace) -> str:
    """Names the work by the options and by every file that it reads, so that a second run resumes."""
    options = {name: value for name, value in vars(args).items() if name not in ("scene", "out", "traceback")}
    files = [file, *(mesh for _, mesh in args.replace), *(mask for _, *masks in args.split_masks for mask in masks)]
    files += [args.words] if args.words else []
    return hashlib.sha256(repr((options, [identity(Path(each)) for each in files])).encode()).hexdigest()[:20]


def parts(args: Namespace) -> None:
    scene = load_scene(args.scene)
    print(scene.summary(), parts_table(scene), *tears_report(scene, "edit --merge-torn merges it."), sep="\n")


def render(args: Namespace) -> None:
    settings = Rendering(**given(args, Rendering.specs()))
    if args.out.suffix.lower() != ".png":
        raise SceneError(f"--out must end in .png, not {args.out.name!r}.")
    check_free(args.out)
    png = BytesIO()
    Image.fromarray(render_scene(load_scene(args.scene), settings).pixels).save(png, "PNG")
    print(write_new(args.out, png.getvalue()))
