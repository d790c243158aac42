"""Entropic optimal transport in plain torch (Eq. 4, 18), and its convergence (Eq. 19-22)."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional as F

from ..settings import Transport

TABLE_SIZE = 4096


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
    if cost.shape[-2] == 2:
        return TwoRows(mu, nu).plan(log_kernel, iterations)
    f, g = deque(islice(_potentials(log_kernel, mu, nu), iterations), maxlen=1).pop()
    return (log_kernel + f + g).exp()


def _potentials(log_kernel: Tensor, mu: Tensor, nu: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """f / epsilon [..., N, 1] and g / epsilon [..., 1, L], after each iteration."""
    log_mu, log_nu = mu.log()[..., :, None], nu.log()[..., None, :]
    g = torch.zeros_like(log_nu).masked_fill(log_nu.isinf(), -torch.inf)
    while True:
        f = log_mu - (log_kernel + g).logsumexp(dim=-1, keepdim=True)
        g = log_nu - (log_kernel + f).logsumexp(dim=-2, keepdim=True)
        yield f, g


class TwoRows:
    """The same iterates for N = 2, with g eliminated.

    Row 0 takes `sigmoid(preference + lean)` of each column, and the one number `lean` is all that changes.
    """

    def __init__(self, mu: Tensor, nu: Tensor) -> None:
        self.nu = nu[..., None, :]
        self.shares = (self.nu / self.nu.sum(dim=-1, keepdim=True)).mT
        self.left_out = torch.zeros_like(self.nu).masked_fill(self.nu == 0, -torch.inf)
        self.target = (mu[..., :1] / mu[..., 1:]).log()[..., None]
        self.signs = torch.arange(1, -2, -2, device=mu.device)[:, None]

    def plan(self, log_kernel: Tensor, iterations: int, tabulated: bool = False) -> Tensor:
        """For `-cost / epsilon` [..., 2, L]. `tabulated` takes far fewer launches, and needs one leading axis."""
        first, second = (log_kernel + self.left_out).logsumexp(dim=-1, keepdim=True).chunk(2, dim=-2)
        preference = log_kernel[..., :1, :] - log_kernel[..., 1:, :]
        odds, lean = preference + self.target, second - first
        if tabulated:
            lean = self._looked_up(odds, lean, preference.norm(torch.inf, dim=-1, keepdim=True), iterations - 1)
        else:
            for _ in range(iterations - 1):
                lean = lean + self._step(odds, lean)
        return ((odds + lean) * self.signs).sigmoid() * self.nu

    @cached_property
    def _ticks(self) -> Tensor:
        """In float64, as float32 would lose a millionth of the range in each look-up."""
        return torch.linspace(-1, 1, TABLE_SIZE, dtype=torch.float64, device=self.nu.device)[:, None]

    def _step(self, odds: Tensor, leans: Tensor) -> Tensor:
        """What one iteration adds to each of leans [..., G, 1]."""
        return self.target - ((odds + leans).sigmoid() @ self.shares).logit(eps=1e-7)

    def _looked_up(self, odds: Tensor, lean: Tensor, reach: Tensor, iterations: int) -> Tensor:
        """An iteration maps the leans within `reach` of 0 into themselves, so it can be a table. Looking a table up
        in itself gives that of twice the iterations."""
        reach, ticks = reach + 1e-3, self._ticks
        table = torch.addcdiv(ticks, self._step(odds, ticks.float() * reach), reach)
        position = (lean / reach).double()
        for power in range(iterations.bit_length()):
            table = _look_up(table, table) if power else table
            position = _look_up(table, position) if iterations >> power & 1 else position
        return position.float() * reach


def _look_up(table: Tensor, positions: Tensor) -> Tensor:
    """A table [B, G, 1] over [-1, 1], interpolated at positions [B, P, 1]."""
    grid = positions[..., None].expand(-1, -1, -1, 2)
    return F.grid_sample(table[:, None], grid, padding_mode="border", align_corners=True)[:, 0]


def residuals(cost: Tensor, mu: Tensor, nu: Tensor, epsilon: float, iterations: int) -> Tensor:
    """Eq. 19-22 after each iteration: [..., iterations, 4], as r_f, r_g, r_A and r_marg."""
    log_kernel = -cost / epsilon
    f, g = map(torch.stack, zip(*islice(_potentials(log_kernel, mu, nu), iterations + 1), strict=True))
    plans = (log_kernel + f + g).exp()
    moves = [epsilon * f, epsilon * g.nan_to_num(neginf=0), plans]
    marginal = (plans.sum(dim=-1) - mu).abs().mean(dim=-1) + (plans.sum(dim=-2) - nu).abs().mean(dim=-1)
    columns = [*(torch.linalg.matrix_norm(move.diff(dim=0)) for move in moves), marginal[:-1]]
    return torch.stack(columns, dim=-1).movedim(0, -2)
