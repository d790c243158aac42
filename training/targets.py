"""A target for the flow with the same mean as a draw's own tokens, and less variance."""

import torch
from torch import Tensor

from .packing import TOKENS

ROUNDS = 24


def expected_tokens(noisy: Tensor, clean: Tensor, sigma: Tensor) -> Tensor:
    """noisy and clean [B, 2 TOKENS, F] and sigma [B] -> the mean of `clean` over the orders that could give `noisy`.

    The true order is a draw from that posterior. So a Gibbs chain of swaps that starts there needs no burn-in.
    """
    noisy, tokens = (x.reshape(-1, TOKENS, x.shape[-1]) for x in (noisy, clean))
    sigma = sigma.repeat_interleave(2)[:, None, None]
    likelihoods = (1 - sigma) / sigma**2 * (noisy @ tokens.mT)  # logs, but for terms that no swap changes
    places = torch.arange(TOKENS)
    order, total = places[:, None].repeat(len(noisy), 1, 1), torch.zeros_like(tokens)
    for turn in range(ROUNDS):
        mates = places ^ (1 + turn % (TOKENS - 1))
        gains = likelihoods.gather(2, order[:, mates]) - likelihoods.gather(2, order)
        swaps = torch.rand_like(gains)[:, places.minimum(mates)] < (gains + gains[:, mates]).sigmoid()
        order = order[:, mates].where(swaps, order)
        total += tokens.take_along_dim(order, dim=1)
    return (total / ROUNDS).reshape(clean.shape)
