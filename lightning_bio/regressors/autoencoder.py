"""The Galician paper's autoencoder: Weka's, with tied weights, sigmoid units and linear output.

Weka's objective is (SSE / 2 + decay * sum(W^2)) / n. The same minimum is reached here in far
fewer steps, by three changes of variable that leave the objective as it is: the inputs are
centred and turned to their principal axes, the output bias is solved for exactly, and each
weight is scaled by its curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.lbfgs import minimise

Array = NDArray[Any]

_STEPS, _ROUGH_STEPS, _TOLERANCE = 2000, 80, 0.002
_WORK = 10**11  # multiplications per product, over all steps
_NOISY_ROWS = 1000
_SPARSE_ACTIVATION = 0.1


@dataclass(frozen=True)
class Penalties:
    decay: float = 0.01
    noise: float = 0.0  # of the inputs in training, in each column's standard deviations
    sparsity: float = 0.0  # weight of each unit's divergence from a mean activation of 0.1


@dataclass(frozen=True)
class Autoencoder:
    weights: Floats  # (inputs, hidden)
    hidden_bias: Floats
    output_bias: Floats

    def encode(self, x: Floats) -> Floats:
        code: Floats = expit(x @ self.weights + self.hidden_bias)
        return code

    def reconstruct(self, x: Floats) -> Floats:
        return self.encode(x) @ self.weights.T + self.output_bias

    @classmethod
    def fit(
        cls, x: Floats, hidden: int, penalties: Penalties, seed: int, rough: bool = False
    ) -> Self:
        """A `rough` fit stops early. It serves for estimating errors, where many are needed."""
        rng, mean = np.random.default_rng(seed), x.mean(axis=0)
        clean = noisy = x - mean
        if penalties.noise:  # fixed copies keep the objective deterministic, as L-BFGS needs
            clean = np.tile(clean, (-(-_NOISY_ROWS // len(x)), 1))
            noisy = clean + penalties.noise * x.std(axis=0) * rng.normal(size=clean.shape)
        variances, axes = np.linalg.eigh(noisy.T @ noisy / len(noisy))
        spanned = variances > 1e-12 * variances.max()
        variances, axes = variances[spanned], axes[:, spanned]
        scale = np.append((1 + variances / 4) ** -0.5, 5).astype(np.float32)[:, None]
        inputs, targets = ((rows @ axes).astype(np.float32) for rows in (noisy, clean))
        loss = objective(inputs, targets, len(x), penalties)

        def scaled_loss(flat: Array) -> tuple[float, Array]:
            value, gradient = loss(flat.reshape(-1, hidden) * scale)
            gradient *= scale
            return value, gradient.ravel()

        start = rng.normal(0, 0.1, (len(scale), hidden))
        start[:-1] *= 2 / np.sqrt(len(variances))
        start[-1] += bool(penalties.sparsity) * logit(_SPARSE_ACTIVATION) / scale[-1]
        # Thousands of plots make each step dear, so they get fewer.
        steps = (
            _ROUGH_STEPS if rough else min(_STEPS, _WORK // (inputs.size * hidden) + _ROUGH_STEPS)
        )
        flat = minimise(scaled_loss, start.ravel().astype(np.float32), steps, _TOLERANCE)
        found = (flat.reshape(-1, hidden) * scale).astype(float)
        weights, bias = axes @ found[:-1], found[-1]
        output_bias = mean - expit(noisy @ weights + bias).mean(axis=0) @ weights.T
        return cls(weights, bias - mean @ weights, output_bias)


def objective(
    inputs: Array, targets: Array, plots: int, penalties: Penalties
) -> Callable[[Array], tuple[float, Array]]:
    """Rows x the loss and its gradient, from the weights stacked on the hidden bias.

    `targets` are centred, so the best output bias is the one that centres the output.
    """
    rows = len(inputs)
    halved = np.column_stack([inputs, np.ones(rows, inputs.dtype)]) / 2
    average = np.full(rows, 1 / rows, inputs.dtype)
    decay, sparsity = penalties.decay * rows / plots, penalties.sparsity

    def loss(parameters: Array) -> tuple[float, Array]:
        weights = parameters[:-1]
        swing = np.tanh(halved @ parameters)  # 2 sigmoid - 1, which NumPy vectorises
        mean_swing = average @ swing
        code, half = swing - mean_swing, weights * 0.5
        errors = code @ half.T
        errors -= targets
        value = float(np.vdot(errors, errors)) / 2 + decay * float(np.vdot(weights, weights))
        by_code = errors @ half
        if sparsity:
            wanted, active = _SPARSE_ACTIVATION, ((mean_swing + 1) / 2).clip(1e-6, 1 - 1e-6)
            divergence = wanted * np.log(wanted / active)
            divergence += (1 - wanted) * np.log((1 - wanted) / (1 - active))
            value += sparsity * rows * divergence.sum()
            by_code += sparsity / 2 * (active - wanted) / (active * (1 - active))
        swing *= swing
        by_code *= np.subtract(1, swing, out=swing)
        gradient = halved.T @ by_code
        gradient[:-1] += 0.5 * (errors.T @ code) + 4 * decay * half
        return float(value), gradient

    return loss
