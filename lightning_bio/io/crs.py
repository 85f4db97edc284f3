"""Coordinate reference systems: which are usable, which are the same, and their true scale."""

from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS, Proj, Transformer
from pyproj.exceptions import ProjError

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats

_NEGLIGIBLE = 0.005  # UTM and national grids stretch distances less
_MOST_SQUASHED = 1.1  # one direction's scale over the other's
_STEP = 100.0
_MARGIN = 10.0  # degrees; people use a CRS somewhat beyond its area


def parse_crs(text: str | None) -> CRS | None:
    """That of an option."""
    crs = usable_crs(text)
    if text and crs is None:
        raise BioError(f"'{text}' is no known CRS; give one such as EPSG:25829.")
    return crs


def usable_crs(stated: Any) -> CRS | None:
    """None for one that is malformed, local or undefined, as it places nothing on Earth."""
    try:
        crs = CRS(stated) if stated else None
    except ProjError:
        return None
    if crs is None or crs.name.lower().startswith("undefined"):
        return None
    return crs if crs.is_projected or crs.is_geographic else None


def horizontal(crs: CRS) -> CRS:
    """Without its heights, and without a TOWGS84 clause, which is advice and no part of it."""
    flat = crs.to_2d()
    return flat.source_crs.to_2d() if flat.is_bound and flat.source_crs else flat


def same_crs(one: CRS, other: CRS, place: Floats) -> bool:
    """However they are spelt: whether coordinates near this (2,) place need no conversion."""
    if one.equals(other, ignore_axis_order=True):
        return True
    here = place + np.array([[0, 0], [_STEP, _STEP]])
    try:
        there = np.column_stack(_transformer(one, other).transform(*here.T))
    except ProjError:
        return False
    return bool(np.abs(there - here).max() < 0.01) or (one.to_epsg() or -1) == other.to_epsg()


def stretch(crs: CRS | None, place: Floats) -> float:
    """The projection's length for a metre on the ground, at a (2,) place in nominal metres.

    Web Mercator's is 1.41 at 45 degrees north. It is 1 where it would hardly matter.
    """
    # A plot that was moved to the origin often keeps its survey's CRS.
    if crs is None or not crs.is_projected or np.abs(place).max() < 1000:
        return 1.0
    try:
        projection, ellipsoid = _projection(crs), crs.get_geod()
    except ProjError:
        return 1.0
    corners = place + np.array([[0, 0], [_STEP, 0], [0, _STEP]])
    x, y = corners.T / crs.axis_info[0].unit_conversion_factor
    lon, lat = projection(x, y, inverse=True)
    if ellipsoid is None or not np.isfinite([lon, lat]).all():
        return 1.0
    azimuths, _, metres = ellipsoid.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
    steps = metres * np.array([np.sin(np.radians(azimuths)), np.cos(np.radians(azimuths))])
    least, most = _STEP / np.linalg.svd(steps, compute_uv=False)
    if max(most - 1, 1 - least) < _NEGLIGIBLE or not _is_meant_for(crs, lon[0], lat[0]):
        return 1.0
    if most > _MOST_SQUASHED * least:
        raise BioError(
            f"{crs.name} stretches one direction {most / least - 1:.0%} more than the other here, "
            "so a circle is no circle: reproject the points, such as to UTM."
        )
    factor = round(float(np.sqrt(least * most)), 3)
    return factor if abs(factor - 1) > _NEGLIGIBLE else 1.0


def _is_meant_for(crs: CRS, lon: float, lat: float) -> bool:
    """Coordinates far outside a CRS's area are local ones, under a label that only gives a unit."""
    code = crs.to_epsg()
    if (area := CRS(code).area_of_use if code else None) is None:
        return True
    width = (area.east - area.west) % 360 or 360
    is_beside = (lon - area.west + _MARGIN) % 360 > width + 2 * _MARGIN
    return not is_beside and area.south - _MARGIN < lat < area.north + _MARGIN


@lru_cache
def _transformer(one: CRS, other: CRS) -> Transformer:
    return Transformer.from_crs(one, other, always_xy=True)


@lru_cache
def _projection(crs: CRS) -> Proj:
    return Proj(crs)
