"""A segmenter's masks, as they come, to paint."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import st_core as st
from st_core.analysis.paint_pictures import CLASH, masks_picture, paint_picture
from st_core.image.reading import EXAMPLE_MASKS, read_mask
from st_core.weights import EXAMPLE_PICTURES
from training.bundled import SCENES, pictured_scene
from training.examples import object_masks
from training.pictures import render

HEIGHT, WIDTH = 300, 400


def box(top, bottom, left, right):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[top:bottom, left:right] = True
    return mask


GROUND = box(40, 280, 20, 330)
ROW = [box(100, 160, 40, 120), box(100, 150, 120, 170), box(100, 160, 172, 240)]  # the last is past a seam
LONE = box(200, 250, 250, 300)


def picture_of(*objects, width=WIDTH):
    pixels = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    for index, mask in enumerate([GROUND, *objects]):
        pixels[mask] = (*[(200, 30, 120, 60)[index % 4]] * 3, 255)
    return st.prepare_image(pixels[:, :width])


@pytest.fixture(scope="module")
def picture():
    return picture_of(*ROW, LONE)


def test_touching_objects_alternate_and_the_paint_lies_on_them(picture):
    assignment = st.assign_volumes(picture, [*ROW, LONE])
    assert (assignment.volumes, assignment.clashes) == ((0, 1, 0, None), ())
    for paint, mask in ((assignment.paint_a, ROW[0] | ROW[2]), (assignment.paint_b, ROW[1])):
        assert torch.equal(paint > 0, picture.align(torch.tensor(mask).float()) > 0.5)
    assert assignment.report()[1:] == ["Volume A: 0, 2.", "Volume B: 1.", "Touching nothing, not painted: 3."]


def labels_of(masks):
    return np.tensordot(np.arange(1, len(masks) + 1), masks, 1)


COLOURS = np.array([(0, 0, 0), (0, 0, 90), (0, 128, 0), (200, 30, 30)], np.uint8)


FORMS = {
    "a float batch": lambda masks: torch.tensor(masks).float(),
    "a channel axis": lambda masks: torch.tensor(masks)[:, None],
    "batches in a list": lambda masks: [masks[:2], masks[2:]],
    "bytes, a little off": lambda masks: np.where(masks, 250, 9).astype(np.uint8),
    "bytes of 0 and 1": lambda masks: masks.astype(np.uint8),
    "probabilities": lambda masks: np.where(masks, 0.8, 0.2),
    "floats up to 255, a little off": lambda masks: np.where(masks, 250.0, 9.0),
    "logits": lambda masks: np.where(masks, 0.4, -6.0),
    "a dark shade": lambda masks: masks / 255,
    "black on white": lambda masks: ~masks,
    "images": lambda masks: torch.tensor(masks)[..., None].expand(-1, -1, -1, 3).half(),
    "a map of labels": labels_of,
    "labels from 0": lambda masks: labels_of(masks) - 1,
    "labels as a MASK": lambda masks: torch.tensor(labels_of(masks))[None] / 255,
    "labels as an IMAGE": lambda masks: torch.tensor(COLOURS[labels_of(masks)])[None] / 255,
    "resampled labels": lambda masks: cv2.resize(COLOURS[labels_of(masks)], None, fx=4, fy=4),
    "stretched to a square": lambda masks: [cv2.resize(255 * mask.view(np.uint8), (640, 640)) for mask in masks],
    "several sizes": lambda masks: [masks[0], masks[1, ::2, ::2], masks[2].repeat(2, 0).repeat(2, 1)],
}


@pytest.mark.parametrize("form", FORMS)
def test_masks_in_any_form_give_the_same(picture, form):
    given, clean = (st.assign_volumes(picture, masks) for masks in (FORMS[form](np.stack(ROW)), ROW))
    assert given.volumes == clean.volumes
    assert (given.labels != clean.labels).mean() < (1e-2 if form == "resampled labels" else 2e-3)


def in_palette(labels):
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette(COLOURS.tobytes())
    image.info["transparency"] = 0
    return image


FILES = {
    "labels.png": lambda: [in_palette(labels_of(ROW))],
    "labels of 16 bits.png": lambda: [Image.fromarray(labels_of(ROW).astype(np.uint16))],
    "16 bits.png": lambda: [Image.fromarray(255 * mask.astype(np.uint16)) for mask in ROW],
    "1 bit.bmp": lambda: map(Image.fromarray, ROW),
    "floats.tif": lambda: [Image.fromarray(np.where(mask, 0.9, 0.1).astype(np.float32)) for mask in ROW],
    "dark blue.png": lambda: [Image.fromarray(COLOURS[mask.astype(int)]) for mask in ROW],
    "red.jpg": lambda: [Image.fromarray(COLOURS[3 * mask]) for mask in ROW],
    "red on white.png": lambda: [Image.fromarray(np.uint8(255 - mask[..., None] * (0, 255, 255))) for mask in ROW],
    "black cut-outs.png": lambda: [Image.fromarray(np.uint8(mask[..., None] * (0, 0, 0, 255))) for mask in ROW],
}


@pytest.mark.parametrize("name", FILES)
def test_files_in_any_form_give_the_same(picture, tmp_path, name):
    for index, image in enumerate(FILES[name]()):
        image.save(tmp_path / f"{index} {name}")
    given, clean = (st.assign_volumes(picture, masks) for masks in (sorted(tmp_path.iterdir()), ROW))
    assert (given.labels != clean.labels).mean() < 2e-3
    named = {"labels.png": "#008000", "labels of 16 bits.png": "label 2"}.get(name, f"1 {name}")
    assert given.report()[2] == f"Volume B: 1 ({named})."


@pytest.mark.parametrize("blur", [1, 5, 40])
def test_one_soft_mask_is_no_map_of_labels(picture, blur):
    soft = cv2.GaussianBlur(255 * GROUND.view(np.uint8), (0, 0), blur)
    assert st.assign_volumes(picture, soft).volumes == (None,)


def test_a_thin_label_is_a_mask_too(picture):
    fence = box(160, 162, 40, 240) | box(160, 170, 40, 46)
    assert st.assign_volumes(picture, labels_of([*ROW, fence])).volumes[3] is not None


def test_the_backdrops_mask_does_not_turn_the_others_round(picture):
    assert st.assign_volumes(picture, [ROW[0], ~GROUND]).ignored == {1: "outside the foreground"}
    assert st.assign_volumes(picture, ~np.stack(ROW)).report()[0].endswith("picture, black on white.")


@pytest.mark.parametrize(("width", "side"), [(WIDTH, 518), (WIDTH, 1024), (HEIGHT, 1024)])
def test_masks_of_the_prepared_picture_are_told_from_the_originals(width, side):
    """Where both pictures are square and the masks have neither's size, only their outlines tell."""
    picture, originals = picture_of(*ROW, width=width), [mask[:, :width].astype(np.float32) for mask in ROW]
    prepared = [cv2.resize(picture.align(torch.tensor(mask)).numpy(), (side, side)) for mask in originals]
    one = st.assign_volumes(picture, [cv2.resize(mask, None, fx=2, fy=2) for mask in originals])
    other = st.assign_volumes(picture, prepared)
    assert (one.made_from, other.made_from) == ("original", "prepared")
    assert (one.labels != other.labels).mean() < 3e-3


@pytest.mark.parametrize("ground", [GROUND, GROUND & ~np.any([*ROW, LONE], axis=0), box(0, HEIGHT, 0, WIDTH)])
def test_the_ground_is_not_painted_and_what_stands_on_it_prefers_b(picture, ground):
    assignment = st.assign_volumes(picture, [ground, *ROW, LONE])
    assert (assignment.grounds, assignment.volumes) == ((0,), (None, 1, 0, 1, 1))


def test_two_large_objects_are_not_taken_for_ground(picture):
    halves = [box(40, 280, 20, 190), box(40, 280, 190, 330)]
    assert st.assign_volumes(picture, halves).volumes == (0, 1)
    narrower = [halves[0], box(40, 280, 190, 310), box(40, 60, 315, 330)]
    assert st.assign_volumes(picture, narrower).volumes == (0, 1, None)


def test_empty_repeated_grouped_and_backdrop_masks_are_ignored_and_named(picture):
    odd = [box(0, 0, 0, 0), np.zeros((64, 64)), box(99, 161, 39, 121), np.any(ROW, axis=0), ~box(41, 279, 21, 329)]
    assignment = st.assign_volumes(picture, [*ROW, *odd])
    assert assignment.volumes == (0, 1, 0, *[None] * 5)
    assert assignment.report()[3:] == [
        "Ignored, empty: 3, 4.",
        "Ignored, covered by other masks: 5, 6.",
        "Ignored, outside the foreground: 7.",
    ]
    assert masks_picture(picture.pixels, assignment).shape == (548, 518, 3)


def test_the_smaller_of_two_overlapping_masks_keeps_its_pixels(picture):
    cushion = box(110, 140, 60, 100)
    assignment = st.assign_volumes(picture, [ROW[0], cushion])
    assert assignment.volumes == (0, 1)
    assert (assignment.paint_b - picture.align(torch.tensor(cushion).float())).abs().mean() < 1e-3


def test_an_odd_ring_gives_up_its_shortest_contact_and_shows_it(picture):
    assignment = st.assign_volumes(picture, [box(100, 180, 40, 120), box(100, 180, 120, 200), box(180, 220, 60, 135)])
    assert assignment.clashes == ((1, 2),)
    assert assignment.report()[-1] == "Touching within one volume (an odd ring): 1 and 2."
    rows, columns = (masks_picture(picture.pixels, assignment) == CLASH).all(axis=-1).nonzero()
    assert picture.align(torch.tensor(box(172, 188, 112, 143)).float())[rows, columns].mean() == 1


@pytest.mark.parametrize(("masks", "words"), [(torch.zeros(0, HEIGHT, WIDTH), "no masks"), (np.any(ROW, 0), "union")])
def test_no_masks_or_their_union_paint_nothing_and_say_so(picture, masks, words):
    assignment = st.assign_volumes(picture, masks)
    assert not (assignment.paint_a + assignment.paint_b).any()
    assert words in assignment.report()[0]
    assert masks_picture(picture.pixels, assignment).shape == (548, 518, 3)


@pytest.mark.parametrize(
    ("masks", "made_from", "words"),
    [
        ([np.ones((100, 300))], "auto", "300 x 100, which is not the shape of the 400 x 300 original or"),
        ([LONE, np.ones((518, 518))], "auto", "400 x 300, 518 x 518, which is not"),
        (ROW, "prepared", "not the shape of the 518 x 518 prepared"),
        ([np.ones((HEIGHT, WIDTH, 2))], "auto", r"shape \[300, 400, 2\]"),
        ([{"segmentation": LONE}], "auto", "is a dict; expected"),
        ([np.where(LONE, np.nan, 0)], "auto", "NaN"),
        ([LONE, EXAMPLE_PICTURES["trio"]], "auto", "trio.png is a picture in many colours"),
        (np.arange(300).reshape(15, 20).repeat(20, 0).repeat(20, 1), "auto", "299 labels; the limit"),
        (ROW, "photo", "masks_from must be"),
    ],
)
def test_masks_that_fit_no_picture_are_refused(picture, masks, made_from, words):
    with pytest.raises(st.SceneError, match=words):
        st.assign_volumes(picture, masks, made_from)


def test_paint_is_shown_in_the_keys_colours_and_cancels(picture):
    paint_a, paint_b = torch.zeros(2, 100, 100)
    paint_a[:, :60], paint_b[:, 40:] = 1, 1
    shown = paint_picture(picture.pixels, paint_a, paint_b).astype(int)
    blueness = shown[..., 2] - shown[..., 0]
    assert (
        np.sign(blueness[250, [100, 259, 400]]).tolist()
        == np.sign(blueness[533, [40, 320, 180]]).tolist()
        == [1, 0, -1]
    )


@pytest.mark.parametrize("name", EXAMPLE_PICTURES)
def test_the_bundled_masks_are_those_of_their_pictures(name):
    scene, stored = pictured_scene(name), sorted(EXAMPLE_MASKS[name].glob("*.png"))
    drawn = render(scene, SCENES[name][0], 512, backdrop=True).astype(int)
    assert np.abs(drawn - np.asarray(Image.open(EXAMPLE_PICTURES[name]))).mean() < 0.1
    assert (np.stack([read_mask(path) > 0 for path in stored]) != object_masks(scene)).mean() < 1e-5
