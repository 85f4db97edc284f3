"""How many stems a hectare each measured stem stands for."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pyproj import Transformer

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.plot_shapes import PlotShape
from lightning_bio.io.crs import horizontal, stretch
from lightning_bio.io.plot_shapes import Outline
from lightning_bio.io.table import Table
from lightning_bio.trees.columns import ACRE, FOOT, Quantity, amounts, refuse_rows
from lightning_bio.trees.stems import Stems

log = logging.getLogger(__name__)

HECTARE = 10_000
_EQUAL_AREA = "EPSG:6933"
_AREAS = {"m2": 1, "ha": HECTARE, "ac": ACRE * HECTARE, "acres": ACRE * HECTARE}
_LENGTHS = {"m": 1, "ft": FOOT}
_AREA = Quantity(("area", "plot_area", "plot_size"), _AREAS)
_RADIUS = Quantity(("radius", "plot_radius"), _LENGTHS)
_NEST_AREA = Quantity(("subplot_area", "nest_area", "plot_area"), _AREAS)
_NEST_RADIUS = Quantity(("subplot_radius", "nest_radius", "plot_radius"), _LENGTHS)
_BAF = Quantity(("baf",), {"m2/ha": 1, "ft2/ac": FOOT**2 / ACRE}, None, "--baf_unit")
EXPANSION = Quantity(
    ("expansion", "expansion_factor", "ef", "trees_per", "stems_per", "tph", "tpa", "tpa_unadj"),
    {"ha": 1, "ac": 1 / ACRE, "acre": 1 / ACRE},
    "--expansion",
    "--expansion_unit",
)
_UNITS_OF_NAMES = {"tph": "ha", "tpa": "ac"}
_COUNTS = ("count", "tree_count", "stem_count", "n_trees", "number_of_trees", "tally")


@dataclass(frozen=True)
class Design:
    """How the trees were chosen: the plot file, and the options that add to it."""

    plots: Table
    outlines: list[Outline]
    crs: Any
    radius: float | None
    nested: Mapping[float, float]  # from each diameter in cm, a radius in metres
    baf: float | None
    baf_unit: str | None

    def __post_init__(self) -> None:
        sizes = [size for size in (self.radius, self.baf) if size is not None]
        if min([*sizes, *self.nested.values()], default=1) <= 0:
            raise BioError("--radius, --baf and the radii of --nested must be positive.")
        if self.nested and self.baf:
            raise BioError("set --nested or --baf, not both; or give each tree an --expansion.")
        if (np.diff([self.nested[low] for low in sorted(self.nested)]) < 0).any():
            raise BioError("--nested gives a radius from each diameter on, and these must grow.")

    def factors(self, stems: Stems) -> Floats:
        """Each stem's by the first of these that it has: a nest, an angle gauge, or the plot."""
        plot = pd.Index(self.plots.text("id")).get_indexer(pd.Index(stems.plot))
        if self.nested:
            lows, radii = np.array(sorted(self.nested.items()), float).T
            nest = np.searchsorted(lows, stems.diameter.round(6), "right") - 1
            return np.asarray(HECTARE / (np.pi * radii[nest] ** 2))
        factors = HECTARE / _stated_areas(stems.table, _NEST_AREA, _NEST_RADIUS)
        gauged = self._gauges(stems.in_inches)[plot] / stems.basal_area
        factors = np.where(np.isnan(factors), gauged, factors)
        if np.isnan(factors).any():
            factors = np.where(np.isnan(factors), HECTARE / self._areas()[plot], factors)
        is_unsized = np.isin(np.arange(len(self.plots)), plot[np.isnan(factors)])
        remedy = (
            "Give it `area_m2`, `radius`, `baf` or a polygon with a CRS; or set --radius, "
            "--nested, --baf or --expansion."
        )
        refuse_rows(self.plots, is_unsized, ["id"], "names a plot of unknown size", remedy)
        return factors

    def _gauges(self, in_inches: bool) -> Floats:
        """Each plot's basal area factor in m2/ha, or NaN."""
        unit = self.baf_unit or (None if in_inches else "m2/ha")
        gauges = np.full(len(self.plots), np.nan)
        if column := _BAF.find(self.plots):
            gauges = _BAF.read(self.plots, column, self.baf_unit if _BAF.unit_in(column) else unit)
            gauges[gauges == 0] = np.nan
        if self.baf:
            if unit is None or unit not in _BAF.units:
                raise BioError("set --baf_unit to m2/ha or ft2/ac, as --baf may be in either.")
            log.info("The basal area factor is %g %s.", self.baf, unit)
            gauges[np.isnan(gauges)] = self.baf * _BAF.units[unit]
        return gauges

    def _areas(self) -> Floats:
        """Each plot's in m2, or NaN. What the crew noted overrules the outline."""
        areas = _stated_areas(self.plots, _AREA, _RADIUS)
        for row, outline in enumerate(self.outlines):
            if np.isnan(areas[row]) and len(outline[0]) > 2 and self.crs:
                areas[row] = _polygon_area(outline, self.crs)
        return np.where(np.isnan(areas), np.pi * (self.radius or np.nan) ** 2, areas)


def own_factors(stems: Stems, column: str, unit: str | None) -> Floats:
    """From the tree list's expansion factors."""
    unit = unit or _UNITS_OF_NAMES.get(column.lower()[:3])
    factors = EXPANSION.read(stems.table, column, unit)
    refuse_rows(stems.table, np.isnan(factors), [column], "is missing", "Fill it in.")
    return factors


def counts(stems: Stems, chosen: str | None) -> Floats:
    """How many trees each row stands for, as in a tally by diameter class. A blank is one."""
    table = stems.table
    column = table.require(chosen, "--count") if chosen else table.find(*_COUNTS)
    if column is None:
        return np.ones(len(table))
    log.info("Each row stands for as many trees as its %s.", column)
    return np.nan_to_num(amounts(table, column), nan=1)


def _stated_areas(table: Table, area: Quantity, radius: Quantity) -> Floats:
    """In m2, or NaN, from a column of areas or else one of radii."""
    areas = np.full(len(table), np.nan)
    for quantity in (area, radius):
        if np.isnan(areas).any() and (column := quantity.find(table)):
            if quantity is area:
                stated = area.read(table, column)
            else:  # in metres, as for `bio plots`
                stated = np.pi * radius.read(table, column, radius.unit_in(column) or "m") ** 2
            refuse_rows(table, stated == 0, [column], "is zero", "Correct it.")
            areas = np.where(np.isnan(areas), stated, areas)
    return areas


def _polygon_area(outline: Outline, crs: Any) -> float:
    crs = horizontal(crs)
    if crs.is_geographic:
        project = Transformer.from_crs(crs, _EQUAL_AREA, always_xy=True).transform
        first, *rings = (np.column_stack(project(*ring.T)) for ring in outline)
    else:
        nominal = crs.axis_info[0].unit_conversion_factor
        unit = nominal / stretch(crs, outline[0][0] * nominal)
        first, *rings = (ring * unit for ring in outline)
    return PlotShape(first, tuple(rings)).area
