"""The one reader and the one writer of tables."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io import numbers
from lightning_bio.io.files import read_text, reading, replacing
from lightning_bio.io.gis import GIS_FILES, ROW_KEYS, Layer, cell_text, read_layer
from lightning_bio.io.places import place_columns_of_wkb

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PLOT_IDS = (
    *("id", "plot_id", "plot", "plot_no", "plot_number", "plot_name", "plot_code"),
    *("stand_id", "stand", "stand_no", "stand_number"),
)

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
    borrowed_rows: Mapping[int, int] = field(default_factory=dict)  # our row numbers to theirs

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
            shown = listing(self.cells.columns, 30)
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

    def plain(self, columns: list[str] | None = None) -> pd.DataFrame:
        """The cells with decimal points and no digit groups, fit to be written under commas."""
        cells = (self.cells if columns is None else self.cells[columns]).copy()
        for column in cells.columns:
            if spelling(column) in ("id", "filetitle", "path") or self._mark(column) != ",":
                continue
            values, unread = self.numbers(column)
            if len(unread) < np.isfinite(values).sum():
                cells[column] = cells[column].map(numbers.with_decimal_point)
        return cells

    def place(self, position: int, column: str | None = None) -> str:
        """Where a row is, for a message; or a cell, which may have come from another table."""
        row = self.cells.index[position]
        if column and column in self.borrowed:
            source, theirs = self.borrowed[column].path, self.borrowed_rows.get(row)
            return str(source) if theirs is None else f"{source}, row {theirs}"
        # A folder's list of clouds has no rows to point at.
        return str(self.path) if self.path.is_dir() else f"{self.path}, row {row}"

    def join(self, key: str, other: "Table", other_key: str) -> Self:
        """Add the other's columns, in place of their namesakes, and blank where it lacks an id."""
        theirs, ids = other.cells.drop_duplicates(other_key), self.text(key)
        row_of = dict(zip(theirs[other_key], theirs.index, strict=True))
        added = theirs.set_index(other_key).reindex(ids, fill_value="").set_axis(self.cells.index)
        own = (spelling(key), "path")
        added = added[[name for name in added.columns if spelling(name) not in own]]
        names = set(map(spelling, added.columns))
        kept = self.cells[[name for name in self.cells.columns if spelling(name) not in names]]
        rows = zip(self.cells.index, ids, strict=True)
        return replace(
            self,
            cells=kept.join(added),
            borrowed=dict.fromkeys(added.columns, other),
            borrowed_rows={row: row_of[name] for row, name in rows if name in row_of},
        )

    def with_columns(self, **columns: Any) -> Self:
        return replace(self, cells=self.cells.assign(**columns))

    def select(self, keep: Any) -> Self:
        """The rows of a mask or of a list of positions."""
        return replace(self, cells=self.cells.iloc[keep])


def read_table(path: str | Path) -> Table:
    """Read delimited text, the first filled sheet of a workbook, or a GIS file's attributes."""
    path = Path(path)
    with reading(path):
        if path.suffix.lower() in WORKBOOKS:
            return Table(path, _below_header(_workbook_rows(path)))
        if path.suffix.lower() in GIS_FILES:
            layer = read_layer(path)
            places = place_columns_of_wkb(layer.geometries, layer.crs, taken=layer.cells.columns)
            return attribute_table(path, layer).with_columns(**places)
        lines = re.sub(r"\r\n?", "\n", read_text(path)).split("\n")
        delimiter = max(_DELIMITERS, key=lambda delimiter: _evenness(lines, delimiter))
        return Table(path, _below_header(list(_split(lines, delimiter))), delimiter)


def attribute_table(path: Path, layer: Layer) -> Table:
    """With the layer's keys. Keys that somebody chose are its ids, unless an attribute is."""
    table = Table(path, layer.cells)
    if layer.keys is None:
        return table
    keys = pd.Series(layer.keys, layer.cells.index, dtype=object)
    table = table.with_columns(**{layer.key_name: keys})
    if layer.key_name.lower() in ROW_KEYS or table.find(*PLOT_IDS):
        return table
    return table.with_columns(id=keys)


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Replace a file with this table, once all of it is written."""
    with replacing(path) as temporary:
        write_delimited(temporary, frame)


def write_delimited(path: Path, frame: pd.DataFrame) -> None:
    """CSV, or TSV, in which a spreadsheet finds no formula. `read_table` restores the text."""
    safe = frame.rename(columns=_escape)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_escape)
    # Python writes the same digits as NumPy does, and sooner.
    safe = safe.astype(dict.fromkeys(safe.select_dtypes("float64"), object))
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
    safe.to_csv(path, sep=delimiter, index=False, lineterminator="\n")


def _escape(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA)
    return f"'{cell}" if risky and not numbers.is_number(cell) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell


def _split(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    """Rows of cells. A quoted cell may run over several lines, unless those look like rows."""
    usual = max(1, np.median([line.count(delimiter) for line in lines[:200] if line] or [0]))
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)

    def check_quotes(first: int) -> None:
        spanned = [line for line in lines[first : reader.line_num] if line.strip()]
        like_rows = sum(line.count(delimiter) >= usual for line in spanned)
        if len(spanned) > 1 and like_rows > len(spanned) / 2:
            raise BioError(
                f'row {first + 1} opens a quotation mark (") that swallows the rows below it. '
                "Close it in that row, or delete it."
            )

    first = 0
    try:
        for row in reader:
            check_quotes(first)
            first = reader.line_num
            yield row
    except csv.Error:  # a cell of enormous length
        check_quotes(first)
        raise


def _evenness(lines: list[str], delimiter: str) -> int:
    """How many of the first lines this delimiter splits into one same number of cells."""
    split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    rows = (next(split([line])) for line in lines[:200])
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _workbook_rows(path: Path) -> list[list[str]]:
    from python_calamine import CalamineWorkbook

    def as_text(cell: Any) -> str:
        if isinstance(cell, datetime) and cell.time() == time():
            cell = cell.date()
        return cell_text(cell)

    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: [[as_text(cell) for cell in row] for row in rows]
            for name in book.sheet_names
            if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(False))
        }
    first = next(iter(sheets.values()), [])
    if len(alike := [name for name in sheets if _names(sheets[name]) == _names(first)]) > 1:
        raise BioError(
            f"its sheets {listing(alike)} have the same columns, but only one can be read: put "
            "their rows on one sheet, or save the right one on its own."
        )
    return first


def _names(raw: list[list[str]]) -> list[str]:
    rows = {number: row for number, row in enumerate(raw[:200], start=1) if any(row)}
    return [*filter(None, rows.get(_header_row(rows), []))]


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
