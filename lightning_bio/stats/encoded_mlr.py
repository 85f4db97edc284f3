"""The Galician method: scale the metrics, pass them through an autoencoder, and regress."""

from dataclasses import dataclass
from typing import Literal, Self

from lightning_bio.geometry.cloud import Floats
from lightning_bio.stats.autoencoder import Autoencoder, Penalties
from lightning_bio.stats.linear import Linear
from lightning_bio.stats.m5 import m5_regression
from lightning_bio.stats.scaling import Scaler, Scaling, varying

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
class Encoder:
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
    encoder: Encoder | None
    regression: Linear

    @classmethod
    def fit(cls, x: Floats, y: Floats, how: Encoding | None, rough: bool = False) -> Self:
        encoder = Encoder.fit(x, how, rough) if how and varying(x).any() else None
        return cls(encoder, m5_regression(encoder(x) if encoder else x, y))

    def __call__(self, x: Floats) -> Floats:
        return self.regression(self.encoder(x) if self.encoder else x)
