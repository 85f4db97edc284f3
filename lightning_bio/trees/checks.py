"""Mistakes in a tree list that would pass for a plot's true value."""

import logging

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import Table
from lightning_bio.plots.columns import category
from lightning_bio.trees.columns import name_rows, refuse_rows
from lightning_bio.trees.stems import Stems

log = logging.getLogger(__name__)

_TREE_IDS = ("tree", "tree_id", "tree_no", "tree_number", "tag", "stem_id")
_CENSUSES = ("census", "year", "invyr", "inventory_year", "date")

_THICKEST, _TALLEST = 500, 120  # cm and m
_LARGE = 60  # cm; a slipped decimal in a stem that is worth measuring gives more
# Slenderness is height over diameter, in one unit. Most trees have 40 to 120.
_STUMPY, _MOST_SLENDER, _MOST_SLENDER_MEDIAN = 15, 500, 200
# A stem this many times as thick as the next stands alone. If it is stumpy too, less will do.
_GAP, _GAP_IF_STUMPY = 2.5, 1.5
_ENOUGH_STEMS = 20


def in_listed_plots(table: Table, column: str, plots: Table, skip_unlisted: bool) -> Table:
    """The trees whose plots the plot file has."""
    names, ids = table.cells[column], plots.text("id")
    refuse_rows(table, names == "", [column], "is missing", "Give every tree its plot.")
    is_listed = names.isin(ids).to_numpy()
    if is_listed.all():
        return table
    is_first = ~is_listed & ~names.duplicated().to_numpy()
    cause, alike = f"is not in {plots.path}", {category(name): name for name in ids}
    is_misspelt = is_first & names.map(category).isin(alike).to_numpy()
    spelt = listing((repr(alike[category(name)]) for name in names[is_misspelt]), 5)
    refuse_rows(table, is_misspelt, [column], cause, f"Spell it as there: {spelt}.")
    if not skip_unlisted or not is_listed.any():
        remedy = (
            f"Its ids (--id) look like '{ids[0]}'. Correct the id, add the plot, or leave such "
            "trees out with --skip_unlisted true."
        )
        refuse_rows(table, is_first, [column], cause, remedy)
    log.warning("Not in %s, so left out: %s.", plots.path, listing(names[is_first]))
    return table.select(is_listed)


def check_repeats(table: Table, plot: str) -> None:
    """Refuse rows that would count a tree twice."""
    if tree := table.find(*_TREE_IDS):
        is_copy = table.cells.duplicated() & (table.cells[tree] != "")
        remedy = "Delete the copy, or number the tree's stems in a further column."
        refuse_rows(table, is_copy, [tree], "repeats an earlier row in every cell", remedy)
    for column in filter(None, map(table.find, _CENSUSES)):
        census = table.cells[column].where(table.cells[column] != "")
        if column == table.find("date"):
            census = table.cells[column].str.extract(r"(\d{4})", expand=False)
        first = census.groupby(table.cells[plot]).transform("first")
        remedy = (
            "Keep one census of each plot, or give each census its own plot id. If the column "
            "means something else, rename it."
        )
        is_other = census.notna() & (census != first)
        refuse_rows(table, is_other, [column, plot], "differs within a plot", remedy)


def check_sizes(stems: Stems, max_diameter: float | None) -> None:
    """Refuse wrong units and slipped decimals."""
    slenderness = 100 * stems.height / stems.diameter
    columns = [stems.size_column, *filter(None, [stems.height_column])]
    judged = slenderness[np.isfinite(slenderness) & (stems.diameter >= 5)]
    if len(judged) and not _STUMPY < np.median(judged) < _MOST_SLENDER_MEDIAN:
        raise BioError(
            f"{stems.table.path}: by {' and '.join(columns)}, the usual tree is "
            f"{np.median(judged):.0f} times as tall as it is thick, where 40 to 120 is normal. "
            "Correct their units, in their names or with --diameter_unit and --height_unit."
        )
    is_stumpy = (slenderness < _STUMPY) & (stems.diameter > _LARGE)
    limit = max_diameter or min(
        _THICKEST, _below_gap(stems.diameter, np.where(is_stumpy, _GAP_IF_STUMPY, _GAP))
    )
    remedy = "Look for a slipped decimal or a wrong unit. If it is true, set --max_diameter, in cm."
    cause = f"makes a stem far too thick (over {limit:.4g} cm)"
    refuse_rows(stems.table, stems.diameter > limit, columns, cause, remedy)
    is_too_tall = (stems.height > _TALLEST) | ((slenderness > _MOST_SLENDER) & (stems.height > 10))
    remedy = "Look for a slipped decimal in either, or blank the height to have it modelled."
    refuse_rows(stems.table, is_too_tall, columns[::-1], "is too great for the stem", remedy)
    if is_stumpy.any():
        log.warning(
            "Very short for their %s, so broken or mistyped, but counted: %s.",
            *(stems.size_column, name_rows(stems.table, is_stumpy, columns)),
        )


def _below_gap(diameters: Floats, gaps: Floats) -> float:
    """The thickest stem that belongs with the rest, if a few large ones stand far above it."""
    if len(diameters) < _ENOUGH_STEMS:
        return np.inf
    top = np.argsort(diameters)[-(len(diameters) // _ENOUGH_STEMS + 1) :]
    thinner, thicker = diameters[top[:-1]], diameters[top[1:]]
    is_gap = (thicker > gaps[top[1:]] * thinner) & (thicker > _LARGE)
    return float(thinner[is_gap].min(initial=np.inf))
