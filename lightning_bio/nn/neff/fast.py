"""A field for scenes seen from above: a height map, refined by grids and small MLPs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample

from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.site import Site
from lightning_bio.nn.devices import in_full_precision
from lightning_bio.nn.neff.field import Field, Rays, Samples, mlp, spread
from lightning_bio.nn.neff.sweep import sweep

_LEVELS, _CHANNELS, _WIDTH = 5, 4, 32
_MARCH, _SAMPLES = 96, 8
_BAND = 2.5  # cells of the height map, on each side of it, within which the surface may move
_FEATURE_SHRINK = 4  # the teacher sees patches, so its features need no finer grid


class FastField(Field):
    """Its grids span the ground plane, so it cannot hold one surface far above another."""

    base: Tensor  # (1, 2, cells, cells) the swept height, and the cosine of its slope
    z_range: Tensor

    def __init__(self, features: int, cells: int) -> None:
        super().__init__()
        self.cells, self.cell = cells, 2 / cells
        self.register_buffer("base", torch.zeros(1, 2, cells, cells))
        self.register_buffer("z_range", torch.zeros(2))
        sizes = [max(2, 2 * cells >> level) for level in range(_LEVELS)]
        self.grids = nn.ParameterList(
            1e-3 * torch.randn(1, _CHANNELS, size, size) for size in sizes
        )
        coarse = max(2, cells // _FEATURE_SHRINK)
        self.feature_grid = nn.Parameter(torch.zeros(1, features, coarse, coarse))
        encoded = _LEVELS * _CHANNELS + 1
        self.geometry = mlp(encoded, _WIDTH, 1)
        self.appearance = mlp(encoded, _WIDTH, _WIDTH, 3 + features)
        for parameter in self.geometry[-1].parameters():
            nn.init.zeros_(parameter)
        self.log_sharpness = nn.Parameter(torch.tensor(0.7))

    def start(self, photos: Tensor, cameras: Cameras, site: Site) -> None:
        height = sweep(photos, cameras, site, self.cells)
        smooth = avg_pool2d(height[None], 3, 1, 1, count_include_pad=False)[0]
        slope = torch.stack(torch.gradient(smooth, spacing=self.cell)).square().sum(0)
        self.base[0] = torch.stack([height, (1 + slope).rsqrt()])
        self.z_range.copy_(torch.stack([height.min() - self.cell, height.max() + self.cell]))

    @property
    def sharpness(self) -> Tensor:
        return self.log_sharpness.exp() / self.cell

    def sdf(self, points: Tensor) -> Tensor:
        return self._sdf(*self._encode(points))

    def sample(self, rays: Rays) -> Tensor:
        """A few samples around the point where each ray first passes under the height map."""
        descent = rays.directions[:, 2].clamp(max=-1e-3)
        bottom, top = ((z - rays.origins[:, 2]) / descent for z in self.z_range)
        distances = spread(top, bottom + (bottom - top) / _MARCH, _MARCH, jitter=False)
        points = rays.at(distances)
        gap = points[..., 2] - _lookup(self.base[:, :1], points)[..., 0]
        after = (gap < 0).byte().argmax(1, keepdim=True).clamp(min=1)
        above, below = gap.gather(1, after - 1), gap.gather(1, after)
        share = (above / (above - below).clamp(min=1e-9)).clamp(0, 1)
        hit = distances.gather(1, after - 1).lerp(distances.gather(1, after), share)[:, 0]
        reach = (_BAND + 1) * self.cell
        return spread(hit - reach, hit + reach, _SAMPLES, self.training)

    def forward(self, points: Tensor, directions: Tensor) -> Samples:
        # Three more points a ray, beside its middle sample, give the gradient by differences.
        count, step = points.shape[1], self.cell / 2
        beside = points[:, count // 2, None] + step * torch.eye(3, device=points.device)
        gap, cosine, encoded = self._encode(
            torch.cat([points, beside], 1) if self.training else points
        )
        sdf = self._sdf(gap, cosine, encoded)
        out = self.appearance(encoded[:, :count]).float()
        features = out[..., 3:] + _lookup(self.feature_grid, points[:, count // 2, None])
        gradients = (sdf[:, count:] - sdf[:, count // 2, None]) / step
        return Samples(sdf[:, :count], out[..., :3].sigmoid(), features, gradients)

    def _encode(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The height above the height map, the cosine of its slope, and the MLPs' input."""
        height, cosine = _lookup(self.base, points).unbind(-1)
        gap = points[..., 2] - height
        near = (gap * cosine / (_BAND * self.cell)).clamp(-2, 2)
        return (
            gap,
            cosine,
            torch.cat([near[..., None], *(_lookup(g, points) for g in self.grids)], -1),
        )

    def _sdf(self, gap: Tensor, cosine: Tensor, encoded: Tensor) -> Tensor:
        # The surface moves vertically: moved along its normal, a steep side would rise without end.
        with in_full_precision(gap.device):
            shift: Tensor = self.geometry(encoded)[..., 0].tanh()
        return (gap + _BAND * self.cell * shift) * cosine


def _lookup(grid: Tensor, points: Tensor) -> Tensor:
    """(..., C) bilinear values of a (1, C, Y, X) grid under (..., 3) points."""
    xy = points[..., :2].reshape(1, 1, -1, 2)
    values = grid_sample(grid, xy, padding_mode="border", align_corners=False)
    return values[0, :, 0].T.reshape(*points.shape[:-1], grid.shape[1])
