import warnings

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as some

import st_core as st
from st_core.transport.sinkhorn import residuals


def problem(seed, volumes, patches):
    generator = torch.Generator().manual_seed(seed)
    mu, nu = (0.2 + torch.rand(size, generator=generator, dtype=torch.float64) for size in (volumes, patches))
    return torch.rand(volumes, patches, generator=generator, dtype=torch.float64), mu / mu.sum(), nu / nu.sum()


def pot_plan(cost, mu, nu, epsilon, iterations):
    """POT updates columns first, so the transposed problem has our iterates."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ot.bregman.sinkhorn_log(nu, mu, cost.T, epsilon, numItermax=iterations, stopThr=0).T


@pytest.mark.parametrize("volumes", [2, 3, 16])
@pytest.mark.parametrize(("epsilon", "iterations"), [(0.1, 1), (0.1, 3), (0.1, 40), (0.005, 40)])
def test_every_iterate_matches_pot(device, volumes, epsilon, iterations):
    cost, mu, nu = problem(0, volumes, 1369)
    plan = st.sinkhorn(*(x.float().to(device) for x in (cost, mu, nu)), epsilon, iterations).cpu()
    wanted = pot_plan(cost, mu, nu, epsilon, iterations)
    assert (plan - wanted).norm() / wanted.norm() <= 1e-5


@given(some.integers(0, 999), some.integers(2, 16), some.integers(1, 200), some.floats(0.1, 5))
def test_a_plan_is_positive_and_keeps_its_marginals(seed, volumes, patches, epsilon):
    cost, mu, nu = problem(seed, volumes, patches)
    plan = st.sinkhorn(cost, mu, nu, epsilon, 300)
    assert (plan > 0).all()
    torch.testing.assert_close(plan.sum(dim=0), nu)
    torch.testing.assert_close(plan.sum(dim=1), mu, atol=1e-4, rtol=0)


@given(some.integers(0, 999), some.integers(2, 5))
def test_a_patch_without_mass_is_as_if_absent(seed, volumes):
    cost, mu, nu = problem(seed, volumes, 20)
    plan = st.sinkhorn(torch.cat([cost, 9 * cost], dim=1), mu, torch.cat([nu, 0 * nu]), 0.1, 5)
    torch.testing.assert_close(plan[:, :20], st.sinkhorn(cost, mu, nu, 0.1, 5))
    assert not plan[:, 20:].any()


@pytest.mark.parametrize("volumes", [2, 4])
def test_leading_axes_are_separate_problems(volumes):
    _, mu, nu = problem(0, volumes, 30)
    costs = torch.rand(2, 3, volumes, 30, dtype=torch.float64)
    torch.testing.assert_close(st.sinkhorn(costs, mu, nu)[1, 2], st.sinkhorn(costs[1, 2], mu, nu))


def test_residuals_follow_their_equations():
    cost, mu, nu = problem(1, 2, 50)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (before, log), (after, next_log) = (
            ot.bregman.sinkhorn_log(nu, mu, cost.T, 0.1, numItermax=k, stopThr=0, log=True) for k in (2, 3)
        )
    wanted = [
        0.1 * (next_log["log_v"] - log["log_v"]).norm(),
        0.1 * (next_log["log_u"] - log["log_u"]).norm(),
        (after - before).norm(),
        (before.sum(dim=0) - mu).abs().mean() + (before.sum(dim=1) - nu).abs().mean(),
    ]
    np.testing.assert_allclose(residuals(cost, mu, nu, 0.1, 5)[1], wanted, rtol=1e-6)
