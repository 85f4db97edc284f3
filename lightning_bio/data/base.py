"""What every dataset of plots shares: it reads a `PlotSet`, splits it and serves loaders."""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from torch.utils.data import DataLoader

from lightning_bio.data.batches import Shuffle, plot_loader
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.io.clouds import Units
from lightning_bio.io.files import short_hash
from lightning_bio.io.frames import Source
from lightning_bio.io.table import Table
from lightning_bio.models.model import Model
from lightning_bio.plots.columns import Columns, as_names
from lightning_bio.plots.groups import group_problems, with_split_groups
from lightning_bio.plots.partition import Splitting, given_parts, labelled_only, part_problems
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import as_table, plots_from
from lightning_bio.plots.splits import Indices, Split, member_folds

_ENOUGH_TO_VALIDATE = 400  # plots


@dataclass(kw_only=True, eq=False)
class PlotDataModule(SourceDataModule):
    """Plots with their measurements.

    Args:
        labels: A second table with the measurements, joined to the plots by id.
        target: The column to predict, or a list of several.
        covariates: Further columns for the model to read: numbers, or categories such as species.
        categorical: Covariates whose numbers are codes for categories.
        id: The column of unique ids. By default `id`, or else the file names.
        group: Plots that share this column's value are never split between training and
            scoring. By default a column named like `group`, `plot` or `plot_id`, and plots on
            the same ground.
        strata: The column to break the scores down by. By default `date` or `stratum`.
        val_fraction: Share of the training plots kept for choosing the checkpoint and
            calibrating the intervals, unless a `split` column names them.
        test_fraction: Share of the plots held out for scoring, unless a `split` column names them.
        split_seed: Seed of the split, apart from the model's so that runs share their plots.
        batch_size: Plots per step on each device.
        num_workers: Processes that assemble batches. Cached plots seldom need any.
        units: The unit of clouds that do not state their own in a CRS. By default metres, or
            what a trained model was given.
        normalise: Subtract the ground first, for clouds whose z is an elevation.
    """

    labels: Source | None = None
    target: str | list[str] = "biomass"
    covariates: str | list[str] | None = None
    categorical: str | list[str] | None = None
    id: str | None = None
    group: str | None = None
    strata: str | None = None
    val_fraction: float = 0.15
    test_fraction: float = 0.2
    split_seed: int = 0
    batch_size: int = 4
    num_workers: int = 0
    units: Units | None = None
    normalise: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.val_fraction < 1 and 0 <= self.test_fraction < 1):
            raise BioError(
                "--data.val_fraction and --data.test_fraction must be from 0 to under 1."
            )
        if self.batch_size < 1 or self.split_seed < 0:
            raise BioError(
                "--data.batch_size must be at least 1, and --data.split_seed at least 0."
            )
        if isinstance(self.path, PlotSet):
            self._take_columns(self.path.columns)
        if not as_names(self.target):
            raise BioError("--data.target must name at least one column.")
        self.plots: PlotSet
        self._given_split: Split | None = None
        self._members = 1

    def read_table(self, path: Path, labelled: bool) -> Table:
        """One row per plot. A dataset with a layout of its own overrides this."""
        return as_table(path)

    @abstractmethod
    def read_inputs(self, plots: PlotSet, input_spec: Any) -> PlotSet:
        """The plots with the inputs of a model that is to be trained on them."""

    def read(self, labelled: bool = True) -> PlotSet:
        """The plots, before any model has read them."""
        plots, problems = self._read(labelled)
        raise_problems(problems)
        return plots

    def load(self, input_spec: Any) -> PlotSet:
        self.plots = self._labelled(lambda plots: self.read_inputs(plots, input_spec))
        return self.plots

    def load_for(self, model: Model, labelled: bool = True) -> PlotSet:
        """Read and check the plots as a fitted model takes them."""
        self.plots = self._labelled(model.read) if labelled else model.read(self.read(False))
        return self.plots

    @property
    def split(self) -> Split:
        return self._given_split or self.split_around(None)

    def split_around(self, held_out: Indices | None) -> Split:
        """The split that holds out these plots, such as a fold's; with None, its own."""
        splitting = Splitting(self.val_fraction, self.test_fraction, self.split_seed)
        return splitting(self.plots, held_out)

    def serving(self, split: Split) -> Self:
        """A copy that serves this split of the loaded plots, and reads nothing anew."""
        data = copy(self)
        data._given_split = split
        return data

    def training_data(self) -> tuple[PlotSet, PlotSet]:
        split = self.split
        return self.plots.subset(split.train), self.plots.subset(split.val)

    def digest(self, *more: Indices) -> str:
        """Changes when any plot's id, points, label, group or part does."""
        plots, parts = self.plots, given_parts(self.plots)
        facts = (
            plots.ids.tolist(),
            plots.targets.ravel().tolist(),
            plots.group_names.tolist(),
            None if parts is None else parts.tolist(),
            plots.inputs.fingerprints.tolist(),
        )
        return short_hash((*facts, [indices.tolist() for indices in more]))

    def details_digest(self) -> str:
        plots, inputs = self.plots, self.plots.inputs
        columns = (*plots.covariates.values(), *inputs.measures.values(), plots.groups)
        strata = plots.strata and plots.table.text(plots.strata)
        contents = [cloud.contents for cloud in inputs.clouds]
        return short_hash(([_rounded(column) for column in columns], strata, contents))

    def describe(self) -> dict[str, Any]:
        """Once plots are loaded, with the settings that their recipe has settled on."""
        section = super().describe()
        if hasattr(self, "plots"):
            settled = vars(self.plots.inputs.recipe)
            names = ("units", "normalise", "min_height", "pulse_density")
            section["init_args"] |= {
                name: settled[name] for name in names if name in settled and hasattr(self, name)
            }
        return section

    @property
    def label(self) -> str:
        return super().label if isinstance(self.path, str | Path | None) else "DataFrame"

    def setup(self, stage: str) -> None:
        """A plain Trainer has the plots read anew, as its model takes them."""
        if self.trainer is None:
            raise BioError(
                "what is read of the plots depends on the model: pass this DataModule to a "
                "Trainer, or call `load(model.input_spec)`."
            )
        model: Any = self.trainer.lightning_module
        self._members = getattr(model, "members", 1)
        if self._given_split is None and stage == "fit":
            self.load(model.input_spec)
        elif self._given_split is None:
            self.load_for(model.fitted_model, labelled=stage != "predict")

    def train_dataloader(self) -> DataLoader[int]:
        rows = self.split.train
        return self._loader(rows, Shuffle(len(rows), self.batch_size, self.trainer))

    def val_dataloader(self) -> DataLoader[int]:
        split = self.split
        if len(split.val) or not (self.trainer and self.trainer.state.fn == "fit"):
            return self._loader(split.val)
        # An ensemble validates on its training plots, each by the member that leaves it out.
        folds = member_folds(self.plots.groups[split.train], self._members)
        rows = split.train[np.argsort(folds, kind="stable")[np.sum(folds < 0) :]]
        return self._loader(rows[:: len(rows) // _ENOUGH_TO_VALIDATE + 1])

    def test_dataloader(self) -> DataLoader[int]:
        return self._loader(self.split.test)

    def predict_dataloader(self) -> DataLoader[int]:
        return self._loader(np.arange(len(self.plots)))

    def _loader(self, rows: Indices, sampler: Shuffle | None = None) -> DataLoader[int]:
        return plot_loader(
            self.plots.subset(rows), self.batch_size, sampler=sampler, num_workers=self.num_workers
        )

    def _take_columns(self, columns: Columns) -> None:
        """Of plots that have been read already, which no argument can change any more."""
        for name, value in (columns.arguments | {"labels": None}).items():
            given = getattr(self, name)
            is_set = given is not None and given is not getattr(type(self), name)
            if is_set and (name == "labels" or as_names(given) != as_names(value)):
                raise BioError(f"the plots have been read already: give `{name}` to `read_plots`.")
            setattr(self, name, value)

    def _read(self, labelled: bool) -> tuple[PlotSet, list[str]]:
        given = {"units": self.units, "normalise": self.normalise}
        reading = {name: value for name, value in given.items() if value is not None}
        if isinstance(self.path, PlotSet):
            return replace(self.path, reading=reading | dict(self.path.reading)), []
        if isinstance(self.path, pd.DataFrame):
            source: pd.DataFrame | Table = self.path
        else:
            source = self.read_table(self.source(), labelled)
        covariates = (as_names(self.covariates), as_names(self.categorical))
        columns = Columns(as_names(self.target), self.id, self.group, self.strata, *covariates)
        plots, problems = plots_from(source, columns, self.labels, labelled)
        return replace(plots, reading=reading), problems

    def _labelled(self, read_inputs: Any) -> PlotSet:
        """The plots that have a measurement and an input, in their groups."""
        plots, problems = self._read(labelled=True)
        try:
            plots = labelled_only(plots)
            problems += group_problems(plots) + part_problems(plots)
            plots = read_inputs(plots)
        except BioError as error:
            problems += error.args
        raise_problems(problems)
        if (blank := plots.inputs.blank).any():
            note = f"Left out, as all metrics are missing: {listing(plots.ids[blank])}."
            plots = plots.subset(~blank).with_notes(note)
        if plots.simulated:
            plots = plots.with_notes("These data are simulated.")
        self.plots = with_split_groups(plots)
        return replace(self.plots, origin=self.describe())


def _rounded(column: np.typing.NDArray[Any]) -> list[Any]:
    """Another machine may differ in the last digits."""
    return list((column.astype(np.float32) if column.dtype.kind == "f" else column).tolist())
