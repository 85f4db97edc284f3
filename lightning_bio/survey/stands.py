"""A map as a population: summed up for each stand, with the field plots placed on it."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing, needs_extra
from lightning_bio.estimation.design import Indices
from lightning_bio.estimation.population import WHOLE, Area, Pieces, Places, Population, list_areas
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.coverage import coverage
from lightning_bio.geometry.plot_shapes import PlotShape
from lightning_bio.io.crs import stretch, usable_crs
from lightning_bio.io.files import reading
from lightning_bio.io.outputs import Output
from lightning_bio.io.plot_shapes import Target
from lightning_bio.io.rasters import TARGET_BANDS, open_raster, pixels
from lightning_bio.io.table import Table
from lightning_bio.lidar.location import X, Y
from lightning_bio.models.model import Model
from lightning_bio.plots.outlines import coordinates
from lightning_bio.plots.plotset import PlotSet

with needs_extra("geo"):
    import shapely

log = logging.getLogger(__name__)

MODEL_TAG, UNIT_TAG = "lightning_bio_model", "metres_per_unit"  # of a map

_WINDOW = 512  # cells across, as in a tile of the map's file


def stands_output(tif: Path) -> Output:
    return Output(tif.with_name(f"{tif.stem}_stands.csv"), "map")


def check_map(tif: Path, model: Model) -> None:
    """The plots' residuals correct only a map that this model made."""
    with open_raster(tif) as raster:
        tags = raster.tags()
    if "target" not in tags:
        raise BioError(f"{tif} is no map of `bio map`. Give one, or a table of cells.")
    digest = model.digest()
    if tags["target"] != listing(model.targets) or tags.get(MODEL_TAG, digest) != digest:
        raise BioError(f"{tif} was made by another model: give that one as --ckpt_path.")


def map_frame(tif: Path) -> Target:
    with open_raster(tif) as raster:
        crs, box = usable_crs(raster.crs and raster.crs.to_wkt()), np.reshape(raster.bounds, (2, 2))
        nominal = crs.axis_info[0].unit_conversion_factor if crs else 1.0
        unit = raster.tags().get(UNIT_TAG) or nominal / stretch(crs, box.mean(axis=0) * nominal)
    return Target(crs, float(unit), box * float(unit))


@dataclass(frozen=True)
class MappedStands:
    tif: Path
    population: Population
    stands: NDArray[Any]  # polygons in the map's CRS
    attributes: pd.DataFrame | None  # a row for each stand

    @classmethod
    def read(
        cls, tif: Path, stands: tuple[list[PlotShape], Table] | None, by: str | None = None
    ) -> Self:
        """Each cell counts by the area that it shares with a stand. Shapes are in metres."""
        frame, ids, groups, attributes = map_frame(tif), None, None, None
        if stands:
            shapes, table = stands
            polygons = np.array([_polygon(shape, frame.unit) for shape in shapes])
            ids, attributes = table.text("id"), table.plain().drop(columns="id")
            groups = table.text(table.require(by, "--by")) if by else None
        elif by:
            raise BioError("a map has no columns: --by names one of --stands, which is not given.")
        else:
            polygons = np.array([shapely.box(*np.ravel(frame.box) / frame.unit)])  # type: ignore[arg-type]
        areas = list_areas(ids, groups)
        outlines, owners, members = _without_overlaps(polygons, areas)
        with open_raster(tif) as raster, reading(tif):
            sums = _sums(raster, outlines)
            cell = np.prod(raster.res) * frame.unit**2
        cells, flagged = sums[:, 0], sums[:, -1]
        whole = shapely.area(outlines) * frame.unit**2 if stands else cells * cell
        means = sums[:, 1:-1] / np.where(cells > 0, cells, np.nan)[:, None]
        pieces = Pieces(owners, whole, cells * cell, flagged * cell, cells, means)
        return cls(tif, Population(areas, pieces, members), polygons, attributes)

    @property
    def crs(self) -> str | None:
        crs = map_frame(self.tif).crs
        return crs.to_wkt() if crs else None

    def outlines(self) -> NDArray[Any]:
        """A polygon for each area."""
        areas = self.population.areas
        return np.array([shapely.union_all(self.stands[area.stands]) for area in areas])

    def place(self, plots: PlotSet) -> Places:
        """By their centres. Where stands overlap, a plot shares the error of the smallest."""
        xy = coordinates(plots.table)
        of_clouds = np.column_stack([plots.inputs.column(X), plots.inputs.column(Y)])
        xy = np.where(np.isnan(xy), of_clouds / map_frame(self.tif).unit, xy)
        if np.isnan(xy).any():
            lost = listing(plots.ids[np.isnan(xy).any(axis=1)], 5)
            log.warning("Without `x` and `y`, these plots count in no area: %s.", lost)
        known = np.flatnonzero(np.isfinite(xy).all(axis=1))
        with open_raster(self.tif) as raster:
            values = [value[0] for value in raster.sample(xy[known], 1)]
        on_map = known[~np.isnan(values)]
        if len(off := np.setdiff1d(known, on_map)):
            log.warning(
                "By their `x` and `y`, taken in the map's CRS, these plots lie on no mapped cell, "
                "so they count in no area: %s.",
                listing(plots.ids[off], 5),
            )
        found, holders = shapely.STRtree(self.stands).query(
            shapely.points(xy[on_map]), "intersects"
        )
        stands, plots_of = np.full(len(plots), -1), defaultdict(list)
        for pair in np.argsort(-shapely.area(self.stands[holders]), kind="stable"):
            stands[on_map[found[pair]]] = holders[pair]
            plots_of[holders[pair]].append(on_map[found[pair]])
        inside = [
            np.unique(np.array([plot for s in area.stands for plot in plots_of[s]], np.intp))
            for area in self.population.areas
        ]
        return Places(stands, inside)


def _polygon(shape: PlotShape, unit: float) -> Any:
    rings = (shapely.make_valid(shapely.Polygon(ring / unit)) for ring in shape.outline)
    return reduce(shapely.symmetric_difference, rings)


def _without_overlaps(
    stands: NDArray[Any], areas: list[Area]
) -> tuple[NDArray[Any], Indices, list[Indices]]:
    """Pieces, the stand of each, and each area's pieces. Shared ground is the smaller stand's."""
    sizes = shapely.area(stands)
    rank = np.argsort(np.argsort(sizes, kind="stable"))
    pairs = shapely.STRtree(stands).query(stands, "intersects")
    pairs = pairs[:, rank[pairs[0]] > rank[pairs[1]]]
    shared = shapely.area(shapely.intersection(*stands[pairs])) / sizes[pairs[1]]
    smaller = defaultdict(list)
    for large, small in pairs[:, shared > 1e-6].T.tolist():
        smaller[large].append(small)
    if len(notable := pairs[:, shared > 1 - WHOLE].T):
        log.warning(
            "Stands overlap: %s. Each is given whole, and groups and `all` count that ground once.",
            listing((f"{areas[one].id} and {areas[other].id}" for one, other in notable), 5),
        )
    outlines, owners, members = list(stands), list(range(len(stands))), []
    for area in areas:
        pieces, own = area.stands.copy(), set(area.stands.tolist())
        for position, stand in enumerate(area.stands.tolist()):
            if rivals := [small for small in smaller[stand] if small in own]:
                pieces[position] = len(outlines)
                outlines.append(stands[stand].difference(shapely.union_all(stands[rivals])))
                owners.append(stand)
        members.append(pieces)
    return np.array(outlines), np.array(owners), members


def _sums(raster: Any, outlines: NDArray[Any]) -> Floats:
    """For each outline: its mapped cells, then the sums of each prediction and of the flag.

    The map is read once, a window at a time.
    """
    bands = [*range(1, raster.count, len(TARGET_BANDS)), raster.count]
    in_cells = shapely.normalize(shapely.transform(outlines, lambda xy: pixels(raster, xy)))
    tree, sums = shapely.STRtree(in_cells), np.zeros((len(outlines), 1 + len(bands)))
    for tile in np.ndindex(*np.ceil(np.divide(raster.shape, _WINDOW)).astype(int)):
        first = _WINDOW * np.array(tile[::-1])
        end = np.minimum(first + _WINDOW, raster.shape[::-1])
        if not len(near := tree.query(shapely.box(*first, *end))):
            continue
        values = raster.read(bands, window=((first[1], end[1]), (first[0], end[0])))
        layers = np.nan_to_num([~np.isnan(values[0]), *values])
        for number, bounds in zip(near, shapely.bounds(in_cells[near]), strict=True):
            low = np.floor(bounds[:2]).clip(first, end).astype(int)
            high = np.ceil(bounds[2:]).clip(first, end).astype(int)
            rings = shapely.get_rings(shapely.get_parts(in_cells[number]))
            if (high > low).all() and len(rings):
                (left, top), (right, bottom) = low - first, high - first
                corners = [shapely.get_coordinates(ring) - low for ring in rings]
                shares = coverage(corners, bottom - top, right - left)
                sums[number] += (layers[:, top:bottom, left:right] * shares).sum(axis=(1, 2))
    return sums
