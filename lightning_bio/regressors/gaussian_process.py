"""Gaussian process regression that sets its own hyperparameters."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from lightning_bio.geometry.cloud import Floats

_LENGTHS, _LINEAR_WEIGHTS = (1.0, 2.0, 4.0, 8.0), (0.0, 1.0)
_NOISES = np.logspace(-3, 1.5, 19)
_TUNING_ROWS, _MAX_CENTRES, _CHUNK = 400, 1500, 4096


@dataclass(frozen=True)
class GaussianProcess:
    """A Matern 3/2 kernel plus a linear one, on standardised columns times their relevance."""

    relevance: Floats
    length: float
    linear: float
    centres: Floats
    weights: Floats
    mean: float

    @classmethod
    def fit(cls, z: Floats, y: Floats, relevance: Floats) -> Self:
        """Exact up to 1,500 rows; beyond, all rows are fitted through that many of them."""
        order = np.random.default_rng(0).permutation(len(z))
        centred, tuning = y - y.mean(), order[:_TUNING_ROWS]
        candidates = [
            cls(relevance, length, linear, z[tuning], np.zeros(0), float(y.mean()))
            for length, linear in product(_LENGTHS, _LINEAR_WEIGHTS)
        ]
        evidence, noises = zip(
            *(best_noise(c.kernel(z[tuning]), centred[tuning]) for c in candidates), strict=True
        )
        best = int(np.argmax(evidence))
        process = replace(candidates[best], centres=z[order[:_MAX_CENTRES]])
        identity = np.eye(len(process.centres))
        root = cholesky(process.kernel(process.centres) + 1e-8 * identity, lower=True)
        basis = solve_triangular(root, process.kernel(z).T, lower=True, overwrite_b=True)
        solved = cho_solve(cho_factor(basis @ basis.T + noises[best] * identity), basis @ centred)
        return replace(process, weights=solve_triangular(root.T, solved))

    def kernel(self, z: Floats) -> Floats:
        """(rows, centres)"""
        rows, centres = (x * self.relevance / np.sqrt(z.shape[1]) for x in (z, self.centres))
        inner = rows @ centres.T
        squared = np.square(rows).sum(1)[:, None] + np.square(centres).sum(1) - 2 * inner
        distance = np.sqrt(3 * np.maximum(squared, 0)) / self.length
        kernel: Floats = (1 + distance) * np.exp(-distance) + self.linear * inner + 1
        return kernel

    def __call__(self, z: Floats) -> Floats:
        chunks = np.array_split(z, len(z) // _CHUNK + 1)
        return np.concatenate([self.kernel(chunk) @ self.weights for chunk in chunks]) + self.mean


def best_noise(kernel: Floats, y: Floats) -> tuple[float, float]:
    """The highest log marginal likelihood, with the signal's scale profiled out, and its noise."""
    values, vectors = np.linalg.eigh(kernel)
    spectrum = values + _NOISES[:, None]
    misfit = (np.square(vectors.T @ y) / spectrum).sum(axis=1) + 1e-300
    evidence = -len(y) * np.log(misfit) - np.log(spectrum).sum(axis=1)
    return float(evidence.max()), float(_NOISES[evidence.argmax()])
