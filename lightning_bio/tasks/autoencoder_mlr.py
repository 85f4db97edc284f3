"""The Galician method as a LightningModule."""

from functools import partial
from typing import Any, Literal, cast, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.model import Model
from lightning_bio.models.regressor import TableRegressor
from lightning_bio.regressors.autoencoder import Penalties
from lightning_bio.regressors.encoded_mlr import EncodedMLR, Encoding, Output
from lightning_bio.regressors.scaling import Scaling
from lightning_bio.tasks.tables import TableTask


class AutoencoderMLRTask(TableTask):
    """Multiple linear regression with M5 selection, on the metrics or an autoencoder's output.

    Args:
        autoencoder: Without it this is plain MLR, and the other arguments do nothing.
        scaling: Of the autoencoder's input. `normalise` is to [0, 1]; `best` picks one of the
            three by cross-validation within the training plots.
        output: What the regression gets: the hidden code, or the reconstructed metrics.
        hidden: Hidden units. By default one more than there are metrics.
        weight_decay: Penalty on the squared weights.
        noise: For a denoising autoencoder: noise added to its input in training, in standard
            deviations of each metric, such as 0.3.
        sparsity: For a sparse autoencoder: the weight of the penalty that keeps each unit's mean
            activation near 0.1, such as 0.1.
    """

    inner_folds = 3

    def __init__(
        self,
        autoencoder: bool = True,
        scaling: Scaling | Literal["best"] = "standardise",
        output: Output = "code",
        hidden: int | None = None,
        weight_decay: float = 0.01,
        noise: float = 0.0,
        sparsity: float = 0.0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        if min(weight_decay, noise, sparsity) < 0 or (hidden is not None and hidden < 1):
            raise BioError(
                "hidden must be positive; weight_decay, noise and sparsity not negative."
            )
        self.autoencoder, self.output, self.hidden = autoencoder, output, hidden
        self.scalings = get_args(Scaling) if scaling == "best" else (scaling,)
        self.penalties = Penalties(weight_decay, noise, sparsity)

    def solve(self, x: Floats, y: Floats, groups: NDArray[Any]) -> tuple[EncodedMLR, Floats]:
        seed = torch.initial_seed()
        ways = [Encoding(s, self.output, self.hidden, self.penalties, seed) for s in self.scalings]
        options = ways if self.autoencoder else [None]
        learn = partial(EncodedMLR.fit, covariates=self.covariate_columns)
        tried = [
            self.out_of_fold(partial(learn, how=how, rough=True), x, y, groups) for how in options
        ]
        best = int(np.argmin([np.nansum(np.square(predicted - y)) for predicted in tried]))
        return learn(x, y, options[best]), tried[best]

    def summary(self, device: torch.device) -> str:
        if not self.autoencoder:
            return "MLR"
        traits = [self.output, self.hparams["scaling"]]
        if self.penalties.noise:
            traits.append("denoising")
        if self.penalties.sparsity:
            traits.append("sparse")
        return f"AE+MLR ({', '.join(traits)})"

    def explanation(self) -> str:
        if not self.is_trained:
            return ""
        model = self.fitted_model
        fits = cast(list[EncodedMLR], cast(TableRegressor, model.regressor).predictors)
        return "\n\n".join(
            _equation(target, fitted, model)
            for target, fitted in zip(model.targets, fits, strict=True)
        )


def _equation(target: str, fitted: EncodedMLR, model: Model) -> str:
    """With the covariates in their own units."""
    encoder, names, source = fitted.encoder, list(model.recipe.names), ""
    if encoder:
        rebuilt = [f"reconstructed {names[column]}" for column in encoder.columns]
        units = [f"unit {n + 1}" for n in range(len(encoder.autoencoder.hidden_bias))]
        names = units if encoder.output == "code" else rebuilt
        source = f"\n\nThe terms come from the autoencoder (scaling: {encoder.scaling})."
    covariates, line = model.covariates, fitted.regression
    of_covariates = line.slopes[len(names) :] / covariates.deviations
    slopes = [*line.slopes[: len(names)], *of_covariates]
    terms = [
        f"\n  {'-' if slope < 0 else '+'} {abs(slope):.8g} * {name}"
        for name, slope in zip(names + covariates.columns, slopes, strict=True)
        if slope
    ]
    intercept = line.intercept - of_covariates @ covariates.means
    return f"{target} = {intercept:.8g}{''.join(terms)}{source}"
