"""A short account of cloud files, read a chunk at a time, so that they may be whole tiles."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import GROUND, Cloud, Floats
from lightning_bio.io.clouds import LAS, METRES, Units, read_cloud
from lightning_bio.io.files import reading
from lightning_bio.io.las import LasFile
from lightning_bio.lidar.plot_metrics import as_heights

_SAMPLE = 10_000
_UNITS = {1: "metres", 0.3048: "feet", 0.01: "centimetres", 0.001: "millimetres"}


@dataclass(frozen=True)
class CloudFacts:
    path: Path
    crs: str
    unit: str
    points: int  # without the noise
    noise: int
    ground: int
    bounds: Floats  # (2, 3) the lowest and the highest, in metres
    sample: Cloud
    unfit: str | None  # why its z cannot be heights of vegetation

    @classmethod
    def read(cls, path: Path, units: Units, level: bool) -> Self:
        """With `level`, z is judged once the ground has been subtracted."""
        chunks: Iterable[Cloud]
        if path.suffix.lower() in LAS:
            with reading(path):
                file = LasFile.open(path, METRES[units])
            chunks, count, crs, scale = file.true_chunks(), file.count, file.crs, file.scale
        else:
            chunks, crs, scale = [whole := read_cloud(path, units)], None, np.full(3, METRES[units])
            count = len(whole)
        points, ground, ends, samples = 0, 0, [], []
        with reading(path):
            for cloud in filter(len, map(Cloud.without_noise, chunks)):
                points, ground = points + len(cloud), ground + int(cloud.has_class(GROUND).sum())
                ends += [[extreme(axis) for axis in cloud.xyz.T] for extreme in (np.min, np.max)]
                samples.append(cloud.select(np.arange(0, len(cloud), count // _SAMPLE + 1)))
        across, upward = (_UNITS.get(round(metres, 4), f"{metres:g} m") for metres in scale[1:])
        unit = across if across == upward else f"{across} across and {upward} up"
        sample, bounds = Cloud.join(samples), np.sort(ends or [[0.0] * 3], axis=0)[[0, -1]]
        name = crs.name if crs else "none"
        unfit = _unfit(sample, level)
        return cls(path, name, unit, points, count - points, ground, bounds, sample, unfit)


def _unfit(sample: Cloud, level: bool) -> str | None:
    if not len(sample):
        return "it has no points."
    try:
        as_heights(sample, level)
    except BioError as error:
        return str(error)
    return None


def summarise_clouds(clouds: Sequence[CloudFacts]) -> dict[str, str]:
    points, noise = sum(c.points for c in clouds), sum(c.noise for c in clouds)
    facts = {
        "Clouds": f"{len(clouds):,}, with {points:,} points",
        "Left out": f"{noise:,} points of noise, strays, buildings or wires",
        "CRS": _tally(cloud.crs for cloud in clouds),
        "Units": _tally(f"{c.unit} (assumed)" if c.crs == "none" else c.unit for c in clouds),
    }
    if not (filled := [cloud for cloud in clouds if cloud.points]):
        return facts
    bounds, unclassified = np.array([c.bounds for c in filled]), sum(not c.ground for c in filled)
    densities = [cloud.points / (cloud.sample.area() or np.inf) for cloud in filled]
    ground = f"{sum(cloud.ground for cloud in filled) / points:.1%} of the points are in class 2"
    if 0 < unclassified < len(filled):
        ground += f"; {unclassified} clouds have none"
    recorded = [{n for n, values in c.sample.attributes.items() if values.any()} for c in filled]
    return facts | {
        "Extent": " x ".join(_range(axis) for axis in np.ptp(bounds, axis=1).T) + " m",
        "z": _range(bounds[..., 2].ravel()) + " m",
        "Density": _range(densities) + " points per m2",
        "Ground": ground,
        "Attributes": listing(sorted(set.intersection(*recorded))) or "none",
    }


def _tally(values: Iterable[str]) -> str:
    counts = Counter(values)
    return listing(f"{v} ({n})" if len(counts) > 1 else v for v, n in counts.most_common())


def _range(values: Sequence[float] | Floats) -> str:
    low, high = (f"{v:,.0f}" if abs(v) >= 100 else f"{v:.3g}" for v in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
