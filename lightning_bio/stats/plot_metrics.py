"""Metrics for a list of cloud files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.geometry.ground import NORMALISE, check_heights, normalise
from lightning_bio.geometry.pulses import thin_pulses
from lightning_bio.io.clouds import Units, read_cloud
from lightning_bio.io.files import reading
from lightning_bio.io.manifest import map_clouds
from lightning_bio.io.table import Table
from lightning_bio.stats.metric_names import AREA, MIN_POINTS, metric_names

_GROUND_TOLERANCE, _LOWEST_POINT, _TALLEST_TREE = 1.0, 12.0, 130.0


@dataclass(frozen=True)
class MetricSettings:
    min_height: float | None = 2.0
    pulse_density: float | None = None
    units: Units = "m"
    normalise: bool = False

    def __post_init__(self) -> None:
        if self.pulse_density is not None and self.pulse_density <= 0:
            raise BioError("pulse_density must be positive.")

    @property
    def attributes(self) -> set[str]:
        """What the metrics read of the points."""
        return {"intensity", "return_number", *["gps_time"] * bool(self.pulse_density)}

    def measure(self, cloud: Cloud, cell: NDArray[Any], count: int) -> Floats:
        """(count, 48) for a cloud of heights, from (N,) the plot or cell of each point."""
        from lightning_bio.stats.metrics import cell_metrics  # Numba is slow to import

        if self.pulse_density and len(cloud):
            thinned = {n: thin_pulses(part, self.pulse_density) for n, part in cloud.split(cell)}
            cloud = Cloud.join(list(thinned.values()))
            cell = np.repeat(list(thinned), [len(part) for part in thinned.values()])
        return cell_metrics(cloud, cell, count, self.min_height)


def plot_metrics(
    manifest: Table, ids: list[str], settings: MetricSettings
) -> tuple[pd.DataFrame, list[str]]:
    """The 48 metrics of each row's cloud and, if not listed, its area; and notes on any gaps."""
    results, problems = map_clouds(lambda path: _measure(path, settings), manifest, ids)
    raise_problems(problems)
    values, noise, areas = zip(*results, strict=True)
    frame = pd.DataFrame(np.array(values), manifest.cells.index, metric_names(settings.min_height))
    few = frame.iloc[:, -1] < MIN_POINTS
    gaps = {
        f"Under {MIN_POINTS} points above the minimum height, so no statistics": few,
        "No intensities": frame["Int mean"].isna() & ~few,
        "No first returns, so no cover": frame.iloc[:, -2].isna(),
    }
    notes = [f"{gap}: {listing(np.array(ids)[rows])}." for gap, rows in gaps.items() if rows.any()]
    if sum(noise):
        notes.append(f"Left out {sum(noise):,} points that are withheld, noise or not finite.")
    return frame if manifest.find(AREA) else frame.assign(**{AREA: np.round(areas, 2)}), notes


def as_heights(cloud: Cloud, level: bool) -> Cloud:
    """The cloud, less its ground if `level`, unless it is implausible."""
    if level:
        check_stature(cloud := normalise(cloud))
    else:
        check_plausible(cloud)
    return cloud


def check_plausible(cloud: Cloud, remedy: str = NORMALISE, lowest: float = _LOWEST_POINT) -> None:
    """Refuse what cannot be heights of vegetation, in metres."""
    check_heights(cloud, _GROUND_TOLERANCE, lowest, remedy)
    check_stature(cloud)


def check_stature(cloud: Cloud) -> None:
    if (cloud.xyz[:, 2] > _TALLEST_TREE).mean() > 0.05:
        top = np.quantile(cloud.xyz[:, 2], 0.95)
        raise BioError(f"it is {top:,.0f} m tall: set the `units` option, such as to mm.")


def _measure(path: Path, settings: MetricSettings) -> tuple[Floats, int, float]:
    raw = read_cloud(path, settings.units)
    cloud = raw.without_noise()
    with reading(path):
        cloud = as_heights(cloud, settings.normalise) if len(cloud) else cloud
        values = settings.measure(cloud, np.zeros(len(cloud), np.intp), 1)[0]
    return values, len(raw) - len(cloud), cloud.area()
