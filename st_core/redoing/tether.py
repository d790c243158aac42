"""Keeping the tokens that are sampled again to their own object.

Tokens have no place of their own. From noise, most would help to make some other object a second time.
"""

import torch
from torch import Tensor

from ..partpacker.dit import CHANNELS
from ..partpacker.vae import Decoder
from ..sampling import Correction

# By this noise level a token has settled on its object, and only the shape is still open.
RELEASED = 0.4


def tether(decoder: Decoder, start: Tensor, free: Tensor) -> Correction:
    """While the guess at a `free` [2K] token is most like a held one of `start` [2K, 64], its old value stands in.

    `start` is on the decoder's device and in its dtype. Likeness is as the decoder sees it.
    """
    images = decoder.proj_up(torch.eye(CHANNELS + 1, CHANNELS).to(start)).float().cpu()
    metric = torch.linalg.qr((images[:-1] - images[-1]).T).R.T  # [64, 64]: gives the distances that proj_up would
    old, indices = start.float().cpu(), free.nonzero()[:, 0]

    def corrected(guess: Tensor, sigma: float) -> Tensor:
        if sigma <= RELEASED:
            return guess
        own, known, at = guess[:, indices], old.to(guess), metric.to(guess)
        nearest = torch.cat([torch.cdist(block @ at, known @ at).argmin(-1) for block in own.split(1024, dim=1)], dim=1)
        stays = free.to(guess.device)[nearest]
        return guess.index_copy(1, indices.to(guess.device), own.where(stays[..., None], known[indices]))

    return corrected
