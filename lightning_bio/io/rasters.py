"""Terrain rasters in, and Cloud Optimized GeoTIFFs out."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS, Transformer

from lightning_bio.errors import BioError, needs_extra
from lightning_bio.geometry.cells import Block
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import reading, replacing
from lightning_bio.io.survey import same_crs

with needs_extra("geo"):
    import rasterio
    import rasterio.shutil
    from rasterio.windows import Window

# The commands say what a missing CRS means. `catch_warnings` is not safe in their threads.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)

_CACHE_MB = 128  # GDAL would take a twentieth of the machine's memory


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    with reading(path):
        raster = rasterio.open(path)
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_MB), raster:
        yield raster


def pixels(raster: Any, xy: Floats) -> Floats:
    """(N, 2) columns and rows, in which a pixel is a unit square."""
    inverse = np.reshape(~raster.transform, (3, 3))
    return np.asarray(xy @ inverse[:2, :2].T + inverse[:2, 2])


def sample_raster(path: Path, xy: Floats, crs: CRS | None) -> Floats:
    """(N,) bilinear values at coordinates of this CRS; NaN where the raster has none."""
    from scipy.ndimage import map_coordinates

    with open_raster(path) as raster, reading(path):
        x, y = xy.T
        if crs and raster.crs and not same_crs(own := CRS(raster.crs.to_wkt()).to_2d(), crs):
            x, y = Transformer.from_crs(crs, own, always_xy=True).transform(x, y)
        places = pixels(raster, np.column_stack([x, y])).T[::-1] - 0.5
        first = np.floor(places.min(axis=1)).clip(0, raster.shape).astype(int)
        end = np.ceil(places.max(axis=1) + 1).clip(0, raster.shape).astype(int)
        if (end <= first).any():
            return np.full(len(xy), np.nan)
        values = raster.read(
            1, window=Window.from_slices(*zip(first, end, strict=True)), masked=True
        )
        values = np.ma.masked_invalid(values.astype(float) * raster.scales[0] + raster.offsets[0])
    # Beside a gap or an edge, the pixels that have a value share the whole weight.
    total, weight = (
        map_coordinates(layer, places - first[:, None], order=1, mode="grid-constant")
        for layer in (values.filled(0), 1.0 - np.ma.getmaskarray(values))
    )
    return np.asarray(total / np.where(weight > 0.2, weight, np.nan))


def write_cog(
    path: Path,
    whole: Block,
    parts: Iterable[tuple[Block, Floats]],
    bands: Sequence[str],
    crs: CRS | None,
    unit: float,
    tags: Mapping[str, str],
) -> None:
    """Each part has (bands, cells) values. `unit` is the metres in a unit of the CRS."""
    (west, _), (_, north) = whole.box / unit
    columns, rows = whole.shape.tolist()
    across, up = whole.size / unit
    profile = {
        "width": columns,
        "height": rows,
        "count": len(bands),
        "crs": crs and crs.to_wkt(),
        "transform": rasterio.Affine(across, 0, west, 0, -up, north),
        "dtype": "float32",
        "nodata": np.nan,
        "tiled": True,
        "interleave": "band",
        "sparse_ok": True,
    }
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_MB), replacing(path) as cog:
        draft = cog.with_suffix(".draft.tif")  # a COG can only be copied from a finished raster
        try:
            with rasterio.open(draft, "w", driver="GTiff", **profile) as raster:
                raster.descriptions = bands
                raster.update_tags(**tags)
                for part, values in parts:
                    (column, row), (width, height) = part.first - whole.first, part.shape
                    window = Window(column, rows - row - height, width, height)
                    raster.write(values.reshape(-1, height, width), window=window)
            options = {"compress": "deflate", "predictor": "yes", "overview_resampling": "average"}
            rasterio.shutil.copy(draft, cog, driver="COG", bigtiff="if_safer", **options)
        finally:
            draft.unlink(missing_ok=True)


def raster_tags(path: Path) -> dict[str, str]:
    """Empty for a file that is no raster."""
    try:
        with open_raster(path) as raster:
            return dict(raster.tags())
    except BioError:
        return {}
