"""A tree list summed to plots."""

import logging
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.frames import Source, frame_table
from lightning_bio.io.outputs import Output
from lightning_bio.io.plot_shapes import read_outlines
from lightning_bio.io.table import Table, read_table, spelling
from lightning_bio.io.totals import total_problems
from lightning_bio.plots.columns import PLOT_NAMES, as_names
from lightning_bio.trees.biomass import BIOMASS, from_column, from_equations
from lightning_bio.trees.checks import check_repeats, check_sizes, in_listed_plots
from lightning_bio.trees.columns import SPECIES, amounts
from lightning_bio.trees.expansion import EXPANSION, Design, counts, own_factors
from lightning_bio.trees.heights import filled_heights
from lightning_bio.trees.per_hectare import per_hectare
from lightning_bio.trees.status import live_trees
from lightning_bio.trees.stems import read_stems, tallied

log = logging.getLogger(__name__)

_MOST_EMPTY = 0.25  # of the plots; more suggests that part of the tree list is missing


def sum_trees(
    trees: Source,
    plots: Source,
    out: Path | None = None,
    *,
    id: str | None = None,
    plot: str | None = None,
    diameter: list[str] | str | None = None,
    girth: list[str] | str | None = None,
    diameter_unit: str | None = None,
    min_diameter: float = 0,
    max_diameter: float | None = None,
    height: str | None = None,
    height_unit: str | None = None,
    species: str | None = None,
    status: str | None = None,
    live: list[str | int] | str | int | None = None,
    dead: list[str | int] | str | int | None = None,
    radius: float | None = None,
    nested: dict[float, float] | None = None,
    baf: float | None = None,
    baf_unit: str | None = None,
    expansion: str | None = None,
    expansion_unit: str | None = None,
    count: str | None = None,
    biomass: str | None = None,
    biomass_unit: str | None = None,
    equation: Source | None = None,
    wood_density: float | str | None = None,
    sum: list[str] | str | None = None,
    empty: Literal["zero", "blank"] | None = None,
    skip_unlisted: bool = False,
) -> pd.DataFrame:
    """The plots with their stems, basal area, mean diameter, top height and biomass a hectare.

    Args:
        trees: A table with a row for each tree or stem.
        plots: A table or GIS file of the measured plots, empty ones too, with their `area_m2`,
            `radius`, `baf` or polygons.
        out: The table to write.
        id: The plot file's column of ids, if it has no usual name such as `id` or `plot`.
        plot: The tree list's column of plot ids, likewise.
        diameter: The column of diameters, or a list with a column for each stem.
        girth: The same, for girths.
        diameter_unit: cm, mm, m or in, unless the name of that column ends in it.
        min_diameter: In cm. Thinner stems are left out.
        max_diameter: In cm. It vouches for stems that are thick enough to pass for mistakes.
        height: The column of heights. Missing ones are modelled.
        height_unit: m, dm, cm or ft, unless the column's name ends in it.
        species: The column of species.
        status: The column that tells live trees from dead ones.
        live: Its codes for live trees. All others are left out.
        dead: Or its codes for the trees to leave out.
        radius: In metres, for plots that have no size of their own.
        nested: The radius in metres from each diameter in cm on, as in '{7: 5, 20: 12.6}'.
        baf: The basal area factor of variable-radius plots.
        baf_unit: m2/ha or ft2/ac.
        expansion: The column of trees per hectare or acre that each row stands for.
        expansion_unit: ha or ac, unless the column's name ends in it.
        count: The column of how many trees in the plot each row stands for.
        biomass: The column of each tree's biomass.
        biomass_unit: kg, t or lb, unless the column's name ends in it.
        equation: For biomass: `chave2014`, or a table of coefficients by species.
        wood_density: Its column, or one value in g/cm3.
        sum: Further columns to sum per hectare, such as each tree's volume.
        empty: Whether plots with no row in the tree list have no trees, or were not measured.
        skip_unlisted: Leave out the trees of plots that the plot file lacks.
    """
    if biomass and equation is not None:
        raise BioError("set --biomass or --equation, not both.")
    if wood_density is not None and equation is None:
        raise BioError("--wood_density is for an equation: set --equation, such as to chave2014.")
    if expansion and (nested or baf):
        raise BioError("--expansion replaces --nested and --baf: set only one.")
    outlines, plot_table, crs = read_outlines(plots, id)
    design = Design(plot_table, outlines, crs, radius, nested or {}, baf, baf_unit)
    table = frame_table(trees) if isinstance(trees, pd.DataFrame) else read_table(trees)
    if output := out and Output(Path(out), "trees"):
        output.check([table.path, plot_table.path])

    plot = table.require(plot or table.find(*PLOT_NAMES, "plot_code", id) or "plot", "--plot")
    raise_problems(total_problems(table, plot))
    table = in_listed_plots(table, plot, plot_table, skip_unlisted)
    check_repeats(table, plot)
    unmeasured = _unmeasured(plot_table, table, plot, empty)
    stems = read_stems(
        live_trees(table, status, live, dead),
        plot=plot,
        species=table.require(species, "--species") if species else table.find(*SPECIES),
        diameter=as_names(diameter),
        girth=as_names(girth),
        height=height,
        diameter_unit=diameter_unit,
        height_unit=height_unit,
    )
    expansion = None if nested or baf else EXPANSION.find(table, expansion)
    stems = tallied(stems, max(min_diameter, min(design.nested, default=0)), expansion)
    check_sizes(stems, max_diameter)
    factors = own_factors(stems, expansion, expansion_unit) if expansion else design.factors(stems)
    heights = filled_heights(stems)

    summed: dict[str, Floats] = {}
    if equation is not None:
        summed["biomass"] = from_equations(stems, heights, equation, wood_density) / 1000
    elif column := BIOMASS.find(table, biomass):
        summed["biomass"] = from_column(stems, column, biomass_unit) / 1000
    for column in (table.require(name, "--sum") for name in as_names(sum)):
        summed[f"{column}_per_ha"] = stems.of_whole_trees(column, amounts(stems.table, column))
    ids = plot_table.text("id")
    values = per_hectare(stems, factors * counts(stems, count), heights, summed, ids)
    values.loc[unmeasured] = np.nan

    result = _with_attributes(values, design)
    if output:
        output.write_table(result.round(4))
        log.info("Wrote %d plots, from %d stems: %s", len(result), len(factors), output.path)
    return result


def _unmeasured(plots: Table, trees: Table, column: str, empty: str | None) -> list[str]:
    """Those of the plots without a row in the tree list that are not to count as treeless."""
    listed = set(trees.text(column))
    absent = [name for name in plots.text("id") if name not in listed]
    if empty not in (None, "zero", "blank"):
        raise BioError(f"--empty must be zero or blank, not {empty}.")
    if empty is None and len(absent) > max(1, _MOST_EMPTY * len(plots)):
        raise BioError(
            f"{trees.path} has no row for {len(absent)} of the {len(plots)} plots: "
            f"{listing(absent, 5)}. Set --empty to zero if they have no trees, or to blank if they "
            "were not measured."
        )
    if absent:
        meaning = "left blank" if empty == "blank" else "counted as having no trees"
        log.warning("Not in the tree list, so %s: %s.", meaning, listing(absent))
    return absent if empty == "blank" else []


def _with_attributes(values: pd.DataFrame, design: Design) -> pd.DataFrame:
    """With the plots' own columns, and what `bio plots` needs to cut out circles."""
    plots, values = design.plots, values.reset_index(drop=True)
    attributes = plots.plain().reset_index(drop=True)
    if design.outlines and all(len(outline[0]) == 1 for outline in design.outlines):
        centres = np.array([outline[0][0] for outline in design.outlines])
        values["x"], values["y"] = centres.astype(str).T  # as text, which is not rounded
        if design.crs:
            crs = design.crs.to_string()
            log.info("x and y are in the plots' CRS: cut them out with `--plots_crs %s`.", crs)
    radius = design.radius or max(design.nested.values(), default=None)
    if radius and not plots.find("radius", "radius_m"):
        values["radius"] = radius
    ours = set(map(spelling, values.columns))
    clashes = {name: f"input_{name}" for name in attributes.columns if spelling(name) in ours}
    others = attributes.drop(columns="id").rename(columns=clashes)
    return pd.concat([attributes["id"], others, values], axis=1)
