"""FUSION's metrics for clouds."""

import logging
import os
from pathlib import Path

import pandas as pd

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.io.clouds import Units
from lightning_bio.io.files import Paths, as_paths
from lightning_bio.io.manifest import cloud_ids, cloud_paths, read_manifest, with_cloud_ids
from lightning_bio.io.outputs import Output
from lightning_bio.io.table import Table, spelling
from lightning_bio.io.totals import total_problems
from lightning_bio.lidar.metric_names import THINNED
from lightning_bio.lidar.plot_metrics import SETTINGS, MetricSettings, plot_metrics

log = logging.getLogger(__name__)


def metrics(
    paths: Paths,
    out: str | Path | None = None,
    min_height: float | None = 2.0,
    pulse_density: float | None = None,
    units: Units = "m",
    normalise: bool = False,
    cell: float | None = None,
    ground: str = "auto",
    crs: str | None = None,
) -> pd.DataFrame:
    """FUSION's 48 metrics of the Galician paper and the height profile, per cloud or per cell.

    Args:
        paths: Clouds, folders of clouds, or manifests, whose other columns are kept.
        out: The CSV file to write.
        min_height: Statistics are of the points above this height. Null keeps all points.
        pulse_density: Thin each cloud first to this many pulses per square metre.
        units: The unit of clouds that do not state their own in a CRS.
        normalise: Subtract the ground first, for clouds whose z is an elevation.
        cell: Take the clouds as the tiles of a survey, and measure cells this many metres wide.
        ground: For cells: `auto` uses the ground class, or finds the ground; `none` takes z as
            the height; anything else is a terrain raster.
        crs: For cells: the CRS of tiles that state none, such as EPSG:25829.
    """
    paths, out = as_paths(paths), None if out is None else Path(out)
    settings = MetricSettings(min_height, pulse_density, units, normalise)
    if cell is None:
        if ground != "auto" or crs:
            raise BioError("--ground and --crs are for --cell. To cut plots, use `bio plots`.")
        manifest = _merged([_with_ids(read_manifest(path)) for path in paths])
        _check_output(out, [*paths, manifest.path])
        return _written(_of_clouds(manifest, settings, out), settings, out)
    from lightning_bio.survey.cell_metrics import survey_metrics
    from lightning_bio.survey.heights import Heights
    from lightning_bio.survey.tiles import Survey  # these are slow to import

    _check_output(out, paths)
    heights = Heights(Survey.open(paths, units, crs), ground)
    table = _written(survey_metrics(heights, cell, settings), settings, out)
    heights.raise_for_damage()
    return table


def _check_output(out: Path | None, inputs: list[Path]) -> None:
    if out is not None:
        Output(out, "metrics").check(inputs)


def _written(table: pd.DataFrame, settings: MetricSettings, out: Path | None) -> pd.DataFrame:
    table = table.assign(**settings.columns)
    if out is not None:
        Output(out, "metrics").write_table(table)
        log.info("Wrote %s rows of metrics to %s", f"{len(table):,}", out)
    return table


def _of_clouds(manifest: Table, settings: MetricSettings, out: Path | None) -> pd.DataFrame:
    clouds, ids = cloud_paths(manifest), manifest.text(manifest.require("id"))
    values, _, notes = plot_metrics(manifest, ids, settings)
    for note in notes:
        log.warning(note)
    replaced = {spelling(name) for name in ("FileTitle", THINNED, SETTINGS, *values.columns)}
    kept = manifest.cells[[name for name in manifest.cells if spelling(name) not in replaced]]
    # Paths are relative to the table that holds them, so the output is a manifest too.
    base = out.resolve().parent if out else Path.cwd()
    kept = kept.assign(**{manifest.require("path"): [_relative(cloud, base) for cloud in clouds]})
    table = pd.concat([kept, values], axis=1).reset_index(drop=True)
    table.insert(0, "FileTitle", ids)
    return table


def _with_ids(manifest: Table) -> Table:
    """Also with decimal points, as the metrics beside its columns will have."""
    manifest = with_cloud_ids(manifest)
    if not manifest.find("id"):
        manifest = manifest.with_columns(id=manifest.text(manifest.require("FileTitle")))
    if manifest.path.is_file():
        raise_problems(total_problems(manifest, manifest.require("id")))
    return Table(manifest.path, manifest.plain())


def _merged(manifests: list[Table]) -> Table:
    """One list of clouds. Where file names repeat, their folders become part of the ids."""
    if len(manifests) == 1:
        merged = manifests[0]
    else:
        parts = [
            m.cells.drop(columns=[m.require("id"), m.require("path")]).assign(
                id=m.text(m.require("id")), path=[str(cloud) for cloud in cloud_paths(m)]
            )
            for m in manifests
        ]
        merged = Table(Path(), pd.concat(parts, ignore_index=True).fillna(""))
        if merged.cells["id"].duplicated().any() and all(m.path.is_dir() for m in manifests):
            merged = merged.with_columns(id=cloud_ids(merged.text("path")))
    ids = merged.cells[merged.require("id")]
    if ids.duplicated().any():
        raise BioError(f"more than one cloud has the id {listing(ids[ids.duplicated()])}.")
    return merged


def _relative(path: Path, base: Path) -> str:
    path = path.resolve()
    return Path(os.path.relpath(path, base) if path.drive == base.drive else path).as_posix()
