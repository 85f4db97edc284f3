"""Working out which column of a table plays which part, and checking them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lightning_bio.errors import listing
from lightning_bio.inventory.labels import join, join_keys
from lightning_bio.inventory.plots import IDS, Plots, id_problems
from lightning_bio.io.manifest import cloud_names, with_cloud_ids
from lightning_bio.io.table import Table, read_table, spelling
from lightning_bio.stats.splits import straddling

Note = Callable[[str], None]

_GROUPS = ("group", "plot", "plot_id", "plot_no", "plot_number", "plot_name")
_STRATA = ("date", "stratum")
_NAMES_THAT_ARE_PLOTS = 5  # fewer are more likely generic, such as B7/cloud.laz


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, and whether a plot may lack its measurement."""

    target: str
    id: str | None
    group: str | None
    strata: str | None
    labels: str | Path | None
    drop_unlabelled: bool

    def read(self, table: Table, labelled: bool, note: Note) -> tuple[Plots, list[str]]:
        """The plots, and every problem with their ids, labels and split."""
        table, problems = self._with_ids(table, note), list[str]()

        def column(name: str | None, option: str, *usual: str) -> str | None:
            """A named column must exist, except in prediction, where training named it."""
            return table.require(name, option) if name and labelled else table.find(name, *usual)

        if self.labels is None:
            id_column = column(self.id, "--data.id", *IDS) or "id"
        else:
            table, id_column, problems = self._join(table, labelled, note)
        if labelled and not table.find(self.group, *_GROUPS):
            table = _grouped_by_file_name(table, note)
        plots = Plots(
            table,
            id_column,
            column(self.target, "--data.target"),
            column(self.group, "--data.group", *_GROUPS),
            column(self.strata, "--data.strata", *_STRATA),
        )
        problems += plots.id_problems()
        if not labelled:
            return plots, problems
        problems += plots.label_problems(allow_missing=self.drop_unlabelled)
        unlabelled = np.isnan(plots.targets)
        if self.drop_unlabelled and unlabelled.any() and not problems:
            note(f"Left out, as {self.target} is missing: {listing(plots.ids[unlabelled])}.")
            plots = plots.select(~unlabelled)
        return plots, problems + plots.split_problems() + self._rival_groups(plots)

    def _rival_groups(self, plots: Plots) -> list[str]:
        """`group` may be a crew or a treatment, and `plot` may count anew at each site."""
        rival = plots.table.find(*_GROUPS[1:])
        if self.group or rival in (None, plots.group_column):
            return []
        if not straddling(replace(plots, group_column=rival).groups, plots.groups):
            return []
        return [
            f"{plots.table.path}: rows that share a {rival} differ in {plots.group_column}. Set "
            "--data.group to the column whose rows are the same ground and must stay together."
        ]

    def _with_ids(self, table: Table, note: Note) -> Table:
        if table.find("path"):
            return with_cloud_ids(table, self.id)
        if table.find(self.id, *IDS):
            return table
        note("No id column (--data.id), so plots are named by their rows.")
        # Not bare numbers, which would join by accident to another table's plot numbers.
        return table.with_columns(id=[f"row {number}" for number in table.cells.index])

    def _join(self, table: Table, labelled: bool, note: Note) -> tuple[Table, str, list[str]]:
        labels = read_table(Path(str(self.labels)).expanduser())
        key, label_key = join_keys(table, labels, self.id)
        joined, unmatched = join(table, key, labels, label_key)
        if both := [
            c for c in joined.borrowed if spelling(c) in map(spelling, table.cells.columns)
        ]:
            note(f"In both tables, and taken from {labels.path}: {listing(both)}.")
        problems = id_problems(labels, label_key)
        if unmatched and labelled:
            message = f"{labels.path}: no plot in {table.path} has the id "
            if self.drop_unlabelled and len(unmatched) < len(labels):
                note(f"{message}{listing(unmatched)}.")
            else:
                example = (
                    f"Its ids look like '{table.text(key)[0]}'; --data.id names another column."
                )
                problems.append(f"{message}{', '.join(unmatched)}. {example}")
        return joined, key, problems


def _grouped_by_file_name(table: Table, note: Note) -> Table:
    """june/B7.laz and july/B7.laz are taken for two scans of one plot."""
    names = cloud_names(table.text(paths)) if (paths := table.find("path")) else []
    if not _NAMES_THAT_ARE_PLOTS <= len(set(names)) < len(names):
        return table
    note("Clouds with the same file name are kept together in splits; --data.group changes that.")
    return table.with_columns(group=names)
