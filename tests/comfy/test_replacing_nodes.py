import numpy as np
import pytest
from shapes import block, scene_of
from test_scene_nodes import loaded, result

from st_core.geometry.part import affine
from st_core.geometry.turns import about_y

pytestmark = pytest.mark.xdist_group("comfyui")


def test_one_mesh_replaces_several_parts_and_a_name_may_hold_a_comma(graph):
    def bench(x, degrees):
        return block((0, 0.2, 0), (1, 0.4, 0.3)).apply_transform(affine(about_y(degrees), np.array([x, 0, 0])))

    before = scene_of(a=bench(0, 10), b=bench(2, 70), c=bench(4, -30).subdivide()).rename({"c": "c, finer"})
    scene = loaded(graph, before)
    finer = graph.SceneToMeshes(scene=scene, parts="2")
    scene = graph.ReplacePart(scene=scene, mesh=finer.at(1), part=finer.at(2))
    after = result(graph, graph.ReplacePart(scene=scene, mesh=finer.at(1), part="a, b"))
    assert after.part("a").shape is after.part("b").shape
    for old, new in zip(before.parts, after.parts, strict=True):
        assert (new.name, len(new.faces)) == (old.name, 48)
        np.testing.assert_allclose(new.bounds, old.bounds, atol=1e-5)
