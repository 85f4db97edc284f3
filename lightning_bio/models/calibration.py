"""All that turns a regressor's output into a prediction that can be handed on."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.evaluation.domain import Domain
from lightning_bio.evaluation.intervals import Interval
from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.baseline import Baseline
from lightning_bio.models.limits import Limits
from lightning_bio.plots.inputs import Inputs
from lightning_bio.plots.plotset import PlotSet


@dataclass(frozen=True)
class Estimates:
    prediction: Floats  # (N, T); NaN for a plot with no data
    lower: Floats  # of the 90% interval
    upper: Floats
    outside_training: NDArray[np.bool_]  # (N,)


@dataclass(frozen=True)
class Variable:
    """One target."""

    name: str
    limits: Limits
    baseline: Baseline
    interval: Interval = field(default_factory=Interval)


@dataclass(frozen=True)
class Calibration:
    variables: list[Variable]
    domain: Domain  # of the descriptors and the covariates

    @classmethod
    def fit(cls, train: PlotSet, val: PlotSet, covariates: Floats) -> Self:
        """Without intervals yet. The baseline needs no validation, so it learns from both sets."""
        inputs, variables = Inputs.join([train.inputs, val.inputs]), []
        for name, y in zip(
            train.columns.targets, np.vstack([train.targets, val.targets]).T, strict=True
        ):
            rows = np.flatnonzero(~np.isnan(y))
            known = inputs.subset(rows), y[rows]
            variables.append(Variable(name, Limits.fit(*known), Baseline.fit(*known)))
        return cls(variables, Domain.of(_character(train.inputs, covariates)))

    def bounds(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """(N, T) the lowest and the highest predictions that are physical."""
        low, high = np.stack([v.limits.around(inputs) for v in self.variables], axis=-1)
        return low, high

    def with_intervals(self, predicted: Floats, measured: Floats, groups: NDArray[np.str_]) -> Self:
        """From (N, T) predictions for plots that the regressor did not learn from."""
        variables = []
        for variable, guess, truth in zip(self.variables, predicted.T, measured.T, strict=True):
            if (known := ~np.isnan(guess + truth)).any():
                errors = (guess[known], truth[known], groups[known], variable.limits.is_amount)
                variable = replace(variable, interval=Interval.calibrate(*errors))
            variables.append(variable)
        return replace(self, variables=variables)

    def __call__(
        self, output: Floats, spread: Floats, inputs: Inputs, covariates: Floats
    ) -> Estimates:
        """From the regressor's (N, T) output, and how far to widen each interval."""
        predicted = np.where(inputs.blank[:, None], np.nan, output.clip(*self.bounds(inputs)))
        intervals = [
            v.interval.around(p, s)
            for v, p, s in zip(self.variables, predicted.T, spread.T, strict=True)
        ]
        lower, upper = np.stack(intervals, axis=-1)
        outside = self.domain.excludes(_character(inputs, covariates))
        outside |= inputs.blank | np.isnan(covariates).any(axis=1)
        return Estimates(predicted, lower, upper, outside)

    def baselines(self, inputs: Inputs) -> Floats:
        """(N, T)"""
        return np.column_stack(
            [v.baseline(inputs).clip(0 if v.limits.is_amount else -np.inf) for v in self.variables]
        )


def _character(inputs: Inputs, covariates: Floats) -> Floats:
    return np.hstack([inputs.recipe.characteristic(inputs.descriptors), covariates])
