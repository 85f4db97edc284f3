"""The scores that every model reports, in the target's units."""

from math import nan

import numpy as np
from numpy.typing import ArrayLike

SCORES = ("mae", "mare", "rmse", "r", "r2", "bias")


def score(predicted: ArrayLike, measured: ArrayLike) -> dict[str, float]:
    """Over the plots with a measurement; NaN where a score is undefined.

    MARE covers the `n_mare` plots with a positive target.
    """
    truth = np.asarray(measured, float)
    guess, truth = np.asarray(predicted, float)[~np.isnan(truth)], truth[~np.isnan(truth)]
    errors, positive = guess - truth, truth > 0
    scores = dict.fromkeys(SCORES, nan)
    if len(truth):
        scores["mae"] = float(np.abs(errors).mean())
        scores["rmse"] = float(np.sqrt(np.square(errors).mean()))
        scores["bias"] = float(errors.mean())
    if positive.any():
        scores["mare"] = float(np.abs(errors[positive] / truth[positive]).mean())
    if len(np.unique(truth)) > 1:
        scores["r2"] = float(1 - np.square(errors).mean() / truth.var())
        if guess.std() > 1e-7 * truth.std():
            scores["r"] = float(np.corrcoef(guess, truth)[0, 1])
    return {"n": len(truth), **scores, "n_mare": int(positive.sum())}
