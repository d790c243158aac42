import json

import numpy as np
import torch
from checks import ROOT
from shapes import block

import st_core as st
from st_core.analysis.objects import count_faults, main_parts, makers
from st_core.weights import ASSETS, EXAMPLE_PICTURES
from training import figure
from training.bundled import SCENES
from training.evaluate import fidelity, painting, separateness
from training.examples import true_scene
from training.fitting import fit
from training.packing import NOTHING, TOKENS, Packer
from training.scenes import BOX, FEATURES, FLOOR, SLAB, TEST_SEEDS, Primitive, random_scene
from training.targets import expected_tokens


def test_it_ships_small_with_its_own_defaults(mini):
    assert sum(path.stat().st_size for path in ASSETS.rglob("*")) < 15e6
    assert len(EXAMPLE_PICTURES) == 4
    assert (mini.dit.config.tokens, mini.dit.config.picture_size, mini.dit.config.cfg < 7) == (16, 224, True)


def test_it_reads_the_picture(mini):
    """A short form of `python -m training.evaluate fidelity`."""
    scores = list(fidelity(mini, st.Recipe.of(resolution=32, separate=False), range(TEST_SEEDS, TEST_SEEDS + 8)))
    assert np.mean([score for name, score in scores if name == "IoU, gate on"]) >= 0.7
    assert np.mean([score for name, score in scores if name == "IoU with the wrong picture's truth, gate on"]) <= 0.25


def test_paint_moves_an_object_either_way(mini):
    """A short form of `python -m training.evaluate painting`."""
    recipe, seed = st.Recipe.of(steps=20, resolution=32, separate=False), SCENES["stacks"][0]
    scores = dict(painting(mini, recipe, range(seed, seed + 1)))
    assert (scores["for A: only in A"], scores["for B: only in B"]) == (True, True)


def test_touching_pairs_are_counted_as_separate_fused_or_neither():
    shares = separateness([0, 1, 1, None, None], [(0, 1), (0, 2), (1, 2), (3, 4)])
    assert shares == {"pairs separate": 0.5, "pairs fused": 0.25, "objects lost": 0.4}


def test_the_figure_and_template_03_show_a_double_that_the_gate_removes(mini):
    nodes = json.loads((ROOT / "example_workflows/03_plain_gated_residual.json").read_bytes())["nodes"]
    first = {node["type"]: node["widgets_values"][0] for node in nodes if node.get("widgets_values")}
    assert (first["SceneTransporterExamplePicture"], first["PrimitiveInt"]) == (figure.PICTURE, figure.SEED)
    conditioning = mini.encode(st.prepare_image(EXAMPLE_PICTURES[figure.PICTURE]))
    objects = true_scene(random_scene(SCENES[figure.PICTURE][0])[1:]).parts
    recipes = (st.Recipe.of(seed=figure.SEED, gate=on, resolution=32, separate=False) for on in (False, True))
    faults = [count_faults(mini.scene(conditioning, recipe).parts, objects) for recipe in recipes]
    assert faults == [{"doubles": 0.25, "lost": 0}, {"doubles": 0, "lost": 0}]


def test_interrupted_training_ends_where_unbroken_training_does(tmp_path):
    def train(state, stop_after=None):
        torch.manual_seed(0)
        network, calls = torch.nn.Linear(70, 70), iter(range(stop_after or 1000))

        def loss():
            next(calls)
            x = torch.randn(8, 70)
            return (network(x) - x).square().mean()

        try:
            fit(network, loss, 230, 0.01, tmp_path / state)
        except StopIteration:
            return None
        return network.weight

    assert train("broken", stop_after=210) is None
    assert torch.equal(train("broken", stop_after=30), train("unbroken"))


def test_touching_objects_are_packed_apart_and_any_object_may_go_to_either_volume():
    scene = [SLAB, *(Primitive(BOX, (x, 0, FLOOR + 0.15), (0.15, 0.15, 0.15)) for x in (-0.6, -0.3, 0.0, 0.6))]
    packings = {tuple(sorted(Packer(scene).volumes(np.random.default_rng(seed))[1])) for seed in range(40)}
    assert packings == {(2,), (1, 3), (2, 4), (1, 3, 4)}


def test_a_lone_object_may_leave_volume_b_empty(mini):
    packer = Packer([SLAB, Primitive(BOX, (0.2, 0.1, FLOOR + 0.2), (0.2, 0.2, 0.2))])
    draws = [packer.tokens(np.random.default_rng(seed)) for seed in range(8)]
    assert {tokens[-1].tolist() == NOTHING for tokens in draws} == {True, False}
    for tokens in draws[:4]:
        latent = torch.nn.functional.pad(tokens, (0, 64 - FEATURES))
        volumes = [part.source_volume for part in mini.scene_from_latent(latent, st.Recipe.of(resolution=32)).parts]
        assert volumes == [0, int(tokens[-1].any())]


def test_the_flows_target_is_unbiased_and_varies_less():
    """Unbiased means that what it takes from the clean tokens is unrelated to the noisy ones."""
    torch.manual_seed(0)
    clean, sigma = torch.randn(2000, 2 * TOKENS, 3), torch.full((2000,), 0.6)
    noisy = clean.lerp(torch.randn_like(clean), 0.6)
    target = expected_tokens(noisy, clean, sigma)
    assert abs(((clean - target) * noisy).mean()) < 0.005
    assert target.var() < 0.6 * clean.var()


def test_an_object_in_the_grounds_volume_is_a_part_of_its_own(mini):
    box = Primitive(BOX, (0.2, 0.1, FLOOR + 0.2), (0.2, 0.2, 0.2))
    tokens = torch.nn.functional.pad(torch.tensor([SLAB.token(), box.token()] * 8), (0, 64 - FEATURES))
    assert len(st.extract_scene([mini.decoder.field(tokens)], resolution=32).parts) == 2
    scene = st.extract_scene([mini.decoder.field(tokens)], mini.decoder.config.resolution)
    assert list(scene.kinds.values()) == ["ground", "prop"]


def test_doubles_and_lost_objects_are_counted():
    once, twice, lost, half = (
        st.Part(f"at {x}", (box := block((x, 0, 0), (0.3, 0.3, 0.3))).vertices, box.faces) for x in (-0.6, 0, 0.6, 0.8)
    )
    made = [part.changed(source_volume=volume) for part, volume in ((once, 1), (twice, 0), (twice, 1), (half, 0))]
    assert makers(made, [once, twice, lost]) == [{1}, {0, 1}, set()]
    assert main_parts(made[1:], [once, twice, lost]) == [None, 0, None]
    assert count_faults(made, [once, once, twice, lost]) == {"doubles": 0.25, "lost": 0.25}
