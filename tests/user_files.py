"""Pictures and checkpoints as people really have them. The library, the command and the nodes are all given these."""

import shutil

import cv2
import numpy as np
import torch
from checks import BLOCKS, VECTORS
from PIL import Image
from safetensors.torch import load_file

from st_core.weights import MINI_FLOW, MINI_VAE, SMALL_ENCODER, fetched

EXACT, LOSSY = 2e-3, 8e-3  # the mean difference allowed between two prepared pictures


def _sources():
    rgb = np.asarray(Image.open(BLOCKS))[60:460]
    alpha = 255 * (rgb != rgb[0, 0]).any(axis=-1).astype(np.uint8)
    grey = np.asarray(Image.fromarray(rgb).convert("L"))
    return rgb, alpha, grey


def _save(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)


def _rotated(path, rgb, alpha, grey):
    exif = Image.Exif()
    exif[0x0112] = 6
    _save(path, np.rot90(rgb), exif=exif, quality=98, subsampling=0)
    return rgb


def _sixteen_bits(of):
    def write(path, rgb, alpha, grey):
        clean = of(rgb, alpha, grey)
        as_opencv_has_it = clean if clean.ndim == 2 else np.dstack([clean[..., 2::-1], clean[..., 3:]])
        cv2.imwrite(str(path), as_opencv_has_it.astype(np.uint16) * 257)
        return clean if clean.ndim == 3 else np.dstack([clean] * 3)

    return write


def _palette(path, rgb, alpha, grey):
    indexed = Image.fromarray(rgb).quantize(255, dither=Image.Dither.NONE)
    clean = np.dstack([indexed.convert("RGB"), alpha])
    indexed.putpalette([*indexed.getpalette(), *[0] * 768][:768])
    indexed.paste(255, mask=Image.fromarray(255 - alpha))
    indexed.save(path, transparency=255)
    return clean


def _stray_pixel(path, rgb, alpha, grey):
    stray = alpha.copy()
    stray[2, 2] = 1
    _save(path, np.dstack([rgb, stray]))
    return np.dstack([rgb, alpha])


def _plain(saved, clean, convert=None, **options):
    def write(path, *sources):
        Image.fromarray(saved(*sources)).convert(convert).save(path, **options)
        return clean(*sources)

    return write


def _rgb(rgb, alpha, grey):
    return rgb


def _rgba(rgb, alpha, grey):
    return np.dstack([rgb, alpha])


def _cut_away(rows, columns):
    """A cut-out that holds most or all of the border."""

    def write(path, *_):
        pixels = np.dstack([full_frame(), np.full((300, 400), 255, np.uint8)])
        pixels[rows, columns, 3] = 0
        _save(path, pixels)
        return pixels

    return write


# A file's name: a function that writes it and returns the clean pixels that it stands for, and the tolerance.
PICTURES = {
    "sky_removed.png": (_cut_away(slice(165), slice(None)), EXACT),
    "window_removed.png": (_cut_away(slice(60, 160), slice(100, 200)), EXACT),
    "exif.jpg": (_rotated, LOSSY),
    "rgb16.png": (_sixteen_bits(_rgb), EXACT),
    "rgba16.png": (_sixteen_bits(_rgba), EXACT),
    "grey16.png": (_sixteen_bits(lambda rgb, alpha, grey: grey), EXACT),
    "grey.png": (_plain(lambda rgb, alpha, grey: grey, lambda rgb, alpha, grey: np.dstack([grey] * 3)), EXACT),
    "grey_alpha.png": (
        _plain(lambda r, a, grey: np.dstack([grey, a]), lambda r, a, grey: np.dstack([grey] * 3 + [a])),
        EXACT,
    ),
    "palette.png": (_palette, EXACT),
    "cmyk.jpg": (_plain(_rgb, _rgb, "CMYK", quality=98, subsampling=0), LOSSY),
    "lossless.webp": (_plain(_rgba, _rgba, lossless=True), EXACT),
    "png_named.jpg": (_plain(_rgba, _rgba, format="PNG"), EXACT),
    "opaque_alpha.png": (_plain(_rgb, _rgb, "RGBA"), EXACT),
    "stray_alpha.png": (_stray_pixel, EXACT),
    "black_under_alpha.png": (_plain(lambda rgb, a, grey: np.dstack([rgb * (a[..., None] > 0), a]), _rgba), EXACT),
    "shaded_backdrop.png": (
        _plain(
            lambda rgb, a, grey: np.where(a[..., None], rgb, np.linspace((250, 230, 190), (150, 190, 240), 512)).astype(
                np.uint8
            ),
            _rgba,
        ),
        EXACT,
    ),
}


def write_picture(folder, name):
    """The file, the clean pixels and the tolerance."""
    write, tolerance = PICTURES[name]
    return folder / name, write(folder / name, *_sources()), tolerance


def cut_out():
    return _rgba(*_sources())


def full_frame():
    """A scene with detail out to its borders."""
    return cv2.resize(np.random.default_rng(0).integers(0, 256, (15, 20, 3), dtype=np.uint8), (400, 300))


BAD_PICTURES = {
    "empty_alpha.png": (lambda path: Image.new("RGBA", (80, 60)).save(path), "no foreground"),
    "blank.png": (lambda path: Image.new("RGB", (80, 60), "white").save(path), "no foreground"),
    "truncated.png": (lambda path: path.write_bytes(BLOCKS.read_bytes()[:3000]), "truncated"),
    "page.png": (lambda path: path.write_text("<html>Not found</html>"), "not a picture"),
    "nothing.jpg": (lambda path: path.touch(), "not a picture"),
}


def _edited_flow(edit):
    def write(path):
        tensors = load_file(MINI_FLOW)
        edit(tensors)
        torch.save(tensors, path)

    return write


WEB_PAGE = b"<!DOCTYPE html><html>Sign in</html>"


def _web_page(path):
    path.with_suffix(".safetensors").unlink(missing_ok=True)  # or that would be used instead
    path.write_bytes(WEB_PAGE)


# The file that is replaced, what replaces it, and the words that the error holds besides the file's name.
BAD_WEIGHTS = {
    "swapped": ("flow.pt", lambda path: shutil.copy(VECTORS / "vae.pt", path), "expected PartPacker's flow model"),
    "swapped back": ("vae.pt", lambda path: shutil.copy(VECTORS / "flow.pt", path), "expected PartPacker's shape VAE"),
    "truncated": ("flow.pt", lambda path: path.write_bytes((VECTORS / "flow.pt").read_bytes()[:400_000]), "truncated"),
    "web page": ("vae.pt", _web_page, "web page"),
    "missing tensor": (
        "flow.pt",
        _edited_flow(lambda t: t.pop("dit.layers.2.ff.net.0.bias")),
        "layers.2.ff.net.0.bias",
    ),
    "misshapen": (
        "flow.pt",
        _edited_flow(lambda t: t.update({"dit.part_embed": torch.ones(3)})),
        "instead of [1, 192]",
    ),
    "blank": ("flow.pt", _edited_flow(lambda t: t["dit.layers.2.ff.net.0.weight"].zero_()), "unfinished download"),
    "wrong encoder": ("flow.pt", lambda path: shutil.copy(VECTORS / "flow.pt", path), "384 channels wide"),
}


def write_mini_folder(folder):
    """The mini model as a folder that someone filled by hand."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(MINI_FLOW, folder), shutil.copy(MINI_VAE, folder)
    (folder / SMALL_ENCODER.name).symlink_to(fetched(SMALL_ENCODER))
    return folder
