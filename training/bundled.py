"""The scenes of the bundled pictures. Run, it writes each one's true masks into the package.

python -m training.bundled
"""

from dataclasses import replace

from PIL import Image

from st_core.image.reading import EXAMPLE_MASKS

from .examples import object_masks
from .scenes import Primitive, random_scene

# Each picture's seed, and how far its scene was lifted before the camera. Framing takes the lift out again.
SCENES = {
    "blocks": (3_000_632, 0.0),
    "pillars": (3_000_001, 0.2204),
    "stacks": (3_000_000, 0.2204),
    "trio": (3_000_010, 0.2204),
}


def pictured_scene(name: str) -> list[Primitive]:
    seed, lift = SCENES[name]
    return [replace(each, centre=(*each.centre[:2], each.centre[2] + lift)) for each in random_scene(seed)]


def main() -> None:
    for name, folder in EXAMPLE_MASKS.items():
        folder.mkdir(parents=True, exist_ok=True)
        for index, mask in enumerate(object_masks(pictured_scene(name))):
            Image.fromarray(mask).save(folder / f"{index}.png", optimize=True)


if __name__ == "__main__":
    main()
