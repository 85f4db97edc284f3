"""Points on a field's surface, found coarse to fine, and whether cameras saw them."""

from collections.abc import Callable, Iterator
from itertools import product
from math import ceil, log2

import numpy as np
import torch
from torch import Tensor

from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.site import Site

Sdf = Callable[[Tensor], Tensor]

_COARSEST, _CHUNK = 128, 32768
_SLACK = 1.3  # a learnt SDF may overstate the distance
_DEPTH_PIXELS = 200  # across the depth maps that decide visibility


def surface_points(sdf: Sdf, site: Site, resolution: int, device: torch.device) -> Tensor:
    """(N, 3) where the vertical lines of a grid, `resolution` cells across, enter the surface.

    Points are thus as dense as an airborne scan's, not crowded on walls that cameras barely see.
    Only cells near the surface are divided, a chunk at a time, so memory follows the result.
    """
    levels = max(0, ceil(log2(resolution / _COARSEST)))
    size = 2 / resolution * 2**levels
    low = [*(-site.half), site.z_range[0]]
    high = [*site.half, site.z_range[1]]
    axes = [torch.arange(a + size / 2, b + size / 2, size) for a, b in zip(low, high, strict=True)]
    centres = torch.cartesian_prod(*axes).to(device)
    return torch.cat([centres[:0].cpu(), *_refine(sdf, centres, size, levels)])


def _refine(sdf: Sdf, centres: Tensor, size: float, levels: int) -> Iterator[Tensor]:
    children = centres.new_tensor(list(product((-0.25, 0.25), repeat=3))) * size
    for chunk in centres.split(_CHUNK) if len(centres) else ():
        distance = sdf(chunk)
        near = distance.abs() < _SLACK * size
        chunk, distance = chunk[near], distance[near]
        if levels:
            yield from _refine(sdf, (chunk[:, None] + children).flatten(0, 1), size / 2, levels - 1)
        elif len(chunk):
            up = chunk.new_tensor([0, 0, size])
            above = sdf(chunk + up)
            top = (distance <= 0) & (above > 0)
            yield (chunk[top] + (distance / (distance - above))[top, None] * up).cpu()


def times_seen(points: Floats, cameras: Cameras) -> np.typing.NDArray[np.int32]:
    """(N,) how many views hold each point, not hidden by the other points."""
    counts, shrink = np.zeros(len(points), np.int32), _DEPTH_PIXELS / cameras.width
    for view in range(len(cameras)):
        pixels, depth = cameras.project(view, points)
        x, y = pixels.T
        held = np.flatnonzero(
            (depth > 0) & (x >= 0) & (x < cameras.width) & (y >= 0) & (y < cameras.height)
        )
        depth, (column, row) = depth[held], (pixels[held] * shrink).astype(np.intp).T
        cell = row * (_DEPTH_PIXELS + 1) + column
        nearest = np.full(cell.max(initial=0) + 1, np.inf)
        np.minimum.at(nearest, cell, depth)
        # A slanted surface spans some depth within one cell of the depth map.
        counts[held] += depth < nearest[cell] * (1 + 4 / (cameras.focals[view] * shrink))
    return counts
