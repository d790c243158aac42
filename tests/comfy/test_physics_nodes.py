import pytest
from checks import manifest
from server import Failed
from shapes import yard
from test_scene_nodes import loaded

pytestmark = pytest.mark.xdist_group("comfyui")


def test_set_physics_reaches_the_files(graph):
    scene = graph.SetPhysics(scene=loaded(graph, yard()), parts="lamp, ball", motion="free", mass=2, friction=0.5)
    scene = graph.SetPhysics(scene=scene, parts="ball", reset=True, kind="fixture")
    (folder,) = graph.saved(scene, urdf=True, default_density=100)
    parts = {part["name"]: part for part in manifest(folder)["parts"]}
    assert parts["lamp"]["labels"] == {"static": False, "mass": 2, "friction": 0.5}
    assert (parts["ball"]["labels"], parts["ball"]["physics"]["static"]) == ({"kind": "fixture"}, True)
    assert parts["crate"]["physics"]["mass"] == pytest.approx(100 * parts["crate"]["volume"])
    assert (folder / parts["crate"]["files"]["urdf"]).is_file()


def test_a_density_and_a_mass_are_refused_together(graph):
    with pytest.raises(Failed, match="density or a mass"):
        graph.saved(graph.SetPhysics(scene=loaded(graph, yard()), parts="ball", mass=2, density=3))


@pytest.mark.parametrize("name", ["model.OBJ", "3d/model.ply", "3d/upload/model.stl"])
def test_load_scene_lists_and_opens_other_formats(graph, server, name):
    (path := server.input / name).parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    yard().save(path)
    listed = server.request("object_info/SceneTransporterLoadScene")["SceneTransporterLoadScene"]["input"]["required"]
    assert name in listed["file"][1]["options"]
    (folder,) = graph.saved(graph.LoadScene(file=name))
    assert sum(part["faces"] for part in manifest(folder)["parts"]) == yard().face_count
