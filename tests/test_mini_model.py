import numpy as np
import torch

import st_core as st
from st_core.weights import ASSETS, EXAMPLE_PICTURES
from training.evaluate import fidelity
from training.fitting import fit
from training.scenes import TEST_SEEDS


def test_it_ships_small_with_its_own_defaults(mini):
    assert sum(path.stat().st_size for path in ASSETS.rglob("*")) < 15e6
    assert len(EXAMPLE_PICTURES) == 3
    assert (mini.dit.config.tokens, mini.dit.config.picture_size, mini.dit.config.cfg < 7) == (16, 168, True)


def test_it_reads_the_picture(mini):
    """A short form of `python -m training.evaluate fidelity`."""
    scores = list(fidelity(mini, st.Recipe.of(resolution=32, separate=False), range(TEST_SEEDS, TEST_SEEDS + 8)))
    assert np.mean([score for name, score in scores if name == "IoU, gate on"]) >= 0.65
    assert np.mean([score for name, score in scores if name == "IoU with the wrong picture's truth, gate on"]) <= 0.25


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
