"""The measured columns of a field sheet, and their units."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import Table, spelling
from lightning_bio.io.tree_lists import DIAMETERS, GIRTHS

log = logging.getLogger(__name__)

ACRE = 0.40468564224  # hectares
FOOT = 0.3048
SPECIES = ("species", "scientific_name", "species_code", "sp", "spp", "spcd", "taxon", "taxon_id")


@dataclass(frozen=True)
class Quantity:
    """What a column measures. Its unit is in its name, as in `DBH (mm)`, or in an option."""

    names: tuple[str, ...]
    units: Mapping[str, float]  # in the first of them, which is ours
    option: str | None = None  # names the column
    unit_option: str | None = None

    def find(self, table: Table, chosen: str | None = None) -> str | None:
        if chosen:
            return table.require(chosen, self.option or "")
        usual = {spelling(name + unit) for name in self.names for unit in ("", *self.units)}
        found = [column for column in table.cells.columns if spelling(column) in usual]
        if len(found) > 1:
            remedy = f"choose one with {self.option}" if self.option else "keep one"
            raise BioError(f"{table.path} has {' and '.join(found)}: {remedy}.")
        return found[0] if found else None

    def unit_in(self, column: str) -> str | None:
        words = re.split(r"[\W_]+", column)
        endings = {spelling("".join(words[start:])) for start in range(len(words))}
        endings |= {spelling(column).removeprefix(spelling(name)) for name in self.names}
        return next((unit for unit in self.units if spelling(unit) in endings), None)

    def unit(self, table: Table, column: str, given: str | None = None) -> str:
        named = self.unit_in(column)
        if given and given not in self.units:
            raise BioError(f"{self.unit_option} must be one of {listing(self.units)}, not {given}.")
        if named and given and self.units[named] != self.units[given]:
            raise BioError(
                f"{table.path}: {column} is in {named} by its name, but {self.unit_option} says "
                f"{given}. Correct one of them."
            )
        if unit := named or given:
            return unit
        option = f", or set {self.unit_option}" if self.unit_option else ""
        raise BioError(
            f"{table.path}: {column} has no unit. End its name in one of {listing(self.units)}"
            f"{option}."
        )

    def read(self, table: Table, column: str, given: str | None = None) -> Floats:
        """In our unit, and NaN where missing."""
        unit = self.unit(table, column, given)
        log.info("The unit of %s: %s.", column, unit)
        return amounts(table, column) * self.units[unit]


_CENTIMETRES = {"cm": 1, "mm": 0.1, "m": 100, "in": 2.54}
DIAMETER = Quantity(DIAMETERS, _CENTIMETRES, "--diameter", "--diameter_unit")
GIRTH = Quantity(
    GIRTHS, {unit: cm / np.pi for unit, cm in _CENTIMETRES.items()}, "--girth", "--diameter_unit"
)
HEIGHT = Quantity(
    ("height", "h", "ht", "total_height", "tree_height"),
    {"m": 1, "dm": 0.1, "cm": 0.01, "ft": FOOT},
    "--height",
    "--height_unit",
)


def amounts(table: Table, column: str) -> Floats:
    """A column of numbers that cannot be negative. NaN where missing."""
    values, unread = table.numbers(column)
    is_wrong = values < 0
    is_wrong[list(unread)] = True
    refuse_rows(table, is_wrong, [column], "is negative or no number", "Correct it.")
    return values


def name_rows(table: Table, chosen: ArrayLike, columns: Sequence[str]) -> str:
    """`row 7 ('234'), row 9 ('180')`, for the rows of a mask."""
    cells = table.cells.loc[np.asarray(chosen), list(columns)]
    cells = cells[~cells.index.duplicated()]
    rows = (f"row {row} ({', '.join(map(repr, values))})" for row, *values in cells.itertuples())
    return listing(rows, 5)


def refuse_rows(
    table: Table, is_wrong: ArrayLike, columns: Sequence[str], cause: str, remedy: str
) -> None:
    """One error for all the rows of a mask. The cause is said of the first column."""
    if np.any(is_wrong):
        rows = name_rows(table, is_wrong, columns)
        raise BioError(f"{table.path}: {columns[0]} {cause} in {rows}. {remedy}")
