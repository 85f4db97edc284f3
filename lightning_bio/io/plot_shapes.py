"""Plots and stands: features of a GIS file, or a table of centres or of row end points."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing, needs_extra, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.plot_shapes import Circle, PlotShape
from lightning_bio.io.files import reading
from lightning_bio.io.table import Table, read_table

log = logging.getLogger(__name__)

POLYGONS = (".gpkg", ".shp", ".geojson", ".json")
_IDS = ("id", "plot_id", "plot", "stand_id", "stand", "name")
_X, _Y = ("x", "easting", "longitude", "lon"), ("y", "northing", "latitude", "lat")

Outline = list[Floats]  # a polygon's rings; or one array, of a centre or of a row's two ends


@dataclass(frozen=True)
class Target:
    """The frame that shapes are wanted in: a CRS, if known, whose unit is so many metres."""

    crs: Any = None
    unit: float = 1.0
    box: Floats | None = None  # where the data are, in metres


def read_plot_shapes(
    path: Path, target: Target, radius: float | None = None, crs: Any = None
) -> tuple[list[PlotShape], Table]:
    """The shapes in metres, and their attributes with a unique `id`.

    `radius` is for centres that have none, and `crs` overrules the file's.
    """
    if path.suffix.lower() in POLYGONS:
        outlines, table, stated = _features(path)
    else:
        (outlines, table), stated = _rows(path), None
    outlines = _placed(path, outlines, crs or stated, target)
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
    return shapes, _with_ids(table)


def _lengths(table: Table, name: str) -> Floats:
    column = table.find(name, f"{name}_m")
    if column is None:
        return np.full(len(table), np.nan)
    values, causes = table.numbers(column)
    values[list(causes)] = 0  # so that no default stands in for a mistyped length
    return values


def _with_ids(table: Table) -> Table:
    named = table.find(*_IDS)
    if named == table.find("name") and named and table.cells[named].duplicated().any():
        named = None  # that of the wood or the farm
    ids = table.cells[named] if named else pd.Series(range(1, len(table) + 1), table.cells.index)
    if len(wrong := ids[ids.duplicated() | (ids == "")]):
        raise BioError(
            f"{table.path}: {named} must be given and unique: {listing(map(repr, wrong))}."
        )
    cells = table.cells.drop(columns=[*filter(None, [table.find("id")])])
    return replace(table, cells=cells.assign(id=ids.astype(str).astype(object)))


def _rows(path: Path) -> tuple[list[Outline], Table]:
    table = read_table(path)
    names = [table.find(*axis) or axis[0] for axis in (_X, _Y)]
    columns = map(table.require, ("x1", "y1", "x2", "y2") if table.find("x1") else names)
    values = np.column_stack([table.numbers(column)[0] for column in columns])
    unknown = np.flatnonzero(np.isnan(values).any(axis=1)).tolist()
    raise_problems(
        [f"{table.place(row)}: a coordinate is missing or no number." for row in unknown]
    )
    return [[row.reshape(-1, 2)] for row in values], table


def _features(path: Path) -> tuple[list[Outline], Table, str | None]:
    with needs_extra("geo"):
        import pyogrio.raw
        import shapely
    with reading(path):
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if len(layers) != 1:
            raise BioError(f"it must hold one layer of features, but has: {listing(layers) or 0}.")
        meta, _, geometries, fields = pyogrio.raw.read(path, layers[0], datetime_as_string=True)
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
        if not outlines:
            raise BioError("it has no features.")
    cells = pd.DataFrame(
        dict(zip(meta["fields"], fields, strict=True)), range(1, len(outlines) + 1)
    )
    return outlines, Table(path, cells.map(_text).astype(object)), meta["crs"]


def _text(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _placed(path: Path, outlines: list[Outline], source: Any, target: Target) -> list[Outline]:
    def converted(convert: Callable[[Floats], Floats]) -> list[Outline]:
        return [[convert(ring) * target.unit for ring in outline] for outline in outlines]

    def meet(outlines: list[Outline]) -> bool:
        boxes = np.array([[o[0].min(axis=0), o[0].max(axis=0)] for o in outlines])
        low, high = target.box if target.box is not None else (-1e12, 1e12)
        return bool(((boxes[:, 0] <= high) & (boxes[:, 1] >= low)).all(axis=1).any())

    unchanged = converted(lambda ring: ring)
    if not (source and target.crs):
        lacking = "the point clouds have" if source else f"{path} has"
        if target.box is not None:
            log.warning("As %s no CRS, both are taken to be in the same one.", lacking)
        return unchanged
    from pyproj import CRS, Transformer

    transformer = Transformer.from_crs(source, target.crs, always_xy=True)
    moved = converted(lambda ring: np.column_stack(transformer.transform(*ring.T)))
    if not meet(moved) and meet(unchanged):
        log.warning(
            "%s says that it is in %s, which would put it nowhere near the data. Its coordinates "
            "fit as they are, so they are taken to be in %s.",
            *(path, CRS(source).name, CRS(target.crs).name),
        )
        return unchanged
    return moved
