"""Clouds as text: a point a line, with or without a header."""

import io
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.fields import cloud_from_fields, field_name
from lightning_bio.io.files import read_text
from lightning_bio.io.numbers import is_number

_TABLE_COLUMNS = ("path", "id", "plot", "filetitle")
_SEPARATORS = (";", r"\s+", ",")


def read_xyz(path: Path) -> Cloud:
    """Without a header the columns are x, y and z, and a fourth of four is the intensity."""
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
    if frame.iloc[-1].isna().sum() > frame.iloc[0].isna().sum():
        raise BioError("truncated: its last line is incomplete.")
    names = _cells(above[-1], separator) if above else []
    if not {"x", "y", "z"} <= set(map(field_name, names)):
        names = ["x", "y", "z", "intensity"] if frame.shape[1] == 4 else ["x", "y", "z"]
    fields = {}
    for position, name in enumerate(names):
        if position in frame and pd.api.types.is_numeric_dtype(frame[position]):
            fields[name] = frame[position].to_numpy(np.float64)
        elif field_name(name) in ("x", "y", "z") and position in frame:
            unread = pd.to_numeric(
                frame[position].str.replace(decimal, "."), errors="coerce"
            ).isna()
            cell = frame[position][unread & frame[position].notna()].iloc[0]
            raise BioError(f"'{cell}' in column {name} is not a plain number.")
    return cloud_from_fields(fields)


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
