"""The debiased clustering probe (section 3.2, Appendix B): regrouping a latent's tokens."""

from dataclasses import dataclass
from math import log, pi

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import SceneError
from ..settings import Probing

RIDGE = 1e-4
# By default tau lies this far from the pairing's chance level towards 1. An object that is spread
# over both volumes correlates too, so only what is almost wholly shared may go.
TAU_ABOVE_CHANCE = 0.8
STARTS = 3


@dataclass(frozen=True)
class Grouping:
    labels: Tensor  # [2K]: each token's group
    removed: int = 0  # how many shared directions were projected out
    tau: float | None = None
    chance: float | None = None

    def report(self) -> str:
        sizes = ", ".join(map(str, self.labels.bincount().tolist()))
        if self.tau is None:
            return f"Groups of {sizes} tokens, without CCA."
        return (
            f"Groups of {sizes} tokens. Shared directions removed: {self.removed} "
            f"(tau {self.tau:.3f}; chance reaches {self.chance:.3f})."
        )


def _powers(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance of tokens [T, D] to the powers -1/2 and 1/2, with a small ridge."""
    variances, directions = torch.linalg.eigh(tokens.T.cov(correction=0))
    roots = (variances.clamp(min=0) + RIDGE * variances.mean() + 1e-30).sqrt()
    return directions / roots @ directions.T, directions * roots @ directions.T


def whiten(tokens: Tensor) -> Tensor:
    """Eq. 13."""
    return (tokens - tokens.mean(dim=0)) @ _powers(tokens)[0]


def cca(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Eq. 14, for paired rows [T, D]: the correlations [D], falling, and each side's directions as columns [D, D]."""
    left, correlations, right = torch.linalg.svd(whiten(a).T @ whiten(b) / len(a))
    return correlations, _powers(a)[0] @ left, _powers(b)[0] @ right.T


def _partners(a: Tensor, b: Tensor, pairing: str) -> Tensor:
    """For each row of a, a row of b."""
    if pairing == "index":
        return torch.arange(len(a))
    return torch.cat([torch.cdist(rows, b).argmin(dim=1) for rows in a.split(2048)])


def _chance_level(shape: torch.Size, pairing: str) -> float:
    """The largest correlation that the pairing finds between tokens with no structure at all."""
    a, b = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return float(cca(a, b[_partners(a, b, pairing)])[0][0])


def _unshared_basis(left: Tensor, right: Tensor) -> Tensor:
    """Eq. 15: an orthonormal basis [D, D'] of what is left once the span of both sides' directions [D, J] is gone."""
    spanning = F.normalize(torch.cat([left, right], dim=1), dim=0)
    basis, strengths, _ = torch.linalg.svd(spanning)
    # The two sides of one shared direction differ by noise, and that difference is no direction of its own.
    return basis[:, int((strengths > 0.25).sum()) :]


def fit_mixture(points: Tensor, responsibilities: Tensor, iterations: int = 100) -> tuple[Tensor, float]:
    """Eq. 16, by EM with full covariances: from a guess [T, C] to the posterior [T, C] and the mean log-likelihood."""
    ridge, likelihood = RIDGE * torch.eye(points.shape[1], dtype=points.dtype), -torch.inf
    for _ in range(iterations):
        counts = responsibilities.sum(dim=0) + 1e-12
        offsets = points - (responsibilities.T @ points / counts[:, None])[:, None]  # [C, T, D]
        covariances = (offsets * responsibilities.T[..., None]).mT @ offsets / counts[:, None, None] + ridge
        factors = torch.linalg.cholesky(covariances)
        distances = torch.linalg.solve_triangular(factors, offsets.mT, upper=False).square().sum(dim=1)
        log_norms = factors.diagonal(dim1=1, dim2=2).log().sum(dim=1) + points.shape[1] * log(2 * pi) / 2
        joint = ((counts / len(points)).log() - log_norms)[:, None] - distances / 2
        responsibilities = joint.softmax(dim=0).T
        previous, likelihood = likelihood, float(joint.logsumexp(dim=0).mean())
        if abs(likelihood - previous) < 1e-4:
            break
    return responsibilities, likelihood


def _k_means(points: Tensor, groups: int, seed: int) -> Tensor:
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(seed))[:groups]]
    for _ in range(20):
        members = F.one_hot(torch.cdist(points, centres).argmin(dim=1), groups).to(points)
        centres = members.T @ points / members.sum(dim=0).clamp(min=1)[:, None]
    return members


def settle(points: Tensor, responsibilities: Tensor, delta: float) -> Tensor:
    """Labels [T], with each unsure token moved to the nearest centroid of sure ones."""
    confidence, labels = responsibilities.max(dim=1)
    sure = confidence >= delta
    if not sure.any():
        return labels
    groups = labels[sure].unique()
    centroids = torch.stack([points[sure & (labels == group)].mean(dim=0) for group in groups])
    return torch.where(sure, labels, groups[torch.cdist(points, centroids).argmin(dim=1)])


def regroup(latent: Tensor, settings: Probing = Probing()) -> Grouping:
    """Groups the tokens of one latent [2K, 64]."""
    tokens = latent.detach().to("cpu", torch.float64)
    if len(tokens) < max(4, settings.groups) or not tokens.isfinite().all() or not tokens.std(dim=0).any():
        raise SceneError("The probe needs a sampled latent, with finite values and more tokens than groups.")
    points, basis = whiten(tokens), torch.eye(tokens.shape[1], dtype=tokens.dtype)
    tau = chance = None
    if settings.debias:
        # Tokens are paired before whitening, which would hide how strong a shared factor is.
        raw_a, raw_b = tokens.chunk(2)
        white_a, white_b = points.chunk(2)
        correlations, left, right = cca(white_a, white_b[_partners(raw_a, raw_b, settings.pairing)])
        chance = _chance_level(white_a.shape, settings.pairing)
        tau = settings.tau or chance + TAU_ABOVE_CHANCE * (1 - chance)
        if (shared := correlations > tau).any():
            basis = _unshared_basis(left[:, shared], right[:, shared])
        if not basis.shape[1]:
            raise SceneError(
                f"Every direction is shared at tau {tau:.3f}, where chance reaches {chance:.3f}. Raise tau."
            )
    points = points @ basis

    # Whitened tokens look alike in every direction to k-means, so the first guesses are made at the latent's own scale.
    rescaled = points @ basis.T @ _powers(tokens)[1]
    fits = [fit_mixture(points, _k_means(rescaled, settings.groups, seed)) for seed in range(STARTS)]
    labels = settle(points, max(fits, key=lambda fit: fit[1])[0], settings.delta)
    return Grouping(labels.unique(return_inverse=True)[1], tokens.shape[1] - basis.shape[1], tau, chance)
