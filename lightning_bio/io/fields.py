"""Named per-point fields, as PLY, PCD and text files hold them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud

MAX_PLOT_POINTS = 100_000_000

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
    name = _plain(name).removeprefix("scalar_")
    return _LAS_NAMES.get(name, name)


def las_names(names: Sequence[str]) -> list[str]:
    """A different name for each field. One that is called z keeps that name from `Elevation`."""
    found: dict[int, str] = {}
    exact_first = sorted(range(len(names)), key=lambda i: field_name(names[i]) != _plain(names[i]))
    for position in exact_first:
        plain = _plain(names[position])
        choices = (field_name(plain), plain, f"{plain}_{position}")
        found[position] = next(name for name in choices if name not in found.values())
    return [found[position] for position in range(len(names))]


def _plain(name: str) -> str:
    return name.strip("/#\"' ").lower().replace(" ", "_")


def cloud_from_fields(fields: Iterable[tuple[str, NDArray[Any]]]) -> Cloud:
    names, columns = zip(*fields, strict=True)
    attributes = dict(zip(las_names(names), columns, strict=True))
    if not {"x", "y", "z"} <= attributes.keys():
        raise BioError(f"a cloud needs x, y and z, but this has: {', '.join(names)}.")
    return Cloud(np.stack([attributes.pop(axis) for axis in "xyz"], 1, dtype=float), attributes)


def check_size(points: int) -> None:
    """Call it before reading a whole cloud into memory."""
    if points > MAX_PLOT_POINTS:
        raise BioError(
            f"it has {points:,} points; the limit is {MAX_PLOT_POINTS:,} a plot. If it is a "
            "survey, use `bio plots`, `bio map` or `bio metrics --cell`."
        )


def check_count(found: int, declared: int) -> None:
    if found < declared:
        raise BioError(f"truncated: it holds {found:,} of the {declared:,} points it declares.")
