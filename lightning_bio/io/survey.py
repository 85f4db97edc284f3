"""A survey: LAS or LAZ tiles in one CRS, known by their headers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.ground import REACH
from lightning_bio.io.clouds import LAS, METRES, Units
from lightning_bio.io.files import reading, visible_files
from lightning_bio.io.las import LasFile

log = logging.getLogger(__name__)

MAX_TILE_METRES = 100_000


@dataclass(frozen=True)
class Survey:
    """Positions are in metres: the CRS's coordinates times `unit`."""

    tiles: list[LasFile]  # row by row from the south
    crs: CRS | None
    unit: float
    problems: list[str]  # a line for each tile that cannot be opened

    @classmethod
    def open(
        cls,
        paths: Sequence[str | Path],
        units: Units = "m",
        crs: str | None = None,
        ignored: Path | None = None,
    ) -> Self:
        """`units` and `crs` are for tiles that state none. Files under `ignored` are no tiles."""
        given = parse_crs(crs)
        axes = [axis.unit_conversion_factor for axis in given.axis_info] if given else []
        default = axes[0] if given else METRES[units]
        if units != "m" and not np.isclose(default, METRES[units], rtol=1e-3):
            raise BioError(f"--units is {units}, but {crs} has another unit: drop one of them.")
        tiles, problems = [], []
        for path in _find(paths, ignored):
            try:
                with reading(path):
                    tiles.append(_checked(LasFile.open(path, default)))
            except BioError as error:
                problems.append(str(error))
        if not (tiles := [tile for tile in tiles if tile.count]):
            raise_problems(problems or [f"{listing(paths)}: the tiles hold no points."])
        if len(axes) == 3:
            tiles = [replace(tile, scale=np.append(tile.scale[:2], axes[2])) for tile in tiles]
        shared = _shared_crs(tiles, given and given.to_2d())
        unit = shared.axis_info[0].unit_conversion_factor if shared else tiles[0].scale[0]
        if bare := [tile for tile in tiles if tile.crs is None and shared and not given]:
            log.warning(
                "No CRS, so taken to be the others': %s.", listing(t.path.name for t in bare)
            )
            like = next(tile for tile in tiles if tile.crs)
            tiles = [tile if tile.crs else _in_units_of(like, tile) for tile in tiles]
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


def parse_crs(text: str | None) -> CRS | None:
    try:
        return CRS(text) if text else None
    except CRSError:
        raise BioError(f"'{text}' is no known CRS; give one such as EPSG:25829.") from None


def _find(paths: Sequence[str | Path], ignored: Path | None) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise BioError(f"{path}: no such file or folder.")
        files = visible_files(path) if path.is_dir() else [path]
        tiles = {file.resolve(): file for file in files if file.suffix.lower() in LAS}
        if not tiles:
            raise BioError(f"{path}: a survey is LAS or LAZ tiles, and here are none.")
        found |= tiles
    return [
        f for real, f in found.items() if not (ignored and real.is_relative_to(ignored.resolve()))
    ]


def _checked(tile: LasFile) -> LasFile:
    span = tile.box[1] - tile.box[0]
    if tile.count and not ((span >= 0) & (span <= MAX_TILE_METRES)).all():
        raise BioError(
            f"it spans {span[0] / 1000:,.0f} x {span[1] / 1000:,.0f} km; the limit is "
            f"{MAX_TILE_METRES // 1000} km a tile. Remove its stray points, or set --units."
        )
    return tile


def _shared_crs(tiles: list[LasFile], given: CRS | None) -> CRS | None:
    if given and given.is_geographic:
        raise BioError("--crs is in degrees: reproject the tiles to metres or feet.")
    sources = [(given, "--crs"), *((tile.crs, str(tile.path)) for tile in tiles)]
    stated = [(crs, source) for crs, source in sources if crs]
    for crs, source in stated[1:]:
        if not same_crs(crs, stated[0][0]):
            raise BioError(
                f"{source} is in {crs.name}, but {stated[0][1]} in {stated[0][0].name}: "
                "reproject the tiles to one CRS."
            )
    return stated[0][0] if stated else None


def same_crs(one: CRS, other: CRS) -> bool:
    """Also where one is an EPSG code, and the other a program's own wording of it."""
    return one.equals(other, ignore_axis_order=True) or (one.to_epsg() or -1) == other.to_epsg()


def _in_units_of(like: LasFile, tile: LasFile) -> LasFile:
    return replace(tile, scale=like.scale, box=tile.box / tile.scale[:2] * like.scale[:2])
