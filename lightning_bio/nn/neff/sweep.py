"""A first height map, from the heights at which the photographs agree.

A field started on bare ground takes hours to grow a tree. Sweeping a surface upward from the
ground finds the tree in seconds, and leaves the field only the detail.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, pad

from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.site import Site

_MAX_PLANES, _CHUNK = 96, 8
_WINDOW = 5
_STEP_COST, _JUMP_COST, _HEIGHT_COST = 0.05, 0.5, 0.03


def sweep(photos: Tensor, cameras: Cameras, site: Site, cells: int) -> Tensor:
    """(cells, cells) z over the unit square, rows along y, from (V, H, W, 3) bytes."""
    axis = (torch.arange(cells, device=photos.device) + 0.5) * 2 / cells - 1
    ground = float(site.slope[0]) * axis + float(site.slope[1]) * axis[:, None]
    low, high = site.heights.tolist()
    planes = int(np.clip((high - low) * cells / 2, _CHUNK, _MAX_PLANES))
    heights = torch.linspace(low, high, planes, device=photos.device)
    footprint = np.median(cameras.centres[:, 2] / cameras.focals)
    details = [_detail(photo, min(1.0, footprint * cells)) for photo in photos]
    agreement = [
        _agreement(details, cameras, axis, ground + h[:, None, None]) for h in heights.split(_CHUNK)
    ]
    # Where nothing tells, such as on water, the surface stays on the ground.
    cost = _HEIGHT_COST * (heights.abs() / high).sqrt()[:, None, None] - torch.cat(agreement)
    plane = _lowest(_aggregated(cost.permute(1, 2, 0).contiguous()))
    windows = pad(plane[None], (1, 1, 1, 1), mode="replicate")[0].unfold(0, 3, 1).unfold(1, 3, 1)
    z: Tensor = ground + low + (high - low) / (planes - 1) * windows.flatten(2).median(-1).values
    return z


def _box(images: Tensor, size: int) -> Tensor:
    rows = avg_pool2d(images, (size, 1), 1, (size // 2, 0), count_include_pad=False)
    return avg_pool2d(rows, (1, size), 1, (0, size // 2), count_include_pad=False)


def _detail(photo: Tensor, shrink: float) -> Tensor:
    """(1, 3, h, w) fine and coarse brightness, and greenness, free of exposure and contrast."""
    image = photo.permute(2, 0, 1)[None] / 255
    red, green, blue = interpolate(image, scale_factor=shrink, mode="bilinear", antialias=True)[0]
    bands = torch.stack([(red + green + blue) / 3, green - (red + blue) / 2])[None]
    near, far = _box(bands, 3), _box(bands, 7)  # wider ones spread each plant over its ground
    detail = torch.cat([(bands - near)[:, :1], (near - far)[:, :1], (bands - far)[:, 1:]], 1)
    return detail * (_box(detail.square(), 5) + 1e-4).rsqrt()


def _agreement(details: list[Tensor], cameras: Cameras, axis: Tensor, z: Tensor) -> Tensor:
    """The correlation between all the views of each cell, on (planes, cells, cells) surfaces."""
    total = z.new_zeros(3, *z.shape)
    energy, views = torch.zeros_like(z), torch.zeros_like(z)
    for view, detail in enumerate(details):
        rows, columns = _footprint(cameras, view, float(z.min()), len(axis))
        if rows.start >= rows.stop or columns.start >= columns.stop:
            continue
        scale = 2 * cameras.focals[view] / np.array([cameras.width, cameras.height])
        matrix = cameras.rotations[view] * np.append(scale, 1)[:, None]
        x, y, up = axis[columns], axis[rows, None], z[:, rows, columns]
        u, v, depth = (
            (a * x + b * y - shift) + c * up
            for (a, b, c), shift in zip(
                matrix.tolist(), (matrix @ cameras.centres[view]).tolist(), strict=True
            )
        )
        depth = depth.clamp_(min=1e-6)
        seen = torch.maximum(u.abs(), v.abs()) < depth
        grid = torch.stack([u / depth, v / depth], dim=-1)
        # One plane a batch entry, which is what grid_sample's threads divide.
        sampled = grid_sample(detail.expand(len(z), -1, -1, -1), grid, align_corners=False)
        total[:, :, rows, columns] += sampled.transpose(0, 1)
        energy[:, rows, columns] += sampled.square().sum(1)
        views[:, rows, columns] += seen
    shared = (total.square().sum(0) - energy) / views.clamp(min=1)
    return _box(shared, _WINDOW) / (_box(energy, _WINDOW) + 0.5)


def _footprint(cameras: Cameras, view: int, z: float, cells: int) -> tuple[slice, slice]:
    """The rows and columns of cells that a view can see at or above this height."""
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (cameras.width, cameras.height)
    rays, centre = cameras.directions(view, corners), cameras.centres[view]
    reach = centre[:2] + rays[:, :2] * ((centre[2] - z) / np.maximum(-rays[:, 2], 1e-3))[:, None]
    ends = (np.vstack([reach, centre[:2]]) + 1) * cells / 2
    (left, top), (right, bottom) = np.clip([ends.min(0), ends.max(0) + 1], 0, cells).astype(int)
    return slice(top, bottom), slice(left, right)


def _aggregated(cost: Tensor) -> Tensor:
    """Semi-global matching (Hirschmüller, 2008) of (rows, columns, planes) along four paths."""
    total = torch.zeros_like(cost)
    for costs, sums in ((cost, total), (cost.transpose(0, 1), total.transpose(0, 1))):
        for order in (range(len(costs)), reversed(range(len(costs)))):
            path = torch.zeros_like(costs[0])
            for line in order:
                padded = pad(path, (1, 1), value=torch.inf)
                stepped = torch.minimum(padded[:, :-2], padded[:, 2:]) + _STEP_COST
                path = costs[line] + torch.minimum(path, stepped).clamp_(max=_JUMP_COST)
                path -= path.amin(1, keepdim=True)
                sums[line] += path
    return total


def _lowest(cost: Tensor) -> Tensor:
    """The cheapest plane, refined by a parabola through its neighbours."""
    best = cost.argmin(-1, keepdim=True).clamp(1, cost.shape[-1] - 2)
    below, at, above = (cost.gather(-1, best + step)[..., 0] for step in (-1, 0, 1))
    return best[..., 0] + ((below - above) / (2 * (below + above - 2 * at)).clamp(min=1e-6)).clamp(
        -1, 1
    )
