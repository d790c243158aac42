"""Kinds, hulls, seats and labels, on scenes whose right answer is plain."""

import furnished
import numpy as np
import pytest
import trimesh
from checks import manifest
from shapes import scene_of, sphere, yard
from test_simulators import load_mjcf, simulate

import st_core as st
from st_core.geometry.shape import Shape
from st_core.physics.air import Triangles
from st_core.physics.convex import Plane
from st_core.physics.masses import Solid


def box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def quad(side, height=0.0, flipped=False):
    corners = np.array([[-1, 0, -1], [-1, 0, 1], [1, 0, 1], [1, 0, -1]]) * side / 2 + [0, height, 0]
    return trimesh.Trimesh(corners, np.array([[0, 1, 2], [0, 2, 3]])[:, :: -1 if flipped else 1])


def without_faces(mesh, normal):
    return trimesh.Trimesh(mesh.vertices, mesh.faces[mesh.face_normals @ normal < 0.9])


FLOOR = box((-2, -0.1, -2), (2, 0, 2))
CRATE = box((1, 0, 1), (1.5, 0.5, 1.5))
LEGS = [box((x, 0, z), (x + 0.04, 0.72, z + 0.04)) for x in (-0.6, 0.56) for z in (-0.4, 0.36)]
TABLE = trimesh.boolean.union([box((-0.6, 0.71, -0.4), (0.6, 0.75, 0.4)), *LEGS])
WALLS = trimesh.boolean.union([box((-2, 0, -2), (2, 2.5, -1.9)), box((-2, 0, -2), (-1.9, 2.5, 2))])
CUP = box((0, 0.75, 0), (0.08, 0.85, 0.08))


@pytest.fixture
def exported(tmp_path):
    """Each part's physics, the scene's, and how far each body goes in MuJoCo."""

    def export(scene):
        folder = scene.export(tmp_path / "scene", ["mjcf"])
        record, (model, data) = manifest(folder), load_mjcf(folder / "scene.xml")
        if not record["physics"]["checks"]["penetrating"]:
            assert data.contact.dist.min(initial=0) > -1e-5
        return {part["name"]: part["physics"] for part in record["parts"]}, record, simulate(model, data, 1), data

    return export


def test_the_kinds_of_a_furnished_room():
    scene = st.Scene(furnished.parts(furnished.room(flaws=False), 0.8))
    others = {name: kind for name, kind in scene.kinds.items() if kind != "prop"}
    assert others == {"floor": "ground", "walls": "wall"} | dict.fromkeys(furnished.HANGING, "fixture")


@pytest.mark.parametrize(
    "ground",
    [
        {"left": box((-2, -0.1, -2), (0.1, 0, 2)), "right": box((0.1, -0.1, -2), (2, 0, 2))},
        {"plane": quad(9)},
        {"flipped": quad(9, flipped=True)},
        {"vast": quad(400)},
    ],
    ids=lambda ground: next(iter(ground)),
)
def test_any_ground_is_static_and_bears_props(exported, ground):
    parts, record, moved, _ = exported(scene_of(crate=CRATE, table=TABLE, cup=CUP, **ground))
    assert {name for name, part in parts.items() if part["static"]} == ground.keys()
    assert (record["ground"] in ground, record["physics"]["plane"], record["physics"]["checks"]["passed"]) == (
        True,
        None,
        True,
    )
    assert max(moved.values()) < 0.002


@pytest.mark.parametrize("others", [{}, {"crate": CRATE, "walls": WALLS}], ids=["alone", "in a room"])
def test_without_its_ground_a_table_stands_on_a_plane(exported, others):
    parts, record, moved, _ = exported(scene_of(floor=FLOOR, table=TABLE, cup=CUP, **others).drop("floor"))
    assert (record["ground"], record["physics"]["plane"]) == (None, 0)
    assert {name for name, part in parts.items() if part["static"]} == others.keys() & {"walls"}
    assert max(moved.values()) < 0.002


OPEN_CRATE = trimesh.boolean.difference(
    [box((-0.3, 0, -0.3), (0.3, 0.4, 0.3)), box((-0.28, 0.02, -0.28), (0.28, 1, 0.28))]
)
DOORWAY = trimesh.boolean.difference([box((-1.5, 0, -0.05), (1.5, 2.5, 0.05)), box((-0.45, -1, -1), (0.45, 2, 1))])
PROFILE = [(0, 0), (0.12, 0), (0.3, 0.25), (0.29, 0.25), (0.115, 0.02), (0, 0.02)]
BOWL = trimesh.creation.revolve(PROFILE).apply_transform(trimesh.transformations.euler_matrix(-np.pi / 2, 0, 0))
HOLLOWS = {
    "walls": (WALLS, 0),
    "doorway": (DOORWAY, 0),
    "table": (TABLE, 0),
    "crate": (OPEN_CRATE, 0.02),
    "bowl": (BOWL, 0.02),
    "crate of sheets": (without_faces(box((-0.3, 0.001, -0.3), (0.3, 0.4, 0.3)), (0, 1, 0)), 0.001),
}


@pytest.mark.parametrize("name", HOLLOWS)
def test_a_ball_falls_to_the_bottom_of_what_is_hollow(exported, name):
    hollow, bottom = HOLLOWS[name]
    scene = scene_of(floor=FLOOR, hollow=hollow, ball=sphere((0, 0.35, 0), 0.08)).labelled("ball", static=False)
    parts, record, moved, data = exported(scene)
    assert data.body("ball").xipos[2] == pytest.approx(bottom + 0.08, abs=0.012)
    assert moved["hollow"] < 0.005
    assert (record["physics"]["checks"]["will_move"], record["physics"]["checks"]["passed"]) == (["ball"], False)
    assert parts["hollow"]["hulls"] <= (30 if name == "bowl" else 8)
    if hollow.is_volume:
        assert parts["hollow"]["mass"] == pytest.approx(500 * hollow.volume)


@pytest.mark.parametrize(("height", "lift"), [(0.04, -0.04), (0.001, 0), (-0.03, 0)])
def test_a_prop_starts_on_its_support_and_takes_its_load_along(exported, height, lift):
    table, cup = (mesh.copy().apply_translation((0, height, 0)) for mesh in (TABLE, CUP))
    parts, record, moved, _ = exported(scene_of(floor=FLOOR, table=table, cup=cup))
    assert [parts[name]["lift"] for name in ("table", "cup")] == pytest.approx([lift, lift], abs=5e-4)
    assert record["physics"]["checks"]["passed"]
    assert max(moved.values()) < 0.001


def test_what_cannot_stay_is_static_and_the_manifest_says_why(exported):
    scene = scene_of(
        floor=FLOOR,
        walls=WALLS,
        crate=box((0, 0, -1.9), (1, 1, -1.4)),
        picture=box((0.2, 1.04, -1.9), (0.8, 1.5, -1.8)),
        overhang=box((0.9, 1, -1.7), (1.5, 1.1, -1.5)),
        lamp=sphere((0, 2, 0), 0.2),
        sheet=quad(0.3),
    )
    parts, _, moved, _ = exported(scene)
    reasons = [parts[part.name]["static_because"] for part in scene.parts]
    assert reasons == ["ground", "wall", None, "fixture", "fixture", "fixture", None]
    assert max(moved.values()) < 0.002


def test_labels_override_and_survive_edits_and_files(exported, tmp_path):
    scene = yard().labelled("crate", static=True).labelled("lamp", kind="prop", density=10).labelled("ball", mass=2)
    scene = scene.separated().simplified(500).rename({"ball": "orange"}).placed(4)
    scene = st.load_scene(scene.save(tmp_path / "saved.glb"))
    parts, _, moved, _ = exported(scene)
    assert (parts["crate"]["static_because"], parts["orange"]["mass"]) == ("set", 2)
    assert parts["lamp"]["mass"] == pytest.approx(10 * scene.part("lamp").volume)
    assert moved["lamp"] > 1


def test_edit_sets_labels_and_options(cli, tmp_path):
    saved = yard().labelled("lamp", mass=9).save(tmp_path / "yard.glb")
    edits = ("--static", "crate", "--mass", "ball", 0.2, "--friction", "kind:ground", 0.4, "--automatic", "lamp")
    options = ("--free", "lamp", "--formats", "urdf", "--default-density", 100)
    code, output, _ = cli("edit", saved, "--out", tmp_path / "out", *edits, *options)
    assert (code, "Free, but not at rest: lamp" in output) == (0, True)
    ground, crate, ball, lamp = (part["physics"] for part in manifest(tmp_path / "out")["parts"])
    assert (ground["friction"], crate["static"], ball["mass"], lamp["static"]) == (0.4, True, 0.2, False)
    assert lamp["mass"] == pytest.approx(100 * 0.1 * 0.1 * 0.2)
    code, _, errors = cli("edit", saved, "--out", tmp_path / "bad", "--mass", "ball", "-1")
    assert (code, "mass must be a number above 0" in errors) == (1, True)


def test_mass_properties_agree_with_trimesh_despite_a_small_hole():
    mesh = trimesh.boolean.union([TABLE, sphere((0.4, 0.8, 0.1), 0.2)])
    for faces in (mesh.faces, mesh.faces[:, ::-1], np.delete(mesh.faces, mesh.area_faces.argmin(), axis=0)):
        solid = Solid.of(Shape(mesh.vertices, faces))
        assert solid.centre == pytest.approx(mesh.center_mass, abs=1e-4)
        np.testing.assert_allclose(solid.inertia(solid.volume), mesh.moment_inertia, rtol=1e-3, atol=1e-6)


def test_a_cut_surface_still_lists_all_its_vertices():
    (ball,) = scene_of(ball=sphere((0, 0, 0), 1)).parts
    triangles = Triangles.of(ball, 0.03)
    assert len(triangles.points) == len(ball.vertices)
    for normal in np.eye(3):
        triangles = triangles.beyond(Plane(normal, -0.13), 0.01)
        np.testing.assert_array_equal(
            *(np.unique(each.reshape(-1, 3), axis=0) for each in (triangles.points, triangles.corners))
        )


def test_props_stay_free_in_a_survey_s_coordinates(tmp_path):
    far = yard().with_parts(part.moved(np.array([3e4, 1e3, -3e4])) for part in yard().parts)
    assert manifest(far.export(tmp_path / "scene", ["mjcf"]))["physics"]["checks"]["passed"]
