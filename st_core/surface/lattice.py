"""A field's values on a lattice, evaluated on demand and stored only where they were asked for."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..crew import errand
from ..errors import SceneError, is_out_of_memory
from ..geometry.arrays import Floats, Ints
from ..limits import MAX_SURFACE_CELLS

# points [P, 3] in [-1, 1] -> values [P], positive inside
Field = Callable[[Tensor], Tensor]

BRICK = 8
BRICK_POINTS = BRICK**3
_WITHIN_BRICK = np.indices((BRICK,) * 3, np.int32).reshape(3, -1)
SMALLEST_CHUNK = 256
# What a solid's value becomes on the box's own faces, which closes it there.
JUST_OUTSIDE = -1e-6
# A surface crosses about 64 cells of each brick that it passes. Noise opens bricks long before its cells are counted.
MAX_BRICKS = MAX_SURFACE_CELLS // 50


def too_much_surface() -> SceneError:
    return SceneError(
        f"The surface crosses more than {MAX_SURFACE_CELLS:,} cells, or is scattered as widely, so the latent is "
        "probably still noise. Sample it to the end, or lower the resolution."
    )


class FieldEvaluator:
    """Evaluates a field at lattice points in chunks, which shrink when the device runs out of memory."""

    def __init__(self, field: Field, resolution: int, chunk: int, after_chunk: Callable[[int], None]) -> None:
        self.field, self.resolution, self.chunk, self.after_chunk = field, resolution, chunk, after_chunk

    def __call__(self, indices: Ints) -> Floats:
        """Lattice indices [3, P] -> values [P]."""
        ticks = (np.arange(self.resolution + 1) * (2 / self.resolution) - 1).astype(np.float32)
        values = self._query(np.stack([ticks.take(axis) for axis in indices], axis=1))
        if not np.isfinite(values).all():
            raise SceneError(
                "The decoder gave NaN or infinite values. Run it in bfloat16 or float32, and check the VAE file."
            )
        on_box = (indices.min(axis=0) == 0) | (indices.max(axis=0) == self.resolution)
        return np.minimum(values, JUST_OUTSIDE, out=values, where=on_box)

    @errand
    @torch.no_grad()
    def _query(self, coordinates: Floats) -> Floats:
        points = torch.from_numpy(coordinates)
        chunks, done = [], 0
        while done < len(points):
            try:
                chunks.append(self.field(points[done : done + self.chunk]))
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.chunk <= SMALLEST_CHUNK:
                    raise
                self.chunk //= 2
                continue
            done += len(chunks[-1])
            self.after_chunk(len(chunks[-1]))
        return torch.cat(chunks).float().cpu().numpy()


class SparseLattice:
    """Points live in bricks of 8^3 that are allocated on first use, so memory follows the surface.

    A point's `slot` is its place in the pools; slots never move.
    """

    def __init__(self, evaluator: FieldEvaluator) -> None:
        self.evaluator = evaluator
        self.resolution = evaluator.resolution
        self._side = self.resolution // BRICK + 1
        brick, within = np.divmod(np.arange(self.resolution + 1, dtype=np.int32), BRICK)
        # A point's address, its brick's number times 512 plus its place there, is a sum of one term per axis.
        self._address_terms = [brick * self._side**p * BRICK_POINTS + within * BRICK**p for p in (2, 1, 0)]
        self._brick_starts = np.full(self._side**3, -1, np.int32)
        self.size = 0
        self._values = np.empty(0, np.float32)
        self._visited = np.empty(0, bool)
        self._scratch = np.empty(0, np.int32)

    def values(self, points: Ints) -> Floats:
        """Lattice indices [3, P] -> values [P]."""
        return self._look_up(self._addresses(points))[0]

    def cell_corners(self, cells: Ints) -> tuple[Floats, Ints]:
        """The values and the slots [8, C] of cells [3, C]. Corner (x, y, z) is number 4x + 2y + z."""
        x, y, z = (terms.take([low, low + 1]) for terms, low in zip(self._address_terms, cells, strict=True))
        values, slots = self._look_up((x[:, None, None] + y[None, :, None] + z[None, None, :]).ravel())
        return values.reshape(8, -1), slots.reshape(8, -1)

    def unvisited(self, cells: Ints) -> Ints:
        """Those of cells [3, C] that were not passed in before, once each."""
        slots = self._slots(self._addresses(cells)).astype(np.intp)
        fresh = np.flatnonzero(~self._visited.take(slots))
        fresh = fresh.take(self._once_each(slots.take(fresh)))
        self._visited[slots.take(fresh)] = True
        return cells.take(fresh, axis=1)

    def _addresses(self, points: Ints) -> Ints:
        x, y, z = (terms.take(index) for terms, index in zip(self._address_terms, points, strict=True))
        return x + y + z

    def _points(self, addresses: Ints) -> Ints:
        bricks, within = addresses // BRICK_POINTS, addresses & (BRICK_POINTS - 1)
        rows = bricks // self._side
        layers = rows // self._side
        corners = np.stack([layers, rows - layers * self._side, bricks - rows * self._side])
        return BRICK * corners + _WITHIN_BRICK.take(within, axis=1)

    def _look_up(self, addresses: Ints) -> tuple[Floats, Ints]:
        slots = self._slots(addresses)
        places = slots.astype(np.intp)
        unknown = np.flatnonzero(np.isnan(self._values.take(places)))
        if len(unknown):
            unknown = unknown.take(self._once_each(places.take(unknown)))
            self._values[places.take(unknown)] = self.evaluator(self._points(addresses.take(unknown)))
        return self._values.take(places), slots

    def _once_each(self, slots: Ints) -> Ints:
        """The place of one occurrence of each slot, without sorting: whichever wrote last."""
        order = np.arange(len(slots), dtype=np.int32)
        self._scratch[slots] = order
        return np.flatnonzero(self._scratch.take(slots) == order)

    def _slots(self, addresses: Ints) -> Ints:
        bricks = (addresses // BRICK_POINTS).astype(np.intp)
        starts = self._brick_starts.take(bricks)
        if starts.min(initial=0) < 0:
            is_used = np.zeros(len(self._brick_starts), bool)
            is_used[bricks] = True
            self._allocate(np.flatnonzero(is_used & (self._brick_starts < 0)))
            starts = self._brick_starts.take(bricks)
        return starts + (addresses & (BRICK_POINTS - 1))

    def _allocate(self, bricks: Ints) -> None:
        if self.size // BRICK_POINTS + len(bricks) > MAX_BRICKS:
            raise too_much_surface()
        self._brick_starts[bricks] = self.size + BRICK_POINTS * np.arange(len(bricks))
        self.size += BRICK_POINTS * len(bricks)
        if self.size > len(self._values):
            extra = min(self.size * 5 // 4, MAX_BRICKS * BRICK_POINTS) - len(self._values)
            self._values = np.pad(self._values, (0, extra), constant_values=np.nan)
            self._visited = np.pad(self._visited, (0, extra))
            self._scratch = np.empty(len(self._values), np.int32)
