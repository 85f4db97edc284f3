"""Dividing a `PlotSet` into plots to learn from, to validate on and to score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Indices, Split, hold_out, straddling

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation"), "val")


@dataclass(frozen=True)
class Splitting:
    val_fraction: float
    test_fraction: float
    seed: int

    def __call__(self, plots: PlotSet, test: Indices | None = None) -> Split:
        """Divide the plots as their `split` column says, or by group. `test` overrules both."""
        rest, parts, groups = np.arange(len(plots)), given_parts(plots), plots.groups
        val = rest[:0]
        if test is None and parts is not None:
            val, test = np.flatnonzero(parts == "val"), np.flatnonzero(parts == "test")
            test = test if len(test) else None
        rest = np.setdiff1d(rest, val)
        if test is None:
            _, test = hold_out(rest, groups, self.test_fraction, self.seed)
        # By group, since a given split may have put a held-out plot's twin among the rest.
        rest, val = (rows[~np.isin(groups[rows], groups[test])] for rows in (rest, val))
        if not len(val):
            rest, val = hold_out(rest, groups, self.val_fraction, self.seed + 1)
        plots.subset(rest).check_trainable()
        return Split(rest, val, test)


def labelled_only(plots: PlotSet) -> PlotSet:
    """Leave out the rows that have no measurement at all, and count every gap."""
    missing, names = np.isnan(plots.targets), plots.columns.targets
    unlabelled = missing.all(axis=1)
    if unlabelled.all():
        raise BioError(
            f"{plots.table.path}: no plot has a value for {listing(names)}. Name the measured "
            "column with --data.target."
        )
    notes = [
        f"{name} is missing in {gaps.sum():,} rows, which count for the other targets only."
        for name, gaps in zip(names, missing[~unlabelled].T, strict=True)
        if gaps.any()
    ]
    if unlabelled.any():
        notes.append(
            f"Left out {unlabelled.sum():,} of {len(plots):,} rows, as {' and '.join(names)} is "
            f"missing: {listing(plots.ids[unlabelled])}."
        )
    return plots.subset(~unlabelled).with_notes(*notes)


def given_parts(plots: PlotSet) -> NDArray[np.str_] | None:
    """`train`, `val` or `test` for each plot, if the table says so."""
    column = plots.table.find("split")
    if column is None:
        return None
    return np.array([_PARTS.get(cell.lower(), cell) for cell in plots.table.text(column)])


def part_problems(plots: PlotSet) -> list[str]:
    parts = given_parts(plots)
    if parts is None:
        return []
    problems = [
        f"{plots.place(row, plots.table.find('split'))}: split '{parts[row]}' is not train, val "
        "or test."
        for row in np.flatnonzero(~np.isin(parts, [*_PARTS.values()])).tolist()
    ]
    if leaking := straddling(plots.group_names, parts):
        problems.append(
            f"{plots.table.path}: the split separates plots that share a "
            f"{plots.group_column or 'file name'}, which would flatter the scores: "
            f"{listing(leaking)}. Keep each in one part, or name another --data.group."
        )
    return problems
