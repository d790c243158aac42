"""Settings for getting a picture ready."""

from dataclasses import dataclass

from .spec import Settings, choice, number


@dataclass(frozen=True)
class Framing(Settings):
    mask_marks: str = choice(
        "auto",
        "foreground",
        "background",
        "erased",
        help="What white means in the mask. erased takes it away from what the picture would be with no mask. "
        "auto goes by where the mask comes from, or else by its border.",
    )
    backdrop: str = choice("remove", "keep", help="With no mask or alpha: key a plain backdrop out, or keep the frame.")


@dataclass(frozen=True)
class EdgeDetection(Settings):
    detector: str = choice("canny", "sobel", help="canny gives thin lines; sobel gives the gradient's size.")
    low_threshold: float = number(0.1, 0.0, 1.0, "Canny follows an edge while it stays above this.")
    high_threshold: float = number(0.2, 0.0, 1.0, "Canny starts an edge where it is above this.")
