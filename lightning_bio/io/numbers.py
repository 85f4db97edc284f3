"""Numbers as people and programs write them: decimal commas, digit groups and missing values."""

import re
from collections.abc import Iterable

import numpy as np

from lightning_bio.geometry.cloud import Floats

# Blanks, what people type for them, and the C runtime's spellings of NaN in FUSION's output.
_MISSING = re.compile(
    r"|-+|\?|\.|n/?a|#n/a|null|none|-9{2,4}([.,]0*)?|[-+]?(nan(\(\w*\))?|inf(inity)?|1\.#\w+)", re.I
)
_SPACES = str.maketrans({"\u2212": "-"} | dict.fromkeys("\u00a0\u202f\u2019'", " "))
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _number(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ]\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell.translate(_SPACES)) for pattern in _NUMBER.values())


def has_two_readings(cell: str) -> bool:
    """Whether this is like 1,234: a little over one, or over a thousand."""
    return bool(_TWO_READINGS.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark used by the first cell that can be read in only one way."""
    for cell in (cell for cell in cells if "." in cell or "," in cell):
        marks = [mark for mark in ".," if _NUMBER[mark].fullmatch(cell.translate(_SPACES))]
        if len(marks) == 1:
            return marks[0]
    return None


def with_decimal_point(cell: str) -> str:
    """A number with a decimal comma, respelt with all its digits: 1,10 is not plot 1,1."""
    return cell.translate(_SPACES).translate(_plain(",")) if is_number(cell) else cell


def _plain(decimal: str) -> dict[int, str | None]:
    return str.maketrans({",": None, ".": None, " ": None} | {decimal: "."})


def parse_numbers(cells: Iterable[str], decimal: str) -> Floats:
    """NaN for each cell that is missing or is no number."""
    pattern, plain = _NUMBER[decimal], _plain(decimal)
    spaced = (
        cell if cell.isascii() and "'" not in cell else cell.translate(_SPACES) for cell in cells
    )
    values = np.array(
        [float(c.translate(plain)) if pattern.fullmatch(c) else np.nan for c in spaced]
    )
    values[np.isin(values, (-99, -999, -9999, np.inf, -np.inf))] = np.nan
    return values
