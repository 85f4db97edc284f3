"""Plots cut out of a survey."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.boxes import overlapping
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.geometry.plot_shapes import PlotShape
from lightning_bio.io.clouds import METRES, Units
from lightning_bio.io.crs import parse_crs
from lightning_bio.io.files import Paths, safe_name, writing
from lightning_bio.io.frames import Source
from lightning_bio.io.las import write_las
from lightning_bio.io.manifest import MANIFEST, SURVEY_UNITS
from lightning_bio.io.outputs import Output
from lightning_bio.io.plot_shapes import Target, read_plot_shapes
from lightning_bio.io.scratch import filling
from lightning_bio.io.table import spelling, write_delimited
from lightning_bio.lidar.metric_names import AREA
from lightning_bio.survey.heights import Heights
from lightning_bio.survey.regions import Damage
from lightning_bio.survey.tiles import Survey

log = logging.getLogger(__name__)

_CLOUDS = "clouds"
_WHOLE = 0.95  # even a whole plot has a few cells that no pulse met


def plots(
    tiles: Paths,
    plots: Source,
    out: Path,
    radius: float | None = None,
    ground: str = "auto",
    units: Units = "m",
    crs: str | None = None,
    plots_crs: str | None = None,
    id: str | None = None,
) -> pd.DataFrame:
    """Write one cloud of heights per plot, in metres, and `plots.csv`, which lists them.

    Args:
        tiles: LAS or LAZ files, or folders of them.
        plots: Polygons or points in a GeoPackage, shapefile or GeoJSON; or a table of `x`, `y`
            and `radius`, or of a row's ends `x1`, `y1`, `x2`, `y2` and its `width`.
        out: The folder for the clouds and the manifest.
        radius: In metres, for centres that have none of their own.
        ground: `auto` uses the ground class, or finds the ground; `none` takes z as the height;
            anything else is a terrain raster.
        units: The unit of tiles that state no CRS.
        crs: The CRS of tiles that state none, such as EPSG:25829.
        plots_crs: The CRS of the plots, if it is not the tiles' and their file does not say.
        id: The column of the plots' ids, if it has no usual name such as `id` or `plot`.
    """
    out = Path(out)
    survey = Survey.open(tiles, units, crs)
    target = Target(survey.crs, survey.unit, survey.box)
    shapes, table = read_plot_shapes(plots, target, radius, parse_crs(plots_crs), id)
    output = Output(out / MANIFEST, "plots")
    output.check([table.path])
    attributes = table.plain()
    ids, boxes = np.array(table.text("id")), np.array([shape.box for shape in shapes])
    files = [f"{safe_name(name)}.laz" for name in ids]
    written_crs = survey.crs.to_wkt() if survey.crs and survey.unit == 1 else None

    def cut(number: int, boxed: Cloud, damage: list[Damage]) -> tuple[int, float]:
        if any(len(overlapping(boxes[[number]], tile.box)) for tile in damage):
            return 0, np.nan
        if len(cloud := shapes[number].clip(boxed)):
            write_las(new / files[number], replace(cloud, crs=written_crs), heights=True)
        return len(cloud), _covered(shapes[number], boxed) if len(cloud) else 0

    heights = Heights(survey, ground)
    # Nothing is replaced until the clouds and their manifest have all been written.
    with output.writing() as new_manifest, writing(out / _CLOUDS), filling(out / _CLOUDS) as new:
        results = dict(heights.each(cut, boxes))
        points, covered = map(np.array, zip(*(results[n] for n in range(len(ids))), strict=True))
        if not points.any():
            heights.raise_for_damage()
            raise BioError(_all_missed(table.path, boxes, survey))
        x, y = (boxes.mean(axis=1) / survey.unit).round(3).T
        added: dict[str, Any] = {
            "path": [f"{_CLOUDS}/{file}" for file in files],
            "x": x,
            "y": y,
            AREA: np.round([shape.area for shape in shapes], 3),
            "points": points,
            "covered": covered.round(2),
        }
        if unstated := _unstated_units(survey):  # so that a model reads such tiles alike in a map
            added[SURVEY_UNITS] = unstated
        manifest = _with_attributes(pd.DataFrame(added), attributes)[points > 0]
        write_delimited(new_manifest, manifest)
    if (empty := covered == 0).any():
        log.warning("No points, so left out: %s.", listing(ids[empty]))
    if len(partly := np.flatnonzero((points > 0) & (covered < _WHOLE))):
        log.warning(
            "Only partly covered: %s.", listing(f"{ids[n]} ({covered[n]:.0%})" for n in partly)
        )
    log.info("Wrote %d plots and their manifest: %s", len(manifest), out / MANIFEST)
    heights.raise_for_damage()
    return manifest


def _unstated_units(survey: Survey) -> Units | None:
    """The tiles' unit, if they state no CRS and it is not the metre."""
    names = [name for name, metres in METRES.items() if np.isclose(metres, survey.unit, rtol=1e-3)]
    return names[0] if names and names != ["m"] and not survey.tiles[0].crs else None


def _covered(shape: PlotShape, boxed: Cloud) -> float:
    """In cells that hold about 16 points each, or in a hundred cells if those are larger."""
    side = np.ptp(boxed.box, axis=0).prod() ** 0.5
    cell = max(4 * side / len(boxed) ** 0.5, 0.1 * shape.area**0.5)
    return max(0.01, shape.covered(boxed.xyz[:, :2], min(cell, 0.25 * shape.area**0.5)))


def _with_attributes(added: pd.DataFrame, attributes: pd.DataFrame) -> pd.DataFrame:
    """A plot's own path and position give way. Any other namesake is kept under a new name."""
    ours = {spelling(name): name for name in added.columns}
    attributes = attributes.reset_index(drop=True)
    clashes = [name for name in attributes.columns if spelling(name) in ours]
    renamed = {
        name: f"input_{name}" for name in clashes if spelling(name) not in ("path", "x", "y")
    }
    others = attributes.rename(columns=renamed).drop(columns=["id", *clashes], errors="ignore")
    return pd.concat([attributes["id"], added["path"], others, added.drop(columns="path")], axis=1)


def _all_missed(plots: Path, boxes: Floats, survey: Survey) -> str:
    ours, theirs = (
        "{:.6g}, {:.7g}".format(*box.reshape(-1, 2).mean(axis=0) / survey.unit)
        for box in (boxes, survey.box)
    )
    return (
        f"{plots}: no plot holds any point. The plots lie around {ours}, and the tiles around "
        f"{theirs}. If their CRSs differ, set --plots_crs, and --crs if the tiles state none."
    )
