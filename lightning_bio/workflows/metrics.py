"""FUSION's metrics for clouds."""

import csv
import logging
import os
from pathlib import Path

import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.io.clouds import Units
from lightning_bio.io.files import check_output
from lightning_bio.io.manifest import cloud_ids, cloud_paths, read_manifest
from lightning_bio.io.table import Table, spelling, write_table
from lightning_bio.stats.metric_names import THINNED, is_metric
from lightning_bio.stats.plot_metrics import MetricSettings, plot_metrics

log = logging.getLogger(__name__)


def metrics(
    paths: list[Path],
    out: Path | None = None,
    min_height: float | None = 2.0,
    pulse_density: float | None = None,
    units: Units = "m",
    normalise: bool = False,
) -> pd.DataFrame:
    """The Galician paper's 48 metrics under FUSION's names, one row per cloud.

    Args:
        paths: Clouds, folders of clouds, or manifests, whose other columns are kept.
        out: The CSV file to write.
        min_height: Statistics are of the points above this height. Null keeps all points.
        pulse_density: Thin each cloud first to this many pulses per square metre.
        units: The unit of clouds that do not state their own in a CRS.
        normalise: Subtract the ground first, for clouds whose z is an elevation.
    """
    settings = MetricSettings(min_height, pulse_density, units, normalise)
    manifest = _merged([_with_ids(read_manifest(Path(path))) for path in paths])
    clouds, ids = cloud_paths(manifest), manifest.text(manifest.require("id"))
    if out is not None:
        written = {"FileTitle", THINNED, *manifest.cells.columns}
        check_output(
            Path(out),
            [*map(Path, paths), manifest.path],
            # An earlier output may be replaced, unless columns have been added to it since.
            lambda header: (
                header.startswith("FileTitle,")
                and all(name in written or is_metric(name) for name in next(csv.reader([header])))
            ),
        )
    values, notes = plot_metrics(manifest, ids, settings)
    for note in notes:
        log.warning(note)
    replaced = {spelling(name) for name in ("FileTitle", THINNED, *values.columns)}
    kept = manifest.cells[[name for name in manifest.cells if spelling(name) not in replaced]]
    # Paths are relative to the table that holds them, so the output is a manifest too.
    base = Path(out).resolve().parent if out else Path.cwd()
    kept = kept.assign(**{manifest.require("path"): [_relative(cloud, base) for cloud in clouds]})
    table = pd.concat([kept, values], axis=1).reset_index(drop=True)
    table.insert(0, "FileTitle", ids)
    if pulse_density:
        table[THINNED] = pulse_density
    if out is not None:
        write_table(Path(out), table)
        log.info("Wrote the metrics of %d clouds to %s", len(table), out)
    return table


def _with_ids(manifest: Table) -> Table:
    if manifest.find("id"):
        return manifest
    named = manifest.find("FileTitle")
    paths = manifest.text(manifest.require("path"))
    return manifest.with_columns(id=manifest.text(named) if named else cloud_ids(paths))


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
