"""The options of `metrics`, `probe` and `ablate`."""

from pathlib import Path

from ...settings import Measuring, Probing, Scoring
from ...settings.varying import Fusing
from ..arguments import AddCommand, add_settings
from .generation import add_model, add_recipe
from .matching import add_matching


def declare(command: AddCommand) -> None:
    metrics = command("analysis.metrics", "Print each scene's overlap, or compare systems on the same pictures.")
    metrics.add_argument(
        "scenes", type=Path, nargs="+", metavar="GLB", help="with --pictures, also a folder for each system"
    )
    text = "files, or folders of pictures: score each scene against the picture of its name, and print tables"
    metrics.add_argument("--pictures", type=Path, nargs="+", metavar="PICTURE", help=text)
    metrics.add_argument("--cloud", type=Path, metavar="NPY", help="save one scene's white point cloud")
    add_settings(metrics, Measuring.specs())
    add_matching(metrics)

    probe = command("analysis.probe", "Sample a picture, regroup the latent's tokens, and decode the groups.")
    probe.add_argument("picture", type=Path, metavar="PICTURE")
    probe.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new scene's folder")
    add_model(probe)
    add_settings(probe.add_argument_group("probing"), Probing.specs() | Fusing.specs())
    add_recipe(probe, seeds=False)

    ablate = command("analysis.ablate", "Compare the gate's settings over pictures and seeds. Run it again to resume.")
    ablate.add_argument("pictures", type=Path, nargs="+", metavar="PICTURE", help="files, or folders of pictures")
    ablate.add_argument("--out", type=Path, required=True, metavar="DIR", help="keeps each run's figures")
    ablate.add_argument("--rows", nargs="+", metavar="ROW", help="only these rows, such as a.1 a.3 [all]")
    ablate.add_argument("--clouds", action="store_true", help="also save each scene's white point cloud")
    add_settings(ablate, Scoring.specs())
    add_model(ablate)
    add_recipe(ablate, seeds=True)
