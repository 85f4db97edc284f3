"""The folds of a cross-validation: drawn by group, or read from a table."""

import logging
from dataclasses import dataclass

import numpy as np

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.io.frames import Source
from lightning_bio.io.table import Table
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import as_table
from lightning_bio.plots.splits import Indices, assign_folds, straddling

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Fold:
    repeat: int
    number: int
    held_out: Indices

    @property
    def name(self) -> str:
        return f"repeat{self.repeat}-fold{self.number}"


def draw_folds(plots: PlotSet, count: int, repeats: int, seed: int) -> list[Fold]:
    if repeats < 1:
        raise BioError("--repeats must be at least 1.")
    draws = [assign_folds(plots.groups, count, [seed, r]) for r in range(repeats)]
    return [fold for repeat, numbers in enumerate(draws) for fold in _folds(repeat, numbers)]


def read_folds(plots: PlotSet, source: Source) -> list[Fold]:
    """A table of `id`, `fold` and optionally `repeat`, which places each plot once per repeat."""
    table = as_table(source)
    ids = np.array(table.text(table.find(plots.id_column) or table.require("id")))
    numbers = _whole_numbers(table, table.require("fold"))
    repeat_column = table.find("repeat")
    repeats = _whole_numbers(table, repeat_column) if repeat_column else np.zeros_like(numbers)
    if len(unused := np.setdiff1d(ids, plots.ids)):
        log.warning("%s lists plots that are not in the data: %s.", table.path, listing(unused))
    draws, problems = {}, []
    for repeat in np.unique(repeats).tolist():
        place, rows = f"{table.path}, repeat {repeat}", repeats == repeat
        names, counts = np.unique(ids[rows], return_counts=True)
        fold_of = dict(zip(ids[rows], numbers[rows], strict=True))
        assigned = np.array([fold_of.get(name, -1) for name in plots.ids])
        faults = {
            "listed more than once": names[counts > 1].tolist(),
            "in no fold": plots.ids[assigned < 0].tolist(),
            "groups in more than one fold, which would flatter the scores": straddling(
                plots.group_names[assigned >= 0], assigned[assigned >= 0]
            ),
        }
        problems += [f"{place}: {fault}: {listing(who)}." for fault, who in faults.items() if who]
        if len(set(numbers[rows])) < 2:
            problems.append(f"{place}: there must be at least two folds.")
        draws[repeat] = assigned
    raise_problems(problems)
    return [fold for repeat, numbers in draws.items() for fold in _folds(repeat, numbers)]


def _folds(repeat: int, numbers: Indices) -> list[Fold]:
    return [
        Fold(repeat, number, np.flatnonzero(numbers == number))
        for number in np.unique(numbers).tolist()
    ]


def _whole_numbers(table: Table, column: str) -> Indices:
    values, _ = table.numbers(column)
    wrong = np.flatnonzero(~(values >= 0) | (values != np.floor(values))).tolist()
    raise_problems([f"{table.place(row)}: {column} must be 0, 1, 2, ..." for row in wrong])
    return values.astype(np.intp)
