"""A model's predictions over a whole survey."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cells import Block, CellSize
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.inputs.recipe import Cells
from lightning_bio.io.clouds import Units
from lightning_bio.io.files import Paths
from lightning_bio.io.frames import Source
from lightning_bio.io.outputs import check_output
from lightning_bio.io.plot_shapes import Target, read_plot_shapes
from lightning_bio.io.rasters import TARGET_BANDS, raster_tags, write_cog
from lightning_bio.models.model import Model
from lightning_bio.reports.pictures import check_picture, write_preview
from lightning_bio.runs.shards import Shard
from lightning_bio.survey.heights import Heights, cells_of
from lightning_bio.survey.parts import Parts
from lightning_bio.survey.regions import Damage
from lightning_bio.survey.stands import MODEL_TAG, UNIT_TAG, MappedStands, stands_output
from lightning_bio.survey.tiles import Survey
from lightning_bio.workflows.load import load
from lightning_bio.workflows.totals import Fieldwork, map_totals

log = logging.getLogger(__name__)

_RECIPE = "lightning_bio_recipe"


def map_survey(
    tiles: Paths,
    ckpt_path: Model | str | Path,
    out: str | Path,
    cell: CellSize | None = None,
    stands: Source | None = None,
    ground: str = "auto",
    units: Units | None = None,
    crs: str | None = None,
    shard: str | None = None,
    id: str | None = None,
    trust: str | list[str] | None = None,
) -> Path:
    """Write a Cloud Optimized GeoTIFF, and beside it a PNG preview. The same call continues.

    Args:
        tiles: LAS or LAZ files, or folders of them.
        ckpt_path: A run directory, a checkpoint or a saved model; in Python also a `Model`.
        out: The GeoTIFF. Its bands are prediction, lower and upper for each target, and then
            outside_training.
        cell: A cell's side in metres, or its width and height. By default it has the area of the
            training plots.
        stands: Polygons, in a GIS file or a GeoDataFrame. Their table, as `bio estimate` gives
            it, goes to OUT_stands.csv.
        ground: `auto` uses the ground class, or finds the ground; `none` takes z as the height;
            anything else is a terrain raster.
        units: The unit of tiles that state no CRS. By default that of the training data.
        crs: The CRS of tiles that state none, such as EPSG:25829.
        shard: I/N: do only this job's share of the work, of N jobs.
        id: The column of the stands' ids, if it has no usual name such as `id` or `stand`.
        trust: Classes from outside lightning_bio that the model may import, such as its encoder.
    """
    out, share = Path(out), Shard.parse(shard)
    model = ckpt_path if isinstance(ckpt_path, Model) else load(ckpt_path, trust or ())
    _check_mappable(model)
    check_output(out, (".tif", ".tiff"), lambda tif: _RECIPE in raster_tags(tif))
    check_picture(out.with_suffix(".png"))
    units = units or ("m" if crs else model.recipe.survey_units)
    survey = Survey.open(tiles, units, crs)
    heights = Heights(survey, ground)
    whole, blocks = heights.blocks(_cell_size(cell, model.footprint))
    if stands is not None:
        target = Target(survey.crs, survey.unit, survey.box)
        shapes, attributes = read_plot_shapes(stands, target, id=id)
        stands_output(out).check([attributes.path])
    if survey.crs is None:
        log.warning(
            "The tiles state no CRS, so they are read in %s (--units), and the map has none: set "
            "--crs for a GIS to place it.",
            units,
        )
    parts = Parts(out, blocks, heights, model)
    if stands is None:
        _check_no_stale_stands(out, parts)
    with parts.claimed():
        if _is_current(out, parts):
            log.info("%s is up to date.", out)
        else:
            log.info("Mapping %s in cells of %.4g x %.4g m", listing(model.targets), *whole.size)
            own = share.of(range(len(blocks)))
            if len(todo := [number for number in own if not parts.done(number)]) < len(own):
                log.info("Continuing: %d of %d blocks are left.", len(todo), len(own))
            _map_blocks(model, heights, parts, todo)
        with FileLock(parts.folder / "lock"):
            if not _is_current(out, parts):  # another shard may have merged it meanwhile
                if share.waits_for(sum(not parts.tried(n) for n in range(len(blocks))), "blocks"):
                    heights.raise_for_damage()
                    return out
                _merge(model, parts, whole, heights, out)
        remark = " (simulated training data)" if model.simulated else ""
        write_preview(out, [f"{target}{remark}" for target in model.targets])
        log.info("Map: %s, and its preview %s", out, out.with_suffix(".png"))
        if stands is not None:
            table = map_totals(MappedStands.read(out, (shapes, attributes)), model, Fieldwork())
            stands_output(out).write_table(table)
            log.info("Stands: %s", stands_output(out).path)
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


def _check_mappable(model: Model) -> None:
    if model.covariates.names:
        raise BioError(
            f"the model reads {listing(model.covariates.names)}, which the cells of a map do not "
            "have. Train it without --data.covariates; or add them to the table of `bio metrics "
            "--cell`, and predict for that."
        )


def _map_blocks(model: Model, heights: Heights, parts: Parts, todo: list[int]) -> None:
    blocks, recipe = [parts.blocks[number] for number in todo], model.recipe

    def read(position: int, boxed: Cloud, damage: list[Damage]) -> tuple[Cells, Any, list[str]]:
        block = blocks[position]
        cloud, cell = cells_of(block, boxed, damage)
        cells = recipe.checked_cells(recipe.read_cells(block, cloud, cell))
        partly = block.partly_covered(cloud.xyz, cell)[cells.numbers]
        return cells, partly, [tile.message for tile in damage]

    boxes = np.array([block.box for block in blocks]).reshape(-1, 2, 2)
    for position, (cells, partly, damage) in heights.each(read, boxes, recipe.attributes):
        bands = np.full((len(_band_names(model)), blocks[position].count), np.nan, np.float32)
        if cells.inputs is not None:
            plots_a_cell = blocks[position].size.prod() / np.prod(model.footprint or np.nan)
            estimates = model.estimate(recipe.per_plot(cells.inputs, plots_a_cell), covariates={})
            values = np.stack([estimates.prediction, estimates.lower, estimates.upper], axis=-1)
            bands[:-1, cells.numbers] = values.reshape(len(cells.numbers), -1).T
            bands[-1, cells.numbers] = estimates.outside_training | partly
        parts.save(todo[position], bands, damage, cells.refusals)


def _band_names(model: Model) -> list[str]:
    prefixes = [f"{target} " for target in model.targets] if len(model.targets) > 1 else [""]
    return [*(prefix + band for prefix in prefixes for band in TARGET_BANDS), "outside_training"]


def _merge(model: Model, parts: Parts, whole: Block, heights: Heights, out: Path) -> None:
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
    tags = {"target": listing(model.targets)} | ({"simulated": "yes"} if model.simulated else {})
    survey = heights.survey
    tags |= {MODEL_TAG: model.digest(), UNIT_TAG: str(survey.unit)}
    write_cog(out, whole, values, _band_names(model), survey.crs, survey.unit, tags | recipe)


def _cell_size(given: CellSize | None, footprint: list[float] | None) -> CellSize:
    if given is not None:
        return given
    if footprint is None:
        raise BioError(
            "the training table does not give its plots' area (a column `area_m2` or `radius`): "
            "set --cell to its square root, in metres."
        )
    return round(footprint[0], 2), round(footprint[1], 2)
