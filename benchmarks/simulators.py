"""Furnished rooms in MuJoCo and PyBullet: `python -m benchmarks.simulators`. docs/simulators.md has the figures.

Each room goes the way of `generate --size 4 --formats mjcf urdf` from its two fields on, and is simulated for 5 s.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import pybullet

import st_core as st
from st_core.physics.convex import CUBE

SECONDS = 5.0
DENSITY = 500
MOVED = 0.02  # metres
# Of the generator's objects, these hang, or cannot stand as the halves that they were torn into.
NEVER_FREE = ("floor", "island", "walls", "picture", "wall_shelf", "pendant", "floater", "sofa_left", "sofa_right")


@dataclass(frozen=True)
class Run:
    """By part. Movement is the farthest that any corner of its box got from its start."""

    masses: dict[str, float]  # of the free parts
    moved: dict[str, float]
    penetration: float


def _corners(part: Mapping[str, Any]) -> Any:
    """[8, 3], z up, about the box's centre."""
    half = np.ptp(part["bounds"], axis=0)[[0, 2, 1]] / 2
    return half * CUBE


def _parts(folder: Path) -> list[dict[str, Any]]:
    return list(json.loads((folder / "manifest.json").read_bytes())["parts"])


def _farthest(part: Mapping[str, Any], poses: list[tuple[Any, Any]]) -> float:
    """`poses` are centres [3] and rotations [3, 3], from the start on."""
    local = _corners(part) @ poses[0][1]
    corners = np.array([centre + local @ rotation.T for centre, rotation in poses])
    return float(np.linalg.norm(corners - corners[0], axis=-1).max())


def in_mujoco(folder: Path, seconds: float = SECONDS) -> Run:
    model = mujoco.MjModel.from_xml_path(str(folder / "scene.xml"))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    penetration = max(0.0, -float(data.contact.dist.min(initial=0)))
    free = {index: part for index, part in enumerate(_parts(folder), start=1) if model.body_dofnum[index]}
    poses = [(data.xipos.copy(), data.xmat.reshape(-1, 3, 3).copy())]
    for _ in range(20):
        mujoco.mj_step(model, data, round(seconds / 20 / model.opt.timestep))
        poses.append((data.xipos.copy(), data.xmat.reshape(-1, 3, 3).copy()))
    if any(warning.number for warning in data.warning):
        raise RuntimeError(f"MuJoCo warned about {folder}")
    masses = {part["name"]: float(model.body_mass[index]) for index, part in free.items()}
    moved = {part["name"]: _farthest(part, [(c[index], r[index]) for c, r in poses]) for index, part in free.items()}
    return Run(masses, moved, penetration)


def in_pybullet(folder: Path, seconds: float = SECONDS) -> Run:
    """As docs/simulators.md loads it."""
    client = pybullet.connect(pybullet.DIRECT)
    try:
        pybullet.setGravity(0, 0, -9.81)
        manifest = json.loads((folder / "manifest.json").read_bytes())
        if (height := manifest["physics"]["plane"]) is not None:
            pybullet.createMultiBody(0, pybullet.createCollisionShape(pybullet.GEOM_PLANE), -1, [0, 0, height])
        free, flags = {}, pybullet.URDF_USE_INERTIA_FROM_FILE
        for part in manifest["parts"]:
            body = pybullet.loadURDF(str(folder / part["files"]["urdf"]), part["physics"]["position_z_up"], flags=flags)
            if pybullet.getDynamicsInfo(body, -1)[0]:
                free[body] = part
        pybullet.performCollisionDetection()
        penetration = max(
            [0.0, *(-point[8] for point in pybullet.getContactPoints() if {point[1], point[2]} & {*free})]
        )
        poses: dict[int, list[tuple[Any, Any]]] = {body: [] for body in free}
        for step in range(round(240 * seconds) + 1):
            for body in free if step % 30 == 0 else ():
                centre, turn = pybullet.getBasePositionAndOrientation(body)
                poses[body].append((np.array(centre), np.reshape(pybullet.getMatrixFromQuaternion(turn), (3, 3))))
            pybullet.stepSimulation()
        masses = {part["name"]: pybullet.getDynamicsInfo(body, -1)[0] for body, part in free.items()}
        return Run(masses, {part["name"]: _farthest(part, poses[body]) for body, part in free.items()}, penetration)
    finally:
        pybullet.disconnect(client)


def decoded(name: str, resolution: int) -> "st.Scene":
    """A seed of the generator, or room, kitchen or diorama."""
    import furnished

    seed = int(name) if name.isdecimal() else 0
    layout = furnished.generated(seed) if name.isdecimal() else furnished.LAYOUTS[name]()
    return furnished.named(st.extract_scene(furnished.fields(layout, seed), resolution), layout)


def measure(name: str, resolution: int, with_pybullet: bool) -> dict[str, Any]:
    scene = decoded(name, resolution).separated().tidied().placed(4)
    with tempfile.TemporaryDirectory() as parent:
        start = time.process_time()
        folder = scene.export(Path(parent) / "scene", ["mjcf", "urdf"] if with_pybullet else ["mjcf"])
        seconds, parts = time.process_time() - start, _parts(folder)
        runs = {"mujoco": in_mujoco(folder)} | ({"pybullet": in_pybullet(folder)} if with_pybullet else {})
    masses = runs["mujoco"].masses
    return {
        "scene": name,
        "parts": len(parts),
        "hulls": sum(part["physics"]["hulls"] for part in parts),
        "seconds": seconds,
        "mass_error": max(
            (abs(mass / DENSITY / scene.part(n).mesh.volume - 1) for n, mass in masses.items()), default=0
        ),
        # A scene must not stand still because its props were made static.
        "held": [p["name"] for p in parts if p["name"] not in masses and not p["name"].startswith(NEVER_FREE)],
        **{engine: asdict(run) for engine, run in runs.items()},
    }


def _line(row: Mapping[str, Any]) -> str:
    text = f"{row['scene']}: {row['parts']} parts, {row['hulls']} hulls, {row['seconds']:.1f} s"
    for engine in ("mujoco", "pybullet"):
        if run := row.get(engine):
            name, moved = max(run["moved"].items(), key=lambda item: item[1], default=("nothing", 0))
            text += f"; {engine} {1000 * run['penetration']:.2f} mm deep, {name} moved {1000 * moved:.1f} mm"
    return text + (f"; static: {', '.join(row['held'])}" if row["held"] else "")


def summary(rows: list[dict[str, Any]]) -> str:
    lines = []
    for engine in ("mujoco", "pybullet"):
        if runs := [row[engine] for row in rows if engine in row]:
            farthest = [max(run["moved"].values(), default=0) for run in runs]
            lines.append(
                f"{engine}: no prop moved 2 cm in {sum(each < MOVED for each in farthest)} of {len(runs)} scenes; "
                f"the farthest moved {1000 * max(farthest):.1f} mm; "
                f"deepest start {1000 * max(run['penetration'] for run in runs):.2f} mm"
            )
    both = [(row["mujoco"]["masses"], row["pybullet"]["masses"]) for row in rows if "pybullet" in row]
    apart = max((abs(other.get(name, 0) / mass - 1) for one, other in both for name, mass in one.items()), default=0)
    free, held = sum(len(row["mujoco"]["masses"]) for row in rows), sum(len(row["held"]) for row in rows)
    seconds = [row["seconds"] for row in rows]
    return "\n".join(
        [
            *lines,
            f"masses: within {max(row['mass_error'] for row in rows):.1e} of volume times density",
            f"masses: within {apart:.1e} between the engines",
            f"free: {free} of the {free + held} parts of objects that stand",
            f"export, in CPU seconds: median {np.median(seconds):.1f}, longest {max(seconds):.1f}",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=[*map(str, range(50))], help="seeds, room, kitchen or diorama")
    parser.add_argument("--pybullet", type=int, default=10, metavar="N", help="how many also go through URDF")
    parser.add_argument("--resolution", type=int, default=192, help="the thinnest poles need 192")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes")
    args = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    rows, with_pybullet = [], [index < args.pybullet for index in range(len(args.scenes))]
    with ProcessPoolExecutor(args.workers) as pool:
        for row in pool.map(measure, args.scenes, repeat(args.resolution), with_pybullet):
            rows.append(row)
            print(_line(row), flush=True)
    print(summary(rows))


if __name__ == "__main__":
    main()
