"""How the plots were sampled, by the columns of their table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import Table
from lightning_bio.plots.columns import PLOT_NAMES, category
from lightning_bio.plots.outlines import coordinates
from lightning_bio.plots.plotset import PlotSet

STANDS = ("stand", "stand_id", "stand_no", "stand_number")


@dataclass(frozen=True)
class SamplingColumns:
    """The names that the user gave. Where one is None, its usual name is looked for."""

    cluster: str | None = None
    strata: str | None = None
    weights: str | None = None


@dataclass(frozen=True)
class Sampling:
    clusters: NDArray[np.str_]  # (N,) plots that were drawn together
    spots: NDArray[np.str_]  # plots on much the same ground: a cluster's, or one plot's visits
    strata: NDArray[np.str_] | None
    weights: Floats | None

    @classmethod
    def of(cls, plots: PlotSet, names: SamplingColumns) -> Self:
        table = plots.table

        def column(given: str | None, option: str, usual: str | None) -> str | None:
            return table.require(given, option) if given else table.find(usual)

        cluster = column(names.cluster, "--cluster", "cluster")
        weights = column(names.weights, "--weights", "sampling_weight")
        strata = column(names.strata, "--strata", weights and "stratum")
        if strata and not weights:
            raise BioError(
                f"{table.path}: --strata needs --weights, a column with each plot's stratum's area "
                "over its number of plots."
            )
        spots = labels_in(table, cluster) if cluster else _visits(plots)
        return cls(
            clusters=plots.group_names if plots.group_column and not cluster else spots,
            spots=spots,
            strata=labels_in(table, strata) if strata else None,
            weights=positive_numbers(table, weights, "--weights") if weights else None,
        )


def labels_in(table: Table, column: str) -> NDArray[np.str_]:
    """In one spelling. Every row must have one."""
    labels = np.array([category(cell) for cell in table.text(column)])
    _refuse(table, labels == "", f"{column} is missing")
    return labels


def positive_numbers(table: Table, name: str, option: str = "") -> Floats:
    values = table.numbers(table.require(name, option))[0]
    _refuse(table, ~(values > 0), f"{name} is not a positive number")
    return values


def _refuse(table: Table, wrong: NDArray[np.bool_], cause: str) -> None:
    if wrong.any():
        rows = listing(table.cells.index[wrong], 5)
        raise BioError(f"{table.path}: {cause} in row {rows}. Fill it in, or delete those rows.")


def _visits(plots: PlotSet) -> NDArray[np.str_]:
    """One label for the rows of one plot. Any other group, such as a stand, is more than a spot."""
    if plots.group_column and plots.group_column == plots.table.find(*PLOT_NAMES):
        return plots.group_names
    xy = coordinates(plots.table)
    alone = plots.ids if plots.group_column else plots.group_names
    return np.where(np.isnan(xy).any(axis=1), alone, [str(place) for place in xy.tolist()])
