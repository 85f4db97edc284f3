"""A survey: LAS or LAZ tiles in one CRS, known by their headers."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pyproj import CRS

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.boxes import inside, widened
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.ground import REACH
from lightning_bio.io.clouds import LAS, METRES, Units
from lightning_bio.io.crs import horizontal, parse_crs, same_crs, stretch
from lightning_bio.io.files import Paths, as_paths, reading, visible_files
from lightning_bio.io.las import LasFile

log = logging.getLogger(__name__)

_THREADS = 4  # that sample tiles
MAX_TILE_METRES = 100_000
HEADER_SLACK = 0.5  # metres; writers round a header's bounds

_MOST_UNEVEN = 1.02  # the scale at one corner of a survey over that at another


@dataclass(frozen=True)
class Survey:
    """Positions are in metres: the CRS's coordinates times `unit`, which undoes any stretch."""

    tiles: list[LasFile]  # row by row from the south
    crs: CRS | None
    unit: float
    problems: list[str]  # a line for each tile that cannot be opened

    @classmethod
    def open(cls, paths: Paths, units: Units = "m", crs: str | None = None) -> Self:
        """`units` and `crs` are for tiles that state none."""
        paths, given = as_paths(paths), parse_crs(crs)
        if given and given.is_geographic:
            raise BioError("--crs is in degrees: reproject the tiles to metres or feet.")
        axes = [axis.unit_conversion_factor for axis in given.axis_info] if given else []
        default = axes[0] if given else METRES[units]
        if units != "m" and not np.isclose(default, METRES[units], rtol=1e-3):
            raise BioError(f"--units is {units}, but {crs} has another unit: drop one of them.")
        tiles, problems = _open_tiles(paths, default)
        if not tiles:
            raise_problems(problems or [f"{listing(paths)}: the tiles hold no points."])
        if len(axes) == 3:
            tiles = [replace(tile, scale=np.append(tile.scale[:2], axes[2])) for tile in tiles]
        shared = _shared_crs(tiles, given and horizontal(given))
        unit = shared.axis_info[0].unit_conversion_factor if shared else tiles[0].scale[0]
        if bare := [tile for tile in tiles if tile.crs is None and shared and not given]:
            log.warning(
                "No CRS, so taken to be the others': %s.", listing(t.path.name for t in bare)
            )
            like = next(tile for tile in tiles if tile.crs)
            tiles = [tile if tile.crs else tile.with_scale(like.scale) for tile in tiles]
        if shared and (factor := _shared_stretch(tiles, shared)) != 1:
            log.info(
                "%s stretches distances by %g here, which is allowed for.", shared.name, factor
            )
            tiles = [tile.with_scale(tile.scale / (factor, factor, 1)) for tile in tiles]
            unit /= factor
        return cls(sorted(tiles, key=lambda t: tuple(t.box[0, ::-1])), shared, unit, problems)

    @cached_property
    def boxes(self) -> Floats:
        return np.array([tile.box for tile in self.tiles])

    @property
    def box(self) -> Floats:
        return np.array([self.boxes[:, 0].min(axis=0), self.boxes[:, 1].max(axis=0)])

    @cached_property
    def spacing(self) -> float:
        """Metres between points, to a power of two, so that another tiling gives the same."""
        area = min(np.diff(self.boxes, axis=1).prod(axis=2).sum(), np.diff(self.box, axis=0).prod())
        density = sum(tile.count for tile in self.tiles) / max(area, 1)
        return float(2 ** np.clip(np.floor(np.log2(density) / -2 + 0.25), -8, 1))

    @property
    def buffer(self) -> float:
        """Metres around a place within which its ground is looked for."""
        return float(np.clip(80 * self.spacing, REACH / 4, REACH))


def _open_tiles(paths: list[Path], unit: float) -> tuple[list[LasFile], list[str]]:
    """Each tile with points, once; and a line for each that cannot be opened."""
    found: dict[Path, LasFile] = {}
    problems: dict[Path, str] = {}
    for path in paths:
        tiles = []
        for file in _las_files(path):
            try:
                with reading(file):
                    tiles.append(LasFile.open(file, unit))
            except BioError as error:
                problems[file.resolve()] = str(error)
        # Plots that were cut into the survey's own folder are no part of it.
        for tile in [tile for tile in tiles if not tile.is_ours] or tiles:
            found[tile.path.resolve()] = tile
    filled, tiles = [tile for tile in found.values() if tile.count], []
    with ThreadPoolExecutor(_THREADS) as pool:
        truthful = list(pool.map(_has_true_bounds, filled))
    for tile, is_true in zip(filled, truthful, strict=True):
        try:
            with reading(tile.path):
                tiles.append(_checked(tile if is_true else _measured(tile)))
        except BioError as error:
            problems[tile.path] = str(error)
    return tiles, list(problems.values())


def _las_files(path: Path) -> list[Path]:
    if not path.exists():
        raise BioError(f"{path}: no such file or folder.")
    files = visible_files(path) if path.is_dir() else [path]
    if not (tiles := [file for file in files if file.suffix.lower() in LAS]):
        raise BioError(f"{path}: a survey is LAS or LAZ tiles, and here are none.")
    return tiles


def _has_true_bounds(tile: LasFile) -> bool:
    """Whether a sample of the points lies within the header's box, and fills most of it."""
    header_area = np.diff(tile.box, axis=0).prod()
    try:
        with reading(tile.path):
            sample = tile.sample().without_noise()
    except BioError:  # damage is reported only if the tile is needed
        return bool(header_area > 0)
    if not len(sample) or not inside(sample.box, widened(tile.box, HEADER_SLACK)).all():
        return False
    return bool(np.diff(sample.box, axis=0).prod() >= header_area / 2)


def _measured(tile: LasFile) -> LasFile:
    """With the bounds of its points, noise aside."""
    clouds = (chunk.without_noise() for chunk in tile.chunks(("classification", "withheld")))
    if not (boxes := [cloud.box for cloud in clouds if len(cloud)]):
        return tile
    corners = np.vstack(boxes)
    return replace(tile, box=np.array([corners.min(axis=0), corners.max(axis=0)]))


def _checked(tile: LasFile) -> LasFile:
    span = tile.box[1] - tile.box[0]
    if not ((span >= 0) & (span <= MAX_TILE_METRES)).all():
        raise BioError(
            f"it spans {span[0] / 1000:,.0f} x {span[1] / 1000:,.0f} km; the limit is "
            f"{MAX_TILE_METRES // 1000} km a tile. Remove its stray points, or set --units."
        )
    return tile


def _shared_crs(tiles: list[LasFile], given: CRS | None) -> CRS | None:
    place = tiles[0].box[0] / tiles[0].scale[:2]
    sources = [(given, "--crs"), *((tile.crs, str(tile.path)) for tile in tiles)]
    stated = [(crs, source) for crs, source in sources if crs]
    for crs, source in stated[1:]:
        if not same_crs(crs, stated[0][0], place):
            raise BioError(
                f"{source} is in {crs.name}, but {stated[0][1]} in {stated[0][0].name}: "
                "reproject the tiles to one CRS."
            )
    return stated[0][0] if stated else None


def _shared_stretch(tiles: list[LasFile], crs: CRS) -> float:
    centres = np.array([tile.box.mean(axis=0) for tile in tiles])
    ends = centres[[*centres.argmin(axis=0), *centres.argmax(axis=0)]]
    factors = [stretch(crs, place) for place in ends]
    if max(factors) > _MOST_UNEVEN * min(factors):
        raise BioError(
            f"{crs.name} stretches distances by {min(factors):g} at one end of the survey and by "
            f"{max(factors):g} at the other: reproject the tiles, or give them a part at a time."
        )
    return stretch(crs, (ends.min(axis=0) + ends.max(axis=0)) / 2)
