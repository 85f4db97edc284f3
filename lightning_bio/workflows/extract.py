"""A trained field's surface as point clouds."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.cloud import Cloud, feature_names
from lightning_bio.geometry.ground import normalise
from lightning_bio.io.files import replacing, safe_name
from lightning_bio.io.las import write_las
from lightning_bio.io.manifest import MANIFEST
from lightning_bio.io.outputs import check_output
from lightning_bio.io.plot_shapes import Target, read_plot_shapes
from lightning_bio.io.ply import write_ply
from lightning_bio.io.table import write_table
from lightning_bio.models.locating import warn_if_unfinished
from lightning_bio.nn.devices import find_device
from lightning_bio.nn.neff.surface import surface_points, times_seen
from lightning_bio.reports.colours import principal_colours
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.neff import NeFFTask

log = logging.getLogger(__name__)

_WRITERS = {".ply": write_ply, ".laz": write_las, ".las": write_las}
_MAX_RESOLUTION, _CHUNK = 4096, 32768
_MIN_VIEWS = 2  # one view says nothing of depth
_COVER_CELL, _MIN_COVER = 1 / 10, 0.8  # cells are this share of the root of a plot's area


def extract(
    ckpt_path: Path,
    out: Path,
    plots: Path | None = None,
    resolution: int = 1024,
    device: str | None = None,
) -> None:
    """Write the surface that the cameras saw, with its colours and features, in metres.

    Args:
        ckpt_path: A NeFF checkpoint, or its run directory.
        out: A new `.ply` or `.laz` file; with `plots`, a new folder.
        plots: Polygons, or a table of `id`, `x1`, `y1`, `x2`, `y2` and `width`. Each becomes a
            cloud, levelled and aligned with its row, and `plots.csv` lists them.
        resolution: Grid cells across the scene.
        device: Such as `cpu` or `cuda:3`. By default the first GPU, if there is one.
    """
    out = Path(out)
    if not 16 <= resolution <= _MAX_RESOLUTION:
        raise BioError(f"--resolution must be from 16 to {_MAX_RESOLUTION}.")
    if plots is None and out.suffix.lower() not in _WRITERS:
        raise BioError(f"{out}: name a .ply or .laz file, or give --plots.")
    check_output(out / MANIFEST if plots else out)
    warn_if_unfinished(ckpt_path)
    model = Checkpoint.read(ckpt_path).model()
    if not isinstance(model, NeFFTask):
        raise BioError(f"{ckpt_path} is not a NeFF checkpoint.")
    model.to(find_device(device))
    if model.scene.simulated:
        log.warning("This scene is simulated.")
    if plots is None:
        cloud = surface(model, resolution)
        with replacing(out) as temporary:
            _WRITERS[out.suffix.lower()](temporary, cloud)
        log.info("Wrote %s surface points to %s", f"{len(cloud):,}", out)
    else:
        _write_plots(model, resolution, Path(plots), out)


@torch.no_grad()
def surface(model: NeFFTask, resolution: int = 1024) -> Cloud:
    """In the scene's frame. `pca_red`, `pca_green` and `pca_blue` show the features."""
    model.eval()
    scene = model.scene
    points = surface_points(model.field.sdf, scene.site, resolution, model.device)
    points = points[torch.from_numpy(times_seen(points.numpy(), scene.cameras) >= _MIN_VIEWS)]
    if len(points) < 2:
        raise BioError("the field has no surface where the cameras looked: train it for longer.")
    colour = np.empty((len(points), 3), np.uint8)
    features = np.empty((len(points), model.input_spec), np.float32)
    for start in range(0, len(points), _CHUNK):
        rows = slice(start, start + _CHUNK)
        chunk = points[rows].to(model.device)
        samples = model.field(chunk[:, None], chunk.new_tensor([0, 0, -1]).expand_as(chunk))
        colour[rows], features[rows] = (
            255 * samples.colour[:, 0].cpu(),
            samples.features[:, 0].cpu(),
        )
    names = [
        "red",
        "green",
        "blue",
        "pca_red",
        "pca_green",
        "pca_blue",
        *feature_names(model.input_spec),
    ]
    attributes = dict(
        zip(names, [*colour.T, *principal_colours(features).T, *features.T], strict=True)
    )
    xyz = scene.site.to_metres(points.numpy()) + scene.frame.origin
    return Cloud(xyz, attributes, scene.frame.crs, scene.feature_space)


def _write_plots(model: NeFFTask, resolution: int, plots: Path, folder: Path) -> None:
    shapes, table = read_plot_shapes(plots, Target(model.scene.frame.crs))
    whole, ids = surface(model, resolution), table.text("id")
    # A closed canopy hides its own ground, so the alleys around it are looked at too.
    around = (shape.surroundings(whole, shape.area**0.5 / 2) for shape in shapes)
    levelled = (normalise(cloud) if len(cloud) else cloud for cloud in around)
    clouds = [shape.clip(cloud) for shape, cloud in zip(shapes, levelled, strict=True)]
    problems, spacing = [], 2 * model.scene.site.scale / resolution
    for name, shape, cloud in zip(ids, shapes, clouds, strict=True):
        cell = max(_COVER_CELL * shape.area**0.5, 2 * spacing)
        if (cover := shape.covered(cloud.xyz[:, :2], cell)) < _MIN_COVER:
            problems.append(f"{plots} (plot {name}): the cameras saw only {cover:.0%} of it.")
    raise_problems(problems)
    paths = [f"clouds/{safe_name(name)}.laz" for name in ids]
    for path, shape, cloud in zip(paths, shapes, clouds, strict=True):
        with replacing(folder / path) as temporary:
            write_las(temporary, replace(shape.align(cloud), crs=None), heights=True)
    manifest = table.plain().assign(path=paths)
    manifest = manifest.assign(simulated="yes") if model.scene.simulated else manifest
    write_table(folder / MANIFEST, manifest[["id", *manifest.columns.drop("id")]])
    log.info("Wrote %d plots and their manifest to %s", len(paths), folder)
