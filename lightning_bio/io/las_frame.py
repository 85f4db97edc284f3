"""The CRS and the units that a LAS header states."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyproj
from laspy.vlrs.known import WktCoordinateSystemVlr

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.crs import horizontal, usable_crs

_MODEL_KEY, _HORIZONTAL_UNIT_KEY, _VERTICAL_CRS_KEY, _VERTICAL_UNIT_KEY = 1024, 3076, 4096, 4099
_PROJECTED, _GEOGRAPHIC = 1, 2
_METRES_IN_EPSG_UNIT = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_LENGTH_UNIT = re.compile(r'UNIT\["[^"]*(?:foot|feet|met)[^"]*", *([\d.]+)', re.I)


def read_frame(header: Any, default: float) -> tuple[pyproj.CRS | None, Floats]:
    """The CRS, and (3,) metres per unit. GeoTIFF's unit keys overrule the unit of an EPSG code."""
    directories = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for vlr in directories for key in vlr.geo_keys}
    records = [*header.vlrs, *(header.evlrs or ())]
    texts = [r.string for r in records if isinstance(r, WktCoordinateSystemVlr)]
    crs = _stated_crs(texts, directories)
    if crs is not None and crs.is_geographic and keys.get(_MODEL_KEY) == _PROJECTED:
        crs = None  # a custom projection, of which only the datum was understood
    if keys.get(_MODEL_KEY) == _GEOGRAPHIC or (crs is not None and crs.is_geographic):
        raise BioError("its coordinates are in degrees: reproject it to a CRS in metres or feet.")
    if crs:
        axes = [axis.unit_conversion_factor for axis in crs.axis_info]
    else:
        axes = _units_of_unusable("".join(texts)) or [default] * 2
    if len(axes) == 2 and 1024 <= keys.get(_VERTICAL_CRS_KEY, 0) < 32767:
        vertical_crs = pyproj.database.get_codes("EPSG", "VERTICAL_CRS")
        if str(code := keys[_VERTICAL_CRS_KEY]) in vertical_crs:
            axes.append(pyproj.CRS.from_epsg(code).axis_info[0].unit_conversion_factor)
    across = _METRES_IN_EPSG_UNIT.get(keys.get(_HORIZONTAL_UNIT_KEY, 0), axes[0])
    upward = _METRES_IN_EPSG_UNIT.get(keys.get(_VERTICAL_UNIT_KEY, 0), [*axes, across][2])
    return horizontal(crs) if crs else None, np.array([across, across, upward])


def _stated_crs(texts: list[str], directories: list[Any]) -> pyproj.CRS | None:
    """By the WKT, or else by the GeoTIFF keys."""
    for text in texts:
        if crs := usable_crs(text):
            return crs
    for directory in directories:
        with suppress(pyproj.exceptions.CRSError):
            return usable_crs(directory.parse_crs())
    return None


def _units_of_unusable(wkt: str) -> list[float] | None:
    """A malformed or local CRS may still say that it is in feet. Metres are writers' default."""
    units = [float(metres) for metres in _LENGTH_UNIT.findall(wkt)]
    return [units[0], units[0], units[-1]] if set(units) - {1.0} else None
