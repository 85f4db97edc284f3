"""Plots and stands: features of a GIS file, or a table of centres or of row end points."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS, Transformer

from lightning_bio.errors import BioError, listing, needs_extra, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.plot_shapes import Circle, PlotShape
from lightning_bio.io.crs import horizontal, same_crs, stretch, usable_crs
from lightning_bio.io.files import reading
from lightning_bio.io.frames import Source, frame_table
from lightning_bio.io.gis import GIS_FILES, ROW_KEYS, read_layer
from lightning_bio.io.table import PLOT_IDS, Table, attribute_table, read_table
from lightning_bio.io.totals import total_problems
from lightning_bio.io.tree_lists import tree_list_problem

log = logging.getLogger(__name__)

POLYGONS = tuple(suffix for suffix in GIS_FILES if suffix != ".dbf")
_X, _Y = ("x", "easting", "longitude", "lon"), ("y", "northing", "latitude", "lat")

Outline = list[Floats]  # a polygon's rings; or one array, of a centre or of a row's two ends


@dataclass(frozen=True)
class Target:
    """The frame that shapes are wanted in: a CRS, if known, whose unit is so many metres."""

    crs: Any = None
    unit: float = 1.0
    box: Floats | None = None  # where the data are, in metres


def read_plot_shapes(
    source: Source,
    target: Target,
    radius: float | None = None,
    crs: Any = None,
    id: str | None = None,
) -> tuple[list[PlotShape], Table]:
    """The shapes in metres, and their attributes with a unique `id`.

    `radius` is for centres that have none, `crs` overrules the file's, and `id` names a column.
    """
    outlines, table, stated = read_outlines(source, id)
    path = table.path
    outlines = _placed(path, outlines or _rows(table), crs or stated, target)
    radii, widths = (_lengths(table, name) for name in ("radius", "width"))
    radii = np.where(np.isnan(radii), radius or np.nan, radii)
    shapes, problems = [], []
    for row, (first, *rings) in enumerate(outlines):
        if len(first) > 2:
            shapes.append(PlotShape(first, tuple(rings)))
        elif len(first) == 1 and radii[row] > 0:
            shapes.append(Circle.about(first[0], radii[row]))
        elif len(first) == 2 and widths[row] > 0 and (first[0] != first[1]).any():
            shapes.append(PlotShape.along_row(first[0], first[1], widths[row]))
        elif len(first) == 2:
            problems.append(f"{table.place(row)}: a row needs two ends and a positive width.")
        elif np.isnan(radii).all():
            raise BioError(f"{path} holds centres with no `radius`: set --radius, in metres.")
        else:
            problems.append(f"{table.place(row)}: the radius must be a positive number.")
    raise_problems(problems)
    return shapes, table


def read_outlines(source: Source, id: str | None) -> tuple[list[Outline], Table, CRS | None]:
    """Any geometries as they are stored, the attributes with a unique `id`, and any CRS."""
    outlines, table, stated = _read(source)
    return outlines, _with_ids(table, id), usable_crs(stated)


def _lengths(table: Table, name: str) -> Floats:
    column = table.find(name, f"{name}_m")
    if column is None:
        return np.full(len(table), np.nan)
    values, causes = table.numbers(column)
    values[list(causes)] = 0  # so that no default stands in for a mistyped length
    return values


def _with_ids(table: Table, chosen: str | None) -> Table:
    named = table.require(chosen, "--id") if chosen else _id_column(table)
    if named and (problem := tree_list_problem(table, named, "--id")):
        raise BioError(problem)
    raise_problems(total_problems(table, named))
    ids = table.cells[named] if named else pd.Series(_row_names(table), table.cells.index)
    if len(wrong := ids[ids.duplicated() | (ids == "")]):
        rows = listing((f"row {row} has '{name}'" for row, name in wrong.items()), 5)
        raise BioError(
            f"{table.path}: {named} must be given and unique, but {rows}. Correct that, or name "
            "another column with --id."
        )
    cells = table.cells
    if own := table.find("id"):
        cells = cells.drop(columns=own) if own == named else cells.rename(columns={own: "input_id"})
    return replace(table, cells=cells.assign(id=ids.astype(object)))


def _id_column(table: Table) -> str | None:
    name = table.find("name")
    if name and table.cells[name].duplicated().any():
        name = None  # that of the wood or the farm
    return table.find(*PLOT_IDS, name, *ROW_KEYS)


def _row_names(table: Table) -> list[str]:
    """1, 2, 3; unless some column has those numbers for other rows, as plots' own numbers may."""
    counted = [str(number) for number in range(1, len(table) + 1)]
    for column in map(table.text, table.cells.columns):
        if len(set(column)) == len(column) and column != counted and set(column) & set(counted):
            return [f"row {number}" for number in table.cells.index]
    return counted


def _rows(table: Table) -> list[Outline]:
    names = [table.find(*axis) or axis[0] for axis in (_X, _Y)]
    columns = map(table.require, ("x1", "y1", "x2", "y2") if table.find("x1") else names)
    values = np.column_stack([table.numbers(column)[0] for column in columns])
    unknown = np.flatnonzero(np.isnan(values).any(axis=1)).tolist()
    raise_problems(
        [f"{table.place(row)}: a coordinate is missing or no number." for row in unknown]
    )
    return [[row.reshape(-1, 2)] for row in values]


def _read(source: Source) -> tuple[list[Outline], Table, str | None]:
    """The outlines and the CRS, if the source has geometries, and its attributes."""
    if isinstance(source, pd.DataFrame):
        if not hasattr(source, "active_geometry_name"):
            return [], frame_table(source), None
        frame: Any = source
        attributes = frame.drop(columns=frame.active_geometry_name)
        table = frame_table(attributes if attributes.size else attributes.assign(id=frame.index))
        return _outlines(frame.geometry.to_wkb()), table, frame.crs and frame.crs.to_wkt()
    path = Path(source)
    if path.suffix.lower() not in POLYGONS:
        return [], read_table(path), None
    with reading(path):
        layer = read_layer(path)
        if layer.geometries is None:
            raise BioError("it has attributes, but no points or polygons.")
        return _outlines(layer.geometries), attribute_table(path, layer), layer.crs


def _outlines(geometries: Any) -> list[Outline]:
    """From well-known binary."""
    with needs_extra("geo"):
        import shapely
    outlines = []
    for number, geometry in enumerate(shapely.from_wkb(geometries), start=1):
        if geometry is None:
            raise BioError(f"feature {number} has no geometry: draw it, or delete it.")
        if not geometry.is_valid:  # parts that overlap, or an outline that crosses itself
            repaired = shapely.make_valid(shapely.get_parts(geometry))
            geometry = shapely.union_all(repaired).buffer(0)
        parts = [part for part in shapely.get_parts(geometry) if not part.is_empty]
        if (kinds := [part.geom_type for part in parts]) == ["Point"]:
            outlines.append([shapely.get_coordinates(parts)])
        elif set(kinds) == {"Polygon"}:
            rings = shapely.get_rings([shapely.geometry.polygon.orient(p) for p in parts])
            outlines.append([shapely.get_coordinates(ring)[:-1] for ring in rings])
        else:
            raise BioError(f"feature {number} is neither a point nor a polygon.")
    return outlines


def _placed(path: Path, outlines: list[Outline], source: Any, target: Target) -> list[Outline]:
    def converted(convert: Callable[[Floats], Floats]) -> list[Outline]:
        return [[convert(ring) * target.unit for ring in outline] for outline in outlines]

    def meet(outlines: list[Outline]) -> bool:
        boxes = np.array([[o[0].min(axis=0), o[0].max(axis=0)] for o in outlines])
        low, high = target.box if target.box is not None else (-1e12, 1e12)
        return bool(((boxes[:, 0] <= high) & (boxes[:, 1] >= low)).all(axis=1).any())

    unchanged = converted(lambda ring: ring)
    place = outlines[0][0][0]
    if not (source and target.crs):
        if target.box is not None:
            if source and source.is_projected:
                _check_unit(path, source, place, target.unit)
            lacking = "the point clouds have" if source else f"{path} has"
            log.warning("As %s no CRS, both are taken to be in the same one.", lacking)
        return unchanged
    source, wanted = horizontal(source), horizontal(CRS(target.crs))
    if same_crs(source, wanted, place):
        return unchanged
    transformer = Transformer.from_crs(source, wanted, always_xy=True)
    moved = converted(lambda ring: np.column_stack(transformer.transform(*ring.T)))
    if not meet(moved) and meet(unchanged):
        log.warning(
            "%s says that it is in %s, which would put it nowhere near the data. Its coordinates "
            "fit as they are, so they are taken to be in %s.",
            *(path, source.name, wanted.name),
        )
        return unchanged
    return moved


def _check_unit(path: Path, crs: CRS, place: Floats, assumed: float) -> None:
    """Tiles without a CRS are taken to be in the plots', whose unit they must then have."""
    nominal = crs.axis_info[0].unit_conversion_factor
    unit = nominal / stretch(crs, place * nominal)
    if not np.isclose(unit, assumed, rtol=1e-3):
        raise BioError(
            f"{path} is in {crs.name}, where a unit is {unit:.4g} m, but the tiles state no CRS "
            "and were read in another unit: name theirs with --crs."
        )
