"""A scene keeps its latent through every edit and on disk, and knows where its parts were decoded."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from checks import ROOT, assert_valid_glb, manifest, rebuilt_from_files
from shapes import block, sphere, textured, yard

import st_core as st
from st_core.formats.latent import Latent

TOKENS = np.random.default_rng(0).normal(size=(32, 64)).astype(np.float32)


@pytest.fixture
def scene():
    made = yard()
    return replace(made, latent=Latent.of(TOKENS, [part.name for part in made.parts]))


def test_each_part_can_be_taken_back_to_where_it_was_decoded(scene, tmp_path):
    edited = scene.moved("ball", x=0.2, turn=30).placed(7).moved("ball", "lamp", y=1, scale=2).rename({"ball": "lamp2"})
    loaded = st.load_scene(edited.placed(3).export(tmp_path / "scene", []) / "scene.glb")
    assert np.array_equal(loaded.latent.tokens, TOKENS)
    for part, first in zip(loaded.parts, scene.parts, strict=True):
        back = part.transformed(np.linalg.inv(loaded.latent.place(part.name)))
        np.testing.assert_allclose(back.bounds, first.bounds, atol=1e-5)


def test_it_knows_which_parts_it_made(scene):
    def made(scene):
        return sorted(scene.latent.moves)

    assert made(scene.drop("lamp").merge("crate", "ball", name="lamp")) == ["ground", "lamp"]
    assert made(scene.keep("crate").split("crate", st.Plane())) == ["crate", "crate_2"]
    replaced = scene.with_mesh("ball", block((0, 0, 0), (1, 1, 1)))
    assert made(replaced.rename({"ball": "lamp", "lamp": "ball"})) == ["ball", "crate", "ground"]
    assert made(replaced.merge("crate", "ball")) == made(scene.moved("ball", y=-0.1).merge("crate", "ball"))
    assert made(replaced.merge("crate", "ball")) == ["ground", "lamp"]


def test_edit_passes_the_latent_and_the_picture_on(scene, cli, tmp_path):
    first = replace(scene, latent=replace(scene.latent, picture=b"as it is")).export(tmp_path / "first", [])
    cli("edit", first, "--out", tmp_path / "second", "--drop", "lamp", "--formats")
    for name in ("latent.safetensors", "picture.png"):
        assert (tmp_path / "second" / name).read_bytes() == (first / name).read_bytes()
    assert_valid_glb(tmp_path / "second/scene.glb")
    (first / "picture.png").write_bytes(b"someone else's")
    assert not (st.load_scene(first / "scene.glb").export(tmp_path / "third", []) / "picture.png").exists()


def test_without_its_own_file_a_scene_opens_whole_and_has_no_latent(scene, tmp_path):
    folder = scene.export(tmp_path / "scene", [])
    bare = shutil.copy(folder / "scene.glb", tmp_path)
    (folder / "latent.safetensors").write_bytes((folder / "latent.safetensors").read_bytes()[:-9])
    for path in (bare, folder / "scene.glb", scene.save(tmp_path / "saved.glb")):
        assert (st.load_scene(path).fingerprint, st.load_scene(path).latent) == (scene.fingerprint, None)
    assert st.load_scene(ROOT / "tests/releases/0.1.0/scene/scene.glb").latent is None


def test_a_folder_opens_under_any_name_and_a_locked_latent_does_not_stop_it(scene, cli, tmp_path, monkeypatch):
    folder = scene.export(tmp_path / "scene", []).rename(tmp_path / "Küche 2.0 场景")
    assert np.array_equal(st.load_scene(folder).latent.tokens, TOKENS)
    assert "crate" in cli("parts", folder)[1]
    read = Path.read_bytes

    def locked(path):
        if path.name == "latent.safetensors":
            raise PermissionError(13, "The file is being used by another process")
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", locked)
    assert (st.load_scene(folder).fingerprint, st.load_scene(folder).latent) == (scene.fingerprint, None)


@pytest.mark.parametrize("parenting", [False, True])
def test_parts_that_nothing_touched_are_written_again_to_the_byte(scene, tmp_path, parenting):
    painted = scene.with_mesh("ball", textured(sphere((0, 0, 0), 1))).moved("crate", turn=20, pitch=3)
    first = painted.placed(3.3).simplified(400).export(tmp_path / "first", ["glb"], parenting=parenting)
    loaded = st.load_scene(first / "scene.glb")
    second = loaded.moved("lamp", scale=2).export(tmp_path / "second", ["glb"])
    same = [
        p.name for p in scene.parts if len({(f / f"parts/{p.name}.glb").read_bytes() for f in (first, second)}) == 1
    ]
    assert same == ["ground", "crate", "ball"]
    assert_valid_glb(second / "scene.glb")
    for before, after in zip(loaded.parts[:3], st.load_scene(second / "scene.glb").parts, strict=False):
        np.testing.assert_allclose(after.vertices, before.vertices, rtol=0, atol=1e-12 * parenting)
    if not parenting:
        assert (loaded.export(tmp_path / "third", []) / "scene.glb").read_bytes() == (first / "scene.glb").read_bytes()


def test_so_are_their_other_files_their_hulls_and_their_entries_in_the_manifest(scene, tmp_path):
    formats = ["glb", "obj", "ply", "stl", "urdf"]
    painted = scene.with_mesh("ball", textured(sphere((0, 0, 0), 1))).moved("crate", turn=20).placed(3.3)
    first = painted.export(tmp_path / "first", formats)
    second = st.load_scene(first).moved("lamp", scale=0.9).export(tmp_path / "second", formats)
    files = [file.relative_to(first) for file in first.rglob("*.*") if file.parent != first and "lamp" not in str(file)]
    assert {file.suffix for file in files} >= {f".{name}" for name in formats}
    assert [file for file in files if (first / file).read_bytes() != (second / file).read_bytes()] == []
    assert manifest(first)["parts"][:3] == manifest(second)["parts"][:3]


def test_an_edit_of_names_and_labels_changes_no_mesh(scene, cli, tmp_path):
    first = scene.moved("crate", turn=20).placed(3.3).export(tmp_path / "first", ["glb", "obj"])
    edits = ("--rename", "lamp", "light", "--mass", "crate", 2)
    assert cli("edit", first, "--out", tmp_path / "second", "--formats", "glb", "obj", *edits)[0] == 0
    for file in ("parts/ground.glb", "parts/ball.glb", "parts/crate.obj"):
        assert (tmp_path / "second" / file).read_bytes() == (first / file).read_bytes()


def test_copies_of_one_mesh_stay_to_the_byte_and_keep_their_own_sizes(scene, tmp_path):
    first = scene.with_mesh(["crate", "lamp"], block((0, 0, 0), (1, 1, 1))).export(tmp_path / "first", [])
    loaded = st.load_scene(first / "scene.glb")
    second = loaded.export(tmp_path / "second", ["glb"])
    assert (second / "scene.glb").read_bytes() == (first / "scene.glb").read_bytes()
    for name, mesh in rebuilt_from_files(second, "glb").items():
        np.testing.assert_allclose(mesh.bounds, loaded.part(name).bounds, atol=1e-5)
    moved = st.load_scene(loaded.moved("lamp", x=1).save(tmp_path / "moved.glb"))
    assert moved.part("lamp").shape is moved.part("crate").shape
