"""Cross-attention in which each volume sees the picture through its share of a transport plan (Eq. 5-8)."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from typing import TYPE_CHECKING, Any, Protocol

import torch
from einops import rearrange
from torch import Tensor

from ..errors import SceneError
from ..settings import Gating, Transport
from .cost import similarity
from .routing import Routing, Terms, route
from .terms import VOLUMES, PictureMaps, transport_terms

if TYPE_CHECKING:
    from ..partpacker.dit import Attend, Site


@dataclass(frozen=True)
class Solved:
    """One layer's transport problem and its solution, for whoever watches."""

    gate: "Gate"
    site: "Site"
    q: Tensor  # [B, N K, W]
    k: Tensor  # [B, 1 + L, W], before gating
    similarities: Tensor  # [B, N, L]
    terms: Terms
    settings: Transport
    routing: Routing


class Observer(Protocol):
    def __call__(self, solved: Solved) -> None: ...


@dataclass(frozen=True, eq=False, init=False)
class Gate:
    """Settings, and maps in the prepared picture's frame: each [H, W] or [B, H, W], in [0, 1]."""

    settings: Gating
    edges: Tensor | None  # none means no smoothing
    foreground: Tensor | None  # if given, only its patches are transported
    paint_a: Tensor | None  # what should go to volume A
    paint_b: Tensor | None
    observer: Observer | None

    def __init__(
        self,
        settings: Gating = Gating(),
        *,
        edges: Tensor | None = None,
        foreground: Tensor | None = None,
        paint_a: Tensor | None = None,
        paint_b: Tensor | None = None,
        observer: Observer | None = None,
        **changes: Any,
    ) -> None:
        """`changes` are single settings by name, as in `Gate(edges=edges, residual=0.25)`."""
        maps = PictureMaps(edges, foreground, paint_a, paint_b)
        maps.check()
        vars(self).update(maps._asdict(), settings=replace(settings, **changes), observer=observer)

    @property
    def maps(self) -> PictureMaps:
        return PictureMaps(self.edges, self.foreground, self.paint_a, self.paint_b)

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, attend: "Attend", site: "Site") -> Tensor:
        """q [B, N K, W] and k, v [B, 1 + L, W], after their norms -> attended values [B, N K, W]."""
        if not self.settings.covers(site.layer, site.depth, site.sigma):
            return attend(q, k, v)
        routing = self._solve(q, k, site)
        if self.settings.is_plain:
            return attend(q, k, v)
        gates = torch.where(site.has_picture[:, None, None], routing.gates, 1.0)[..., None]
        gated_k, gated_v = ((gates * x[:, None]).to(x.dtype).flatten(0, 1) for x in (k, v))
        gated = attend(rearrange(q, "b (n k) w -> (b n) k w", n=VOLUMES), gated_k, gated_v).reshape(q.shape)
        residual = self.settings.residual
        return gated.lerp(attend(q, k, v), residual) if residual else gated

    def _solve(self, q: Tensor, k: Tensor, site: "Site") -> Routing:
        similarities = similarity(q, k[:, 1:], VOLUMES)
        terms, settings = self._terms(len(k), k.shape[1] - 1, k.device), self.settings.annealed(site.sigma)
        routing = route(similarities, terms, settings)
        if self.observer is not None:
            self.observer(Solved(self, site, q, k, similarities, terms, settings, routing))
        return routing

    def _terms(self, batch: int, patches: int, device: torch.device) -> Terms:
        """Memoised, because copying the maps to the device in every layer would wait on the host."""
        key = (batch, patches, device)
        if key not in self._memo:
            if isqrt(patches) ** 2 != patches:
                raise SceneError(
                    f"The gate needs one picture's conditioning, a class token and a square grid of patches, "
                    f"but got {patches + 1} tokens."
                )
            self._memo[key] = transport_terms(self.maps, self.settings, batch, isqrt(patches), device)
        return self._memo[key]

    @cached_property
    def _memo(self) -> dict[Any, Terms]:
        return {}
