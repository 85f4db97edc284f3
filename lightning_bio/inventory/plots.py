"""The plots of a dataset: ids, labels and groups, whatever the model's input is."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import short_hash
from lightning_bio.io.table import Table, spelling
from lightning_bio.stats.splits import straddling

IDS = ("id", "FileTitle", "Identifier", "plot_id", "plot")

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation"), "val")

_FOOTERS = {"total", "totals", "grandtotal", "sum", "mean", "average", "media", "moyenne"}


@dataclass(frozen=True)
class Plots:
    """A table, and which of its columns play which part."""

    table: Table
    id_column: str
    target_column: str | None
    group_column: str | None
    strata_column: str | None

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def ids(self) -> NDArray[Any]:
        return self._column(self.id_column)

    @cached_property
    def targets(self) -> Floats:
        """NaN where unknown."""
        if self.target_column is None:
            return np.full(len(self), np.nan)
        return self.table.numbers(self.target_column)[0]

    @cached_property
    def groups(self) -> NDArray[Any]:
        if not self.group_column:
            return self.ids
        # Sheets of several dates spell one plot as 3, 03 and 3.0.
        names = self.table.text(self.group_column)
        return np.array([re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", name).lower() for name in names])

    @cached_property
    def parts(self) -> NDArray[Any] | None:
        """`train`, `val` or `test` for each plot, if the table says so."""
        column = self.table.find("split")
        if column is None:
            return None
        return np.array([_PARTS.get(cell.lower(), cell) for cell in self.table.text(column)])

    @property
    def label_keys(self) -> list[str]:
        """These recognise a plot by its id and measurement, if its input has been saved anew."""
        return [
            short_hash((name, f"{value:.4g}"))
            for name, value in zip(self.ids.tolist(), self.targets, strict=True)
        ]

    @property
    def group_keys(self) -> list[str]:
        return [short_hash(name) for name in self.groups.tolist()]

    def place(self, position: int) -> str:
        return f"{self.table.place(position)} (plot {self.ids[position]})"

    def select(self, keep: Any) -> Self:
        return replace(self, table=self.table.select(keep))

    def id_problems(self) -> list[str]:
        footers = [
            f"{self.table.place(row)}: '{cell}' sums up other rows; delete it."
            for row in range(max(0, len(self) - 3), len(self))
            for cell in {self.ids[row], *self.table.cells.iloc[row, :2]}
            if spelling(cell) in _FOOTERS and np.sum(self.table.cells.to_numpy() == cell) == 1
        ]
        return id_problems(self.table, self.id_column) + footers

    def label_problems(self, allow_missing: bool = False) -> list[str]:
        if self.target_column is None:
            return []
        _, causes = self.table.numbers(self.target_column)
        if not allow_missing:
            unknown = np.flatnonzero(np.isnan(self.targets)).tolist()
            causes = dict.fromkeys(unknown, f"{self.target_column} is missing.") | causes
        return [f"{self.place(row)}: {cause}" for row, cause in causes.items()]

    def split_problems(self) -> list[str]:
        blank = np.flatnonzero(self.groups == "").tolist() if self.group_column else []
        problems = [f"{self.place(row)}: {self.group_column} is missing." for row in blank]
        if self.parts is None:
            return problems
        for row in np.flatnonzero(~np.isin(self.parts, [*_PARTS.values()])).tolist():
            problems.append(
                f"{self.place(row)}: split '{self.parts[row]}' is not train, val or test."
            )
        if leaking := straddling(self.groups, self.parts):
            problems.append(
                f"{self.table.path}: the split separates plots that share a {self.group_column}, "
                f"which would flatter the scores: {', '.join(leaking)}. Keep each in one part, "
                "or name another --data.group."
            )
        return problems

    def _column(self, name: str) -> NDArray[Any]:
        return np.array(self.table.text(name))


def id_problems(table: Table, column: str) -> list[str]:
    """Name every blank and repeated id."""
    rows = defaultdict(list)
    for position, name in enumerate(table.text(column)):
        rows[name].append(position)
    problems = [f"{table.place(position)}: {column} is missing." for position in rows.pop("", [])]
    for name, (first, *others) in rows.items():
        for position in others:
            problems.append(
                f"{table.place(position)}: {column} '{name}' is already used in row "
                f"{table.cells.index[first]}. Name a column of unique ids with --data.id."
            )
    return problems
