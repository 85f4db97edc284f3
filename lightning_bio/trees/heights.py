"""Heights for the stems that were not measured."""

import logging

import numpy as np
import pandas as pd

from lightning_bio.geometry.cloud import Floats
from lightning_bio.trees.stems import Stems

log = logging.getLogger(__name__)

FEWEST_HEIGHTS = 10
_POWER = -0.3  # of Korf's curve, which rises ever more slowly
_SHRINKAGE = 2  # a plot or species with this many heights moves halfway to its own level
_ROUNDS = 20


def filled_heights(stems: Stems) -> Floats:
    """ln H = a + b D^-0.3, with a level for each plot and species. Too few heights fill none."""
    is_measured = np.isfinite(stems.height)
    if is_measured.all() or is_measured.sum() < FEWEST_HEIGHTS:
        return stems.height
    logs = np.log(stems.height[is_measured])
    terms = np.column_stack([np.ones(len(is_measured)), stems.diameter**_POWER])
    groupings = [pd.factorize(names)[0] for names in (stems.plot, stems.species)]
    levels = np.zeros((len(groupings), len(is_measured)))
    for _ in range(_ROUNDS):
        curve = _falling_line(terms, is_measured, logs - levels.sum(axis=0)[is_measured])
        for level, groups in zip(levels, groupings, strict=True):
            residuals = logs - (curve + levels.sum(axis=0) - level)[is_measured]
            sums = np.bincount(groups[is_measured], residuals, len(groups))
            counts = np.bincount(groups[is_measured], minlength=len(groups))
            level[:] = (sums / (counts + _SHRINKAGE))[groups]
    fitted, measured = np.exp(curve + levels.sum(axis=0)), stems.height[is_measured]
    fitted *= measured.sum() / fitted[is_measured].sum()  # a mean of logarithms runs low
    log.info(
        "Modelled %d heights from %d measured ones, which the curves fit within %.1f m (RMSE).",
        *((~is_measured).sum(), len(measured), np.std(fitted[is_measured] - measured)),
    )
    return np.where(is_measured, stems.height, fitted)


def _falling_line(terms: Floats, is_measured: np.typing.NDArray[np.bool_], logs: Floats) -> Floats:
    """By least squares; or level, where noise would make thicker stems shorter."""
    coefficients = np.linalg.lstsq(terms[is_measured], logs)[0]
    return terms @ coefficients if coefficients[1] < 0 else np.full(len(terms), logs.mean())
