"""Where a GIS's features lie, as columns, so that plots on the same ground can be told."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lightning_bio.errors import needs_extra
from lightning_bio.io.gis import cell_text

INNER_RADIUS = "inner_radius"  # polygons whose centres lie within two of these overlap


def place_columns(geometries: Any, crs: Any, taken: Iterable[str]) -> dict[str, list[str]]:
    """Of shapely geometries. Degrees become UTM metres. Columns that are `taken` stand."""
    with needs_extra("geo"):
        import shapely
    from pyproj import CRS, Transformer

    bounds = shapely.bounds(geometries)
    if {"x", "y"} & {name.lower() for name in taken} or np.isnan(bounds).all():
        return {}
    if crs and CRS(crs).is_geographic:
        zone = int((np.nanmedian(bounds[:, 0]) + 180) // 6 % 60) + 1
        to_utm = Transformer.from_crs(crs, f"EPSG:{32600 + zone}", always_xy=True).transform
        geometries = shapely.transform(geometries, lambda xy: np.column_stack(to_utm(*xy.T)))
        bounds = shapely.bounds(geometries)
    columns = dict(zip("xy", (bounds[:, :2] + bounds[:, 2:]).T / 2, strict=True))
    if ((areas := shapely.area(geometries)) > 0).any():
        # A convex shape is at least as wide as its area over its length.
        lengths = 2 * shapely.minimum_bounding_radius(geometries)
        columns[INNER_RADIUS] = areas / np.where(areas > 0, lengths, np.nan) / 2
    return {name: list(map(cell_text, values.tolist())) for name, values in columns.items()}


def place_columns_of_wkb(wkb: Any, crs: Any, taken: Iterable[str]) -> dict[str, list[str]]:
    with needs_extra("geo"):
        import shapely
    return {} if wkb is None else place_columns(shapely.from_wkb(wkb, "ignore"), crs, taken)
