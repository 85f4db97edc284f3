"""A table as a population: a row for each cell or other unit, or for each point of a sample."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing
from lightning_bio.estimation.design import Design, Indices, sums_by
from lightning_bio.estimation.inventory import FirstPhase
from lightning_bio.estimation.population import (
    HECTARE,
    Area,
    Pieces,
    Places,
    Population,
    list_areas,
)
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import Table
from lightning_bio.lidar.metric_names import AREA
from lightning_bio.plots.columns import category
from lightning_bio.plots.outlines import coordinates
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.sampling import STANDS, labels_in, positive_numbers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TwoPhase:
    """The columns that describe a first-phase sample."""

    cluster: str | None = None
    boundary_weights: str | None = None


@dataclass(frozen=True)
class TabledStands:
    population: Population
    column: str | None  # that names each row's stand
    stands: "pd.Index[str]"  # those names, in one spelling
    row_stands: Indices
    xy: Floats  # (rows, 2), or NaN

    @classmethod
    def read(
        cls,
        table: Table,
        x: Floats,
        flagged: NDArray[np.bool_],
        by: str | None,
        two_phase: TwoPhase | None,
    ) -> Self:
        """(rows, K) x has NaN where a row is not mapped."""
        by = by and table.require(by, "--by")
        column = table.find(*STANDS) or by
        stand, names = pd.factorize(labels_in(table, column) if column else np.full(len(x), ""))
        first = np.unique(stand, return_index=True)[1]
        ids = table.select(first).text(column) if column else None
        areas = list_areas(ids, _groups(table, by, stand, first) if by and by != column else None)
        sizes = _square_metres(table)
        whole = weights = np.ones(len(x)) if sizes is None else sizes
        if two_phase and two_phase.boundary_weights:
            whole = weights * positive_numbers(
                table, two_phase.boundary_weights, "--boundary_weights"
            )
        is_mapped = np.isfinite(x).all(axis=1)
        mapped = whole * is_mapped
        columns = [whole, mapped, mapped * flagged, is_mapped, mapped[:, None] * np.nan_to_num(x)]
        sums = sums_by(stand, np.column_stack(columns))
        whole, mapped, outside, rows = sums[:, :4].T
        means = sums[:, 4:] / np.where(mapped > 0, mapped, np.nan)[:, None]
        first_phase = None
        if two_phase:
            rows = np.full(len(names), np.inf)  # a sample's stands are far larger than it
            cluster = table.find(two_phase.cluster, "cluster")
            design = Design.of(len(x), weights, cluster and labels_in(table, cluster))
            first_phase = _first_phase(design, x, np.where(is_mapped, stand, -1), areas)
        pieces = Pieces(np.arange(len(names)), whole, mapped, outside, rows, means)
        members = [area.stands for area in areas]
        population = Population(areas, pieces, members, sizes is not None, first_phase)
        return cls(population, column, pd.Index(names), stand, coordinates(table))

    def place(self, plots: PlotSet) -> Places:
        """By the column that names their stands, or else by the nearest row.

        With neither, they lie somewhere in the whole.
        """
        areas, everywhere = self.population.areas, np.arange(len(plots))
        stands = self._nearest(coordinates(plots.table))
        if self.column and (column := plots.table.find(self.column, *STANDS)):
            named = self.stands.get_indexer(pd.Index(map(category, plots.table.text(column))))
            stands = named if stands is None else np.where(stands < 0, -1, named)
        if stands is None and self.column is None:
            return Places(np.zeros(len(plots), np.intp), [everywhere])
        if stands is None:
            log.warning(
                "%s has no column %s, so no plot counts in a stand.", plots.table.path, self.column
            )
            return Places(
                np.full(len(plots), -1), [*[everywhere[:0]] * (len(areas) - 1), everywhere]
            )
        if (stands < 0).any():
            log.warning(
                "By their stand or their `x` and `y`, these plots lie elsewhere than the table's "
                "rows, so they count in no area: %s.",
                listing(plots.ids[stands < 0], 5),
            )
        return Places(stands, [np.flatnonzero(np.isin(stands, area.stands)) for area in areas])

    def _nearest(self, xy: Floats) -> Indices | None:
        """The stand of each place's nearest row, or -1 if that is far. None without coordinates."""
        if np.isnan(xy).any() or np.isnan(self.xy).any() or len(self.xy) < 2:
            return None
        from scipy.spatial import KDTree

        tree = KDTree(self.xy)
        spacing = np.median(tree.query(self.xy[:: len(self.xy) // 1000 + 1], k=2)[0][:, 1])
        distances, rows = tree.query(xy)
        return np.where(distances <= spacing, self.row_stands[rows], -1)


def _groups(table: Table, by: str, stand: Indices, first: Indices) -> list[str]:
    labels = np.array(table.text(by))
    if len(strays := np.flatnonzero(labels != labels[first][stand])):
        raise BioError(
            f"{table.place(int(strays[0]))}: its {by} is not that of the stand's other rows. Give "
            f"each {by} its own stand names."
        )
    return list(labels[first].tolist())


def _square_metres(table: Table) -> Floats | None:
    if table.find(AREA):
        return positive_numbers(table, AREA)
    if table.find("area_ha"):
        return HECTARE * positive_numbers(table, "area_ha")
    log.warning("%s has no column %s or area_ha, so there are no totals.", table.path, AREA)
    return None


def _first_phase(design: Design, x: Floats, stand: Indices, areas: list[Area]) -> FirstPhase:
    members = [np.flatnonzero(np.isin(stand, area.stands)) for area in areas]
    unknown = np.full((x.shape[1],) * 2, np.nan)
    covariances = [design.covariance(x, rows) if len(rows) else unknown for rows in members]
    return FirstPhase(np.array(covariances), np.array([*map(design.cluster_count, members)], float))
