import numpy as np
import pytest
from PIL import Image
from server import Failed
from shapes import block, sphere, yard
from test_part_edits import assert_parted, fused, mask_of, names
from test_scene_nodes import loaded, result
from test_tidying import den, tilted

pytestmark = pytest.mark.xdist_group("comfyui")


def test_tidying_reports_offers_the_merge_and_places_by_a_part(graph):
    left, right = (block((x, 0.25, -1), (1, 0.5, 0.5)) for x in (-0.5, 0.5))
    scene = loaded(graph, tilted(den(left=left, right=right, speck=sphere((0, 1, 0), 0.02)), 2))
    tidy = graph.Tidy(scene=scene)
    graph.SaveScene(scene=tidy)
    (text,) = graph.run()[tidy[0]]["scenetransporter_report"]
    assert all(words in text for words in ("Levelled by 2.0 degrees", "floaters: speck", "left", "merge_torn"))
    graph.nodes.clear()
    tidy = graph.Tidy(scene=loaded(graph, tilted(den(left=left, right=right), 2)), merge_torn=True)
    placed = result(graph, graph.Place(scene=tidy, size=0.75, measure="height", size_of="crate"))
    assert len(placed.parts) == 3
    assert placed.part("crate").bounds[:, 1] == pytest.approx([0, 0.75], abs=1e-5)


def test_the_lowest_point_can_still_come_to_zero(graph):
    placed = result(graph, graph.Place(scene=loaded(graph, yard()), zero="lowest point"))
    assert placed.bounds[0, 1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("method", ["neck", "plane", "masks"])
def test_splitting(graph, server, method):
    scene, apart = fused()
    Image.fromarray(255 * mask_of(apart, "ball").astype(np.uint8)).save(server.input / "ball.png")
    masks = graph.LoadImageMask(image="ball.png", channel="red")
    split = graph.SplitPart(scene=loaded(graph, scene), method=method, parts="crate", position=0.51, masks=masks)
    assert_parted(result(graph, split), apart)


def test_splitting_by_masks_needs_masks(graph):
    with pytest.raises(Failed, match="Connect masks"):
        graph.saved(graph.SplitPart(scene=loaded(graph, yard()), method="masks", parts="crate"))


def test_kinds_select_what_is_moved_recoloured_and_dropped(graph):
    scene = graph.MoveParts(scene=loaded(graph, yard()), parts="kind:prop", x=-0.5, chosen_for="another scene")
    scene = graph.RecolourParts(scene=graph.SplitPart(scene=scene), parts="kind:ground", colour="teal")
    edited = result(graph, graph.EditParts(scene=scene, action="drop", parts="kind:fixture, kind:wall"))
    assert (names(edited), edited.part("ground").colour) == (["ground", "crate", "ball"], (0, 128, 128))
    assert edited.part("ball").pivot == pytest.approx(yard().part("ball").pivot - [0.5, 0, 0], abs=1e-5)


def test_a_kind_with_no_parts_does_not_mean_all_parts(graph):
    with pytest.raises(Failed, match="no part of kind:wall"):
        graph.values(graph.SceneToMeshes(scene=loaded(graph, yard()), parts="kind:wall").at(2))


def test_a_click_does_not_draw_the_picker_again_but_another_scene_does(graph):
    def views(scene, parts):
        node = graph.MoveParts(scene=scene, parts=parts, x=0.1)
        return graph.run()[node[0]]["scenetransporter_parts"][0]["views"], node

    first, moved = views(scene := loaded(graph, yard()), "ball")
    assert views(scene, "crate")[0] == first != views(moved, "crate")[0]
