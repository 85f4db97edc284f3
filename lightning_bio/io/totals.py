"""Rows that sum up a table's plots, and would pass for a huge one."""

import re

import numpy as np

from lightning_bio.io.numbers import parse_numbers
from lightning_bio.io.table import Table, spelling

_TOTAL = re.compile(r"^(grand |sub-? ?)?(total(s|e|es)?|gesamt|summe)\b|\btotal$", re.I)
_FOOTERS = {"sum", "suma", "somme", "mean", "average", "avg", "media", "promedio", "moyenne"}
_LAST_ROWS = 3


def total_problems(table: Table, id_column: str | None = None) -> list[str]:
    """Name each row that is labelled as a total, or whose numbers are the sums of the others."""
    labels: dict[int, str] = {}
    naming = {table.cells.columns[0], id_column} - {None}
    for column in {*naming, *table.cells.columns[:2]}:
        cells = table.text(str(column))
        for row in range(0 if column in naming else max(0, len(cells) - _LAST_ROWS), len(cells)):
            cell, is_last = cells[row], row >= len(cells) - _LAST_ROWS
            is_label = _TOTAL.search(cell) or (is_last and spelling(cell) in _FOOTERS)
            if is_label and cells.count(cell) == 1:  # a repeated word is a category
                labels[row] = f"'{cell}'"
    if not labels and _ends_in_sums(table):
        labels[len(table) - 1] = "it"
    return [
        f"{table.place(row)}: {label} sums up other rows; delete it."
        for row, label in sorted(labels.items())
    ]


def _ends_in_sums(table: Table) -> bool:
    """Whether the last row's numbers, two at least, are mostly the sums of their columns."""
    if len(table) < 5:
        return False
    last = table.cells.iloc[-1]
    filled = last.index[np.abs(_values(last.tolist())) > 0][:10]
    columns = (_values(table.text(column)) for column in filled)
    sums = sum(
        np.count_nonzero(np.nan_to_num(values[:-1])) > 2
        and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3)
        for values in columns
    )
    return bool(sums >= max(2, len(filled) / 2))


def _values(cells: list[str]) -> np.typing.NDArray[np.floating]:
    return parse_numbers([cell.replace(",", ".") for cell in cells], ".")
