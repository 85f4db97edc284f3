"""Terrain rasters in, and Cloud Optimized GeoTIFFs out."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS, Transformer

from lightning_bio.errors import BioError, needs_extra
from lightning_bio.geometry.cells import Block
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.crs import horizontal, same_crs, usable_crs
from lightning_bio.io.files import reading, writing
from lightning_bio.io.scratch import scratch

with needs_extra("geo"):
    import rasterio
    import rasterio.fill
    import rasterio.shutil
    from rasterio.windows import Window

# The commands say what a missing CRS means. `catch_warnings` is not safe in their threads.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)

TARGET_BANDS = ("prediction", "lower", "upper")  # of a map, for each target; its flag comes last

_CACHE_BYTES = 128 * 2**20  # GDAL would take a twentieth of the machine's memory
_LOWEST_LAND, _HIGHEST_LAND = -1500, 30_000  # in metres or in feet
_FILL_VALUES = (0, -1, -99, -999, 255, 999, 9999)  # for voids, though land may be as high
_CLIFF = 5  # a fill value that no other pixel comes this near to is no land
_WIDEST_VOID = 5.0  # in the raster's unit, from its rim to the middle; wider ones stay empty


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    with reading(path):
        raster = rasterio.open(path)
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), raster:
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
        own = usable_crs(raster.crs and raster.crs.to_wkt())
        if crs and own and not same_crs(crs, own := horizontal(own), xy[0]):
            x, y = Transformer.from_crs(crs, own, always_xy=True).transform(x, y)
        places = pixels(raster, np.column_stack([x, y])).T[::-1] - 0.5
        reach = int(np.clip(_WIDEST_VOID / raster.res[0], 1, 50))  # in pixels
        first = np.floor(places.min(axis=1) - reach).clip(0, raster.shape).astype(int)
        end = np.ceil(places.max(axis=1) + 1 + reach).clip(0, raster.shape).astype(int)
        if (end <= first).any():
            return np.full(len(xy), np.nan)
        values = raster.read(
            1, window=Window.from_slices(*zip(first, end, strict=True)), masked=True
        )
        values = values.astype(float).filled(np.nan) * raster.scales[0] + raster.offsets[0]
        values = np.ma.masked_invalid(_without_voids(values, reach))
    # Beside a gap or an edge, the pixels that have a value share the whole weight.
    total, weight = (
        map_coordinates(layer, places - first[:, None], order=1, mode="grid-constant")
        for layer in (values.filled(0), 1.0 - np.ma.getmaskarray(values))
    )
    return np.asarray(total / np.where(weight > 0.2, weight, np.nan))


def _without_voids(terrain: Floats, reach: int) -> Floats:
    """Voids are filled from the land within `reach` pixels, or are NaN. Many are not tagged."""
    is_land = (terrain > _LOWEST_LAND) & (terrain < _HIGHEST_LAND)
    for fill in _FILL_VALUES:
        if (is_fill := terrain == fill).any():
            others = terrain[is_land & ~is_fill]
            if len(others) and np.abs(others - fill).min() > _CLIFF:
                is_land &= ~is_fill
    if is_land.all():
        return terrain
    voided = np.where(is_land, terrain, np.nan)
    return np.asarray(rasterio.fill.fillnodata(voided, is_land.astype(np.uint8), reach))


def raster_files(path: Path) -> list[Path]:
    """The raster, its side files, and all the files behind a virtual one."""
    with open_raster(path) as raster:
        files = [file for file in map(Path, raster.files) if file.is_file()]
    nested = (file for file in files[1:] if file.suffix.lower() == ".vrt")
    return files + [file for virtual in nested for file in raster_files(virtual)]


def write_cog(
    path: Path,
    whole: Block,
    parts: Callable[[], Iterable[tuple[Block, Floats]]],
    bands: Sequence[str],
    crs: CRS | None,
    unit: float,
    tags: Mapping[str, str],
) -> None:
    """`parts` gives blocks with (bands, cells) values. A unit of the CRS is `unit` metres."""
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
    options = {"compress": "deflate", "predictor": "yes", "overview_resampling": "average"}

    def windows() -> Iterator[tuple[Any, Floats]]:
        for part, values in parts():
            (column, row), (width, height) = part.first - whole.first, part.shape
            window = Window(column, rows - row - height, width, height)
            yield window, values.reshape(-1, height, width)

    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), writing(path), scratch(path.parent) as folder:
        draft, cog = folder / "draft.tif", folder / "cog.tif"  # a COG is a copy of a whole raster
        try:
            with rasterio.open(draft, "w", driver="GTiff", **profile) as raster:
                raster.descriptions = bands
                raster.update_tags(**tags)
                for window, values in windows():
                    raster.write(values, window=window)
            rasterio.shutil.copy(
                draft, cog, driver="COG", bigtiff="if_safer", sparse_ok=True, **options
            )
            # GDAL does not always say that a write failed, so the map is read back.
            with rasterio.open(cog) as raster:
                is_whole = tags.items() <= raster.tags().items() and all(
                    np.array_equal(raster.read(window=window), values, equal_nan=True)
                    for window, values in windows()
                )
        except Exception as error:  # GDAL's own errors have no public base class
            raise OSError(f"the disk may be full: {error}") from error
        if not is_whole:
            raise OSError("the disk may be full")
        cog.replace(path)


def raster_tags(path: Path) -> dict[str, str]:
    """Empty for a file that is no raster."""
    try:
        with open_raster(path) as raster:
            return dict(raster.tags())
    except BioError:
        return {}
