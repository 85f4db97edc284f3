"""A table of estimates as CSV, Excel or GeoPackage."""

from typing import Any

import numpy as np
import pandas as pd

from lightning_bio.errors import needs_extra
from lightning_bio.io.outputs import Output

_DRIVERS = {".xlsx": "XLSX", ".gpkg": "GPKG"}


def write_estimates(output: Output, table: pd.DataFrame, outlines: Any, crs: str | None) -> None:
    """`outlines` are the areas' polygons, for a GeoPackage. An area's rows follow each other."""
    driver = _DRIVERS.get(output.path.suffix.lower())
    if driver is None:
        output.write_table(table)
        return
    with needs_extra("geo"):
        import pyogrio.raw
        import shapely
    geometries, options = None, dict[str, Any]()
    if driver == "GPKG":
        # A stand may have a `fid` of its own, which several rows repeat.
        options = {"layer_options": {"FID": "estimate_fid", "GEOMETRY_NAME": "estimate_outline"}}
    if outlines is not None:
        geometries = np.repeat(shapely.to_wkb(outlines), len(table) // len(outlines))
        options |= {"geometry_type": "MultiPolygon", "promote_to_multi": True, "crs": crs}
    columns = [values.to_numpy() for _, values in table.items()]
    with output.writing() as temporary:
        pyogrio.raw.write(
            temporary,
            geometries,
            columns,
            table.columns,
            layer="estimates",
            driver=driver,
            **options,
        )
