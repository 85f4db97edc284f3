"""What a field offers, and NeuS's way of rendering it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.site import Site
from lightning_bio.nn.devices import in_full_precision


@dataclass(frozen=True)
class Rays:
    origins: Tensor  # (R, 3)
    directions: Tensor  # (R, 3) unit vectors

    def to(self, device: torch.device) -> Self:
        return type(self)(self.origins.to(device), self.directions.to(device))

    def at(self, distances: Tensor) -> Tensor:
        """(R, S, 3) from (R, S)."""
        return self.origins[:, None] + distances[..., None] * self.directions[:, None]


@dataclass(frozen=True)
class Samples:
    sdf: Tensor  # (...)
    colour: Tensor  # (..., 3) from 0 to 1
    features: Tensor  # (..., F)
    gradients: Tensor  # (M, 3) of the SDF at all or some of the points, for the eikonal loss


@dataclass(frozen=True)
class Rendering:
    colour: Tensor  # (R, 3)
    features: Tensor  # (R, F)
    distance: Tensor  # (R,)
    opacity: Tensor  # (R,)
    gradients: Tensor


class Field(nn.Module, ABC):
    """A signed distance, a colour and features at every point."""

    def start(self, photos: Tensor, cameras: Cameras, site: Site) -> None:
        """Take a first shape from the scene, before any training."""

    @property
    @abstractmethod
    def sharpness(self) -> Tensor:
        """The inverse of the surface's thickness, which is learnt."""

    @abstractmethod
    def sdf(self, points: Tensor) -> Tensor:
        """(...) from (..., 3): positive in the air."""

    @abstractmethod
    def sample(self, rays: Rays) -> Tensor:
        """(R, S) rising distances at which each ray is worth evaluating."""

    @abstractmethod
    def forward(self, points: Tensor, directions: Tensor) -> Samples:
        """At (R, S, 3) points seen along (R, 3) directions."""

    def render(self, rays: Rays) -> Rendering:
        with torch.no_grad(), in_full_precision(rays.origins.device):
            distances = self.sample(rays)
        samples: Samples = self(rays.at(distances), rays.directions)
        stretches = neus_weights(samples.sdf, self.sharpness)
        # A stretch of ray takes the mean of its two ends, and the last point what light is left.
        opacity = stretches.sum(1)
        weights = (pad(stretches, (1, 0)) + pad(stretches, (0, 1))) / 2
        weights = weights + pad(1 - opacity[:, None], (stretches.shape[1], 0))
        return Rendering(
            (weights[..., None] * samples.colour).sum(1),
            # The teacher's features are too coarse to be allowed to move the surface.
            (weights.detach()[..., None] * samples.features).sum(1),
            (weights * distances).sum(1),
            opacity,
            samples.gradients,
        )


def neus_weights(sdf: Tensor, sharpness: Tensor | float) -> Tensor:
    """(R, S - 1) each stretch's share of a ray (Wang et al., 2021, equation 13)."""
    outside = torch.sigmoid(sdf.float() * sharpness)
    alpha = ((outside[:, :-1] - outside[:, 1:]) / (outside[:, :-1] + 1e-5)).clamp(0, 1)
    return alpha * pad(1 - alpha[:, :-1] + 1e-7, (1, 0), value=1).cumprod(1)


def spread(near: Tensor, far: Tensor, count: int, jitter: bool) -> Tensor:
    """(R, count) evenly from (R,) `near` to `far`, shifted at random by up to half a step."""
    steps = torch.arange(count, device=near.device) + 0.5
    steps = steps + (torch.rand_like(near)[:, None] - 0.5) * jitter
    return near[:, None] + (far - near)[:, None] * steps / count


def mlp(*sizes: int) -> nn.Sequential:
    layers = [
        layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))
    ]
    return nn.Sequential(*layers[:-1])
