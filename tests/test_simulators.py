import mujoco
import numpy as np
import pybullet
import pytest
import trimesh
from checks import manifest
from pxr import Usd, UsdGeom, UsdPhysics, UsdShade
from shapes import block, scene_of, sphere, yard

import st_core as st
from benchmarks.fields import ball, box, together
from benchmarks.simulators import NEVER_FREE, decoded, in_mujoco, in_pybullet
from st_core.weights import EXAMPLE_PICTURES


def load_mjcf(path):
    model = mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


def simulate(model, data, seconds=2):
    """How far each body's centre of mass went."""
    start = data.xipos.copy()
    mujoco.mj_step(model, data, round(seconds / model.opt.timestep))
    assert not any(warning.number for warning in data.warning)
    return {model.body(index).name: np.linalg.norm(data.xipos[index] - start[index]) for index in range(model.nbody)}


@pytest.mark.parametrize("picture", EXAMPLE_PICTURES)
def test_a_generated_scene_stands_still(mini, tmp_path, picture):
    folder = mini.generate(EXAMPLE_PICTURES[picture]).placed(4).export(tmp_path / "scene", ["mjcf"])
    moved = simulate(*load_mjcf(folder / "scene.xml"))
    supported = [part["name"] for part in manifest(folder)["parts"] if part["rests_on"]]
    assert len(supported) >= 3
    assert max(moved[name] for name in supported) < 0.02 * 4


def test_a_ball_rests_on_the_floor_of_an_l_shaped_room(tmp_path):
    floor = [box((-0.45, 0, -0.5), (0.45, 0.9, 0.05)), box((0, -0.45, -0.5), (0.9, 0.45, 0.05))]
    walls = [box((-0.85, 0, 0), (0.05, 0.9, 0.5)), box((0, -0.85, 0), (0.9, 0.05, 0.5))]
    scene = st.extract_scene([together(*floor, *walls), ball((-0.4, -0.4, 0.2), 0.1)], 64).placed(3.6)
    model, data = load_mjcf(scene.labelled("part_001", static=False).save(tmp_path / "room.xml"))
    simulate(model, data)
    assert data.body("part_001").xipos == pytest.approx([-0.8, 0.8, 0.2], abs=0.03)


def test_the_model_is_z_up_and_4_metres_with_a_static_ground(tmp_path):
    scene = yard().placed(4)
    model, data = load_mjcf(scene.save(tmp_path / "yard.xml"))
    assert [int(model.body(part.name).dofnum[0]) for part in scene.parts] == [0, 6, 6, 0]
    for part in scene.parts:
        x, y, z = part.bounds.mean(axis=0)
        assert data.body(part.name).xipos == pytest.approx([x, -z, y], abs=1e-3)
    assert sorted(2 * model.geom_aabb[0, 3:])[-1] == pytest.approx(4, abs=1e-4)
    assert simulate(model, data)["ball"] < 0.002


def test_flat_tiny_and_huge_meshes_compile(tmp_path):
    scene = scene_of(
        ground=block((0, -0.05, 0), (4, 0.1, 4)),
        dense=sphere((1, 0.3, 1), 0.3, subdivisions=7),
        paper=block((-1, 0.01, 0), (0.3, 1e-7, 0.2)),
        crumb=block((0, 0.01, 1), (2e-5, 2e-5, 2e-5)),
    )
    assert len(scene.part("dense").faces) > 200_000
    model, data = load_mjcf(scene.save(tmp_path / "awkward.xml"))
    assert simulate(model, data, 0.5)["dense"] < 0.02 * 4


@pytest.fixture(scope="module")
def furnished_room(tmp_path_factory):
    scene = decoded("0", 192).separated().tidied().placed(4)
    steps = []
    folder = tmp_path_factory.mktemp("room") / "scène 1"
    return scene, scene.export(folder, ["mjcf", "urdf"], progress=lambda *step: steps.append(step)), steps


@pytest.mark.parametrize("engine", [in_mujoco, in_pybullet])
def test_a_furnished_room_stands_still_and_weighs_what_it_should(furnished_room, engine):
    scene, folder, _ = furnished_room
    run = engine(folder, 2)
    standing = {part.name for part in scene.parts if not part.name.startswith(NEVER_FREE)}
    assert len(standing) > 12
    assert standing <= run.masses.keys()
    assert run.penetration <= 0.002
    assert max(run.moved.values()) < 0.01
    assert run.masses == pytest.approx({name: 500 * scene.part(name).mesh.volume for name in run.masses}, rel=1e-4)


def test_a_room_is_light_and_reports_its_progress(furnished_room):
    scene, folder, steps = furnished_room
    model, _ = load_mjcf(folder / "scene.xml")
    assert model.mesh_facenum[model.geom_dataid[model.geom_group == 2]].sum() <= 100_000 < scene.face_count / 3
    assert model.mesh_vertnum[model.geom_dataid[model.geom_group == 3]].max() <= 64
    assert len({model.geom(index).name for index in range(model.ngeom)} - {""}) == model.ngeom < 300
    assert steps == sorted(steps)
    assert {total for _, total in steps} == {3 * len(scene.parts)}
    by_stage = np.bincount([done // len(scene.parts) for done, _ in set(steps)])  # hulls, seats and visual meshes
    assert (len(by_stage), by_stage.min() > 2) == (3, True)


def test_an_export_that_is_cancelled_leaves_nothing(tmp_path):
    def cancel(done, total):
        if done > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        yard().export(tmp_path / "scene", ["mjcf"], progress=cancel)
    assert not list(tmp_path.iterdir())
    assert manifest(yard().export(tmp_path / "scene", ["glb", "obj"], progress=cancel))["physics"] is None


def test_the_sdf_world_holds_the_same_bodies_as_mjcf(tmp_path):
    scene = yard().placed(4).labelled("crate", mass=3, friction=0.3).drop("lamp")
    folder = scene.export(tmp_path / "scene", ["mjcf", "urdf"])
    _, data = load_mjcf(folder / "scene.xml")
    pybullet.connect(pybullet.DIRECT)
    try:
        pybullet.setGravity(0, 0, -9.81)
        bodies = pybullet.loadSDF(str(folder / "scene.sdf"))
        masses = [pybullet.getDynamicsInfo(body, -1)[0] for body in bodies]
        assert masses == pytest.approx([0, 3, 500 * scene.part("ball").volume])
        for _ in range(240):
            pybullet.stepSimulation()
        places = [pybullet.getBasePositionAndOrientation(body)[0] for body in bodies]
        np.testing.assert_allclose(places[1:], data.xipos[2:], atol=0.006)
        assert pybullet.getDynamicsInfo(pybullet.loadURDF(str(folder / "scene_urdf/crate.urdf")), -1)[:2] == (3, 0.3)
    finally:
        pybullet.disconnect()


@pytest.mark.parametrize("z_up", [False, True])
def test_usd_has_the_hulls_masses_and_friction_of_mjcf(tmp_path, z_up):
    ring = trimesh.creation.annulus(0.2, 0.3, 0.2).apply_transform(
        trimesh.transformations.euler_matrix(np.pi / 2, 0, 0)
    )
    scene = scene_of(floor=block((0, -0.05, 0), (3, 0.1, 3)), ring=ring.apply_translation((0.5, 0.1, -1)))
    folder = scene.labelled("ring", density=800, friction=0.25).export(tmp_path / "s", ["usd", "mjcf"], z_up=z_up)
    stage, (model, data) = Usd.Stage.Open(str(folder / "scene.usdc")), load_mjcf(folder / "scene.xml")
    assert UsdGeom.GetStageUpAxis(stage) == "YZ"[z_up]
    (path,), (body,) = UsdPhysics.UsdPhysicsLoadStageFromPrimRange(stage, ["/"])[UsdPhysics.ObjectType.RigidBody]
    mass = UsdPhysics.MassAPI(stage.GetPrimAtPath(path))
    assert mass.GetMassAttr().Get() == pytest.approx(800 * ring.volume) == model.body("ring").mass[0]
    assert list(mass.GetDiagonalInertiaAttr().Get()) == pytest.approx(800 * np.sort(ring.principal_inertia_components))
    assert len(body.collisions) == model.body("ring").geomnum[0] - 1 > 4
    for hull in map(stage.GetPrimAtPath, body.collisions):
        geom = model.geom(f"ring.{hull.GetName()}")
        own = model.mesh_vert[model.mesh_vertadr[geom.dataid[0]] :][: model.mesh_vertnum[geom.dataid[0]]]
        own = own @ data.geom_xmat[geom.id].reshape(3, 3).T + data.geom_xpos[geom.id]
        points = np.array(UsdGeom.Mesh(hull).GetPointsAttr().Get()) + body.position
        np.testing.assert_allclose(points if z_up else points[:, [0, 2, 1]] * [1, -1, 1], own, atol=1e-5)
        material = UsdShade.MaterialBindingAPI(hull).ComputeBoundMaterial("physics")[0]
        assert UsdPhysics.MaterialAPI(material).GetStaticFrictionAttr().Get() == geom.friction[0] == 0.25


@pytest.mark.parametrize(("friction", "slides"), [(None, False), (0.1, True)])
def test_a_part_s_own_friction_counts_against_a_rougher_floor(tmp_path, friction, slides):
    model, data = load_mjcf(yard().drop("ball").labelled("crate", friction=friction).save(tmp_path / "s.xml"))
    model.opt.gravity[0] = -3
    assert (simulate(model, data, 0.5)["crate"] > 0.1) == slides
