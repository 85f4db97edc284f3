"""The one layer of a GIS file: attributes as text, geometries, and the CRS."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_bio.errors import BioError, listing, needs_extra
from lightning_bio.io.files import read_text

GIS_FILES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".dbf")
ROW_KEYS = ("fid", "objectid", "ogc_fid")  # primary keys that a GIS adds unasked


@dataclass(frozen=True)
class Layer:
    cells: pd.DataFrame  # indexed from 1
    keys: list[str] | None  # the primary keys or feature ids, where the file stores any
    key_name: str
    geometries: Any  # as WKB; None if the layer has only attributes
    crs: str | None


def read_layer(path: Path) -> Layer:
    with needs_extra("geo"):
        import pyogrio.raw
    listed = pyogrio.list_layers(path)
    layers = [name for name, geometry in listed if geometry] or [name for name, _ in listed]
    if len(layers) != 1:
        raise BioError(f"it must hold one layer of features, but has: {listing(layers) or 0}.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Several features with id")  # we read the ids ourselves
        info = pyogrio.read_info(path, layers[0])
        meta, fids, geometries, fields = pyogrio.raw.read(
            path, layers[0], datetime_as_string=True, return_fids=True
        )
    if not len(fids):
        raise BioError("it has no features.")
    columns = {
        name: [cell_text(value) for value in values]
        for name, values in zip(meta["fields"], fields, strict=True)
    }
    keys, key_name = None, info["fid_column"]
    if info["driver"] == "GeoJSON":
        keys, key_name = _feature_ids(path, columns, len(fids)), "feature_id"
    elif key_name:
        keys = [str(fid) for fid in fids]
    cells = pd.DataFrame(columns, range(1, len(fids) + 1), dtype=object)
    return Layer(cells, keys, key_name, geometries, meta["crs"])


def cell_text(cell: Any) -> str:
    """A stored value as people see it: 7, not 7.0."""
    if pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _feature_ids(path: Path, columns: dict[str, list[str]], count: int) -> list[str] | None:
    """GDAL renumbers some ids of GeoJSON, and passes others off as a property, which is removed."""
    content = json.loads(read_text(path))
    features = content.get("features", [content])
    if len(features) != count:
        raise BioError(f'only {count} of its {len(features)} features have "type": "Feature".')
    if not any("id" in (feature.get("properties") or {}) for feature in features):
        columns.pop("id", None)
    ids = [cell_text(feature.get("id")) for feature in features]
    return ids if any(ids) else None
