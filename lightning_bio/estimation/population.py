"""What is to be estimated: stands, groups of them and the whole, and the table of their totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.estimation.design import Indices
from lightning_bio.estimation.inventory import MAP_ALONE, FirstPhase
from lightning_bio.estimation.nested import Parts
from lightning_bio.geometry.cloud import Floats

WHOLE = 0.99  # of an area, mapped
HECTARE = 1e4
COLUMNS = (
    *("id", "level", "variable", "area_ha", "mapped_share", "plots", "mean", "se", "lower"),
    *("upper", "total", "total_se", "method", "field_mean", "field_se", "equivalent_plots"),
    *("map_mean", "mapped_total", "flagged_share", "assumes", "note"),
)


@dataclass(frozen=True)
class Area:
    """A row of the result."""

    id: str
    level: str  # stand, group or all
    stands: Indices


def list_areas(stand_ids: Sequence[str] | None, groups: Sequence[str] | None) -> list[Area]:
    """The stands, their groups, and the whole. Without ids, the whole is one unlisted stand."""
    if stand_ids is None:
        return [Area("all", "all", np.array([0]))]
    stands = [Area(name, "stand", np.array([number])) for number, name in enumerate(stand_ids)]
    labels = np.array(groups or [], object)
    named = [Area(n, "group", np.flatnonzero(labels == n)) for n in dict.fromkeys(labels) if n]
    return [*stands, *named, Area("all", "all", np.arange(len(stands)))]


@dataclass(frozen=True)
class Pieces:
    """Stands, or what is left of those that overlap. Sizes are in m2, or in rows if not known."""

    stand: Indices  # (P,)
    whole: Floats
    mapped: Floats
    flagged: Floats
    cells: Floats  # or rows, that are mapped
    x: Floats  # (P, K) means over what is mapped: a prediction for each target, or predictors


@dataclass(frozen=True)
class Places:
    """Where the field plots lie."""

    stands: Indices  # (N,) -1 for none
    inside: list[Indices]  # for each area, the plots on its mapped part


@dataclass(frozen=True)
class Population:
    areas: list[Area]
    pieces: Pieces
    members: list[Indices]  # for each area, its pieces
    has_area: bool = True
    first_phase: FirstPhase | None = None

    def parts(self, columns: Any, plot_area: float) -> Parts:
        """With these columns of x. A plot's area is in m2, or NaN."""
        area, piece = self._pairs()
        area, piece = (numbers[self.pieces.mapped[piece] > 0] for numbers in (area, piece))
        mapped, size = self.pieces.mapped[piece], self.pieces.cells[piece]
        if self.has_area and np.isnan(plot_area):
            size = np.maximum(size, mapped / HECTARE)  # a plot is seldom larger
        elif self.has_area:
            size = mapped / plot_area
        return Parts(
            area=area,
            stand=self.pieces.stand[piece],
            share=mapped / self._sums(self.pieces.mapped)[area],
            size=size,
            x=self.pieces.x[piece][:, columns],
            area_count=len(self.areas),
        )

    def first_phase_of(self, columns: Any) -> FirstPhase | None:
        if self.first_phase is None:
            return None
        covariances = self.first_phase.covariances[:, columns][:, :, columns]
        return replace(self.first_phase, covariances=covariances)

    def predictions_only(self, target: int, reason: str) -> pd.DataFrame:
        """In place of `estimate_areas`, where there are no plots to use."""
        parts = self.parts([target], np.nan)
        means = parts.means(parts.x)[:, 0]
        return pd.DataFrame({"mean": means, "map_mean": means, "plots": 0}).assign(
            method=MAP_ALONE, assumes="", note=f"No interval: {reason}"
        )

    def totals(self, variable: str, estimates: pd.DataFrame) -> pd.DataFrame:
        """Means are per hectare. An area that is not wholly mapped has no total."""
        whole, mapped = self._sums(self.pieces.whole), self._sums(self.pieces.mapped)
        table = estimates.reindex(columns=COLUMNS)
        table.loc[mapped == 0, ["mean", "se", "lower", "upper", "map_mean"]] = np.nan
        table.loc[mapped == 0, ["method", "assumes", "note"]] = "", "", "None of it is mapped."
        share = mapped / np.where(whole > 0, whole, np.nan)
        for row in np.flatnonzero((share > 0) & (share < WHOLE)).tolist():
            partly = f"No total: the mean is of the {share[row]:.1%} that is mapped."
            table.loc[row, "note"] = f"{partly} {table['note'][row]}".strip()
        hectares = whole / HECTARE if self.has_area else np.full(len(whole), np.nan)
        totalled = np.where(share >= WHOLE, hectares, np.nan)
        return table.assign(
            id=[area.id for area in self.areas],
            level=[area.level for area in self.areas],
            variable=variable,
            area_ha=hectares.round(4),
            mapped_share=share.round(4),
            total=table["mean"] * totalled,
            total_se=table["se"] * totalled,
            mapped_total=table["mean"] * hectares * share,
            flagged_share=(
                self._sums(self.pieces.flagged) / np.where(mapped, mapped, np.nan)
            ).round(4),
        )

    def _pairs(self) -> tuple[Indices, Indices]:
        counts = [len(pieces) for pieces in self.members]
        return np.repeat(np.arange(len(counts)), counts), np.concatenate(self.members)

    def _sums(self, values: Floats) -> NDArray[Any]:
        area, piece = self._pairs()
        return np.bincount(area, values[piece], len(self.areas))
