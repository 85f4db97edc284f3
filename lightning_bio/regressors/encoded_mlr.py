"""The Galician method: scale the metrics, pass them through an autoencoder, and regress."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.autoencoder import Autoencoder, Penalties
from lightning_bio.regressors.linear import Linear
from lightning_bio.regressors.m5 import m5_regression
from lightning_bio.regressors.scaling import Scaler, Scaling, varying

Output = Literal["code", "reconstruction"]


@dataclass(frozen=True)
class Encoding:
    """How to build the autoencoder, and what to take from it."""

    scaling: Scaling
    output: Output
    hidden: int | None
    penalties: Penalties
    seed: int


@dataclass(frozen=True)
class MetricEncoder:
    scaling: Scaling
    columns: list[int]  # those that varied in training
    scaler: Scaler
    autoencoder: Autoencoder
    output: Output

    @classmethod
    def fit(cls, x: Floats, how: Encoding, rough: bool) -> Self:
        columns = varying(x).nonzero()[0].tolist()
        scaler = Scaler.named(how.scaling, x[:, columns])
        hidden = how.hidden or len(columns) + 1
        autoencoder = Autoencoder.fit(scaler(x[:, columns]), hidden, how.penalties, how.seed, rough)
        return cls(how.scaling, columns, scaler, autoencoder, how.output)

    def __call__(self, x: Floats) -> Floats:
        network = self.autoencoder
        transform = network.encode if self.output == "code" else network.reconstruct
        return transform(self.scaler(x[:, self.columns]))


@dataclass(frozen=True)
class EncodedMLR:
    encoder: MetricEncoder | None
    regression: Linear
    covariates: int = 0  # so many of the last columns

    @classmethod
    def fit(
        cls, x: Floats, y: Floats, how: Encoding | None, covariates: int = 0, rough: bool = False
    ) -> Self:
        metrics = x[:, : x.shape[1] - covariates]
        encoder = MetricEncoder.fit(metrics, how, rough) if how and varying(metrics).any() else None
        return cls(encoder, m5_regression(_terms(encoder, x, covariates), y), covariates)

    def __call__(self, x: Floats) -> Floats:
        return self.regression(self.embed(x))

    def embed(self, x: Floats) -> Floats:
        """The terms of the regression. Covariates pass the autoencoder by."""
        return _terms(self.encoder, x, self.covariates)


def _terms(encoder: MetricEncoder | None, x: Floats, covariates: int) -> Floats:
    return np.hstack([encoder(x), x[:, x.shape[1] - covariates :]]) if encoder else x
