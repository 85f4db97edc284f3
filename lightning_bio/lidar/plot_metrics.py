"""Metrics for a list of cloud files."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
import yaml
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.geometry.ground import NORMALISE, check_heights, normalise
from lightning_bio.geometry.pulses import thin_pulses
from lightning_bio.io.clouds import Units, read_cloud
from lightning_bio.io.files import parsing, reading
from lightning_bio.io.manifest import map_clouds
from lightning_bio.io.table import Table
from lightning_bio.lidar.location import locate
from lightning_bio.lidar.metric_names import (
    AREA,
    COVER,
    MIN_POINTS,
    PROFILE_NAMES,
    THINNED,
    metric_names,
    min_heights,
)
from lightning_bio.lidar.profile import profile_metrics

SETTINGS = "Metric settings"  # a column of text, in which `bio metrics` records its own

_GROUND_TOLERANCE, _TALLEST_TREE = 0.5, 130.0


@dataclass(frozen=True)
class MetricSettings:
    min_height: float | None = 2.0
    pulse_density: float | None = None
    units: Units = "m"
    normalise: bool = False

    def __post_init__(self) -> None:
        if self.pulse_density is not None and self.pulse_density <= 0:
            raise BioError("pulse_density must be positive.")
        if self.units not in get_args(Units):
            raise BioError(f"units must be one of {listing(get_args(Units))}.")

    @classmethod
    def from_table(cls, table: Table) -> Self | None:
        """How a table's metrics were measured, or None if it does not say.

        `bio metrics` records every setting. FUSION's names give only the minimum height.
        """
        if column := table.find(SETTINGS):
            first, *others = recorded = table.text(column)
            if other := next((row for row, text in enumerate(others, 1) if text != first), None):
                raise BioError(
                    f"{table.place(other)} was measured with '{recorded[other]}', but the first "
                    f"row with '{first}'. Measure all the plots alike, with `bio metrics`."
                )
            with parsing(table.path):
                pairs = (word.split("=") for word in first.split())
                return cls(**{name: yaml.safe_load(value) for name, value in pairs})
        if not (heights := min_heights(table.cells.columns)):
            return None
        thinned = float(table.numbers(THINNED)[0][0]) if THINNED in table.cells else None
        return cls(max(filter(None, heights), default=heights[-1]), thinned)

    @property
    def columns(self) -> dict[str, str | float]:
        """What `from_table` reads."""
        values = {name: "null" if value is None else value for name, value in asdict(self).items()}
        words = (f"{name}={value}" for name, value in values.items())
        columns: dict[str, str | float] = {SETTINGS: " ".join(words)}
        if self.pulse_density:
            columns[THINNED] = self.pulse_density
        return columns

    @property
    def attributes(self) -> set[str]:
        """What the metrics read of the points."""
        pulses = {"gps_time", "number_of_returns"} if self.pulse_density else set()
        return {"intensity", "return_number", *pulses}

    @property
    def names(self) -> list[str]:
        """Of the metrics: FUSION's 48, then the height profile's."""
        return [*metric_names(self.min_height), *PROFILE_NAMES]

    def measure(self, cloud: Cloud, cell: NDArray[Any], count: int) -> Floats:
        """(count, len(names)) for a cloud of heights, from (N,) the plot or cell of each point."""
        from lightning_bio.lidar.metrics import cell_metrics  # Numba is slow to import

        if self.pulse_density and len(cloud):
            thinned = {n: thin_pulses(part, self.pulse_density) for n, part in cloud.split(cell)}
            cloud = Cloud.join(list(thinned.values()))
            cell = np.repeat(list(thinned), [len(part) for part in thinned.values()])
        fusion = cell_metrics(cloud, cell, count, self.min_height)
        return np.hstack([fusion, profile_metrics(cloud, cell, count)])


def plot_metrics(
    manifest: Table, ids: list[str], settings: MetricSettings
) -> tuple[pd.DataFrame, dict[str, Floats], list[str]]:
    """Each row's metrics and, if not listed, its area; where each cloud lies; and notes on gaps."""
    results, problems = map_clouds(lambda path: _measure(path, settings), manifest, ids)
    raise_problems(problems)
    values, noise, areas, places = zip(*results, strict=True)
    frame = pd.DataFrame(np.array(values), manifest.cells.index, settings.names)
    few = frame[metric_names(settings.min_height)[-1]] < MIN_POINTS
    gaps = {
        f"Under {MIN_POINTS} points above the minimum height, so no statistics": few,
        "No intensities": frame["Int mean"].isna() & ~few,
        "No first returns, so no cover": frame[COVER].isna(),
    }
    notes = [f"{gap}: {listing(np.array(ids)[rows])}." for gap, rows in gaps.items() if rows.any()]
    if sum(noise):
        notes.append(f"Left out {sum(noise):,} points that are noise, strays, buildings or wires.")
    if not manifest.find(AREA):
        frame[AREA] = np.round(areas, 2)
    return frame, {name: np.array([place[name] for place in places]) for name in places[0]}, notes


def as_heights(cloud: Cloud, level: bool) -> Cloud:
    """The cloud, less its ground if `level`, unless it is implausible."""
    if level:
        check_stature(cloud := normalise(cloud))
    else:
        check_plausible(cloud)
    return cloud


def check_plausible(cloud: Cloud, remedy: str = NORMALISE) -> None:
    """Refuse what cannot be heights of vegetation, in metres."""
    if cloud.xyz[:, 2].min() < 0.1 * _TALLEST_TREE:  # in millimetres, even the ground is off zero
        check_stature(cloud)
    check_heights(cloud, _GROUND_TOLERANCE, remedy=remedy)
    check_stature(cloud)


def check_stature(cloud: Cloud) -> None:
    if (cloud.xyz[:, 2] > _TALLEST_TREE).mean() > 0.05:
        top = np.quantile(cloud.xyz[:, 2], 0.95)
        raise BioError(f"it is {top:,.0f} m tall: set the `units` option, such as to mm.")


def _measure(path: Path, settings: MetricSettings) -> tuple[Floats, int, float, dict[str, float]]:
    raw = read_cloud(path, settings.units)
    cloud = raw.without_noise()
    with reading(path):
        cloud = as_heights(cloud, settings.normalise) if len(cloud) else cloud
        values = settings.measure(cloud, np.zeros(len(cloud), np.intp), 1)[0]
    return values, len(raw) - len(cloud), cloud.area(), locate(cloud)
