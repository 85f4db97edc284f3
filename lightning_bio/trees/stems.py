"""A tree list as stems, each with its plot, diameter and any measured height."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import Table, spelling
from lightning_bio.plots.columns import category
from lightning_bio.trees.columns import DIAMETER, GIRTH, HEIGHT, Quantity, amounts, refuse_rows

log = logging.getLogger(__name__)

BREAST_HEIGHT = 1.3
_NO_SPECIES = ("", "-", "na", "none", "empty", "no trees")


@dataclass(frozen=True)
class Stems:
    table: Table  # a tree's row is repeated for each of its stems
    plot_column: str
    size_column: str
    height_column: str | None
    species_column: str | None
    in_inches: bool
    diameter: Floats  # cm
    height: Floats  # m, and NaN where it was not measured
    is_main: NDArray[np.bool_]  # the thickest stem of its row

    @property
    def plot(self) -> NDArray[np.str_]:
        return np.array(self.table.text(self.plot_column), str)

    @property
    def species(self) -> NDArray[np.str_]:
        if self.species_column is None:
            return np.full(len(self.table), "")
        return np.array([category(name) for name in self.table.text(self.species_column)], str)

    @property
    def basal_area(self) -> Floats:
        """In square metres."""
        return np.pi * (self.diameter / 200) ** 2

    def select(self, keep: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            table=self.table.select(keep),
            diameter=self.diameter[keep],
            height=self.height[keep],
            is_main=self.is_main[keep],
        )

    def of_whole_trees(self, column: str, values: Floats) -> Floats:
        """A column that describes the row's whole tree, so that only its main stem carries it."""
        remedy = "Fill it in, with 0 if there is none, or set --min_diameter above such trees."
        refuse_rows(self.table, np.isnan(values), [column], "is missing", remedy)
        return np.where(self.is_main, values, 0)


def read_stems(
    table: Table,
    *,
    plot: str,
    species: str | None,
    diameter: Sequence[str],
    girth: Sequence[str],
    height: str | None,
    diameter_unit: str | None,
    height_unit: str | None,
) -> Stems:
    """A stem's diameter is NaN if it is missing."""
    size, columns = _size_columns(table, diameter, girth)
    units = {size.unit(table, column, diameter_unit) for column in columns}
    if len(units) > 1:
        raise BioError(f"{table.path}: {listing(columns)} must be in one unit; convert them.")
    in_inches, table = "in" in units, _row_for_each_stem(table, columns)
    diameters = size.read(table, columns[0], diameter_unit)
    thickest_first = np.argsort(-np.nan_to_num(diameters), kind="stable")
    is_main = np.empty(len(table), bool)
    is_main[thickest_first] = ~table.cells.index[thickest_first].duplicated()
    heights = np.full(len(table), np.nan)
    if height := HEIGHT.find(table, height):
        if not (height_unit or in_inches or HEIGHT.unit_in(height)):
            height_unit = "m"  # which is printed, and checked against the diameters
        heights = HEIGHT.read(table, height, height_unit)
        heights[(heights == 0) | ~is_main] = np.nan
    return Stems(table, plot, columns[0], height, species, in_inches, diameters, heights, is_main)


def tallied(stems: Stems, smallest: float, expansion: str | None) -> Stems:
    """The stems that count. Any without a diameter must show that it is not one of them."""
    is_only_row = ~pd.Series(stems.plot).duplicated(keep=False).to_numpy()
    is_no_tree = is_only_row & np.isin(stems.species, _NO_SPECIES) & np.isnan(stems.height)
    is_excused = is_no_tree | (stems.height <= BREAST_HEIGHT)
    if expansion:
        is_excused |= ~(amounts(stems.table, expansion) > 0)
    is_missing = np.isnan(stems.diameter) & ~is_excused
    remedy = "Fill it in, mark the tree as dead, or delete the row."
    refuse_rows(stems.table, is_missing, [stems.size_column], "is missing", remedy)
    counts = (stems.diameter > 0) & (stems.diameter.round(6) >= smallest)
    if left_out := np.count_nonzero(~counts):
        under = f", or one under {smallest:g} cm" if smallest else ""
        log.info("Left out for having no diameter%s: %d.", under, left_out)
    return stems.select(counts)


def _size_columns(
    table: Table, diameter: Sequence[str], girth: Sequence[str]
) -> tuple[Quantity, list[str]]:
    if diameter and girth:
        raise BioError("set --diameter or --girth, not both.")
    for size, chosen in ((DIAMETER, diameter), (GIRTH, girth)):
        if chosen:
            return size, [table.require(name, size.option or "") for name in chosen]
    for size in (DIAMETER, GIRTH):
        names, units = ("|".join(map(spelling, words)) for words in (size.names, size.units))
        numbered = re.compile(rf"({names})(({units})?\d|\d({units}))")
        column = size.find(table)
        others = [n for n in table.cells.columns if numbered.fullmatch(spelling(n)) and n != column]
        if others:
            raise BioError(
                f"{table.path} has {listing(filter(None, [column, *others]))}. If they are a "
                f"tree's stems, list them all in {size.option}; if not, name the one to use."
            )
        if column:
            return size, [column]
    raise BioError(
        f"{table.path} has no column of diameters: name it with --diameter, or with --girth. "
        f"It has: {listing(table.cells.columns, 30)}."
    )


def _row_for_each_stem(table: Table, columns: list[str]) -> Table:
    """A tree's stems may be in several columns, or in one cell, as `12.5+8`."""
    stems = [
        [stem.strip() for cell in cells for stem in re.split(r"(?<![eE])\+", cell) if stem] or [""]
        for cells in zip(*map(table.text, columns), strict=True)
    ]
    repeated = table.select(np.repeat(np.arange(len(table)), [len(tree) for tree in stems]))
    sizes = np.array([stem for tree in stems for stem in tree], object)
    table = repeated.with_columns(**{columns[0]: sizes})
    values, unread = table.numbers(columns[0])
    is_filler = np.isnan(values) & table.cells.index.duplicated()  # such as NA for a second stem
    is_filler[list(unread)] = False
    return table.select(~is_filler)
