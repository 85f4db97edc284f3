"""The fitted model, through which every command and every call in Python predicts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.inputs.recipe import Recipe
from lightning_bio.io.frames import Source
from lightning_bio.io.table import spelling
from lightning_bio.models.calibration import Calibration, Estimates
from lightning_bio.models.regressor import Regressor, TableRegressor
from lightning_bio.models.seen import Seen
from lightning_bio.models.storage import Record
from lightning_bio.plots.columns import Columns
from lightning_bio.plots.covariates import CovariateEncoding, Covariates
from lightning_bio.plots.inputs import Inputs
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import plots_from


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A recipe for its inputs, a regressor and its calibration. `fit` and `load` give one."""

    recipe: Recipe
    covariates: CovariateEncoding
    regressor: Regressor
    calibration: Calibration
    seen: Seen
    footprint: list[float] | None  # the usual training plot as a rectangle, in metres
    simulated: bool  # whether it learnt from simulated plots
    config: dict[str, Any]  # its `model` and `data` sections

    def __repr__(self) -> str:
        kind = self.config["model"]["class_path"].rpartition(".")[2]
        return f"Model({kind}; target: {listing(self.targets)}; {len(self.seen.train)} in training)"

    @property
    def targets(self) -> list[str]:
        return [variable.name for variable in self.calibration.variables]

    def predict(self, plots: PlotSet | Source) -> pd.DataFrame:
        """`id`, `prediction`, the 90% interval's `lower` and `upper`, and `outside_training`.

        There is a row for each plot, on a DataFrame's own index. With several targets there is
        one for each plot and target, which the column `variable` names.
        """
        plots = self.read(plots)
        return plots.as_given(self.tabulate(plots).drop(columns=["target", "baseline"]))

    def embed(self, plots: PlotSet | Source) -> pd.DataFrame:
        """`id`, and what the model has made of each plot: an encoder's output, or the metrics."""
        plots = self.read(plots)
        vectors = self.regressor.embed(plots.inputs, self.covariates(plots.covariates, len(plots)))
        frame = pd.DataFrame(vectors).add_prefix("embedding_")
        frame.insert(0, "id", plots.ids)
        return plots.as_given(frame)

    def attribute(self, plots: PlotSet | Source, out: str | Path) -> pd.DataFrame:
        """Write each plot's cloud into the folder `out`, with each point's share of its prediction.

        The share is the LAZ field `attribution`. Gives each plot's `id` and `path`.
        """
        from lightning_bio.models.attribution import write_attributions

        plots = self.read(plots)
        return plots.as_given(write_attributions(self, plots, Path(out)))

    def save(self, path: str | Path) -> Path:
        """Write one file, which `load` and `--ckpt_path` open. It holds arrays and text only."""
        return Record.of(self, self.regressor.weights()).write(Path(path).expanduser())

    def digest(self) -> str:
        """Changes with all that a prediction depends on."""
        return Record.of(self, self.regressor.weights()).digest()

    def read(self, plots: PlotSet | Source) -> PlotSet:
        """The plots with this model's inputs and covariates. It refuses what it would misread."""
        if not isinstance(plots, PlotSet):
            id_column = self.config["data"]["init_args"].get("id")
            columns = Columns(tuple(self.targets), id_column)
            plots, problems = plots_from(plots, columns, labels=None, labelled=False)
            raise_problems(problems)
        if not self.covariates.matches(plots.covariates):
            plots = replace(plots, covariates=self.covariates.read(plots.table))
        if unknown := self.covariates.unknown(plots.covariates):
            plots = plots.with_notes(
                f"No training plot had {listing(unknown)}. Such plots are marked outside_training, "
                "and predicted as if their category were missing."
            )
        return self.recipe.read(plots)

    def with_own_targets(self, plots: PlotSet) -> PlotSet:
        """For scoring. A table may have other names for the targets, but not the model's too."""
        given, ours = plots.columns.targets, [spelling(name) for name in self.targets]
        theirs = [spelling(name) for name in given]
        if sorted(theirs) == sorted(ours):
            plots = replace(plots, targets=plots.targets[:, [*map(theirs.index, ours)]])
        elif len(theirs) != len(ours) or any(
            own != other and plots.table.find(own) for own, other in zip(ours, theirs, strict=True)
        ):
            raise BioError(f"the model predicts {listing(self.targets)}, not {listing(given)}.")
        if len(given) == 1:
            return plots
        return replace(plots, columns=replace(plots.columns, targets=tuple(self.targets)))

    def estimate(self, inputs: Inputs, covariates: Covariates) -> Estimates:
        """The one path from inputs to predictions, for plots and for the cells of a map."""
        encoded = self.covariates(covariates, len(inputs))
        output = self.regressor(inputs, encoded) if len(inputs) else self._no_rows
        if np.isnan(output[~inputs.blank]).any():
            raise BioError(
                "the model gives a prediction that is no number: check the input's units."
            )
        spread = np.ones_like(output)
        if len(inputs) and isinstance(self.regressor, TableRegressor):
            spread = self.regressor.spread(inputs, encoded)
        return self.calibration(output, spread, inputs, encoded)

    def tabulate(self, plots: PlotSet) -> pd.DataFrame:
        """The estimates beside the measurements and the baseline, indexed by the plots' positions.

        The plots must have been `read`.
        """
        estimates, count = self.estimate(plots.inputs, plots.covariates), len(self.targets)
        rows = np.repeat(np.arange(len(plots)), count)
        measured = plots.targets if plots.targets.shape[1] == count else np.full(len(rows), np.nan)
        columns = {
            "id": plots.ids[rows],
            "variable": np.tile(self.targets, len(plots)),
            "prediction": estimates.prediction.ravel(),
            "target": measured.ravel(),
            "lower": estimates.lower.ravel(),
            "upper": estimates.upper.ravel(),
            "outside_training": estimates.outside_training[rows],
            "baseline": self.calibration.baselines(plots.inputs).ravel(),
        }
        frame = pd.DataFrame(columns, index=rows)
        return frame if count > 1 else frame.drop(columns="variable")

    @property
    def _no_rows(self) -> Floats:
        return np.empty((0, len(self.targets)))
