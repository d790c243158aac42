"""The install into custom_nodes is what every test under comfy/ runs on."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata

import pytest
from checks import ROOT, assert_valid_glb

import st_core as st


def run(*command, **options):
    finished = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert finished.returncode == 0, finished.stdout[-3000:] + finished.stderr[-3000:]
    return finished.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_the_demo(tmp_path, source):
    clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*", "*.egg-info", "runs", "out"))
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for step in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
            run("git", *step, cwd=clone)
        requirement = f"git+{clone.as_uri()}"
    environment = tmp_path / "my énv"
    venv.create(environment)
    run(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-deps", requirement)
    shutil.rmtree(clone)
    # The dependencies are borrowed from this environment. Its editable install of the checkout does not come along.
    (site,) = environment.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    assert run(environment / "bin/python", "-c", "import st_core; print(st_core.__file__)", cwd=tmp_path).startswith(
        str(site)
    )
    run(environment / "bin/scenetransporter", "demo", "--out", "out", "--resolution", 32, cwd=tmp_path)
    assert_valid_glb(tmp_path / "out/blocks/scene.glb")


@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"])
def test_every_requirement_has_wheels(platform):
    options = [
        "--only-binary",
        ":all:",
        "--python-version",
        "3.13",
        "--python-platform",
        platform,
        "--python",
        sys.executable,
    ]
    environment = os.environ | {"UV_SYSTEM_CERTS": "1", "MACOSX_DEPLOYMENT_TARGET": "14.0"}
    extras = ["--extra", "usd", "--extra", "mjcf", "--extra", "draco"]
    resolved = run(
        sys.executable, "-m", "uv", "pip", "compile", *options, *extras, ROOT / "pyproject.toml", env=environment
    )
    assert all(f"\n{package}==" in resolved for package in ("manifold3d", "opencv-python", "usd-core", "dracopy"))


# Each library at work: pictures, a whole generation, edits, every format, and downloads.
ON_LOWEST_VERSIONS = {
    "test_cli.py": "ordinary_picture and (exif or palette or 16) or generate_writes or edit_does or test_render",
    "test_exports.py": "glb or usd or part_files or names_stay_text",
    "test_downloads.py": "",
}


def test_the_lowest_versions_that_we_allow_work(tmp_path):
    """Of those with wheels for this Python. Not torch: its old wheels need gigabytes of their own CUDA libraries."""
    uv, environment = [sys.executable, "-m", "uv", "pip"], os.environ | {"UV_SYSTEM_CERTS": "1"}
    options = ["--only-binary", ":all:", "--python", sys.executable]
    lowest = ["--resolution", "lowest-direct", "--no-deps", "--no-annotate", "--no-header", "--extra", "usd"]
    pins = run(*uv, "compile", *options, *lowest, ROOT / "pyproject.toml", env=environment).split()
    pins = [pin for pin in pins if not pin.startswith("torch==")]
    run(*uv, "install", *options, "--target", tmp_path / "lowest", *pins, env=environment)

    environment |= {"PYTHONPATH": f"{ROOT}:{tmp_path / 'lowest'}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    version = run(sys.executable, "-c", "import huggingface_hub as hub; print(hub.__version__)", env=environment)
    assert f"huggingface-hub=={version.strip()}" in pins
    chosen = " or ".join(f"{file} and ({words or file})" for file, words in ON_LOWEST_VERSIONS.items())
    files = [ROOT / "tests" / file for file in ON_LOWEST_VERSIONS]
    command = [sys.executable, "-m", "pytest", "-qx", "--basetemp", tmp_path / "runs", "-k", chosen, *files]
    run(*command, env=environment, cwd=ROOT)


def test_the_registrys_pack_holds_what_runs_and_nothing_of_the_tests():
    listed = run("git", "ls-files", "--cached", "--ignored", "--exclude-from", ".comfyignore", cwd=ROOT).split()
    left_out = {name.partition("/")[0] for name in listed}
    assert {"tests", "training", "benchmarks"} <= left_out
    needed = {"__init__.py", "nodes", "st_core", "web", "example_workflows", "requirements.txt", "pyproject.toml"}
    assert not left_out & (needed | {"LICENSE", "README.md", "docs"})


def test_requirements_txt_is_the_projects_list_of_lower_bounds():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    project = (ROOT / "pyproject.toml").read_text()
    assert "dependencies = [\n" + "".join(f'    "{line}",\n' for line in lines) + "]" in project
    assert all(">=" in line and "<" not in line and "," not in line for line in lines)
    assert metadata.version("scenetransporter") == st.__version__


def test_comfyui_reads_what_the_registry_asks_for():
    script = "import sys; from comfy_config.config_parser import extract_node_configuration as read; "
    script += "c = read(sys.argv[1]); "
    script += "print(c.project.name, c.project.version, c.tool_comfy.publisher_id, c.project.license.text)"
    printed = run(sys.executable, "-c", script, ROOT, cwd=os.environ["COMFYUI_ROOT"])
    assert printed.split() == ["scenetransporter", st.__version__, "scenetransporter", "MIT"]


def test_registering_the_nodes_imports_nothing_heavy_or_optional():
    """So the nodes register with no Triton, and add next to nothing to ComfyUI's start."""
    script = f"""
import asyncio, importlib.util, sys
sys.argv = ["main.py", "--cpu"]
import comfy.options; comfy.options.enable_args_parsing()
import utils.install_util, server, runpy
launch = runpy.run_path({str(ROOT / "tests/comfy/launch.py")!r})
if launch["is_old"]():
    launch["teach_old_host"]()
server.PromptServer(asyncio.new_event_loop())
before = set(sys.modules)
spec = importlib.util.spec_from_file_location("pack", {str(ROOT / "__init__.py")!r})
sys.modules["pack"] = pack = importlib.util.module_from_spec(spec)
spec.loader.exec_module(pack)
print(len([node.GET_SCHEMA() for node in asyncio.run(asyncio.run(pack.comfy_entrypoint()).get_node_list())]))
uses_triton = any("triton" in vars(module) for name, module in list(sys.modules.items()) if name.startswith("pack."))
print(*sorted({{name.split(".")[0] for name in set(sys.modules) - before}}), uses_triton)
"""
    *_, count, imported = run(sys.executable, "-c", script, cwd=os.environ["COMFYUI_ROOT"]).splitlines()
    assert (count, imported) == ("38", "pack False")
