"""Each stem's dry mass in kg: from a column, from Chave et al. (2014), or from coefficients."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.frames import Source, frame_table
from lightning_bio.io.table import Table, spelling
from lightning_bio.plots.columns import category
from lightning_bio.plots.read import as_table
from lightning_bio.trees.columns import Quantity, refuse_rows
from lightning_bio.trees.heights import FEWEST_HEIGHTS
from lightning_bio.trees.stems import Stems

log = logging.getLogger(__name__)

BIOMASS = Quantity(
    ("biomass", "agb"),
    {"kg": 1, "t": 1000, "Mg": 1000, "lb": 0.45359237},
    "--biomass",
    "--biomass_unit",
)
_DENSITY = Quantity(("wood_density", "wd", "wsg"), {"g/cm3": 1, "kg/m3": 0.001}, "--wood_density")
_LIGHTEST, _HEAVIEST = 0.05, 1.5  # g/cm3
_OTHERS = "*"
_POWERS = ("diameter_power", "height_power", "density_power")
_COLUMNS = ("species", "factor", "ln_factor", *_POWERS, "component", "source")
# Their equation 4: 0.0673 (density D^2 H)^0.976
_CHAVE_2014 = {
    "species": _OTHERS,
    "factor": 0.0673,
    "diameter_power": 2 * 0.976,
    "height_power": 0.976,
    "density_power": 0.976,
}
_MOST_ERROR = 30  # times the mass of an ordinary tree, or that share of it


def from_column(stems: Stems, column: str, unit: str | None) -> Floats:
    masses = stems.of_whole_trees(column, BIOMASS.read(stems.table, column, unit))
    _check_scale(stems, masses, f"{stems.table.path}: {column}", "Correct its unit.")
    return masses


def from_equations(
    stems: Stems, heights: Floats, source: Source, wood_density: float | str | None
) -> Floats:
    """A factor times powers of diameter, height and density, summed over a tree's components."""
    table = _equations(source)
    names = np.array([category(name) for name in table.text(table.require("species"))])
    factors, powers = _factors(table), np.column_stack([_coefficients(table, p) for p in _POWERS])
    species = stems.species
    species = np.where(np.isin(species, names), species, _OTHERS)
    if _OTHERS in species and _OTHERS not in names:
        column = stems.species_column or stems.table.require("species", "--species")
        is_first = (species == _OTHERS) & ~stems.table.cells[column].duplicated().to_numpy()
        remedy = f"Add it, or a row for all others, whose species is {_OTHERS}."
        refuse_rows(stems.table, is_first, [column], f"has no equation in {table.path}", remedy)
    if len(set(names)) > 1 and len(others := np.unique(stems.species[species == _OTHERS])):
        log.info("By the equation for other species: %s.", listing(map(repr, others.tolist())))
    powers = np.nan_to_num(powers)
    _, needs_height, needs_density = map(np.any, powers[np.isin(names, species)].T)
    if needs_height and np.isnan(heights).any():
        raise BioError(
            f"{stems.table.path}: the equation needs heights, and modelling the missing ones takes "
            f"{FEWEST_HEIGHTS} measured ones, not {np.isfinite(heights).sum()}. Name their column "
            "with --height, or give an --equation without height."
        )
    densities = _densities(stems, wood_density) if needs_density else np.ones(len(heights))
    sizes, masses = np.column_stack([stems.diameter, heights, densities]), np.zeros(len(heights))
    for name, factor, power in zip(names, factors, powers, strict=True):
        masses[species == name] += factor * (sizes[species == name] ** power).prod(axis=1)
    for name in np.unique(species):
        remedy = "Its coefficients must give kg, from a diameter in cm and a height in m."
        own = species == name
        _check_scale(stems.select(own), masses[own], f"{table.path}: species '{name}'", remedy)
    return masses


def _equations(source: Source) -> Table:
    if isinstance(source, str) and source == "chave2014":
        return frame_table(pd.DataFrame([_CHAVE_2014]))
    if not isinstance(source, pd.DataFrame) and not Path(source).expanduser().is_file():
        raise BioError(f"--equation is chave2014 or a table of coefficients; {source} is neither.")
    table = as_table(source)
    known = set(map(spelling, _COLUMNS))
    if strange := [name for name in table.cells.columns if spelling(name) not in known]:
        raise BioError(
            f"{table.path}: {listing(strange)} would be ignored. Equations have the columns "
            f"{listing(_COLUMNS)}."
        )
    table.require("diameter_power")
    keys = [table.require("species"), *filter(None, [table.find("component")])]
    remedy = "Keep one equation, or name each part of the tree in a column `component`."
    refuse_rows(table, table.cells[keys].map(category).duplicated(), keys, "is repeated", remedy)
    return table


def _coefficients(table: Table, name: str) -> Floats:
    if (column := table.find(name)) is None:
        return np.full(len(table), np.nan)
    values, unread = table.numbers(column)
    is_text = np.isin(np.arange(len(table)), list(unread))
    refuse_rows(table, is_text, [column], "is no number", "Give a number, not a formula.")
    return values


def _factors(table: Table) -> Floats:
    plain, logs = _coefficients(table, "factor"), _coefficients(table, "ln_factor")
    is_wrong = (np.isnan(plain) == np.isnan(logs)) | (plain <= 0)
    is_wrong |= np.isnan(_coefficients(table, "diameter_power"))
    remedy = "Give `diameter_power`, and either a positive `factor` or `ln_factor`."
    refuse_rows(table, is_wrong, [table.require("species")], "has no whole equation", remedy)
    return np.where(np.isnan(plain), np.exp(logs), plain)


def _densities(stems: Stems, given: float | str | None) -> Floats:
    """In g/cm3. A missing one is the mean of its species, or else of its plot, or else of all."""
    remedy = "Give g/cm3, such as 0.6, or end the column's name in kg_m3."
    if isinstance(given, int | float):
        if not _LIGHTEST < given < _HEAVIEST:
            raise BioError(f"no wood has a --wood_density of {given}. {remedy}")
        return np.full(len(stems.table), float(given))
    if column := _DENSITY.find(stems.table, given):
        values = _DENSITY.read(stems.table, column, _DENSITY.unit_in(column) or "g/cm3")
    if column is None or np.isnan(values).all():
        raise BioError(
            f"{stems.table.path} has no wood densities: set --wood_density to their column, or to "
            "one value in g/cm3."
        )
    is_wrong = (values <= _LIGHTEST) | (values >= _HEAVIEST)
    refuse_rows(stems.table, is_wrong, [column], "is that of no wood", remedy)
    known = pd.Series(values)
    if missing := known.isna().sum():
        log.warning("%d stems take the mean wood density of their species or plot.", missing)
    by_species = known.groupby(stems.species).transform("mean").where(stems.species != "")
    by_plot = known.groupby(stems.plot).transform("mean")
    return known.fillna(by_species).fillna(by_plot).fillna(known.mean()).to_numpy()


def _check_scale(stems: Stems, masses: Floats, what: str, remedy: str) -> None:
    """Tonnes for kg, or mm for cm, are far outside what differs between forests."""
    has_mass = masses > 0
    ordinary = 0.1 * stems.diameter[has_mass] ** 2.4
    ratio = np.median(masses[has_mass] / ordinary) if has_mass.any() else 1
    if not 1 / _MOST_ERROR < ratio < _MOST_ERROR:
        raise BioError(f"{what} gives {ratio:.2g} times the usual mass of such stems. {remedy}")
