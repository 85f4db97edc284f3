"""Work on regions of a survey, with heights above the ground, on all cores."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numba
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.boxes import inside, overlapping, widened
from lightning_bio.geometry.cells import Block, CellSize
from lightning_bio.geometry.cloth import classify_ground
from lightning_bio.geometry.cloud import GROUND, WATER, Cloud, Floats
from lightning_bio.geometry.ground import (
    check_vouched_heights,
    has_rough_ground,
    is_buried,
    is_normalised,
    triangulated,
)
from lightning_bio.lidar.plot_metrics import check_stature
from lightning_bio.survey.regions import Damage, Region, read_regions
from lightning_bio.survey.tiles import Survey

log = logging.getLogger(__name__)

T = TypeVar("T")

_POINTS_ACROSS = 640  # a block then holds from half a million to two million points
_ENOUGH_TO_JUDGE = 500  # points; fewer may be a sliver of one crown
_SECONDS_BETWEEN_LINES = 30
_BY_FILTER = "above ground found by the cloth simulation filter"


@dataclass
class Heights:
    """`ground` is `auto`, `none` for heights as they are, or a terrain raster."""

    survey: Survey
    ground: str | Path = "auto"
    methods: Counter[str] = field(default_factory=Counter)
    damaged: dict[str, None] = field(default_factory=dict)  # messages, in their order
    noisy: bool = False

    def __post_init__(self) -> None:
        if self.ground not in ("auto", "none") and not Path(self.ground).is_file():
            raise BioError(f"--ground is auto, none or a terrain raster; {self.ground} is no file.")

    def blocks(self, cell: CellSize) -> tuple[Block, list[Block]]:
        """The survey's cells, and the blocks of them that hold any tile."""
        whole = Block.around(self.survey.box, cell)
        return whole, whole.parts(self.survey.boxes, _POINTS_ACROSS * self.survey.spacing)

    def buffered(self, boxes: Floats) -> Floats:
        return widened(boxes, self.survey.buffer)

    def each(
        self,
        work: Callable[[int, Cloud, list[Damage]], T],
        boxes: Floats,
        attributes: Collection[str] | None = None,
    ) -> Iterator[tuple[int, T]]:
        """Give `work` each box's number, its points, and the damaged tiles in or near it."""

        def job(region: Region) -> tuple[int, str, T]:
            cloud = region.cloud.without_noise()
            if len(cloud) < len(region.cloud):
                self.noisy = True
            method, cloud = self._levelled(replace(region, cloud=cloud), boxes[region.number])
            return region.number, method, work(region.number, cloud, region.damage)

        def results() -> Iterator[tuple[int, str, T]]:
            threads, running = numba.config.NUMBA_NUM_THREADS, deque[Future[tuple[int, str, T]]]()
            with ThreadPoolExecutor(threads) as pool:
                for region in read_regions(self.survey, self.buffered(boxes), attributes):
                    self.damaged |= dict.fromkeys(damage.message for damage in region.damage)
                    running.append(pool.submit(job, region))
                    while running and (running[0].done() or len(running) > threads):
                        yield running.popleft().result()
                yield from (future.result() for future in running)

        for number, method, result in _with_progress(results(), len(boxes)):
            self.methods[method] += 1
            yield number, result
        if methods := [f"{method} ({count})" for method, count in self.methods.items() if method]:
            log.info("Heights, by number of plots or blocks: %s.", "; ".join(methods))
        if self.noisy:
            log.info("Noise, strays, buildings and wires were left out; `bio check` counts them.")

    def raise_for_damage(self) -> None:
        if problems := [*self.survey.problems, *self.damaged]:
            log.error("The rest is done. Repair these tiles, and repeat the command.")
            raise_problems(problems)

    def _levelled(self, region: Region, box: Floats) -> tuple[str, Cloud]:
        """How heights were found, and the points within the box with them."""
        within = inside(region.cloud.xyz, box)
        if not within.any():
            return "", region.cloud.select(within)
        try:
            method, cloud = self._subtract_ground(region, within)
        except BioError as error:
            x, y = box.mean(axis=0) / self.survey.unit
            tile = self.survey.tiles[next(iter(overlapping(self.survey.boxes, box)), 0)]
            raise BioError(f"{tile.path}, around {x:.0f}, {y:.0f}: {error}") from error
        return method, cloud

    def _subtract_ground(self, region: Region, within: NDArray[np.bool_]) -> tuple[str, Cloud]:
        around = region.cloud
        if self.ground == "none" or is_normalised(around):
            if not around.normalised:
                check_vouched_heights(around, "leave --ground at auto")
            check_stature(around)
            return "already normalised", replace(around.select(within), normalised=True)
        if self.ground != "auto":
            return f"above {self.ground}", self._above_raster(around.select(within))
        unknown = np.full(len(around), not around.has_class(GROUND, WATER).any())
        for tile in region.unclassified:
            unknown |= inside(around.xyz, tile)
        if unknown.sum() >= min(len(around), _ENOUGH_TO_JUDGE):
            return _BY_FILTER, self._above_ground(around, within, unknown)
        if not has_rough_ground(around):
            cloud = self._above_ground(around, within)
            if not is_buried(cloud):
                return "above a TIN of the ground points", cloud
        everything = np.ones(len(around), bool)
        return f"{_BY_FILTER}, as class 2 is not it", self._above_ground(around, within, everything)

    def _above_ground(
        self, around: Cloud, within: NDArray[np.bool_], unknown: NDArray[np.bool_] | None = None
    ) -> Cloud:
        """Above a TIN of the ground, which is first looked for among any `unknown` points."""
        if unknown is not None:
            around = classify_ground(around, self.survey.spacing, unknown)
        cloud = around.select(within)
        cloud = cloud.lowered(triangulated(around, cloud.xyz[:, :2], self.survey.buffer))
        if len(cloud) >= _ENOUGH_TO_JUDGE:
            check_stature(cloud)
        return cloud

    def _above_raster(self, cloud: Cloud) -> Cloud:
        from lightning_bio.io.rasters import sample_raster

        survey = self.survey
        terrain = sample_raster(Path(self.ground), cloud.xyz[:, :2] / survey.unit, survey.crs)
        if (known := ~np.isnan(terrain)).mean() < 0.99:
            raise BioError(
                f"{self.ground} has no terrain under {1 - known.mean():.0%} of the points."
            )
        cloud = cloud.lowered(terrain * survey.tiles[0].scale[2]).select(known)
        if len(cloud) >= _ENOUGH_TO_JUDGE or cloud.has_class(GROUND).any():
            remedy = f"{self.ground} must have the tiles' vertical unit and datum"
            check_vouched_heights(cloud, remedy)
            check_stature(cloud)
        return cloud


def cells_of(block: Block, cloud: Cloud, damage: list[Damage]) -> tuple[Cloud, NDArray[np.int64]]:
    """The block's points and the cell of each, less the cells that a damaged tile reaches into."""
    cell = block.cell_of(cloud.xyz)
    kept = cell >= 0
    for tile in damage:
        kept &= ~inside(block.centres, widened(tile.box, block.size / 2))[cell]
    return (cloud, cell) if kept.all() else (cloud.select(kept), cell[kept])


def _with_progress(results: Iterator[T], total: int) -> Iterator[T]:
    """A bar in a terminal, and a line now and then in a log file."""
    console, said = Console(stderr=True), time.monotonic()
    live = console.is_terminal or console.is_jupyter
    for done, result in enumerate(
        track(results, "Survey", total, console=console, disable=not live), 1
    ):
        if not live and time.monotonic() > said + _SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            log.info("Done %d of %d", done, total)
        yield result
