"""Where plots lie and how large they are, by their table or by their clouds."""

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.places import INNER_RADIUS
from lightning_bio.io.table import Table
from lightning_bio.lidar.location import ELONGATION, WIDTH, X, Y
from lightning_bio.lidar.metric_names import AREA
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Indices

_SHARED_WIDTH = 0.15  # neighbours that were cut with a margin share less than this


def coordinates(table: Table) -> Floats:
    """(N, 2) as the table lists them, or NaN."""
    listed = np.column_stack(
        [_numbers(table, "x", "easting", "lon", "longitude"),
         _numbers(table, "y", "northing", "lat", "latitude")]
    )  # fmt: skip
    listed[~listed.any(axis=1)] = np.nan  # what a GPS without a fix gives
    return listed


def plot_area(plots: PlotSet) -> float:
    """The usual plot's, in m2, as the table lists it; or NaN."""
    area = _usual(_numbers(plots.table, AREA))
    return np.pi * _usual(_numbers(plots.table, "radius")) ** 2 if np.isnan(area) else area


def same_ground(plots: PlotSet) -> Indices:
    """(pairs, 2) rows at one place, or whose plots overlap."""
    listed = coordinates(plots.table)
    # Small coordinates may be degrees, or ranges and rows, so only equal ones count.
    in_metres = (np.abs(listed) > 360).any()
    radii = np.where(in_metres, _numbers(plots.table, "radius", "radius_m", INNER_RADIUS), np.nan)
    centres = np.column_stack([plots.inputs.column(X), plots.inputs.column(Y)])
    reach = (1 - _SHARED_WIDTH) * plots.inputs.column(WIDTH) / 2
    return np.vstack([_overlapping(listed, radii), _overlapping(centres, reach)])


def footprint(plots: PlotSet) -> list[float] | None:
    """The sides in metres of a rectangle like the usual plot, which is a map's cell."""
    circle = np.pi * _usual(_numbers(plots.table, "radius")) ** 2
    area = np.nan
    # An area that was measured on the points falls a little short of the stated one.
    for stated in (_usual(plots.inputs.column(AREA)), _usual(_numbers(plots.table, AREA)), circle):
        if np.isnan(area) or 0.8 < area / stated < 1.2:
            area = stated
    elongation = np.nan_to_num(_usual(plots.inputs.column(ELONGATION)), nan=1)
    return None if np.isnan(area) else np.sqrt([area * elongation, area / elongation]).tolist()


def _overlapping(centres: Floats, radii: Floats) -> Indices:
    rows, radii = np.flatnonzero(np.isfinite(centres).all(axis=1)), np.nan_to_num(radii)
    if len(rows) < 2:
        return np.empty((0, 2), np.intp)
    from scipy.spatial import KDTree

    pairs = rows[KDTree(centres[rows]).query_pairs(2 * radii.max(), output_type="ndarray")]
    distances = np.linalg.norm(np.subtract(*centres[pairs.T]), axis=1)
    return np.asarray(pairs[distances <= 0.99 * radii[pairs].sum(axis=1)])


def _numbers(table: Table, *names: str) -> Floats:
    column = table.find(*names)
    return table.numbers(column)[0] if column else np.full(len(table), np.nan)


def _usual(values: Floats) -> float:
    return float(np.median(values[values > 0])) if (values > 0).any() else np.nan
