import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as some
from PIL import Image
from user_files import cut_out, full_frame

import st_core as st
from st_core.settings import EdgeDetection, Framing


def box_of(mask):
    rows, columns = (torch.nonzero((mask > 0.5).any(dim=axis)).flatten().tolist() for axis in (1, 0))
    return rows[0], rows[-1] + 1, columns[0], columns[-1] + 1


def test_the_prepared_picture():
    picture = st.prepare_image(cut_out())
    assert (picture.pixels.shape, picture.pixels.dtype) == ((518, 518, 3), torch.float32)
    assert 0 <= picture.pixels.min() < picture.pixels.max() == 1
    assert (picture.pixels[picture.mask == 0] == 1).all()


@settings(max_examples=40)
@given(some.data())
def test_any_subject_is_centred_at_nine_tenths_and_maps_follow_it(data):
    height, width = data.draw(some.integers(70, 900)), data.draw(some.integers(70, 900))
    top, left = data.draw(some.integers(2, height - 30)), data.draw(some.integers(2, width - 30))
    bottom, right = data.draw(some.integers(top + 20, height - 2)), data.draw(some.integers(left + 20, width - 2))
    pixels = np.zeros((height, width, 4), np.uint8)
    pixels[top:bottom, left:right] = (200, 30, 30, 255)
    picture = st.prepare_image(pixels)

    new_top, new_bottom, new_left, new_right = box_of(picture.mask)
    scale = 466 / max(bottom - top, right - left)
    assert [new_bottom - new_top, new_right - new_left] == pytest.approx(
        [scale * (bottom - top), scale * (right - left)], abs=1
    )
    assert [new_top + new_bottom, new_left + new_right] == pytest.approx([518, 518], abs=1)
    doubled = torch.from_numpy(pixels[..., 3] / 255).repeat_interleave(2, 0).repeat_interleave(2, 1)
    torch.testing.assert_close(picture.frame.align(doubled), picture.mask, atol=1e-2, rtol=0)


def test_a_scene_that_fills_the_frame_is_kept_whole():
    picture = st.prepare_image(full_frame())
    assert box_of(picture.mask) == (84, 434, 26, 492)
    assert picture.mask[84:434, 26:492].min() > 0.999


def test_a_wall_of_nearly_the_backdrops_colour_stays():
    pixels = np.full((300, 400, 3), (165, 150, 120), np.uint8)
    pixels[50:250, 100:300] = (180, 158, 112)
    frame = st.prepare_image(pixels).frame
    assert [frame.top, frame.bottom, frame.left, frame.right] == pytest.approx([50, 250, 100, 300], abs=2)


def test_a_grainy_backdrop_cut_in_two_by_the_subject_is_keyed_out():
    pixels = np.random.default_rng(0).normal(200, 1.5, (300, 400, 3)).astype(np.uint8)
    pixels[:, 160:240] = (40, 90, 160)
    frame = st.prepare_image(pixels).frame
    assert [frame.left, frame.right] == pytest.approx([160, 240], abs=2)


def test_backdrop_seen_through_the_subject_is_keyed_out():
    pixels = np.full((300, 300, 3), (60, 170, 90), np.uint8)
    pixels[100:200, 100:200], pixels[125:175, 125:175] = (150, 80, 40), (60, 170, 90)
    assert st.prepare_image(pixels).pixels[259, 259].tolist() == [1, 1, 1]


def test_the_backdrop_can_be_kept():
    assert st.prepare_image(cut_out()[..., :3], framing=Framing(backdrop="keep")).frame.right == 512


def test_either_polarity_gives_the_same_picture_unless_overridden():
    rgb, alpha = cut_out()[..., :3], cut_out()[..., 3] / 255
    wanted = st.prepare_image(cut_out()).pixels
    assert torch.equal(st.prepare_image(rgb, alpha).pixels, wanted)
    assert torch.equal(st.prepare_image(rgb, 1 - alpha).pixels, wanted)
    assert st.prepare_image(rgb, alpha, Framing(mask_marks="background")).frame.right == 512


@pytest.mark.parametrize("sky", [70, 165, 250])
def test_white_is_the_foreground_unless_it_surrounds_the_rest(sky):
    mask = np.ones((300, 400), np.float32)
    mask[:sky] = 0
    assert st.prepare_image(full_frame(), mask).frame.top == sky


@pytest.mark.parametrize("mask", [torch.zeros(64, 64), torch.zeros(400, 512), torch.ones(400, 512)])
def test_a_mask_that_cuts_nothing_out_counts_as_none(mask):
    rgb = cut_out()[..., :3]
    assert torch.equal(st.prepare_image(rgb, mask).pixels, st.prepare_image(rgb).pixels)


def test_an_empty_foreground_mask_is_an_error():
    with pytest.raises(st.SceneError, match="no foreground"):
        st.prepare_image(full_frame(), torch.zeros(300, 400), Framing(mask_marks="foreground"))


def test_a_map_or_mask_of_the_wrong_shape_is_an_error():
    with pytest.raises(st.SceneError, match="not the shape"):
        st.prepare_image(cut_out()).frame.align(torch.ones(512, 512))
    with pytest.raises(st.SceneError, match="not the shape"):
        st.prepare_image(cut_out(), torch.rand(512, 512))


@pytest.mark.parametrize("detector", ["canny", "sobel"])
def test_edges_lie_on_the_outline_and_nowhere_else(detector):
    pixels = torch.ones(100, 100, 3)
    pixels[30:70, 30:70] = 0.6
    edges = st.edge_map(pixels, EdgeDetection(detector))
    elsewhere = torch.ones(100, 100, dtype=torch.bool)
    elsewhere[27:73, 27:73], elsewhere[33:67, 33:67] = False, True
    assert edges[50, 27:33].max() > 0.9
    assert edges.max() <= 1
    assert edges[elsewhere].max() < 1e-3


@pytest.mark.parametrize("speck", [1, 2])
def test_an_opaque_speck_does_not_move_the_crop_but_a_small_object_does(speck):
    pixels = np.zeros((512, 512, 4), np.uint8)
    pixels[250:400, 250:400] = (200, 60, 60, 255)
    clean = st.prepare_image(pixels).frame
    pixels[5 : 5 + speck, 5 : 5 + speck] = 255
    assert st.prepare_image(pixels).frame == clean
    pixels[20:26, 30:36] = 255
    assert st.prepare_image(pixels).frame.left == 30


def test_a_transparent_level_of_16_bit_grey_is_cut_out(tmp_path):
    grey = np.full((64, 80), 40000, np.uint16)
    grey[:, :20], grey[:, 70:] = 7, 8  # alike once they are 8 bits
    Image.fromarray(grey).save(tmp_path / "grey.png", transparency=7)
    frame = st.prepare_image(tmp_path / "grey.png").frame
    assert (frame.left, frame.right) == (20, 80)


def test_erasing_takes_the_mask_from_the_keyed_out_scene():
    pixels, stroke = np.full((300, 400, 3), 230, np.uint8), np.zeros((300, 400), np.float32)
    pixels[100:200, 100:250], pixels[60:200, 320:330], stroke[40:220, 300:350] = (150, 80, 40), (30, 30, 30), 1
    picture = st.prepare_image(pixels, stroke, Framing(mask_marks="erased"))
    assert [picture.frame.left, picture.frame.right] == pytest.approx([100, 250], abs=2)
    assert picture.reading == "A plain backdrop is keyed out. What the mask marks is erased."
    assert picture.original[[150, 150, 10], [150, 325, 10], 3].tolist() == [255, 0, 0]
    assert st.prepare_image(pixels, stroke).frame.left == 300


def test_a_cut_outs_own_transparency_is_not_paint():
    picture, transparent = st.prepare_image(cut_out()), 1 - torch.from_numpy(cut_out()[..., 3] / 255).float()
    assert not picture.align(transparent).any()
    assert not picture.align((transparent + 1e-3).clamp(max=1)).any()
    stroke = torch.zeros_like(transparent)
    stroke[190:210, 246:266] = 1
    assert picture.align(stroke).sum() > 400
    torch.testing.assert_close(picture.align(transparent.maximum(stroke)), picture.align(stroke), atol=1e-3, rtol=0)
