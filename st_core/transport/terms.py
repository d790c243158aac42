"""What maps of the picture mean for the transport problem: edges, masses, budgets and painted priors."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import SceneError
from ..settings import Gating
from .routing import Terms

VOLUMES = 2
# Canny's level on scene pictures at 518 pixels, which the edge sensitivity's default assumes.
EDGE_QUANTILE, EDGE_LEVEL = 0.95, 0.27
# A patch with less foreground than this is backdrop.
FOREGROUND_SHARE = 0.05
SMALLEST_BUDGET = 0.01


class PictureMaps(NamedTuple):
    edges: Tensor | None
    foreground: Tensor | None
    paint_a: Tensor | None
    paint_b: Tensor | None

    def check(self) -> None:
        for name, picture_map in self._asdict().items():
            if picture_map is not None:
                check_map(name, picture_map)

    def of_picture(self, index: int) -> "PictureMaps":
        """Those of one item of a batch, over which fewer maps are tiled."""
        return PictureMaps(*(maps if maps is None or maps.ndim == 2 else maps[index % len(maps)] for maps in self))


def check_map(name: str, picture_map: Tensor) -> None:
    if picture_map.ndim not in (2, 3):
        raise SceneError(f"{name} has shape {list(picture_map.shape)}; expected [H, W] or [B, H, W].")
    height, width = picture_map.shape[-2:]
    if height != width:
        raise SceneError(
            f"{name} is {width} x {height}, but the prepared picture is square. "
            "Make it from the prepared picture, or pass it through Align to Picture."
        )
    if not (picture_map.min() >= -1e-3 and picture_map.max() <= 1.001):
        raise SceneError(f"{name} must hold values from 0 to 1.")


def per_patch(picture_map: Tensor, side: int) -> Tensor:
    """[H, W] or [B, H, W] -> each patch's average [B, side, side], on the CPU."""
    maps = picture_map.detach().to("cpu", torch.float32).clamp(0, 1)
    return F.adaptive_avg_pool2d(maps.reshape(-1, *maps.shape[-2:]), side)


def calibrate_edges(edges: Tensor, side: int) -> Tensor:
    """Any detector's map [H, W] or [B, H, W] -> patch values [B, side, side] at the strength that the gate expects."""
    check_map("edges", edges)
    grids = per_patch(edges, side)
    for grid in grids:
        if grid.any():
            grid *= EDGE_LEVEL / grid[grid > 0].quantile(EDGE_QUANTILE)
    return grids.clamp(max=1)


def paint_claims(maps: PictureMaps, batch: int, side: int) -> Tensor | None:
    """[B, N, L]: the share of each patch that is painted for each volume. Paint of both colours cancels."""
    if maps.paint_a is None and maps.paint_b is None:
        return None
    paints = (_patches(maps, name, batch, side) for name in ("paint_a", "paint_b"))
    paint = torch.stack([torch.zeros(batch, side * side) if own is None else own for own in paints], dim=1)
    return (paint - paint.flip(1)).clamp(min=0)


def transported(maps: PictureMaps, batch: int, side: int) -> Tensor:
    """bool [B, L]: the patches that the plan shares out."""
    if (foreground := _patches(maps, "foreground", batch, side)) is None:
        return torch.ones(batch, side * side, dtype=torch.bool)
    included = foreground >= FOREGROUND_SHARE
    if not included.any(dim=1).all():
        raise SceneError("foreground is empty, so there is nothing to transport.")
    return included


def transport_terms(maps: PictureMaps, settings: Gating, batch: int, side: int, device: torch.device) -> Terms:
    edges, included = _patches(maps, "edges", batch, side), transported(maps, batch, side).float()
    nu = included / included.sum(dim=1, keepdim=True)
    mu = torch.tensor([settings.budget_a, 1 - settings.budget_a]).expand(batch, VOLUMES)

    prior, claims = None, paint_claims(maps, batch, side)
    if settings.paint_strength and claims is not None and claims.any():
        prior = settings.paint_strength * claims.flip(1)
        # Painted mass is spoken for and the budgets share the rest, so the plan can always honour the paint.
        claimed = (claims * nu[:, None]).sum(dim=-1)
        mu = (claimed + (1 - claimed.sum(dim=1, keepdim=True)) * mu).clamp(SMALLEST_BUDGET, 1 - SMALLEST_BUDGET)

    optional = (None if tensor is None else sent(tensor, device) for tensor in (edges, prior))
    return Terms(sent(mu, device), sent(nu, device), *optional)


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.contiguous().to(device, non_blocking=device.type == "cuda")


def _patches(maps: PictureMaps, name: str, batch: int, side: int) -> Tensor | None:
    """One of the maps as [B, L]. A sampler may stack several conditionings of the same pictures."""
    if (picture_map := getattr(maps, name)) is None:
        return None
    grids = per_patch(picture_map, side).flatten(1)
    if batch % len(grids):
        raise SceneError(f"{name} holds {len(grids)} maps for a batch of {batch}. Give one, or one for each picture.")
    return grids.repeat(batch // len(grids), 1)
