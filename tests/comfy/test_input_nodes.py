import pytest
import torch
from PIL import Image
from server import Failed
from user_files import BAD_PICTURES, PICTURES, cut_out, full_frame, write_picture

import st_core as st

pytestmark = pytest.mark.xdist_group("comfyui")


def prepared_file(graph, name, **options):
    loaded = graph.LoadImage(image=name)
    return graph.PrepareImage(image=loaded, mask=loaded.at(1), **options)


# Load Image itself clipped 16-bit grey to white in older versions.
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.new_comfyui] * (name == "grey16.png")) for name in PICTURES]
)
def test_an_ordinary_picture_is_prepared_like_the_clean_one(graph, server, name):
    _, clean, tolerance = write_picture(server.input, name)
    ((pixels,),) = graph.values(prepared_file(graph, name))
    assert (pixels - st.prepare_image(clean).pixels).abs().mean() <= tolerance


def test_a_full_frame_is_kept_whole(graph, server):
    Image.fromarray(full_frame()).save(server.input / "room.png")
    (mask,) = graph.values(prepared_file(graph, "room.png").at(1))
    assert mask.sum() == pytest.approx(466 * 350, rel=1e-3)


@pytest.mark.parametrize("name", ["empty_alpha.png", "blank.png"])
def test_an_empty_picture_is_refused(graph, server, name):
    write, cause = BAD_PICTURES[name]
    write(server.input / name)
    with pytest.raises(Failed, match=f"is {cause}|has {cause}"):
        graph.values(prepared_file(graph, name))


@pytest.mark.parametrize("name", ["page.png", "nothing.jpg"])
def test_a_file_that_is_no_picture_never_reaches_prepare_image(graph, server, name):
    """Load Image reads the file, so the words are ComfyUI's own."""
    BAD_PICTURES[name][0](server.input / name)
    with pytest.raises(Failed):
        graph.values(prepared_file(graph, name))


def test_masks_of_either_polarity_and_maps_at_another_size(graph, server):
    Image.fromarray(cut_out()).save(server.input / "cut out.png")
    loaded = graph.LoadImage(image="cut out.png")
    foreground = graph.InvertMask(mask=loaded.at(1))  # as a background remover gives it
    prepared = graph.PrepareImage(image=loaded, mask=foreground)

    def aligned(width, height):
        resized = graph.ImageScale(
            image=graph.MaskToImage(mask=foreground),
            upscale_method="bilinear",
            width=width,
            height=height,
            crop="disabled",
        )
        return graph.AlignToPicture(frame=prepared.at(2), map=resized)

    one, other, overridden, mask, map = graph.values(
        prepared,
        prepared_file(graph, "cut out.png"),
        prepared_file(graph, "cut out.png", mask_marks="foreground"),
        prepared.at(1),
        aligned(640, 504),
    )
    assert torch.equal(one, other)
    assert not torch.equal(one, overridden)
    assert (map - mask).abs().mean() < 5e-3
    with pytest.raises(Failed, match="not the shape"):
        graph.values(aligned(512, 512))


def test_an_unprepared_picture_is_refused(graph, server):
    Image.fromarray(full_frame()).save(server.input / "wide.png")
    with pytest.raises(Failed, match="Prepare Image"):
        graph.values(graph.EncodeImage(encoder=graph.mini()[0].at(1), image=graph.LoadImage(image="wide.png")).at(2))
