"""How often tidying acts where it should, and where it should not.

python -m benchmarks.tidying [--rooms 50] [GLB ...]    the files hold sound objects, which must stay as they are
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import st_core as st
from st_core.tidying.mending import LEVEL_ENOUGH
from st_core.tidying.moving import about


def tipped(scene: st.Scene, degrees: float) -> st.Scene:
    matrix = about(np.zeros(3), Rotation.from_euler("x", degrees, degrees=True).as_matrix())
    return scene.with_parts(part.transformed(matrix) for part in scene.parts)


def on_a_slope(room: st.Scene, degrees: float) -> st.Scene:
    """A level room's floor tipped, with everything else still upright on it."""
    floor, rise = tipped(room, degrees).part("floor"), -np.tan(np.radians(degrees))
    others = (part for part in room.parts if part.name not in ("floor", "walls"))
    return st.Scene((floor, *(part.moved(np.array([0, rise * part.pivot[2], 0])) for part in others)))


def rooms(count: int) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))  # the furnished scenes
    import furnished

    tally: Counter[str] = Counter()
    misses, heights, seconds = [], [], []
    for seed in range(count):
        layout = furnished.generated(seed)
        scene = st.Scene(furnished.parts(layout, 0.7))
        start = time.process_time()
        tidy = scene.tidied()
        seconds.append(time.process_time() - start)
        floaters, dropped = {p.name for p in scene.parts if "floater" in p.name}, {d.name for d in tidy.dropped}
        pieces = {p.name for p in scene.parts if p.name.startswith(("sofa_l", "sofa_r"))}
        degrees, offers = tidy.settings["tidying"]["degrees"], [set(names) for names in tidy.torn]
        slope = on_a_slope(tidy, 1 + seed % 4).tidied().settings["tidying"]
        tally.update(
            {
                "tilted": int(abs(layout.tilt) > LEVEL_ENOUGH),
                "levelled": int(degrees > 0),
                "floaters": len(floaters),
                "floaters dropped": len(floaters & dropped),
                "other parts": len(scene.parts) - len(floaters),
                "other parts dropped": len(dropped - floaters),
                "torn": int(bool(pieces)),
                "torn, found whole": int(pieces in offers),
                "other offers": sum(offer != pieces for offer in offers),
                "slopes levelled": int(slope["degrees"] > 0),
            }
        )
        misses.append(abs(degrees - abs(layout.tilt)))
        heights.append(abs(tidy.placed().part("floor").bounds[1, 1]))
    print(dict(tally))
    print(f"tilt left: {max(misses):.2f} degrees; floor's top: {max(heights):.4f} m; {np.median(seconds):.2f} s a room")


def sound(file: Path) -> None:
    scene = st.load_scene(file)
    for degrees in (0, 3):
        tidy = tipped(scene, degrees).tidied()
        print(f"{file.name}, tipped by {degrees}: {tidy.summary()}")
    print(f"  offered: {scene.torn}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--rooms", type=int, default=50)
    args = parser.parse_args()
    if args.rooms:
        rooms(args.rooms)
    for file in args.files:
        sound(file)


if __name__ == "__main__":
    main()
