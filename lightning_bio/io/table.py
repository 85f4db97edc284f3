"""The one reader and the one writer of tables."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io import numbers
from lightning_bio.io.files import read_text, reading, replacing

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")

_DELIMITERS = "\t;|,"  # the comma last: where another splits as evenly, commas are decimal
_FORMULA = ("=", "+", "-", "@")


@cache
def spelling(name: str) -> str:
    """A column's name without case, spaces and punctuation: `Elev P95` is `elev.p95`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Table:
    """Every cell as text, so that plot `007` stays `007`, indexed by the file's row numbers."""

    path: Path
    cells: pd.DataFrame
    delimiter: str = ","  # which hints at the decimal mark
    borrowed: Mapping[str, "Table"] = field(default_factory=dict)  # where joined columns are from

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, *names: str | None) -> str | None:
        """The table's own spelling of the first of these columns that it has."""
        for name in filter(None, names):
            if name in self.cells:
                return name
            matches = [
                column for column in self.cells.columns if spelling(column) == spelling(name)
            ]
            if len(matches) > 1:
                raise BioError(f"{self.path}: '{name}' could be any of {matches}; rename one.")
            if matches:
                return matches[0]
        return None

    def require(self, name: str, option: str = "") -> str:
        column = self.find(name)
        if column is None:
            remedy = f" Name the right one with {option}." if option else ""
            shown = ", ".join(self.cells.columns[:30]) + ", ..." * (len(self.cells.columns) > 30)
            raise BioError(f"{self.path} has no column '{name}'. It has: {shown}.{remedy}")
        return column

    def text(self, column: str) -> list[str]:
        return self.cells[column].tolist()

    def numbers(self, column: str) -> tuple[Floats, dict[int, str]]:
        """The values, NaN where missing; and by position, what is wrong with the other NaNs."""
        cells = self.text(column)
        values = numbers.parse_numbers(cells, self.borrowed.get(column, self)._mark(column))
        gaps = np.flatnonzero(np.isnan(values)).tolist()
        unread = [i for i in gaps if not numbers.is_missing(cells[i])]
        return values, {i: f"{column} '{cells[i]}' is not a number." for i in unread}

    def _mark(self, column: str) -> str:
        """The decimal mark, as the column shows it or, where that is in doubt, the whole table."""
        cells = self.text(column)
        mark = numbers.decimal_mark(cells)
        unsure = [] if mark else [i for i, c in enumerate(cells) if numbers.has_two_readings(c)]
        with_comma = any("," in cells[i] for i in unsure)
        if with_comma or (unsure and self.delimiter != ","):
            mark = numbers.decimal_mark(
                self.cells.drop(columns=list(self.borrowed)).to_numpy().flat
            )
            if mark is None and (with_comma or self.delimiter == ";"):
                raise BioError(
                    f"{self.place(unsure[0])}: {column} '{cells[unsure[0]]}' may have decimals or "
                    "thousands. Save it without thousands separators, with 4 decimals, or as .xlsx."
                )
        return mark or "."

    def plain(self) -> pd.DataFrame:
        """The cells with decimal points and no digit groups, fit to be written under commas."""
        cells = self.cells.copy()
        for column in cells.columns if self.delimiter != "," else ():
            is_id = spelling(column) == "id"
            if not is_id and self._mark(column) == "," and not self.numbers(column)[1]:
                cells[column] = cells[column].map(numbers.with_decimal_point)
        return cells

    def place(self, position: int) -> str:
        """Where a row is, for a message. A folder's list of clouds has no rows to point at."""
        row = "" if self.path.is_dir() else f", row {self.cells.index[position]}"
        return f"{self.path}{row}"

    def with_columns(self, **columns: Any) -> Self:
        return replace(self, cells=self.cells.assign(**columns))

    def select(self, keep: Any) -> Self:
        """The rows of a mask or of a list of positions."""
        return replace(self, cells=self.cells.iloc[keep])


def read_table(path: Path) -> Table:
    """Read a delimited text file, or the first filled sheet of a workbook."""
    with reading(path):
        if path.suffix.lower() in WORKBOOKS:
            return Table(path, _below_header(_workbook_rows(path)))
        text = read_text(path)
        delimiter = max(_DELIMITERS, key=lambda delimiter: _evenness(text, delimiter))
        return Table(path, _below_header(list(_split(text, delimiter))), delimiter)


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write a CSV file in which a spreadsheet finds no formula. `read_table` restores the text."""
    safe = frame.rename(columns=_escape)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_escape)
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False, lineterminator="\n")


def _escape(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA)
    return f"'{cell}" if risky and not numbers.is_number(cell) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell


def _split(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _evenness(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter splits into one same number of cells."""
    widths = Counter(len(row) for row in islice(_split(text, delimiter), 200) if len(row) > 1)
    return max(widths.values(), default=0)


def _workbook_rows(path: Path) -> list[list[str]]:
    from python_calamine import CalamineWorkbook

    def as_text(cell: Any) -> str:
        if isinstance(cell, datetime) and cell.time() == time():
            cell = cell.date()
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    with CalamineWorkbook.from_path(path) as book:
        sheets = (
            book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        )
        return [[as_text(cell) for cell in row] for row in next(filter(None, sheets), [])]


def _header_row(rows: dict[int, list[str]]) -> int:
    """The first row that is about as full as the others, unless fuller names follow it."""
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    usual = np.median(list(filled.values()) or [0])
    first, second, *_ = [*(number for number in rows if filled[number] > 0.6 * usual), 0, 0]
    names_follow = second and not any(map(numbers.is_number, rows[second]))
    return second if names_follow and filled[first] < min(usual, filled[second]) else first


def _below_header(raw: list[list[str]]) -> pd.DataFrame:
    stripped = ([_unescape(cell.strip()) for cell in row] for row in raw)
    rows = {number: row for number, row in enumerate(stripped, start=1) if any(row)}
    start = _header_row(dict(islice(rows.items(), 200)))
    header = rows.get(start, [])
    body = {number: row for number, row in rows.items() if number > start and row != header}
    if not body:
        raise BioError("the table has no rows under its header.")
    # Writers may leave off a row's last, empty cells, but not ones that most rows fill.
    needed = np.median([max(i for i, cell in enumerate(row, 1) if cell) for row in body.values()])
    for number, row in body.items():
        if any(row[len(header) :]) or len(row) < min(needed, len(header)):
            raise BioError(
                f"row {number} has {len(row)} cells under a header of {len(header)}. Give it one "
                "per column, and quote those that hold the separator, such as a decimal comma."
            )
    names = [name or f"column {position}" for position, name in enumerate(header, start=1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BioError(f"more than one column is named {', '.join(repeated)}; rename them.")
    blanks = [""] * len(names)
    cells = [(row + blanks)[: len(names)] for row in body.values()]
    frame = pd.DataFrame(cells, index=list(body), columns=names, dtype=object)
    return frame.loc[:, [bool(h) or frame[n].any() for h, n in zip(header, names, strict=True)]]
