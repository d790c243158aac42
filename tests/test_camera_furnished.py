"""The furnished scenes are what other tests take them for."""

import furnished
import numpy as np
import pytest


@pytest.mark.parametrize("layout", [furnished.kitchen(), furnished.generated(0)], ids=["kitchen", "generated"])
def test_parts_are_closed_and_named(layout):
    parts = furnished.parts(layout)
    assert len({part.name for part in parts}) == len(layout.objects)
    assert [part.name for part in parts if not (part.is_closed and part.volume > 0)] == []


@pytest.mark.parametrize("seed", [1, 2])
def test_each_generated_prop_is_sunk_a_little_into_one_support_of_the_other_volume(seed):
    layout = furnished.generated(seed, flaws=False)
    for index, part in enumerate(furnished.parts(layout)[2:], 2):
        points = part.vertices[:, [0, 2, 1]] * [1, -1, 1]
        earlier = [(volume, shape.near(points).min()) for _, volume, shape in layout.objects[:index]]
        touched = [(volume, gap) for volume, gap in earlier if gap < 0.01]
        assert len(touched) == (not part.name.startswith("pendant")), part.name
        assert all(volume != part.source_volume and gap > -0.015 for volume, gap in touched), part.name


def test_a_seed_gives_one_room_and_seeds_differ():
    def corners(seed):
        return np.concatenate([shape.low for *_, shape in furnished.generated(seed).objects]).tolist()

    assert corners(3) == corners(3)
    assert len({tuple(corners(seed)) for seed in range(50)}) == 50
