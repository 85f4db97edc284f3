"""Regression on three columns at a time, averaged over the sets that fit well."""

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.linear import Linear

_SIZE = 3
_BEAM = (200, 40)  # the best single columns and pairs that are extended
_TEMPERATURE = 2  # so many sets are tried that the best ones fit partly by luck


def average_subsets(z: Floats, y: Floats, always: np.typing.NDArray[np.bool_]) -> Linear:
    """Foresters' models have two or three metrics. This spares them choosing which.

    The columns marked `always`, such as covariates, are in every set besides.
    """
    mean, slopes = z.mean(axis=0), np.zeros(z.shape[1])
    fixed, others = (z - mean)[:, always], np.column_stack([(z - mean)[:, ~always], y - y.mean()])
    explained = np.linalg.solve(fixed.T @ fixed + np.eye(fixed.shape[1]), fixed.T @ others)
    residuals = others - fixed @ explained
    slopes[~always] = _averaged_slopes(residuals[:, :-1], residuals[:, -1])
    slopes[always] = explained @ np.append(-slopes[~always], 1)
    return Linear(slopes, float(y.mean() - mean @ slopes), mean)


def _averaged_slopes(z: Floats, centred: Floats) -> Floats:
    columns = z.shape[1]
    gram, moments = z.T @ z + np.eye(columns), z.T @ centred

    def fit(sets: np.typing.NDArray[np.intp]) -> tuple[Floats, Floats]:
        blocks = gram[sets[:, :, None], sets[:, None, :]]
        slopes = np.linalg.solve(blocks, moments[sets][..., None])[..., 0]
        return slopes, np.maximum(centred @ centred - (slopes * moments[sets]).sum(axis=1), 1e-300)

    sets = np.arange(columns)[:, None]
    for width in _BEAM[: min(_SIZE, columns) - 1]:
        best = sets[np.argsort(fit(sets)[1])[:width]]
        grown = np.sort(np.c_[best.repeat(columns, 0), np.tile(np.arange(columns), len(best))])
        grown = grown[(np.diff(grown) > 0).all(axis=1)]
        sets = grown[np.unique(grown @ columns ** np.arange(grown.shape[1]), return_index=True)[1]]
    slopes, errors = fit(sets)
    likelihood = (errors.min() / errors) ** (len(z) / 2 / _TEMPERATURE)
    weighted = slopes * (likelihood / likelihood.sum())[:, None]
    return np.bincount(sets.ravel(), weighted.ravel(), columns).astype(float)
