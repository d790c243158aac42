import re
import shlex
import shutil
import subprocess
import sys

import pytest
from checks import BLOCKS, ROOT
from PIL import Image

from st_core.weights import EXAMPLE_PICTURES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The released weights are too large for a test, so the mini model stands in, in a hurry.
STAND_IN = ["--model", "mini", "--steps", "10", "--resolution", "32"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the docs speak of."""
    monkeypatch.chdir(tmp_path)
    Image.open(BLOCKS).save("room.jpg", quality=95)
    sofa = Image.new("L", (256, 256))
    sofa.paste(255, (20, 100, 90, 170))
    sofa.save("sofa.png")
    (tmp_path / "pictures").mkdir()
    for name in ("trio", "pillars"):
        shutil.copy(EXAMPLE_PICTURES[name], "pictures")


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md"])
def test_the_commands_run(desk, cli, page):
    lines = [line.removeprefix(".venv/bin/") for block in blocks(ROOT / page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith(("scenetransporter", "torchrun"))]
    assert commands
    for number, (program, *arguments) in enumerate(commands):
        # Fitting cameras is slow, and only the first scene is looked through.
        arguments += ["--no-colour"] * ("generate" in arguments and number > 0) + ["--no-score"] * (
            "ablate" in arguments
        )
        arguments += STAND_IN if {"generate", "probe", "ablate"} & set(arguments) else []
        if program == "torchrun":
            subprocess.run(
                [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1", *arguments], check=True
            )
        else:
            code, _, errors = cli(*arguments)
            assert code == 0, errors


def test_the_python_runs(desk):
    names = {}
    for block in blocks(ROOT / "docs/python.md", "python"):
        exec(block, names)
    assert [part.name for part in names["again"].parts[:2]] == ["floor", "pile"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_method_page_names_functions_that_exist():
    named = re.findall(r"`([\w/]+\.py)`: `(\w+)`", (ROOT / "docs/method.md").read_text(encoding="utf-8"))
    assert len(named) > 10
    for file, function in named:
        assert re.search(rf"(def|class) {function}\b", (ROOT / "st_core" / file).read_text(encoding="utf-8"))
