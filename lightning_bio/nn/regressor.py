"""Networks as a model's regressor: from plots to their targets' units, outside any Trainer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_bio.geometry.canopy import Canopy
from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.packing import UNSTORED
from lightning_bio.nn.devices import in_full_precision
from lightning_bio.nn.networks import Networks, evaluating
from lightning_bio.nn.points import Points
from lightning_bio.plots.inputs import Inputs
from lightning_bio.regressors.blend import BlendedRidge

_PLOTS_A_BATCH, _POINTS_A_BATCH, _VOXELS_A_BATCH = 64, 150_000, 15_000_000
# Point density tells of the flight, not of the plants, so the ridge regression does not see it.
_DENSITY = Canopy._fields.index("log_density")


@dataclass(frozen=True)
class ChannelScaling:
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, inputs: Inputs) -> Self:
        means = inputs.descriptors[:, len(Canopy._fields) :]
        variance = np.square([cloud.deviations for cloud in inputs.clouds]).mean(0) + means.var(0)
        return cls(means.mean(0), np.where(variance > 0, np.sqrt(variance), 1))

    def __call__(self, points: Points) -> Points:
        mean, deviation = (points.xyz.new_tensor(v)[:, None] for v in (self.means, self.deviations))
        return replace(points, attributes=(points.attributes - mean) / deviation)


@dataclass(frozen=True)
class TargetScaling:
    roots: NDArray[np.bool_]  # (T,) whether the square root is learnt, which evens out the errors
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, targets: Floats) -> Self:
        roots = np.nanmin(targets, axis=0) >= 0
        rooted = cls(roots, np.zeros(len(roots)), np.ones(len(roots))).encode(targets)
        return cls(roots, np.nanmean(rooted, axis=0), np.nanstd(rooted, axis=0))

    def encode(self, targets: Floats) -> Floats:
        """From (..., T) in the targets' units to the networks' scale."""
        rooted = np.where(self.roots, np.sqrt(targets.clip(0)), targets)
        return np.asarray((rooted - self.means) / self.deviations)

    def decode(self, output: Floats) -> Floats:
        rooted = output * self.deviations + self.means
        return np.asarray(np.where(self.roots, rooted.clip(0) ** 2, rooted))


@dataclass(frozen=True)
class NetworkRegressor:
    """The mean over an ensemble's members, each blended with its ridge regression."""

    channels: ChannelScaling
    targets: TargetScaling
    ridges: list[BlendedRidge]  # one for each target
    networks: Networks = field(default=None, metadata=UNSTORED)  # type: ignore[assignment]

    def __call__(self, inputs: Inputs, covariates: Floats) -> Floats:
        """(N, T)"""
        networks = self.network_estimates(inputs, covariates, range(len(self.networks)))
        return np.asarray(self.blend(networks, self.ridge_estimates(inputs, covariates)).mean(0))

    def blend(self, networks: Floats, ridges: Floats) -> Floats:
        shares = np.array([ridge.share for ridge in self.ridges])
        return np.asarray(networks + shares * (ridges - networks))

    def forward(self, points: Points, covariates: Floats, members: Iterable[int]) -> Tensor:
        """(members, B, T) on the networks' scale, for one view of each plot."""
        known = points.xyz.new_tensor(np.nan_to_num(covariates))
        out: Tensor = self.networks(self.channels(points), known, members)
        return out

    def network_estimates(
        self, inputs: Inputs, covariates: Floats, members: Sequence[int]
    ) -> Floats:
        """(members, N, T) in the targets' units."""
        outputs = self._over_views(
            inputs, lambda view, rows: self.forward(view, covariates[rows], members)
        )
        return self.targets.decode(outputs)

    def ridge_estimates(self, inputs: Inputs, covariates: Floats) -> Floats:
        """(members, N, T)"""
        x = ridge_terms(inputs, covariates)
        return np.stack([ridge(x) for ridge in self.ridges], axis=-1)

    def embed(self, inputs: Inputs, covariates: Floats) -> Floats:
        return self._over_views(inputs, lambda view, _: self.networks.embed(self.channels(view)))

    def weights(self) -> Mapping[str, NDArray[Any]]:
        state = self.networks.state_dict(prefix="networks.")
        return {name: values.cpu().numpy() for name, values in state.items()}

    def _over_views(self, inputs: Inputs, compute: Callable[[Points, slice], Tensor]) -> Floats:
        """(..., N, K) the mean over each plot's views, in full precision."""
        device, parts = self.networks.device, []
        with evaluating(self.networks), in_full_precision(device):
            for rows in _batches(inputs):
                views = self.networks.views(points_of(inputs.clouds[rows]).to(device))
                parts.append(torch.stack([compute(view, rows) for view in views]).mean(0))
        return torch.cat(parts, dim=-2).cpu().double().numpy()


def ridge_terms(inputs: Inputs, covariates: Floats) -> Floats:
    return np.hstack([np.delete(inputs.descriptors, _DENSITY, axis=1), covariates])


def points_of(clouds: Sequence[Any]) -> Points:
    return Points.join([torch.from_numpy(cloud.load()) for cloud in clouds])


def _batches(inputs: Inputs) -> Iterator[slice]:
    voxels = prod(inputs.recipe.grid.shape)
    largest = max(cloud.points for cloud in inputs.clouds)
    size = max(1, min(_PLOTS_A_BATCH, _POINTS_A_BATCH // largest, _VOXELS_A_BATCH // voxels))
    return (slice(start, start + size) for start in range(0, len(inputs), size))
