"""Metrics for a list of cloud files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.ground import check_heights, normalise
from lightning_bio.geometry.pulses import thin_pulses
from lightning_bio.io.clouds import Units, read_cloud
from lightning_bio.io.files import reading
from lightning_bio.io.manifest import map_clouds
from lightning_bio.io.table import Table
from lightning_bio.stats.metric_names import MIN_POINTS, metric_names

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


def plot_metrics(
    manifest: Table, ids: list[str], settings: MetricSettings
) -> tuple[pd.DataFrame, list[str]]:
    """The 48 metrics of each row's cloud, and notes on what was left out or is missing."""
    results, problems = map_clouds(lambda path: _measure(path, settings), manifest, ids)
    raise_problems(problems)
    values, noise = zip(*results, strict=True)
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
    return frame, notes


def _measure(path: Path, settings: MetricSettings) -> tuple[Floats, int]:
    from lightning_bio.stats.metrics import cell_metrics  # Numba is slow to import

    raw = read_cloud(path, settings.units)
    cloud = raw.without_noise()
    noise = len(raw) - len(cloud)
    with reading(path):
        if len(cloud):
            cloud = normalise(cloud) if settings.normalise else cloud
            check_heights(cloud, _GROUND_TOLERANCE, _LOWEST_POINT)
            if (top := np.quantile(cloud.xyz[:, 2], 0.95)) > _TALLEST_TREE:
                raise BioError(f"it is {top:,.0f} m tall: set the `units` option, such as to mm.")
            if settings.pulse_density:
                cloud = thin_pulses(cloud, settings.pulse_density)
    return cell_metrics(cloud, np.zeros(len(cloud), np.intp), 1, settings.min_height)[0], noise
