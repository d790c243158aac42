import mujoco
import numpy as np
import pytest
from checks import manifest
from shapes import block, scene_of, sphere, yard

import st_core as st
from benchmarks.fields import ball, box, together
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
    folder = mini.generate(EXAMPLE_PICTURES[picture], resolution=48).placed(4).export(tmp_path / "scene", ["mjcf"])
    moved = simulate(*load_mjcf(folder / "scene.xml"))
    supported = [part["name"] for part in manifest(folder)["parts"] if part["rests_on"]]
    assert len(supported) >= 3
    assert max(moved[name] for name in supported) < 0.02 * 4


def test_a_ball_rests_on_the_floor_of_an_l_shaped_room(tmp_path):
    floor = [box((-0.45, 0, -0.5), (0.45, 0.9, 0.05)), box((0, -0.45, -0.5), (0.9, 0.45, 0.05))]
    walls = [box((-0.85, 0, 0), (0.05, 0.9, 0.5)), box((0, -0.85, 0), (0.9, 0.05, 0.5))]
    scene = st.extract_scene([together(*floor, *walls), ball((-0.4, -0.4, 0.2), 0.1)], 64).placed(3.6)
    model, data = load_mjcf(scene.save(tmp_path / "room.xml"))
    simulate(model, data)
    floor_top, radius = 0.2, 0.2
    assert data.body("part_001").xipos == pytest.approx([-0.8, 0.8, floor_top + radius], abs=0.03)


def test_the_model_is_z_up_and_4_metres_with_a_static_ground(tmp_path):
    scene = yard().placed(4)
    model, data = load_mjcf(scene.save(tmp_path / "yard.xml"))
    assert [int(model.body(part.name).dofnum[0]) for part in scene.parts] == [0, 6, 6, 6]
    for part in scene.parts:
        x, y, z = part.bounds.mean(axis=0)
        assert data.body(part.name).xipos == pytest.approx([x, -z, y], abs=1e-3)
    assert sorted(2 * model.geom_aabb[0, 3:])[-1] == pytest.approx(4, abs=1e-4)
    assert simulate(model, data)["lamp"] > 1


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
