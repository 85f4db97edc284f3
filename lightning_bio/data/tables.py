"""One row of LiDAR metrics per plot."""

from dataclasses import dataclass
from typing import Any

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.inputs.features import check_matched, named_features, steady_features
from lightning_bio.inputs.metrics import MetricRecipe
from lightning_bio.models.model import Model
from lightning_bio.plots.columns import as_names
from lightning_bio.plots.plotset import PlotSet


@dataclass(kw_only=True, eq=False)
class TableDataModule(PlotDataModule):
    """A table of metrics (CSV or Excel), or clouds from which those of `bio metrics` are computed.

    Args:
        features: The predictors, as names or globs; `*` is every column but id, target and group.
            By default the columns with the names of FUSION's or lidR's metrics, less those that
            change with the pulse density.
        min_height: For clouds: statistics are of the points above this height. Null keeps all.
        pulse_density: For clouds: thin them first to this many pulses per square metre.
    """

    features: list[str] | None = None
    min_height: float | None = 2.0
    pulse_density: float | None = None
    val_fraction: float = 0.0
    batch_size: int = 65536

    how_to_get = (
        "no data given: set --data.path to a table with a row of LiDAR metrics per plot, or to a "
        "manifest of clouds, and --data.target to the measured column."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.features = None if self.features is None else list(as_names(self.features))

    def choose_features(self, plots: PlotSet) -> tuple[list[str], list[str]]:
        """The predictors, and notes on the columns that were passed over."""
        if self.features is None:
            return steady_features(plots)
        return named_features(plots, self.features)

    def read_inputs(self, plots: PlotSet, input_spec: Any) -> PlotSet:
        if input_spec is not None:
            raise BioError(f"{type(self).__name__} serves metrics, but this model needs clouds.")
        recipe = MetricRecipe(min_height=self.min_height, pulse_density=self.pulse_density)
        return recipe.read_for_training(plots, self.choose_features, self.features)

    def load_for(self, model: Model, labelled: bool = True) -> PlotSet:
        if self.features:
            check_matched(model.recipe.names, self.features)
        return super().load_for(model, labelled)
