from dataclasses import replace

import furnished
import numpy as np
import pytest
import trimesh

from benchmarks.colours import colour_error, hidden_errors, unlit
from benchmarks.rendered_pairs import random_camera
from st_core.errors import SceneError
from st_core.geometry.camera import Camera
from st_core.geometry.materials import BASE, Material
from st_core.geometry.paint import Paint
from st_core.geometry.part import Part, bare_mesh
from st_core.geometry.sight import look
from st_core.geometry.simplification import simplify
from st_core.matching.colouring import colour_parts
from st_core.matching.crops import part_crops
from st_core.settings import Simplifying
from st_core.settings.colouring import Colouring, Cropping

CAMERA = Camera(256, 192, (0, 0, 0), 6, 4.2, azimuth=20, elevation=20)
BEHIND = replace(CAMERA, azimuth=200)
RED, BLUE, GREEN = (220, 30, 30), (30, 60, 220), (0, 255, 0)


def ball(name, radius=1.0, at=(0, 0, 0), subdivisions=3):
    mesh = trimesh.creation.icosphere(subdivisions, radius)
    return Part(name, mesh.vertices + at, mesh.faces)


def box(name, size, at=(0, 0, 0)):
    mesh = trimesh.creation.box(size)
    return Part(name, mesh.vertices + at, mesh.faces)


def picture_of(parts, colours, camera=CAMERA):
    """Each colour is one, or a function of points. Green lies under the alpha."""
    whole, owners = bare_mesh(parts)
    sight = look(camera, whole.vertices, whole.faces)
    pixels = np.full((camera.height, camera.width, 4), (*GREEN, 0), np.uint8)
    for index, colour in enumerate(colours):
        own = sight.covered & (owners[sight.face] == index)
        pixels[own, :3], pixels[own, 3] = colour(sight.points(*np.nonzero(own))) if callable(colour) else colour, 255
    return pixels


def chequered(points):
    return np.where(np.floor(3 * points + 0.37).sum(axis=1, keepdims=True) % 2, RED, (240, 240, 240))


def bitmap(part):
    return part.paint.materials[0].textures[BASE].bitmap


def distance(part, colour):
    """Of the furthest texel."""
    return np.abs(bitmap(part).pixels[..., :3] - np.array(colour)).max()


@pytest.fixture(scope="module")
def pair():
    parts = [box("wall", (3, 2.4, 0.2), (0, 0, -1)), ball("ball", 0.6)]
    return parts, picture_of(parts, [BLUE, RED])


@pytest.mark.parametrize("orthographic", [False, True])
def test_a_few_large_faces_show_the_picture_through_the_camera(orthographic):
    camera = replace(CAMERA, distance=3.5, orthographic=orthographic)
    parts = [Part.joined([box("step", (2.4, 0.3, 2.4), (0, -0.7, 0)), box("post", (0.6, 1.5, 0.6))])]
    picture = picture_of(parts, [chequered], camera)
    assert colour_error(colour_parts(parts, camera, picture).parts, camera, picture) < 0.25


def test_a_texture_stays_sharp_whether_simplifying_comes_first_or_last():
    parts = [ball("ball", 1.6, subdivisions=5)]
    picture, budget = picture_of(parts, [chequered]), Simplifying(1000)
    last = simplify(colour_parts(parts, CAMERA, picture).parts, budget, None)[0]
    light = simplify(parts, budget, None)[0]
    first, by_vertex = (colour_parts(light, CAMERA, picture, Colouring(p)).parts for p in ("texture", "vertex colours"))
    errors = [colour_error(each, CAMERA, picture) for each in (first, last, by_vertex)]
    assert max(errors[:2]) < 0.3 < errors[2] < 0.9
    assert first[0].is_closed


def test_neither_a_neighbour_nor_the_backdrop_is_in_a_texture_when_shapes_are_off(pair):
    (wall, round_one), picture = pair
    parts = [wall.moved(np.array([0.08, 0, 0])), round_one.moved(np.array([-0.12, 0.08, 0]), 1.1)]
    coloured = colour_parts(parts, CAMERA, picture).parts
    assert distance(coloured[0], BLUE) < 12
    assert distance(coloured[1], RED) < 12


def test_a_fringe_of_backdrop_stays_out():
    picture = picture_of([ball("ball", 1.55)], [(255, 255, 255)])
    picture[picture_of([ball("ball", 1.5)], [RED])[..., 3] > 0, :3] = RED
    assert distance(colour_parts([ball("ball", 1.55)], CAMERA, picture).parts[0], RED) < 12


def test_what_the_alpha_hides_changes_nothing(pair):
    parts, picture = pair
    other = picture.copy()
    other[picture[..., 3] == 0, :3] = 255, 0, 255
    results = [
        (
            [bitmap(part).data for part in colour_parts(parts, CAMERA, pixels).parts],
            [crop.pixels.tobytes() for crop in part_crops(parts, CAMERA, pixels, None, Cropping(background="picture"))],
        )
        for pixels in (picture, other)
    ]
    assert results[0] == results[1]


def test_a_back_has_the_bands_of_the_front_and_no_mixture():
    parts, banded = [box("house", (2, 2, 2))], lambda points: np.where(points[:, 1:2] > 0.2, RED, BLUE)
    pixels, seen = unlit(colour_parts(parts, CAMERA, picture_of(parts, [banded])).parts, BEHIND)
    errors = np.abs(pixels - picture_of(parts, [banded], BEHIND)[..., :3]).max(axis=2)[seen == 0]
    assert (errors < 30).mean() > 0.8


def test_the_far_side_mirrors_the_near_one():
    camera, parts = replace(CAMERA, azimuth=50), [box("chest", (2, 1.5, 1.6))]
    symmetric, far = lambda points: chequered(np.abs(points)), replace(CAMERA, azimuth=-80, elevation=0)
    coloured = colour_parts(parts, camera, picture_of(parts, [symmetric], camera)).parts
    assert colour_error(coloured, far, picture_of(parts, [symmetric], far)) < 0.4


def test_hidden_surface_beats_the_nearest_seen_vertex():
    parts = furnished.parts(furnished.kitchen(False), 0.7)
    ours, nearest = hidden_errors(parts, random_camera(parts, 5, False), 5, parts)
    assert ours < nearest


def test_a_hidden_part_takes_its_twin_s_colour_and_a_painted_one_keeps_its_paint(pair):
    parts, picture = pair
    twin = parts[1].moved(np.array([-0.6, -0.6, -2.0])).changed(name="twin")
    gilded = twin.painted(Paint.of(Material(metallic=1), len(twin.faces))).changed(name="gilded")
    coloured, seen = colour_parts([*parts, twin, gilded], CAMERA, picture)
    assert 0.38 < seen[1] <= 0.45  # of the 45% that faces the camera, a rim under a pixel wide is not seen
    assert seen[2:] == [0, 0]
    assert distance(coloured[2], RED) < 12
    assert coloured[3] is gilded


def test_flat_colours_replace_old_paint_and_keep_a_shape_shared():
    one = ball("one", 0.6)
    one = one.painted(Paint.of(Material(metallic=1), len(one.faces)))
    parts = [one.moved(np.array([x, 0, 0])).changed(name=str(x)) for x in (-1, 1)]
    left, right = colour_parts(parts, CAMERA, picture_of(parts, [RED, BLUE]), Colouring("flat")).parts
    assert (left.colour, right.colour, left.is_painted) == (RED, BLUE, False)
    assert left.shape is right.shape


def test_a_sheet_that_faces_away_is_coloured_and_shows_from_both_sides():
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0.0]])
    parts = [Part("sheet", corners * 1.4 + (0, 0, 0.1), np.array([[0, 2, 1], [0, 3, 2]]))]
    picture = picture_of(parts, [chequered])
    coloured, seen = colour_parts(parts, CAMERA, picture)
    assert colour_error(coloured, CAMERA, picture) < 0.25
    assert coloured[0].paint.materials[0].double_sided
    assert seen[0] > 0.9


def test_a_large_picture_keeps_its_finest_lines_up_to_the_size_asked_for():
    camera, parts = replace(CAMERA, width=1600, height=1200, azimuth=0, elevation=0), [box("wall", (4, 3, 0.1))]
    picture = picture_of(parts, [RED], camera)
    picture[:, np.arange(1600) % 8 < 4, :3] = 240
    assert colour_error(colour_parts(parts, camera, picture).parts, camera, picture) < 0.3
    small = colour_parts(parts, camera, picture, Colouring(texture_size=64)).parts[0]
    assert max(bitmap(small).pixels.shape) <= 64


@pytest.mark.parametrize("paint", Colouring.specs()["paint"].choices)
def test_odd_parts_and_a_camera_that_sees_none_still_get_the_picture_s_colours(pair, paint):
    line = Part("line", np.array([[0, 0, 1], [1, 0, 1], [2, 0, 1.0]]), np.array([[0, 1, 2]]))
    parts = [*pair[0], line, ball("speck", 1e-4, (0, 1, 1)), ball("behind", 1, (4, 4, 12))]
    for camera in (CAMERA, replace(CAMERA, target=(50, 0, 0))):
        assert {part.colour for part in colour_parts(parts, camera, pair[1], Colouring(paint)).parts} <= {RED, BLUE}


def test_an_empty_picture_is_refused(pair):
    with pytest.raises(SceneError, match="no foreground"):
        colour_parts(pair[0], CAMERA, 0 * pair[1])


def test_a_crop_is_a_padded_square_of_the_picture_s_own_pixels(pair):
    parts, picture = pair
    parts = [parts[0], parts[1].moved(np.array([0.1, 0, 0])), ball("hidden", 0.2, (-0.6, -0.6, -2))]
    crop, hidden = part_crops(parts, CAMERA, picture, [1, 2])
    side = len(crop.mask)
    is_red = (picture[crop.top : crop.top + side, crop.left : crop.left + side, :3] == RED).all(axis=2)
    assert crop.pixels.shape == (side, side, 3)
    assert ((crop.mask > 127) != is_red).mean() < 0.02
    assert side == pytest.approx(1.2 * is_red.any(axis=0).sum(), abs=3)
    assert (crop.pixels[crop.mask == 0] == 255).all()
    assert (crop.pixels[is_red & (crop.mask == 255)] == RED).all()
    assert (hidden.seen, hidden.mask.any(), hidden.pixels.min()) == (0, False, 255)


def test_a_neighbour_that_was_made_too_narrow_stays_off_the_wall_behind_it():
    """Beside the hat, the body's stray colour is nearer to the hat than to the body."""
    wall, hat = box("wall", (4, 3.4, 0.2), (0, 0, -1)), box("hat", (1.0, 0.5, 0.3), (0, 0.75, 0))
    picture = picture_of([wall, box("body", (0.9, 1.0, 0.3)), hat], [BLUE, RED, (240, 240, 40)])
    coloured = colour_parts([wall, box("body", (0.5, 1.0, 0.3)), hat], CAMERA, picture).parts
    assert distance(coloured[0], BLUE) < 12
