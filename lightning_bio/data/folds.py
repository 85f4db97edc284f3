"""The folds of a cross-validation: drawn by group, or read from a table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.io.table import Table, read_table
from lightning_bio.stats.splits import Indices, Split, assign_folds, straddling


@dataclass(frozen=True)
class Fold:
    repeat: int
    number: int
    split: Split

    @property
    def name(self) -> str:
        return f"repeat{self.repeat}-fold{self.number}"


def draw_folds(data: PlotDataModule, count: int, repeats: int) -> list[Fold]:
    if repeats < 1:
        raise BioError("--repeats must be at least 1.")
    draws = [assign_folds(data.groups, count, [data.split_seed, r]) for r in range(repeats)]
    return [fold for repeat, numbers in enumerate(draws) for fold in _folds(data, repeat, numbers)]


def read_folds(data: PlotDataModule, path: Path) -> list[Fold]:
    """A table of `id`, `fold` and optionally `repeat`, which places each plot once per repeat."""
    table = read_table(path)
    ids = np.array(table.text(table.find(data.plots.id_column) or table.require("id")))
    numbers = _whole_numbers(table, table.require("fold"))
    repeat_column = table.find("repeat")
    repeats = _whole_numbers(table, repeat_column) if repeat_column else np.zeros_like(numbers)
    if len(unused := np.setdiff1d(ids, data.plots.ids)):
        data.note(f"{path} lists plots that are not in the data: {listing(unused)}.")
    draws, problems = {}, []
    for repeat in np.unique(repeats).tolist():
        place, rows = f"{path}, repeat {repeat}", repeats == repeat
        names, counts = np.unique(ids[rows], return_counts=True)
        fold_of = dict(zip(ids[rows], numbers[rows], strict=True))
        assigned = np.array([fold_of.get(name, -1) for name in data.plots.ids])
        faults = {
            "listed more than once": names[counts > 1].tolist(),
            "in no fold": data.plots.ids[assigned < 0].tolist(),
            "groups in more than one fold, which would flatter the scores": straddling(
                data.plots.groups[assigned >= 0], assigned[assigned >= 0]
            ),
        }
        problems += [f"{place}: {fault}: {', '.join(who)}." for fault, who in faults.items() if who]
        if len(set(numbers[rows])) < 2:
            problems.append(f"{place}: there must be at least two folds.")
        draws[repeat] = assigned
    raise_problems(problems)
    return [fold for repeat, numbers in draws.items() for fold in _folds(data, repeat, numbers)]


def _folds(data: PlotDataModule, repeat: int, numbers: Indices) -> list[Fold]:
    return [
        Fold(repeat, number, data.make_split(np.flatnonzero(numbers == number)))
        for number in np.unique(numbers).tolist()
    ]


def _whole_numbers(table: Table, column: str) -> Indices:
    values, _ = table.numbers(column)
    wrong = np.flatnonzero(~(values >= 0) | (values != np.floor(values))).tolist()
    raise_problems([f"{table.place(row)}: {column} must be 0, 1, 2, ..." for row in wrong])
    return values.astype(np.intp)
