"""Cross-attention in which each volume sees the picture through its share of a transport plan (Eq. 5-8)."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor

from ..errors import SceneError
from ..settings import Gating, Transport
from .cost import similarity
from .routing import Routing, Terms, route
from .terms import VOLUMES, PictureMaps, paint_claims, transport_terms, transported
from .views import Views, repeats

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
    views: Views | None  # if there is paint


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
        if not self.settings.acts_at(site.sigma):
            return attend(q, k, v)
        terms, views = self._constants(len(k), k.shape[1] - 1, k.device)

        def by_volume(keys: Tensor, values: Tensor) -> Tensor:
            """Each is [B, N, 1 + L, W]."""
            queries = q.reshape(len(q) * VOLUMES, -1, q.shape[-1])
            if views is None:
                return attend(queries, keys.flatten(0, 1), values.flatten(0, 1)).reshape(q.shape)
            return views.attend(queries, keys, values, attend).reshape(q.shape)

        def ungated() -> Tensor:
            if views is None:
                return attend(q, k, v)
            return by_volume(*(x[:, None].expand(-1, VOLUMES, -1, -1) for x in (k, v)))

        if not self.settings.covers(site.layer, site.depth, site.sigma):
            return ungated()
        similarities, settings = similarity(q, k[:, 1:], VOLUMES), self.settings.annealed(site.sigma)
        routing = route(similarities, terms, settings)
        if views is not None:
            routing = routing._replace(gates=routing.gates.masked_fill(views.undimmed, 1))
        if self.observer is not None:
            self.observer(Solved(self, site, q, k, similarities, terms, settings, routing, views))
        if settings.is_plain:
            return ungated()
        gates = torch.where(site.has_picture[:, None, None], routing.gates, 1.0)[..., None]
        gated = by_volume(_gated(k, gates), _gated(v, gates))
        return gated.lerp(ungated(), settings.residual) if settings.residual else gated

    def painted(self, planned: bool, side: int, picture: int = 0) -> tuple[str, ...]:
        """The volumes whose paint has an effect on one picture of `side` x `side` patches, with or without a plan."""
        maps, strength = self.maps.of_picture(picture), self.settings.paint_strength
        if not strength or (claims := paint_claims(maps, 1, side)) is None:
            return ()
        seen = repeats(claims, strength)
        acts = (seen > 1) | (seen.flip(1) == 0)
        if planned:
            acts |= (claims > 0) & transported(maps, 1, side)[:, None]
        return tuple(volume for volume, patches in zip("AB", acts[0], strict=True) if patches.any())

    def _constants(self, batch: int, patches: int, device: torch.device) -> tuple[Terms, Views | None]:
        """Memoised, because copying the maps to the device in every layer would wait on the host."""
        key, side = (batch, patches, device), isqrt(patches)
        if key not in self._memo:
            if side**2 != patches:
                raise SceneError(
                    f"The gate needs one picture's conditioning, a class token and a square grid of patches, "
                    f"but got {patches + 1} tokens."
                )
            claims = paint_claims(self.maps, batch, side)
            views = None if claims is None else Views.of(claims, self.settings.paint_strength, device)
            self._memo[key] = transport_terms(self.maps, self.settings, batch, side, device), views
        return self._memo[key]

    @cached_property
    def _memo(self) -> dict[Any, tuple[Terms, Views | None]]:
        return {}


def _gated(x: Tensor, gates: Tensor) -> Tensor:
    """x [B, 1 + L, W] times float32 gates [B, N, 1 + L, 1], in x's type."""
    if x.requires_grad or gates.requires_grad:
        return (gates * x[:, None]).to(x.dtype)
    return torch.mul(gates, x[:, None], out=x.new_empty(len(x), VOLUMES, *x.shape[1:]))  # with no float32 copy
