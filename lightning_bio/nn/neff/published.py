"""NeFF's networks as published, with NeuS's initialisation and sampling."""

from math import pi, sqrt

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus
from torch.nn.utils.parametrizations import weight_norm

from lightning_bio.nn.devices import in_full_precision
from lightning_bio.nn.neff.field import (
    Field,
    Rays,
    Samples,
    mlp,
    neus_weights,
    spread,
)

_WIDTH, _LAYERS, _SKIP = 256, 8, 4
_POSITION_BANDS, _DIRECTION_BANDS = 6, 4
_SAMPLES, _REFINEMENTS = 64, 4
_RADIUS = 1.6  # of a sphere that holds the unit square and its plants; NeuS's unit sphere


class PublishedField(Field):
    """An SDF network of 8 x 256, a feature field of 2 x 256 and a colour field of 4 x 256."""

    def __init__(self, features: int) -> None:
        super().__init__()
        encoded = 3 + 6 * _POSITION_BANDS
        inputs = [encoded, *[_WIDTH] * _LAYERS]
        outputs = [_WIDTH - encoded * (layer + 1 == _SKIP) for layer in range(_LAYERS)] + [
            1 + _WIDTH
        ]
        layers = [nn.Linear(*sizes) for sizes in zip(inputs, outputs, strict=True)]
        _start_as_sphere(layers, encoded)
        self.geometry = nn.ModuleList(map(weight_norm, layers))
        self.feature = mlp(3 + _WIDTH, _WIDTH, _WIDTH, features)
        self.colour = mlp(9 + 6 * _DIRECTION_BANDS + _WIDTH, *[_WIDTH] * 4, 3)
        self.variance = nn.Parameter(torch.tensor(0.3))

    @property
    def sharpness(self) -> Tensor:
        return (10 * self.variance).exp() / _RADIUS

    def sdf(self, points: Tensor) -> Tensor:
        return self._geometry(points)[0]

    def sample(self, rays: Rays) -> Tensor:
        """64 even samples through the sphere, then 64 drawn to the surface in four rounds."""
        middle = -(rays.origins * rays.directions).sum(1)
        distances = spread(
            (middle - _RADIUS).clamp(min=0), middle + _RADIUS, _SAMPLES, self.training
        )
        sdf = self.sdf(rays.at(distances))
        for refinement in range(_REFINEMENTS):
            weights = neus_weights(sdf, 64 * 2**refinement / _RADIUS)
            added = _quantiles(distances, weights, _SAMPLES // _REFINEMENTS)
            distances, order = torch.cat([distances, added], 1).sort(1)
            if refinement + 1 < _REFINEMENTS:
                sdf = torch.cat([sdf, self.sdf(rays.at(added))], 1).gather(1, order)
        return distances

    def forward(self, points: Tensor, directions: Tensor) -> Samples:
        learning = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.enable_grad():  # colour depends on the normal
            tracked = points.detach().clone().requires_grad_()
            sdf, latent = self._geometry(tracked)
            with in_full_precision(points.device):  # autocast would reach this backward pass
                (normals,) = torch.autograd.grad(sdf.sum(), tracked, create_graph=learning)
        view = _encode(directions, _DIRECTION_BANDS)[:, None].expand(-1, points.shape[1], -1)
        return Samples(
            sdf if learning else sdf.detach(),
            self.colour(torch.cat([points / _RADIUS, view, normals, latent], -1)).sigmoid(),
            self.feature(torch.cat([points / _RADIUS, latent], -1)),
            normals.flatten(0, 1),
        )

    def _geometry(self, points: Tensor) -> tuple[Tensor, Tensor]:
        x = encoded = _encode(points / _RADIUS, _POSITION_BANDS)
        with in_full_precision(points.device):
            for index, layer in enumerate(self.geometry):
                x = layer(torch.cat([x, encoded], -1) / sqrt(2) if index == _SKIP else x)
                x = softplus(x, beta=100) if index < _LAYERS else x
        return x[..., 0] * _RADIUS, x[..., 1:]


def _encode(x: Tensor, bands: int) -> Tensor:
    angles = (x[..., None] * 2 ** torch.arange(bands, device=x.device)).flatten(-2)
    return torch.cat([x, angles.sin(), angles.cos()], -1)


@torch.no_grad()
def _start_as_sphere(layers: list[nn.Linear], encoded: int) -> None:
    """Geometric initialisation: the distance to a sphere of radius 0.5, blind to the sinusoids."""
    for layer in layers[:-1]:
        layer.weight.normal_(0, sqrt(2 / layer.out_features))
        layer.bias.zero_()
    layers[0].weight[:, 3:] = 0
    layers[_SKIP].weight[:, 3 - encoded :] = 0
    layers[-1].weight.normal_(sqrt(pi / _WIDTH), 1e-4)
    layers[-1].bias.fill_(-0.5)


def _quantiles(edges: Tensor, weights: Tensor, count: int) -> Tensor:
    """(R, count) distances that divide the stretches' weights evenly."""
    cumulative = pad((weights + 1e-5).cumsum(1), (1, 0))
    wanted = spread(cumulative[:, 0], cumulative[:, -1], count, jitter=False)
    above = torch.searchsorted(cumulative, wanted).clamp(1, edges.shape[1] - 1)
    low, high = cumulative.gather(1, above - 1), cumulative.gather(1, above)
    share = (wanted - low) / (high - low).clamp(min=1e-9)
    return edges.gather(1, above - 1).lerp(edges.gather(1, above), share)
