"""Named per-point fields, as PLY, PCD and text files hold them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud

_LAS_NAMES = {
    "easting": "x",
    "northing": "y",
    "elevation": "z",
    "r": "red",
    "g": "green",
    "b": "blue",
    "i": "intensity",
    "class": "classification",
    "returnnumber": "return_number",
    "numberofreturns": "number_of_returns",
    "gpstime": "gps_time",
}


def field_name(name: str) -> str:
    """The LAS name for PDAL's `ReturnNumber`, CloudCompare's `scalar_Intensity` and the like."""
    name = name.strip("/#\"' ").lower().replace(" ", "_").removeprefix("scalar_")
    return _LAS_NAMES.get(name, name)


def cloud_from_fields(fields: Mapping[str, NDArray[Any]]) -> Cloud:
    attributes = {field_name(name): values for name, values in fields.items()}
    if not {"x", "y", "z"} <= attributes.keys():
        raise BioError(f"a cloud needs x, y and z, but this has: {', '.join(fields)}.")
    return Cloud(np.stack([attributes.pop(axis) for axis in "xyz"], 1, dtype=float), attributes)


def check_count(found: int, declared: int) -> None:
    if found < declared:
        raise BioError(f"truncated: it holds {found:,} of the {declared:,} points it declares.")
