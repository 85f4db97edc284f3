"""A model's predictions over a whole survey."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from lightning_bio.errors import BioError
from lightning_bio.geometry.cells import Block, CellSize
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.io.clouds import Units
from lightning_bio.io.files import Paths
from lightning_bio.io.outputs import check_output
from lightning_bio.io.pictures import check_picture, write_preview
from lightning_bio.io.plot_shapes import Target, read_plot_shapes
from lightning_bio.io.rasters import raster_tags, write_cog
from lightning_bio.io.regions import Damage
from lightning_bio.io.survey import Survey
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.workflows.cell_models import CellModel, Cells, cell_model
from lightning_bio.workflows.heights import Heights, cells_of
from lightning_bio.workflows.map_parts import Parts
from lightning_bio.workflows.shards import Shard
from lightning_bio.workflows.stands import stands_output, write_stands

log = logging.getLogger(__name__)

BANDS = ("prediction", "lower", "upper", "outside_training")

_RECIPE = "lightning_bio_recipe"


def map_survey(
    tiles: Paths,
    ckpt_path: Path,
    out: Path,
    cell: CellSize | None = None,
    stands: Path | None = None,
    ground: str = "auto",
    units: Units = "m",
    crs: str | None = None,
    shard: str | None = None,
    id: str | None = None,
) -> Path:
    """Write a Cloud Optimized GeoTIFF, and beside it a PNG preview. The same call continues.

    Args:
        tiles: LAS or LAZ files, or folders of them.
        ckpt_path: A checkpoint of BioNet or of a table model, or its run directory.
        out: The GeoTIFF. Its bands are prediction, lower, upper and outside_training.
        cell: A cell's side in metres, or its width and height. By default it has the area of the
            training plots.
        stands: Polygons. Each one's mean and flagged share go to OUT_stands.csv.
        ground: `auto` uses the ground class, or finds the ground; `none` takes z as the height;
            anything else is a terrain raster.
        units: The unit of tiles that state no CRS.
        crs: The CRS of tiles that state none, such as EPSG:25829.
        shard: I/N: do only this job's share of the work, of N jobs.
        id: The column of the stands' ids, if it has no usual name such as `id` or `stand`.
    """
    out, share, checkpoint = Path(out), Shard.parse(shard), Checkpoint.read(ckpt_path)
    check_output(out, (".tif", ".tiff"), lambda tif: _RECIPE in raster_tags(tif))
    check_picture(out.with_suffix(".png"))
    mapper, survey = cell_model(checkpoint), Survey.open(tiles, units, crs)
    known, heights = mapper.model.trained_on, Heights(survey, ground)
    whole, blocks = heights.blocks(_cell_size(cell, known.footprint))
    if stands:
        target = Target(survey.crs, survey.unit, survey.box)
        shapes, attributes = read_plot_shapes(stands, target, id=id)
        stands_output(out).check([Path(stands)])
    if survey.crs is None:
        log.warning("The tiles state no CRS, so the map has none: set --crs for a GIS to place it.")
    parts = Parts(out, blocks, heights, checkpoint)
    if not stands:
        _check_no_stale_stands(out, parts)
    with parts.claimed():
        if _is_current(out, parts):
            log.info("%s is up to date.", out)
        else:
            log.info("Mapping %s in cells of %.4g x %.4g m", known.target, *whole.size)
            own = share.of(range(len(blocks)))
            if len(todo := [number for number in own if not parts.done(number)]) < len(own):
                log.info("Continuing: %d of %d blocks are left.", len(todo), len(own))
            _map_blocks(mapper, heights, parts, todo)
        with FileLock(parts.folder / "lock"):
            if not _is_current(out, parts):  # another shard may have merged it meanwhile
                if share.waits_for(sum(not parts.tried(n) for n in range(len(blocks))), "blocks"):
                    heights.raise_for_damage()
                    return out
                tags = {"target": known.target} | ({"simulated": "yes"} if known.simulated else {})
                _merge(parts, whole, heights, out, tags)
        label = f"{known.target} (simulated training data)" if known.simulated else known.target
        write_preview(out, label)
        log.info("Map: %s, and its preview %s", out, out.with_suffix(".png"))
        if stands:
            write_stands(out, shapes, attributes, survey.unit)
    heights.raise_for_damage()
    parts.clear()
    return out


def _is_current(out: Path, parts: Parts) -> bool:
    return raster_tags(out).get(_RECIPE) == parts.recipe


def _check_no_stale_stands(out: Path, parts: Parts) -> None:
    table = stands_output(out).path
    if table.exists() and out.exists() and not _is_current(out, parts):
        raise BioError(
            f"{table} is of the earlier map, and would not match the new one: give --stands to "
            "renew it, or move it."
        )


def _map_blocks(mapper: CellModel, heights: Heights, parts: Parts, todo: list[int]) -> None:
    blocks = [parts.blocks[number] for number in todo]

    def read(position: int, boxed: Cloud, damage: list[Damage]) -> tuple[Cells, Any, list[str]]:
        block = blocks[position]
        cloud, cell = cells_of(block, boxed, damage)
        cells = mapper.read(cloud, cell, block.count)
        partly = block.partly_covered(cloud.xyz, cell)[cells.numbers]
        return cells, partly, [tile.message for tile in damage]

    boxes = np.array([block.box for block in blocks]).reshape(-1, 2, 2)
    for position, (cells, partly, damage) in heights.each(read, boxes, mapper.attributes):
        bands = np.full((len(BANDS), blocks[position].count), np.nan, np.float32)
        if len(cells.numbers):
            said = mapper.model.trained_on.qualify(mapper.predict(cells), cells.descriptors)
            said["outside_training"] |= partly
            bands[:, cells.numbers] = [said[band] for band in BANDS]
        parts.save(todo[position], bands, damage, cells.refusals)


def _merge(parts: Parts, whole: Block, heights: Heights, out: Path, tags: dict[str, str]) -> None:
    mapped, flagged, refusals = 0, 0, Counter[str]()
    for part in map(parts.load, range(len(parts.blocks))):
        mapped += np.isfinite(part["bands"][0]).sum()
        flagged += np.nansum(part["bands"][-1])
        refusals.update(part["refusals"].tolist())
        heights.damaged |= dict.fromkeys(part["damage"].tolist())
    example = f" One cause: {refusals.most_common(1)[0][0]}" if refusals else ""
    if mapped <= refusals.total():
        heights.raise_for_damage()
        raise BioError(
            f"the model can read only {mapped:,} of {mapped + refusals.total():,} cells.{example}"
        )
    if refusals:
        log.warning("%s cells have points, but no value.%s", f"{refusals.total():,}", example)
    log.info(
        "%s cells, of which %.0f%% are unlike any training plot.",
        f"{mapped:,}",
        100 * flagged / mapped,
    )

    def values() -> Iterator[tuple[Block, Floats]]:
        return ((block, parts.load(number)["bands"]) for number, block in enumerate(parts.blocks))

    recipe = {_RECIPE: "incomplete" if heights.damaged or heights.survey.problems else parts.recipe}
    write_cog(out, whole, values, BANDS, heights.survey.crs, heights.survey.unit, tags | recipe)


def _cell_size(given: CellSize | None, footprint: list[float] | None) -> CellSize:
    if given is None:
        if footprint is None:
            raise BioError(
                "the training table does not give its plots' area (a column `area_m2` or "
                "`radius`): set --cell to its square root, in metres."
            )
        return round(footprint[0], 2), round(footprint[1], 2)
    area, usual = np.prod(np.ones(2) * given), np.prod(footprint or np.nan)
    if abs(area - usual) > 0.1 * usual:
        log.warning(
            "A cell has %.4g m2, but a training plot %.4g: counts will differ.", area, usual
        )
    return given
