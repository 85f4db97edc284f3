"""What is in a file or a folder, and what would go wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.site import Plane, Site
from lightning_bio.inputs.features import lists_clouds, read_features, steady_features
from lightning_bio.io.clouds import LAS, Units
from lightning_bio.io.manifest import cloud_paths, map_clouds, with_cloud_ids
from lightning_bio.io.table import Table
from lightning_bio.lidar.cloud_facts import CloudFacts, summarise_clouds
from lightning_bio.lidar.metric_names import is_metric
from lightning_bio.photos.scene import IMAGES, MODEL, Frame
from lightning_bio.plots.columns import Columns, as_names
from lightning_bio.plots.groups import group_problems
from lightning_bio.plots.partition import given_parts, labelled_only, part_problems
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import as_table, plots_from
from lightning_bio.reports.pictures import check_picture, write_clouds
from lightning_bio.survey.tiles import Survey

_PICTURED = 4


@dataclass(frozen=True)
class Reading:
    """How to read the data, as in `bio fit`.

    Args:
        target: The measured column, or several. By default `biomass`, if there is one.
        id: The column of unique ids.
        group: The column that tells which rows are one plot.
        labels: A second table with the measurements.
        units: The unit of clouds that do not state their own in a CRS.
        normalise: The ground is to be subtracted, so elevations are in order.
        metric: Vouch that a scene with no GPS is in metres.
    """

    target: str | list[str] | None = None
    id: str | None = None
    group: str | None = None
    labels: str | Path | None = None
    units: Units = "m"
    normalise: bool = False
    metric: bool = False


@dataclass
class Findings:
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    shown: dict[str, Floats] = field(default_factory=dict)  # points to draw, by name

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """A refusal becomes a problem, and the checks after this block go on."""
        try:
            yield
        except BioError as error:
            self.problems += error.problems

    def draw(self, out: Path | None) -> None:
        if not (out and self.shown):
            return
        try:
            write_clouds(Path(out), self.shown)
            self.facts["Picture"] = str(out)
        except BioError as error:  # the findings matter more
            self.notes.append(f"No picture, as {error} --out names another place.")

    def __str__(self) -> str:
        lines = [f"{name:12}{value}" for name, value in self.facts.items()]
        lines += [f"{'Note':12}{note}" for note in dict.fromkeys(self.notes)]
        return "\n".join(lines if self.problems else [*lines, "No problems found."])


def check(path: str | Path, how: Reading | None = None, out: Path | None = None) -> Findings:
    """Of a cloud, a survey, a table, a manifest or a scene. `out` is a PNG of a few clouds."""
    path, how, found = Path(path).expanduser(), how or Reading(), Findings()
    if out:
        check_picture(Path(out))
    with found.collecting():
        if (path / IMAGES).is_dir():
            describe_scene(found, path, how)
        else:
            _check_plots(found, path, how)
    found.draw(out)
    return found


def describe_plots(found: Findings, plots: PlotSet) -> None:
    grouped = f"by {plots.group_column}" if plots.group_column else "one a row"
    found.facts["Plots"] = f"{plots.count} in {len(set(plots.groups)):,} groups, {grouped}"
    labels = [
        "{} in {:,} rows, from {:.4g} to {:.4g}, median {:.4g}".format(
            name, len(known), *np.quantile(known, [0, 1, 0.5])
        )
        for name, values in zip(plots.columns.targets, plots.targets.T, strict=True)
        if len(known := values[~np.isnan(values)])
    ]
    if labels:
        found.facts["Labels"] = "; ".join(labels)
    if (parts := given_parts(plots)) is not None:
        counts = zip(*np.unique(parts, return_counts=True), strict=True)
        found.facts["Split"] = listing(f"{count} {part}" for part, count in counts)


def describe_clouds(
    found: Findings, table: Table, ids: list[str], how: Reading
) -> list[CloudFacts]:
    """Gives the facts of each cloud that can be read."""
    read = partial(CloudFacts.read, units=how.units, level=how.normalise)
    clouds, problems = map_clouds(read, table, ids)
    found.problems += problems
    found.facts |= summarise_clouds(clouds) if clouds else {}
    filled = [cloud for cloud in clouds if cloud.points]
    for cloud in filled[:: max(1, len(filled) // _PICTURED)][:_PICTURED]:
        found.shown["/".join(cloud.path.parts[-2:])] = cloud.sample.xyz
    return clouds


def describe_scene(found: Findings, scene: Path, how: Reading) -> None:
    from lightning_bio.io.colmap import Model

    model = Model.read(scene / MODEL)
    points, cameras = model.points, model.cameras(max_size=32)
    found.facts["Scene"] = f"{len(model.names)} posed photographs, {len(points):,} sparse points"
    found.facts["Tilt"] = f"{Plane.through(points, cameras.centres).tilt:.1f} degrees"
    for view in range(len(cameras)):
        with found.collecting():
            model.photo(scene / IMAGES, view, cameras)
    frame = Frame.checked(scene, model.names, model.centres, how.metric)
    site = Site.around(points, cameras, {}, None)
    found.facts["CRS"] = f"{frame.crs or 'none'}, in metres"
    found.facts["Extent"] = "{:.4g} x {:.4g} m".format(*2 * site.half * site.scale)
    found.facts["Flown at"] = f"{np.median(cameras.centres[:, 2]) - site.centre[2]:.3g} m"
    found.shown["Sparse points"] = points[(np.abs(site.to_unit(points)) < 1).all(axis=1)]


def _check_plots(found: Findings, path: Path, how: Reading) -> None:
    table = as_table(path)
    listed = table.path.is_file() or how.labels is not None
    if listed:
        with found.collecting():
            table = _check_labels(found, table, how).table
    if not lists_clouds(table):
        return
    table = with_cloud_ids(table, how.id)
    ids, tiles = table.text(table.find(how.id, "id", "FileTitle") or "id"), cloud_paths(table)
    clouds, names = describe_clouds(found, table, ids, how), dict(zip(tiles, ids, strict=True))
    unfit = [f"{names[cloud.path]}: {cloud.unfit}" for cloud in clouds if cloud.unfit]
    if listed:
        found.problems += [f"plot {cause}" for cause in unfit]
    elif unfit:
        found.notes.append(
            f"{len(unfit)} of {len(clouds)} clouds cannot be plots as they are, such as "
            f"{unfit[0]} `bio plots` and `bio map` find the heights of a survey themselves."
        )
    if not (listed or found.problems) and all(tile.suffix.lower() in LAS for tile in tiles):
        survey = Survey.open(tiles, how.units)
        found.problems += survey.problems
        found.facts["As a survey"] = "{:,.0f} x {:,.0f} m".format(*np.diff(survey.box, axis=0)[0])


def _check_labels(found: Findings, table: Table, how: Reading) -> PlotSet:
    columns = Columns(as_names(how.target) or ("biomass",), how.id, how.group)
    plots, problems = plots_from(table, columns, how.labels, labelled=bool(how.target))
    labelled = bool(plots.table.find(*columns.targets))
    if labelled and not how.target:
        plots, problems = plots_from(table, columns, how.labels, labelled=True)
    found.problems += problems + group_problems(plots) + part_problems(plots)
    describe_plots(found, plots)
    found.notes += labelled_only(plots).notes if labelled else plots.notes
    if not labelled:
        found.notes.append("No column `biomass`: to check the labels, set --data.target.")
    if not lists_clouds(table):
        try:
            _, notes = steady_features(plots)
        except BioError as advice:  # an option of `fit` settles it
            found.notes.append(str(advice))
        else:
            names = [name for name in plots.table.cells.columns if is_metric(name)]
            x, problems = read_features(plots, names)
            found.facts["Metrics"] = (
                f"{len(names)} recognised, {np.isnan(x).sum():,} values missing"
            )
            found.notes += notes
            found.problems += problems
    return plots
