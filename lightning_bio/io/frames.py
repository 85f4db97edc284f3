"""A DataFrame or GeoDataFrame as a `Table`, so that it is read as a file would be."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.io.gis import cell_text
from lightning_bio.io.places import place_columns
from lightning_bio.io.table import Table

if TYPE_CHECKING:
    Source = str | Path | pd.DataFrame
else:  # the command line, which reads these annotations, can give only a path
    Source = str | Path


def frame_table(frame: pd.DataFrame) -> Table:
    """Rows count from 0. Geometries become `x` and `y`, and `path` is from the working folder."""
    if frame.empty:
        raise BioError("the DataFrame has no rows, or no columns.")
    frame = with_named_index(frame).rename(columns=str)
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise BioError(f"the DataFrame has more than one column named {listing(repeated)}.")
    columns: dict[str, Any] = {}
    for name, values in frame.items():
        if values.dtype.name != "geometry":
            columns[str(name)] = _texts(values)
        else:
            shapes: Any = values.array
            columns |= place_columns(values.to_numpy(), shapes.crs, taken=frame.columns)
    return Table(Path("DataFrame"), pd.DataFrame(columns, dtype=object))


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index, such as the plots' ids, is a column like the others."""
    names = [name for name in frame.index.names if name and name not in frame.columns]
    return (frame.reset_index(names) if names else frame).reset_index(drop=True)


def _texts(values: "pd.Series[Any]") -> list[str]:
    if values.dtype.kind == "M":
        values = values.map(str).str.removesuffix(" 00:00:00").where(values.notna())
    return [cell_text(cell).strip() for cell in values.tolist()]
