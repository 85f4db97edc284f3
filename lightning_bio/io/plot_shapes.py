"""Plots as polygons in a GIS file, or as a table of row end points."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing, needs_extra, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.plot_shapes import PlotShape
from lightning_bio.io.files import reading
from lightning_bio.io.table import Table, read_table

POLYGONS = (".gpkg", ".shp", ".geojson", ".json")
_ROW_COLUMNS = ("x1", "y1", "x2", "y2", "width")


def read_plot_shapes(path: Path, crs: str | None) -> tuple[list[PlotShape], Table]:
    """The shapes, in `crs` if both have one, and their attributes with a unique `id`."""
    shapes, table = _polygons(path, crs) if path.suffix.lower() in POLYGONS else _rows(path)
    ids = table.cells[table.find("id", "plot_id", "plot") or table.require("id")]
    if len(wrong := ids[ids.duplicated() | (ids == "")]):
        raise BioError(f"{path}: ids must be given and unique: {listing(map(repr, wrong))}.")
    cells = table.cells.drop(columns=[*filter(None, [table.find("id")])])
    return shapes, Table(path, cells.assign(id=ids), table.delimiter)


def _rows(path: Path) -> tuple[list[PlotShape], Table]:
    table = read_table(path)
    values = np.column_stack([table.numbers(table.require(name))[0] for name in _ROW_COLUMNS])
    sound = (values[:, 4] > 0) & (np.linalg.norm(values[:, 2:4] - values[:, :2], axis=1) > 0)
    remedy = "x1, y1 and x2, y2 must be two points, and width a positive number."
    raise_problems([f"{table.place(row)}: {remedy}" for row in np.flatnonzero(~sound).tolist()])
    return [PlotShape.along_row(row[:2], row[2:4], row[4]) for row in values], table


def _polygons(path: Path, crs: str | None) -> tuple[list[PlotShape], Table]:
    with needs_extra("geo"):
        import pyogrio.raw
        import shapely
    with reading(path):
        meta, _, geometries, fields = pyogrio.raw.read(path)
        parts = [shapely.get_parts(shapely.from_wkb(geometry)) for geometry in geometries]
        if any(len(part) != 1 or part[0].geom_type != "Polygon" for part in parts) or not parts:
            raise BioError("every feature must be one polygon.")
        rings = [shapely.get_coordinates(part[0].exterior)[:-1] for part in parts]
        shapes = [PlotShape(ring) for ring in _reprojected(rings, meta["crs"], crs)]
    cells = pd.DataFrame(
        dict(zip(meta["fields"], fields, strict=True)), index=range(1, len(shapes) + 1)
    )
    table = Table(path, cells.map(lambda cell: "" if pd.isna(cell) else str(cell)).astype(object))
    numbered = table.with_columns(id=[str(number) for number in cells.index])
    return shapes, table if table.find("id", "plot_id", "plot") else numbered


def _reprojected(
    rings: Sequence[Floats], source: str | None, target: str | None
) -> Sequence[Floats]:
    if not (source and target):
        return rings
    from pyproj import Transformer

    transformer = Transformer.from_crs(source, target, always_xy=True)
    return [np.column_stack(transformer.transform(*ring.T)) for ring in rings]
