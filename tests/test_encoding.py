import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from checks import BLOCKS, ROOT, VECTORS, assert_refused, manifest, relative_error
from encodable import write_encodable
from safetensors.torch import load_file
from scipy.spatial import KDTree
from shapes import block, scene_of, sphere

import st_core as st
from st_core.commands.trial import round_trip
from st_core.encoding.clouds import SHEET_THICKNESS, clouds_of
from st_core.encoding.farthest import farthest_first
from st_core.encoding.packing import fitting, pack
from st_core.partpacker.checkpoint import read_shape_encoder
from st_core.record import picture_digest
from st_core.redoing.origins import own_picture
from st_core.settings import Decoding
from st_core.weights import EXAMPLE_SCENE


def part(name, mesh, volume=None, faces=slice(None)):
    return st.Part(name, mesh.vertices, mesh.faces[faces], source_volume=volume)


def clouds(*parts):
    return clouds_of(parts, parts, 2048, 512)


def names(packing):
    return [[part.name for part in volume] for volume in packing.volumes]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encodable")
    write_encodable(folder / "flow.safetensors", folder / "vae.safetensors")
    return folder


def test_the_network_gives_partpackers_tokens(device):
    vectors = load_file(VECTORS / "encoded.safetensors", str(device))
    surface, creases = vectors["surface"], vectors["creases"]
    network = read_shape_encoder(VECTORS / "vae.pt").build(torch.float32, device)
    tokens = network(torch.cat([surface[:, :12], creases[:, :12]], dim=1), surface, creases)
    assert relative_error(tokens, vectors["tokens"]) <= 1e-5


def test_a_vae_without_an_encoder_decodes_and_says_why_it_cannot_encode(tmp_path, expected):
    torch.save(st.load_vae(VECTORS / "vae.pt").state_dict(), tmp_path / "vae.pt")
    field = st.load_vae(tmp_path / "vae.pt").field(expected["volume_latent"][0])
    assert relative_error(field(expected["points"][0]), expected["field"][0]) <= 1e-5
    with pytest.raises(st.SceneError, match=r"vae\.pt has no shape encoder"):
        read_shape_encoder(tmp_path / "vae.pt")


def test_farthest_point_sampling_is_the_plain_loops():
    points = np.random.default_rng(0).random((5000, 3)) * [1, 1, 0.05]
    order, squares = [0], np.full(len(points), np.inf)
    while len(order) < 1500:
        squares = np.minimum(squares, np.square(points - points[order[-1]]).sum(axis=1))
        order.append(squares.argmax())
    assert farthest_first(points, 1500).tolist() == order
    assert farthest_first(np.tile(np.diag([1.0, 2, 3]), (900, 1)), 5).shape == (5,)


def test_a_scene_is_fitted_unless_it_fills_the_box_already():
    far, near = np.array([[10.0, 0, 0], [14, 2, 1]]), np.array([[-0.9, -0.5, -0.9], [0.93, 0.5, 0.9]])
    for bounds in (far, far / 100):
        matrix = fitting(bounds, True)
        np.testing.assert_allclose(bounds @ matrix[:3, :3] + matrix[:3, 3], np.outer([-0.95, 0.95], [1, 0.5, 0.25]))
    assert (fitting(near, True) == np.eye(4)).all()
    assert (fitting(far / 100, False) == np.eye(4)).all()
    with pytest.raises(st.SceneError, match="Switch fit on"):
        fitting(far, False)


FLOOR, TABLE = block((0, -0.25, 0), (0.9, 0.04, 0.9)), block((0, -0.13, 0), (0.2, 0.2, 0.2))
CUP, BESIDE = block((0, 0, 0), (0.06,) * 3), block((0.15, -0.18, 0), (0.1,) * 3)
HOVERING = block((-0.3, -0.175, 0), (0.1,) * 3)


def test_touching_parts_go_apart_and_an_odd_ring_spares_the_floor():
    packing = pack([part("floor", FLOOR), part("table", TABLE), part("cup", CUP), part("stool", BESIDE)])
    assert (names(packing), packing.fused) == ([["floor", "cup"], ["table", "stool"]], [("table", "stool")])


def test_parts_keep_their_source_volume_until_they_touch():
    kept = [part("floor", FLOOR, 1), part("hovering", HOVERING, 1), part("table", TABLE, 0)]
    assert names(pack(kept)) == [["table"], ["floor", "hovering"]]
    assert names(pack([*kept, part("moved", CUP, 0), part("new", HOVERING.copy().apply_scale([-1, 1, 1]))])) == [
        ["table", "new"],
        ["floor", "hovering", "moved"],
    ]
    assert all(pack([part("cup", CUP, 0), part("hovering", HOVERING, 0)]).volumes)


def test_one_mesh_is_packed_piece_by_piece_and_one_piece_leaves_a_speck():
    assert [len(volume) for volume in pack([part("all", FLOOR + TABLE + CUP)]).volumes] == [2, 1]
    assert names(pack([part("cup", CUP)])) == [["cup"], []]
    assert all(0 < np.ptp(cloud, axis=0).max() < Decoding.min_size for cloud in clouds())


@pytest.mark.parametrize("form", ["closed", "inside out", "loose triangles", "cracked"])
def test_a_cubes_points_are_even_on_its_faces_and_along_its_edges(form):
    cube = block((0, 0, 0), (0.5,) * 3)
    vertices, faces = cube.vertices, cube.faces[:, ::-1] if form == "inside out" else cube.faces
    if form in ("loose triangles", "cracked"):
        vertices, faces = vertices[faces].reshape(-1, 3), np.arange(36).reshape(-1, 3)
        vertices[0] *= 1 + 1e-4 * (form == "cracked")
    surface, creases = made = clouds(st.Part("cube", vertices, faces))
    np.testing.assert_allclose(np.abs(surface).max(axis=1), 0.25, atol=1e-4)
    gaps = KDTree(surface).query(surface, 2)[0][:, 1]
    assert gaps.min() > 0.5 * (1.5 / 2048) ** 0.5
    assert (np.sort(np.abs(creases))[:, 1] > 0.249).mean() >= (0.8 if form == "cracked" else 1)
    np.testing.assert_array_equal(made.anchors(7), [*surface[:4], *creases[:3]])


@pytest.mark.parametrize("form", ["two parts", "one mesh", "one open"])
def test_what_is_buried_gets_no_points(form):
    big, bar = block((0, 0, 0), (0.5,) * 3), block((0.25, 0, 0), (0.5, 0.2, 0.2))
    unseen = slice(None) if form != "one open" else bar.face_normals[:, 0] > -1
    parts = [part("both", big + bar)] if form == "one mesh" else [part("big", big), part("bar", bar, faces=unseen)]
    surface, creases = clouds(*parts)
    assert np.abs(np.vstack([surface, creases])).max(axis=1).min() > 0.235
    assert surface[:, 0].max() == pytest.approx(0.5)
    at_the_join = np.isclose(creases[:, 0], 0.25) & np.isclose(np.abs(creases[:, 1:]).max(axis=1), 0.1)
    assert form == "one open" or at_the_join.sum() > 20


@pytest.mark.parametrize("sides", [1, 2])
def test_a_sheet_is_given_a_thickness(sides):
    corners = np.array([[0, 0, 0], [0.5, 0, 0], [0.5, 0, 0.5], [0, 0, 0.5]])
    surface, creases = clouds(st.Part("rug", corners, [[0, 2, 1], [0, 3, 2], [0, 1, 2], [0, 2, 3]][: 2 * sides]))
    np.testing.assert_allclose(np.unique(surface[:, 1]), [-SHEET_THICKNESS / 2, SHEET_THICKNESS / 2])
    np.testing.assert_allclose(np.abs(creases[:, ::2] - 0.25).max(axis=1), 0.25)


@pytest.mark.parametrize("walls", ["thick", "facing inward"])
def test_a_sealed_room_keeps_its_furniture_and_an_empty_hollow_is_filled(walls):
    inner = block((0, 0, 0), (0.5,) * 3)
    inner.invert()
    room = part("room", inner + block((0, 0, 0), (0.6,) * 3) if walls == "thick" else inner)
    reaches = np.abs(clouds(room, part("lamp", CUP)).surface).max(axis=1)
    assert {0.03, *((0.25, 0.3) if walls == "thick" else (0.245, 0.255))} <= set(reaches.round(3))
    assert np.ptp(np.abs(clouds(room).surface).max(axis=1)) < 1e-6


def test_a_ball_has_no_creases_and_is_encoded_all_the_same():
    np.testing.assert_allclose(np.linalg.norm(clouds(part("ball", sphere((0, 0, 0), 0.5))).creases, axis=1), 0.5, 0.01)


def test_the_network_sees_the_scene_z_up_in_its_box_and_in_the_decoders_axes(model):
    encoder, seen = st.SceneEncoder.load(model, "cpu"), []
    encoder.network.register_forward_hook(lambda _, inputs, __: seen.append(inputs[1][0].numpy()))
    scene = scene_of(floor=block((5, 0.1, 0), (4, 0.2, 2)), post=block((6, 0.7, 0.5), (0.4, 1, 0.2)))
    encoded = encoder.encode(scene)
    assert (encoded.latent.shape, encoded.latent.dtype) == ((2 * encoder.tokens, 64), torch.float32)
    assert encoded.report() == "Centred, and scaled by 0.475. Parts in volume A: 1; in B: 1."
    low, high = (torch.tensor(corner) for corner in (seen[1].min(axis=0), seen[1].max(axis=0)))
    assert high[2] == pytest.approx(0.285)
    decoded = st.extract_scene([lambda points: torch.minimum(points - low, high - points).amin(dim=1)], 64)
    np.testing.assert_allclose(encoded.restored(decoded).bounds, scene.part("post").bounds, atol=0.03)
    assert torch.equal(encoder.encode(scene).latent, encoded.latent)
    assert encoder.fused(scene, 10).shape == (10, 64)
    assert np.ptp(seen[-1], axis=0) == pytest.approx([0.95, 1.9, 0.57])


@pytest.mark.parametrize("faces", [slice(None), slice(1, None)])
def test_a_part_too_small_to_hold_is_named_and_does_no_harm(model, faces):
    scene = st.Scene([part("floor", FLOOR), part("dust", block((0.3, 0.1, 0.3), (1e-9,) * 3), faces=faces)])
    assert st.SceneEncoder.load(model, "cpu").encode(scene).report().endswith("Too small to come back: dust.")


def test_a_scene_without_a_surface_is_refused(model):
    line = st.Part("line", np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0.0]]), np.array([[0, 1, 2]]))
    with pytest.raises(st.SceneError, match="no surface"):
        st.SceneEncoder.load(model, "cpu").encode(st.Scene([line]))


def test_the_probe_groups_the_fused_geometrys_tokens(cli, model, mini, tmp_path):
    code, said, errors = cli("probe", BLOCKS, "--out", tmp_path / "out", "--model", model, "--fused", "--steps", 5)
    sizes = said.removeprefix("Groups of ").partition(" tokens, without CCA")[0]
    assert (code, sum(map(int, sizes.split(", ")))) == (0, mini.dit.config.tokens), errors
    probing = manifest(tmp_path / "out")["settings"]["probing"]
    assert (probing["fused"], probing["debias"]) == (True, False)


def test_the_mini_model_says_that_it_has_no_encoder_before_it_loads(cli, tmp_path, monkeypatch):
    monkeypatch.delattr(st.Pipeline, "load")
    for command in (("probe", BLOCKS, "--fused"), ("vary", EXAMPLE_SCENE)):
        assert_refused(cli(*command, "--out", tmp_path / "out", "--model", "mini"), "mini model has no shape encoder")


def test_variations_start_from_the_scene_and_come_at_its_size(cli, model, tmp_path):
    scene = st.load_scene(EXAMPLE_SCENE).placed(40)
    options = (scene.save(tmp_path / "yard.glb"), "--model", model, "--steps", 3, "--no-colour", "--formats")
    code, said, errors = cli("vary", *options, "--out", tmp_path, "--seed", 1, 2, "--denoise", 0.01)
    assert (code, "scaled by 0.0475" in said) == (0, True), errors
    encoded = st.SceneEncoder.load(model, "cpu").encode(st.load_scene(tmp_path / "yard.glb"))
    first, second = (st.load_scene(tmp_path / f"yard_seed{seed}" / "scene.glb") for seed in (1, 2))
    assert 0 < relative_error(torch.tensor(first.latent.tokens), encoded.latent) < 0.2
    assert not np.array_equal(first.latent.tokens, second.latent.tokens)
    np.testing.assert_allclose(first.latent.frame @ encoded.into_box, np.eye(4), atol=1e-6)
    assert (first.size > 4, first.settings["sampling"]["denoise"]) == (True, 0.01)
    # Nobody else has the rendering that guided it, and without that no part could be redone.
    assert picture_digest(own_picture(first, None).pixels) == first.settings["picture_digest"]


def test_a_variation_records_the_arithmetic_that_sampling_ended_in(cli, model, tmp_path, monkeypatch):
    sample, used = st.Pipeline.sample, {}
    monkeypatch.setattr("st_core.pipeline.arithmetic", lambda *_: SimpleNamespace(record=dict(used)))
    monkeypatch.setattr(st.Pipeline, "sample", lambda *a, **k: (sample(*a, **k), used.update(given_up="overflow"))[0])
    options = ("--model", model, "--steps", 1, "--denoise", 0.01, "--no-colour", "--formats")
    cli("vary", scene_of(floor=FLOOR, table=TABLE).save(tmp_path / "room.glb"), "--out", tmp_path, *options)
    assert st.load_scene(tmp_path / "room_seed0").settings["arithmetic"] == {"given_up": "overflow"}


def test_doctor_tries_the_shape_encoder_of_a_model_that_has_one(model, mini):
    scene, recipe = scene_of(floor=FLOOR, table=TABLE), st.Recipe.of(resolution=16)
    assert "has IoU 0." in round_trip(model, mini, scene, recipe, torch.device("cpu"))
    for decoded, iou in ((scene, "1.000"), (scene.moved("floor", "table", y=0.7), "0.000")):
        decoder = SimpleNamespace(scene_from_latent=lambda *_, decoded=decoded: decoded)
        assert f"IoU {iou} with itself, in 2 parts" in round_trip(model, decoder, scene, recipe, torch.device("cpu"))


def test_the_manuals_python_runs(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene_of(floor=FLOOR, table=TABLE).save("room.glb")
    page, names = (ROOT / "docs/variations.md").read_text(encoding="utf-8"), {}
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code.replace('"partpacker"', repr(str(model))), names)  # noqa: S102
    np.testing.assert_allclose(names["variation"].latent.frame @ names["encoded"].into_box, np.eye(4), atol=1e-6)
    assert {part.source_volume for part in names["groups"].parts} <= set(names["grouping"].labels.tolist())
