"""A map summed up for each stand."""

import logging
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_bio.errors import listing, needs_extra
from lightning_bio.geometry.plot_shapes import PlotShape
from lightning_bio.io.outputs import Output
from lightning_bio.io.rasters import TARGET_BANDS, open_raster, pixels
from lightning_bio.io.table import Table

with needs_extra("geo"):
    import shapely

log = logging.getLogger(__name__)

_COLUMNS = ("mean", "flagged_share", "mapped_share", "area_ha")
_CELLS_AT_A_TIME = 200_000


def stands_output(tif: Path) -> Output:
    return Output(tif.with_name(f"{tif.stem}_stands.csv"), "map")


def write_stands(
    tif: Path, shapes: list[PlotShape], attributes: Table, unit: float, targets: list[str]
) -> None:
    """Each cell counts by the area that it shares with the stand. Shapes are in metres."""
    with open_raster(tif) as raster:
        rows = [row for shape in shapes for row in _summary(raster, shape, unit)]
    others = (
        attributes.plain()
        .rename(columns={name: f"input_{name}" for name in (*_COLUMNS, "variable")})
        .iloc[np.repeat(np.arange(len(shapes)), len(targets))]
        .reset_index(drop=True)
    )
    table = pd.concat([others.pop("id"), pd.DataFrame(rows, columns=_COLUMNS), others], axis=1)
    if len(targets) > 1:
        table.insert(1, "variable", targets * len(shapes))
    stands_output(tif).write_table(table)
    if len(partly := table["id"][table["mapped_share"] < 0.95].unique()):
        log.warning("Stands that the map does not wholly cover: %s.", listing(partly))
    log.info("Stands: %s", stands_output(tif).path)


def _summary(raster: Any, shape: PlotShape, unit: float) -> list[tuple[float, ...]]:
    """A row for each target."""
    rings = (shapely.Polygon(pixels(raster, ring / unit)) for ring in shape.outline)
    stand = reduce(shapely.symmetric_difference, map(shapely.make_valid, rings))
    shapely.prepare(stand)
    limits = np.tile(raster.shape[::-1], 2)
    left, top, right, bottom = (
        np.add(np.floor(stand.bounds), (0, 0, 1, 1)).clip(0, limits).astype(int)
    )
    bands = [*range(1, raster.count, len(TARGET_BANDS)), raster.count]
    sums, area, step = np.zeros(len(bands)), 0.0, _CELLS_AT_A_TIME // max(1, right - left) + 1
    for first in range(top, bottom if right > left else top, step):
        window = ((first, min(first + step, bottom)), (left, right))
        values = raster.read(bands, window=window)
        row, column = np.nonzero(known := ~np.isnan(values[0]))
        cells = shapely.box(column + left, row + first, column + left + 1, row + first + 1)
        weights = shapely.contains(stand, cells).astype(float)
        edge = (weights == 0) & shapely.intersects(stand, cells)
        weights[edge] = shapely.area(shapely.intersection(cells[edge], stand))
        sums, area = sums + values[:, known] @ weights, area + weights.sum()
    *means, flagged = sums / (area or np.nan)
    shares = round(flagged, 4), round(area / (stand.area or np.nan), 4)
    return [(mean, *shares, round(shape.area / 1e4, 4)) for mean in means]
