"""The finished blocks of a map, from which it continues and is merged."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_bio import __version__
from lightning_bio.errors import BioError
from lightning_bio.geometry.boxes import overlapping
from lightning_bio.geometry.cells import Block
from lightning_bio.io.files import replacing, short_hash, writing
from lightning_bio.io.rasters import raster_files
from lightning_bio.io.scratch import labels_in_use, scratch
from lightning_bio.models.model import Model
from lightning_bio.survey.heights import Heights
from lightning_bio.survey.regions import tile_boxes


class Parts:
    """Files in a folder beside the map, under names that change with their inputs."""

    def __init__(self, out: Path, blocks: list[Block], heights: Heights, model: Model) -> None:
        self.out, self.folder, self.blocks = out, out.with_name(f"{out.name}.parts"), blocks
        survey, terrain = heights.survey, Path(heights.ground)
        ground = [*map(_stamp, raster_files(terrain))] if terrain.is_file() else heights.ground
        shared = (__version__, model.digest(), ground, survey.spacing)
        stamps = [(_stamp(tile.path), tile.scale.tolist()) for tile in survey.tiles]
        reaches = tile_boxes(survey)

        def name(block: Block) -> str:
            near = [stamps[tile] for tile in overlapping(reaches, heights.buffered(block.box))]
            return short_hash((shared, block.box.tolist(), block.shape.tolist(), near))

        self.names = [name(block) for block in blocks]
        self.recipe = short_hash((self.names, survey.crs and survey.crs.to_wkt()))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Jobs may share the work of one map, but not write two different ones to one name."""
        with writing(self.out), scratch(self.folder, label=self.recipe):
            if labels_in_use(self.folder) - {self.recipe}:
                raise BioError(
                    f"{self.out} is in use: another command is writing a different map there. "
                    "Wait for it, or name another --out."
                )
            yield

    def clear(self) -> None:
        """Once the map is whole. Of several jobs, the last to leave does it."""
        if not labels_in_use(self.folder):
            shutil.rmtree(self.folder, ignore_errors=True)

    def done(self, number: int) -> bool:
        return self._path(number, damaged=False).is_file()

    def tried(self, number: int) -> bool:
        return self.done(number) or self._path(number, damaged=True).is_file()

    def save(
        self,
        number: int,
        bands: NDArray[Any],
        damage: list[str],
        refusals: list[str],
    ) -> None:
        with replacing(self._path(number, bool(damage))) as temporary:
            np.savez(temporary, bands=bands, damage=damage, refusals=refusals)

    def load(self, number: int) -> dict[str, NDArray[Any]]:
        with np.load(self._path(number, damaged=not self.done(number))) as part:
            return dict(part)

    def _path(self, number: int, damaged: bool) -> Path:
        return self.folder / (self.names[number] + (".damaged.npz" if damaged else ".npz"))


def _stamp(path: Path) -> tuple[str, int, int]:
    return path.name, path.stat().st_size, path.stat().st_mtime_ns
