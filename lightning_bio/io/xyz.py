"""Clouds as text: a point a line, with or without a header."""

import io
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.fields import (
    check_count,
    check_size,
    cloud_from_fields,
    field_name,
    las_names,
)
from lightning_bio.io.files import read_text
from lightning_bio.io.numbers import is_number

_TABLE_COLUMNS = ("path", "id", "plot", "filetitle")
_SEPARATORS = (";", r"\s+", ",")
_AFTER_XYZ = {4: ["intensity"]}  # by the number of columns, where there is no header
_AFTER_XYZ_IN_PTS = _AFTER_XYZ | {6: ["r", "g", "b"], 7: ["intensity", "r", "g", "b"]}


def read_xyz(path: Path) -> Cloud:
    """Without a header the columns are x, y and z, and a fourth of four is the intensity."""
    check_size(_estimate_lines(path))
    text = read_text(path)
    head = [line.strip() for line in islice(io.StringIO(text, newline=None), 100)]
    start, separator = _first_point(head)
    above = [line.strip("/# ") for line in head[:start] if line.strip(";, ")]
    decimal = "," if separator != "," and any("," in line for line in head[start:]) else "."
    frame = pd.read_csv(
        io.StringIO(text, newline=None),
        sep=separator,
        decimal=decimal,
        header=None,
        skiprows=start,
        skipinitialspace=True,
        low_memory=False,
    ).dropna(how="all")
    frame = frame.dropna(how="all", axis=1)
    is_pts = path.suffix.lower() == ".pts"
    if is_pts and above and above[-1].isdigit():  # each of its scans begins with a count
        is_count = frame.iloc[:, 1:].isna().all(axis=1)
        declared = int(above[-1]) + int(frame.iloc[:, 0][is_count].sum())
        frame = frame[~is_count]
        check_count(len(frame), declared)
    is_short = frame.iloc[-1].isna().sum() > frame.iloc[0].isna().sum()
    if is_short and not text.endswith(("\n", "\r")):
        raise BioError("truncated: its last line is incomplete.")
    names = _column_names(above, separator)
    if names is None:
        usual = _AFTER_XYZ_IN_PTS if is_pts else _AFTER_XYZ
        names = ["x", "y", "z", *usual.get(frame.shape[1], [])]
    fields = {}
    for position, name in enumerate(las_names(names)):
        if position in frame and pd.api.types.is_numeric_dtype(frame[position]):
            fields[name] = frame[position].to_numpy(np.float64)
        elif name in ("x", "y", "z") and position in frame:
            unread = pd.to_numeric(
                frame[position].str.replace(decimal, "."), errors="coerce"
            ).isna()
            cell = frame[position][unread & frame[position].notna()].iloc[0]
            raise BioError(f"'{cell}' in column {name} is not a plain number.")
    return cloud_from_fields(fields.items())


def _estimate_lines(path: Path) -> int:
    with path.open("rb") as file:
        start = file.read(2**16)
    return start.count(b"\n") * path.stat().st_size // len(start)


def _column_names(above: list[str], separator: str) -> list[str] | None:
    """From the lines above the points. CloudCompare puts a count between them and its header."""
    rows = (_cells(line, separator) for line in reversed(above))
    return next((row for row in rows if {"x", "y", "z"} <= set(map(field_name, row))), None)


def looks_like_points(path: Path) -> bool:
    """Whether the file starts with x, y and z in a header, or with rows of numbers alone."""
    lines = [line.strip() for line in read_text(path, 2**16).splitlines()[:10]]
    rows = [[*filter(None, _cells(line, r"[\s,;]+"))] for line in lines if line and line[0] != "#"]
    for row in rows:
        if {"x", "y", "z"} <= (names := set(map(field_name, row))):
            return not any(name.startswith(_TABLE_COLUMNS) for name in names)
    return any(len(row) >= 3 for row in rows) and all(is_number(c) for row in rows for c in row)


def _first_point(lines: list[str]) -> tuple[int, str]:
    """The first line with three numbers, and what separates them."""
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            if sum(map(is_number, _cells(line, separator))) >= 3 and not line.startswith("#"):
                return number, separator
    raise BioError("none of its first lines holds three numbers, so this is not a point cloud.")


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip('" ') for cell in re.split(separator, line)]
