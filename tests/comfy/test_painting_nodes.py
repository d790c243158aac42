import numpy as np
import pytest
import torch
from PIL import Image
from server import Failed

import st_core as st
from st_core.image.reading import EXAMPLE_MASKS, read_mask
from st_core.weights import EXAMPLE_PICTURES

pytestmark = pytest.mark.xdist_group("comfyui")


def test_masks_in_a_batch_a_list_or_the_prepared_frame_give_the_librarys_paint(graph):
    example = graph.ExamplePicture(picture="pillars")
    frame = graph.PrepareImage(image=example).at(2)
    images = graph.RebatchImages(images=graph.MaskToImage(mask=example.at(1)), batch_size=1)
    listed = graph.ImageToMask(image=images, channel="red")
    forms = (example.at(1), listed, images, graph.AlignToPicture(frame=frame, map=listed))
    assigned = [graph.AssignVolumes(frame=frame, masks=masks) for masks in forms]
    paints = graph.values(*(node.at(output) for node in assigned for output in (0, 1)))
    masks = map(read_mask, sorted(EXAMPLE_MASKS["pillars"].glob("*.png")))
    wanted = st.assign_volumes(st.prepare_image(EXAMPLE_PICTURES["pillars"]), masks)
    assert min(wanted.paint_a.sum(), wanted.paint_b.sum()) > 1000
    assert torch.equal(torch.cat(paints), torch.stack([wanted.paint_a, wanted.paint_b] * 4))


def test_masks_for_a_batch_of_pictures_are_refused(graph):
    example = graph.ExamplePicture(picture="trio")
    frame = graph.PrepareImage(image=graph.RepeatImageBatch(image=example, amount=2)).at(2)
    with pytest.raises(Failed, match="one picture at a time"):
        graph.values(graph.AssignVolumes(frame=frame, masks=example.at(1)))


def test_the_preview_shows_the_paint_and_says_where_there_is_none(graph):
    prepared = graph.PrepareImage(image=graph.ExamplePicture(picture="trio"))
    preview = graph.PreviewPaint(frame=prepared.at(2), paint_b=prepared.at(1))
    assert "Volume A: no paint." in graph.run()[preview[0]]["scenetransporter_report"][0]
    both = graph.PreviewPaint(frame=prepared.at(2), paint_a=graph.SolidMask(), paint_b=prepared.at(1))
    assert "Volume B: its paint cancels out." in graph.run()[both[0]]["scenetransporter_report"][0]
    (shown,), (foreground,) = graph.values(preview, prepared.at(1))
    redness = shown[:518, :, 0] - shown[:518, :, 2]
    assert (redness[foreground == 1].min() > 0.4, redness[foreground == 0].abs().max()) == (True, 0)
    graph.PreviewPaint(frame=prepared.at(2), paint_a=graph.SolidMask(width=100, height=50))
    with pytest.raises(Failed, match="Align to Picture"):
        graph.run()


def test_a_cut_outs_soft_shadow_is_not_paint_once_it_has_been_in_the_editor(graph, server):
    pixels = np.zeros((100, 100, 4), np.uint8)
    pixels[20:60, 20:80], pixels[60:80, 20:80, 3] = 255, 100
    Image.fromarray(pixels).save(server.input / "shadowed.png")
    pixels[25:35, 25:75, 3] = 76  # a stroke, at the brush's 70%
    Image.fromarray(pixels).save(server.input / "clipspace-painted-masked-shadowed.png")
    loaded, edited = (graph.LoadImage(image=f"{prefix}shadowed.png") for prefix in ("", "clipspace-painted-masked-"))
    frame = graph.PrepareImage(image=loaded, mask=loaded.at(1)).at(2)
    ((paint,),) = graph.values(graph.AlignToPicture(frame=frame, map=edited.at(1)))
    assert (paint[100, 259], paint[200:].max()) == (1, 0)
