"""What BioNet learns from its training plots in closed form, before the first step."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.geometry.canopy import Canopy
from lightning_bio.geometry.cloud import Floats
from lightning_bio.nn.points import Points
from lightning_bio.stats.linear import Linear, ridge

# Point density tells of the flight, not of the plants, so the regression does not see it.
_DENSITY = Canopy._fields.index("log_density")


@dataclass(frozen=True)
class Preparation:
    channel_means: Floats
    channel_deviations: Floats
    channel_peaks: Floats
    feature_space: str | None
    root: bool  # whether the target's square root is learnt, which evens out its errors
    target_mean: float
    target_deviation: float
    linears: list[Linear]  # for each member, from its own plots
    linear_variance: float
    linear_share: float

    @classmethod
    def on(cls, data: CloudDataModule, root: bool, members: int, linear_share: float) -> Self:
        train = data.split.train
        clouds = [data.clouds[plot] for plot in train]
        means = np.array([cloud.means for cloud in clouds])
        variance = np.square([cloud.deviations for cloud in clouds]).mean(0) + means.var(0)
        target = np.sqrt(data.plots.targets[train]) if root else data.plots.targets[train]
        x = np.delete(data.descriptors[train], _DENSITY, axis=1)
        left_out = data.member_folds(members)[train]
        fits = [
            ridge(x[left_out != member], target[left_out != member]) for member in range(members)
        ]
        return cls(
            means.mean(0),
            np.where(variance > 0, np.sqrt(variance), 1),
            np.median([cloud.peaks for cloud in clouds], axis=0),
            clouds[0].feature_space,
            root,
            float(target.mean()),
            float(target.std()),
            [linear for linear, _ in fits],
            float(np.mean([np.square(errors).mean() for _, errors in fits])),
            linear_share,
        )

    def standardised(self, points: Points) -> Points:
        mean = points.xyz.new_tensor(self.channel_means)[:, None]
        deviation = points.xyz.new_tensor(self.channel_deviations)[:, None]
        return replace(points, attributes=(points.attributes - mean) / deviation)

    def encode(self, target: Tensor) -> Tensor:
        """From the target's units to the network's scale."""
        return ((target.sqrt() if self.root else target) - self.target_mean) / self.target_deviation

    def decode(self, output: Tensor) -> Tensor:
        return self._unrooted(output.cpu().double() * self.target_deviation + self.target_mean)

    def linear_estimates(self, descriptors: Floats) -> Tensor:
        """(members, plots)"""
        x = np.delete(descriptors, _DENSITY, axis=1)
        estimates = torch.from_numpy(np.array([linear(x) for linear in self.linears]))
        # The square of a mean root falls short of the mean by the variance.
        return self._unrooted(estimates) + self.root * self.linear_variance

    def _unrooted(self, values: Tensor) -> Tensor:
        return values.clamp(min=0).square() if self.root else values
