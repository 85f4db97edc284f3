"""A set of field plots, whatever the model that will read them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lightning_bio.errors import BioError, listing, reworded
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import Table
from lightning_bio.plots.columns import PLOT_NAMES, STRATA, Columns
from lightning_bio.plots.covariates import Covariates
from lightning_bio.plots.inputs import Inputs

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class PlotSet:
    """Plots with their measurements, as `read_plots` gives them. It never changes.

    A row is one plot, or one scan of a plot that was visited on several dates.
    """

    table: Table  # every column, as text
    columns: Columns
    id_column: str
    group_column: str | None
    ids: NDArray[np.str_]  # (N,)
    targets: Floats  # (N, T) under `columns.targets`; NaN where unknown
    group_names: NDArray[np.str_]  # (N,) as the table gives them
    groups: NDArray[np.str_]  # (N,) as splits use them: see `with_split_groups`
    covariates: Covariates
    simulated: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)  # `units` and `normalise`, if given
    frame_ids: "pd.Series[Any] | None" = None  # a DataFrame's own ids, on its own index
    origin: Mapping[str, Any] | None = None  # the config section of the DataModule that read it
    notes: tuple[str, ...] = ()  # all that was left out or assumed
    read_inputs: Inputs | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"PlotSet({self.count}; target: {listing(self.columns.targets)})"

    @property
    def inputs(self) -> Inputs:
        """What a model reads, once its recipe has read the plots."""
        if self.read_inputs is None:
            raise BioError("no model has read these plots yet: serve them through a DataModule.")
        return self.read_inputs

    @property
    def strata(self) -> str | None:
        """The column by which scores are broken down."""
        return self.table.find(self.columns.strata, *STRATA)

    @property
    def count(self) -> str:
        """Such as `96 plots`, or `135 scans of 45 plots`."""
        return self.counted_as("")

    def counted_as(self, adjective: str) -> str:
        """The same with a word before `plots`."""
        column = self.table.find(*PLOT_NAMES)
        plots = len(self)
        if column and column == self.group_column:
            plots = len(set(self.group_names))
        counted = " ".join(
            filter(None, [f"{plots:,}", adjective, "plot" if plots == 1 else "plots"])
        )
        return counted if plots == len(self) else f"{len(self):,} scans of {counted}"

    def subset(self, keep: ArrayLike) -> Self:
        """The plots of a mask, or at these positions."""
        rows = np.arange(len(self))[np.asarray(keep) if np.size(keep) else slice(0)]
        return replace(
            self,
            table=self.table.select(rows),
            ids=self.ids[rows],
            targets=self.targets[rows],
            group_names=self.group_names[rows],
            groups=self.groups[rows],
            covariates={name: values[rows] for name, values in self.covariates.items()},
            frame_ids=None if self.frame_ids is None else self.frame_ids.iloc[rows],
            read_inputs=None if self.read_inputs is None else self.read_inputs.subset(rows),
        )

    def with_notes(self, *notes: str) -> Self:
        """Print the notes that are new, and keep them for the report."""
        new = [note for note in dict.fromkeys(map(reworded, notes)) if note not in self.notes]
        for note in new:
            log.warning(note)
        return replace(self, notes=(*self.notes, *new))

    def as_given(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A result indexed by positions, with a DataFrame's own ids and index so that it joins."""
        if self.frame_ids is None:
            return frame.reset_index(drop=True)
        ids = self.frame_ids.iloc[frame.index]
        return frame.assign(id=ids.array).set_axis(ids.index.set_names([None] * ids.index.nlevels))

    def check_trainable(self) -> None:
        if len(self) < 2:
            raise BioError(f"{self.table.path}: the split leaves {len(self)} plots to train on.")
        for name, values in zip(self.columns.targets, self.targets.T, strict=True):
            if len(distinct := np.unique(values[~np.isnan(values)])) < 2:
                held = f"{distinct[0]:g}" if len(distinct) else "missing"
                raise BioError(f"{name} is {held} in every training plot.")

    def place(self, position: int, column: str | None = None) -> str:
        """Where a plot's row or cell is, for a message."""
        return f"{self.table.place(position, column)} (plot {self.ids[position]})"
