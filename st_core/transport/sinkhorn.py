"""Entropic optimal transport in plain torch (Eq. 4, 18), and its convergence (Eq. 19-22)."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from ..settings import Transport


def sinkhorn(
    cost: Tensor, mu: Tensor, nu: Tensor, epsilon: float = Transport.epsilon, iterations: int = Transport.iterations
) -> Tensor:
    """The plan A [..., N, L] that minimises `<cost, A> + epsilon <A, log A>`, with row sums mu and column sums nu.

    Log-domain, from g = 0; each iteration updates f (rows), then g (columns). cost is [..., N, L],
    mu [..., N] and nu [..., L]. A column whose nu is 0 takes no part. Never waits on the host.
    """
    Transport(epsilon=epsilon, iterations=iterations)
    log_kernel = -cost.to(torch.promote_types(cost.dtype, torch.float32)) / epsilon
    mu, nu = mu.to(log_kernel), nu.to(log_kernel)
    steps = _potentials(log_kernel, mu, nu)
    if cost.shape[-2] == 2:
        return _two_rows(log_kernel, mu, nu, next(steps)[0], iterations - 1)
    f, g = deque(islice(steps, iterations), maxlen=1).pop()
    return (log_kernel + f + g).exp()


def _potentials(log_kernel: Tensor, mu: Tensor, nu: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """f / epsilon [..., N, 1] and g / epsilon [..., 1, L], after each iteration."""
    log_mu, log_nu = mu.log()[..., :, None], nu.log()[..., None, :]
    g = torch.zeros_like(log_nu).masked_fill(log_nu.isinf(), -torch.inf)
    while True:
        f = log_mu - (log_kernel + g).logsumexp(dim=-1, keepdim=True)
        g = log_nu - (log_kernel + f).logsumexp(dim=-2, keepdim=True)
        yield f, g


def _two_rows(log_kernel: Tensor, mu: Tensor, nu: Tensor, f: Tensor, iterations: int) -> Tensor:
    """The same iterates with g eliminated.

    Row 0 takes `sigmoid(lean + preference)` of each column, where lean = (f0 - f1) / epsilon is all that changes.
    """
    preference = log_kernel[..., :1, :] - log_kernel[..., 1:, :]
    lean = f[..., :1, :] - f[..., 1:, :]
    target = (mu[..., :1] / mu[..., 1:]).log()[..., None]
    column_shares = (nu / nu.sum(dim=-1, keepdim=True))[..., :, None]
    for _ in range(iterations):
        lean = lean + target - ((preference + lean).sigmoid() @ column_shares).logit(eps=1e-7)
    odds = preference + lean
    return torch.cat([odds, -odds], dim=-2).sigmoid() * nu[..., None, :]


def residuals(cost: Tensor, mu: Tensor, nu: Tensor, epsilon: float, iterations: int) -> Tensor:
    """Eq. 19-22 after each iteration: [..., iterations, 4], as r_f, r_g, r_A and r_marg."""
    log_kernel = -cost / epsilon
    f, g = map(torch.stack, zip(*islice(_potentials(log_kernel, mu, nu), iterations + 1), strict=True))
    plans = (log_kernel + f + g).exp()
    moves = [epsilon * f, epsilon * g.nan_to_num(neginf=0), plans]
    marginal = (plans.sum(dim=-1) - mu).abs().mean(dim=-1) + (plans.sum(dim=-2) - nu).abs().mean(dim=-1)
    columns = [*(torch.linalg.matrix_norm(move.diff(dim=0)) for move in moves), marginal[:-1]]
    return torch.stack(columns, dim=-1).movedim(0, -2)
