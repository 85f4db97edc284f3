"""Each area's mean, by the method that its plots support."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.estimation.assisted import AreaMeans, Difference, Regression
from lightning_bio.estimation.design import (
    Design,
    Estimate,
    Indices,
    is_spread_by_area,
    numbered,
    sums_by,
)
from lightning_bio.estimation.nested import NestedErrors, Parts
from lightning_bio.geometry.cloud import Floats

Method = Literal["auto", "model-assisted", "model-based"]

ENOUGH_CLUSTERS = 15  # in an area, for its own plots to carry it
_FEWEST = 5  # stands with plots, or degrees of freedom, for any interval that was not asked for

MAP_ALONE = "prediction only"
_ASSUMES = {
    "model-assisted": "the plots are a probability sample of this area",
    "model-based": "the model errs here as it does in the stands with plots",
}
_WORST_CASE = "Few stands have several plots, so all of an error is taken to be the stand's."
_UNEVEN = "The plots are not spread over the stands by area."
_TOO_FEW = f"No interval: too few plots here, and under {_FEWEST} stands or spare plots in all."
_ONE_CLUSTER = "No interval: it takes two plots or clusters, here and in each stratum."
_BELOW_THE_PLOTS = "It is below every plot, so their correction fades with the vegetation."
_ONE_ROW = "No interval: the first phase has one row or cluster here."


@dataclass(frozen=True)
class Sample:
    """The field plots of one target."""

    measured: Floats  # (N,)
    x: Floats  # (N, K) a linear model's predictors; or (N, 1) out-of-fold predictions
    stands: Indices  # numbered as the areas' stands are, and onwards for any others
    inside: list[Indices]  # for each area, the plots in it
    is_linear: bool = False
    without_stand: Floats | None = None  # (N, 1) by models that saw nothing of the plot's stand
    weights: Floats | None = None
    strata: NDArray[Any] | None = None
    clusters: NDArray[Any] | None = None  # drawn together
    spots: NDArray[Any] | None = None  # so close that they tell no more of a stand than one plot

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        arrays = {n: v[keep] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        positions = np.cumsum(keep) - 1
        inside = [positions[rows[keep[rows]]] for rows in self.inside]
        return replace(self, inside=inside, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True)
class FirstPhase:
    """The sampling error of the areas' mean predictors."""

    covariances: Floats  # (areas, K, K)
    clusters: Floats  # (areas,)


def estimate_areas(
    parts: Parts, sample: Sample, method: Method = "auto", first_phase: FirstPhase | None = None
) -> pd.DataFrame:
    """A row for each area. `parts.x` holds the same predictors as `sample.x`."""
    design = Design.of(len(sample.measured), sample.weights, sample.clusters, sample.strata)
    basis = _basis(sample)
    parts, x = replace(parts, x=_with_ones(parts.x) @ basis), _with_ones(sample.x) @ basis
    assisted: Difference | Regression = Difference(design, sample.measured, x[:, -1])
    if sample.is_linear:
        assisted = Regression.fit(design, x, sample.measured)
    covariances: Floats = np.zeros((parts.area_count, *(len(basis) - 1,) * 2))
    clusters = np.full(parts.area_count, np.inf)
    if first_phase:
        covariances, clusters = first_phase.covariances, first_phase.clusters
    covariances = basis[1:].T @ covariances @ basis[1:]
    based, remark = None, ""
    if method != "model-assisted":
        based, remark = _model_based(parts, sample, basis, covariances)
    fewest = 1 if method == "model-assisted" else _FEWEST if based is None else ENOUGH_CLUSTERS
    lowest = _lowest_amount(sample)

    def row(number: int, area: AreaMeans) -> dict[str, Any]:
        plots = sample.inside[number]
        field = design.mean(sample.measured, plots) if len(plots) else Estimate(*[np.nan] * 3)
        is_enough = design.cluster_count(plots) >= fewest
        is_even = not is_enough or _is_even(parts, sample, design, number)
        notes = [] if is_even else [_UNEVEN]
        chosen, found = MAP_ALONE, Estimate(assisted.prediction(area), np.nan, np.nan)
        if is_enough and (method == "model-assisted" or (method == "auto" and is_even)):
            chosen, found = "model-assisted", assisted.estimate(area, plots)
        if np.isnan(found.margin) and based is not None:
            chosen, found = "model-based", Estimate(*based[number])
            notes.append(remark)
        if np.isnan(found.margin):
            cause = _TOO_FEW if chosen == MAP_ALONE and method != "model-assisted" else _ONE_CLUSTER
            notes.append(_ONE_ROW if area.clusters < 2 else cause)
            found = found._replace(variance=np.nan)
        if 0 <= (predicted := assisted.prediction(area)) < lowest:
            found = _faded(found, predicted, predicted / lowest)
            notes.append(_BELOW_THE_PLOTS)
        gain = field.variance / (found.variance or np.nan) if chosen == "model-assisted" else np.nan
        return {
            "plots": len(plots),
            "mean": found.mean,
            "se": np.sqrt(found.variance),
            "lower": found.mean - found.margin,
            "upper": found.mean + found.margin,
            "method": chosen,
            "field_mean": field.mean,
            "field_se": np.sqrt(field.variance) if is_even else np.nan,
            "equivalent_plots": np.round(len(plots) * gain),
            "map_mean": predicted,
            "assumes": _ASSUMES.get(chosen, ""),
            "note": " ".join(filter(None, notes)),
        }

    areas = map(AreaMeans, parts.means(parts.x), covariances, clusters)
    table = pd.DataFrame([row(number, area) for number, area in enumerate(areas)])
    if sample.measured.min() >= 0:
        table[["mean", "lower", "upper"]] = table[["mean", "lower", "upper"]].clip(lower=0)
    return table


def _lowest_amount(sample: Sample) -> float:
    """The least prediction for a plot with vegetation, if a model predicts an amount."""
    if sample.is_linear or sample.measured.min() < 0 or not (sample.x > 0).any():
        return -np.inf
    return float(sample.x[sample.x > 0].min())


def _faded(found: Estimate, predicted: float, share: float) -> Estimate:
    """What plots in a forest correct must not put biomass on a clear-cut."""
    mean = predicted + share * (found.mean - predicted)
    return Estimate(mean, share * found.variance, np.sqrt(share) * found.margin)


def _model_based(
    parts: Parts, sample: Sample, basis: Floats, covariances: Floats
) -> tuple[Floats | None, str]:
    """(areas, 3) as in an `Estimate`, if the plots allow it; and a remark on them."""
    stand_count = max(parts.stand.max(initial=0), sample.stands.max()) + 1
    spots = np.arange(len(sample.stands)) if sample.spots is None else numbered(sample.spots)
    spots = numbered(spots * stand_count + sample.stands)
    stands = sample.stands[np.unique(spots, return_index=True)[1]]
    if min(len(np.unique(stands)), len(stands) - basis.shape[1]) < _FEWEST:
        return None, ""
    predictors = sample.x
    if sample.without_stand is not None:
        # A flexible model has learnt some of a stand's error from its plots: take that back out.
        predictors = sample.without_stand
        sums = sums_by(sample.stands, _with_ones(sample.x - predictors), stand_count)
        learnt = sums[:, 1] / sums[:, 0].clip(1)
        parts = replace(parts, x=parts.x - np.outer(learnt[parts.stand], (0, 1)))
    rows = np.c_[_with_ones(predictors) @ basis, sample.measured]
    rows = sums_by(spots, rows) / np.bincount(spots)[:, None]
    kind = NestedErrors if sample.is_linear else NestedErrors.on_predictions
    model = kind(rows[:, :-1], rows[:, -1], stands, stand_count)
    if np.linalg.matrix_rank(model.x) < basis.shape[1]:
        return None, ""
    found = np.column_stack(model.eblup(parts) if sample.is_linear else model.averaged(parts))
    slopes = model.fit(0).slopes
    of_first_phase = slopes @ covariances @ slopes
    found[:, 1] += of_first_phase
    found[:, 2] = np.hypot(found[:, 2], 2 * np.sqrt(of_first_phase))
    return found, "" if model.tells_errors_apart else _WORST_CASE


def _is_even(parts: Parts, sample: Sample, design: Design, area: int) -> bool:
    """Without weights, plots in a few chosen stands must not pass for a sample of them all."""
    own, plots = parts.area == area, sample.inside[area]
    if sample.weights is not None or own.sum() < 2:
        return True
    one_a_cluster = plots[np.unique(design.clusters[plots], return_index=True)[1]]
    counts = np.bincount(sample.stands[one_a_cluster], minlength=parts.stand.max() + 1)
    return is_spread_by_area(counts[parts.stand[own]], parts.share[own])


def _with_ones(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])


def _basis(sample: Sample) -> Floats:
    """(1 + K, rank) leaves out any predictor that repeats the others, as a last category does."""
    x, kept = _with_ones(sample.x), list[int]()
    for column in range(x.shape[1]):
        if not sample.is_linear or np.linalg.matrix_rank(x[:, [*kept, column]]) > len(kept):
            kept.append(column)
    return np.eye(x.shape[1])[:, kept]
