"""The voxel grid of a model, and how a plot is placed on it."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.geometry.ground import NORMALISE, check_heights

Triple = tuple[float, float, float]

MAX_CELLS = 50_000_000
MAX_BESIDE, MAX_OUTSIDE = 0.25, 0.5  # shares of the points
MIN_POINTS = 10
_FOOTPRINT_CELLS = 100


@dataclass(frozen=True)
class Grid:
    """A box centred on the plot, with its floor at ground level."""

    extent: Triple
    voxel: Triple
    rows: bool = False  # rectangular plots, which are turned to lie along the grid

    def __post_init__(self) -> None:
        if not all(0 < v <= e < np.inf for v, e in zip(self.voxel, self.extent, strict=True)):
            raise BioError(f"voxels of {_box(self.voxel)} m do not fit a {self}.")
        if prod(self.shape) > MAX_CELLS:
            raise BioError(
                f"voxels of {_box(self.voxel)} m cut the {self} into {prod(self.shape):,} cells; "
                f"the limit is {MAX_CELLS:,}: raise --model.voxel_size."
            )

    def __str__(self) -> str:
        return f"{_box(self.extent)} m grid"

    @property
    def shape(self) -> tuple[int, int, int]:
        x, y, z = (int(np.ceil(e / v - 1e-6)) for e, v in zip(self.extent, self.voxel, strict=True))
        return x, y, z

    def place(self, cloud: Cloud) -> tuple[Cloud, int]:
        """Centre and turn a plot onto the grid. Also counts the points that fall outside."""
        if len(cloud) < MIN_POINTS:
            raise BioError(f"only {len(cloud)} usable points; a plot needs {MIN_POINTS}.")
        xy = _centred(cloud.xyz[:, :2])
        if self.rows:
            xy = _centred(xy @ self._alignment(xy))
        z = cloud.xyz[:, 2]
        # Ground returns scatter around zero; those just below belong to the lowest voxels.
        z = np.where(z > -self._slack, np.maximum(z, 0), z)
        half = np.array(self.extent[:2]) / 2
        beside = (np.abs(xy) > half).any(axis=1)
        outside = beside | (z < 0) | (z >= self.extent[2])
        placed = replace(cloud, xyz=np.column_stack([xy, z]))
        self._check_fit(placed, outside.mean(), beside.mean())
        return placed, int(outside.sum())

    @property
    def _slack(self) -> float:
        return max(self.voxel[2], 0.05 * self.extent[2])

    def _alignment(self, xy: Floats) -> Floats:
        """The (2, 2) rotation that gives the plot its smallest bounding rectangle."""
        # The footprint's cells stand for the points: few, and the same in any order or density.
        reach = 2 * _FOOTPRINT_CELLS
        cells = np.round(xy * (_FOOTPRINT_CELLS / max(*_span(xy), 1e-6))).clip(-reach, reach)
        seen = np.zeros((2 * reach + 1,) * 2, bool)
        seen[tuple(cells.astype(np.intp).T + reach)] = True
        sample = np.argwhere(seen) - float(reach)
        angle = 0.0
        for step in np.radians([5, 0.5]):
            angles = angle + step * np.arange(-9, 10)
            angle = min(angles, key=lambda a: prod(_span(sample @ _rotation(a))))
        length, width = _span(sample @ _rotation(angle))
        crosswise = (length - width) * (self.extent[0] - self.extent[1]) < 0
        return _rotation(angle + crosswise * np.pi / 2)

    def _check_fit(self, placed: Cloud, outside: float, beside: float) -> None:
        span = _span(placed.xyz)
        spans = f"The cloud spans {_box(span)}"
        ratio = span[:2].max() / max(self.extent[:2])
        if beside > MAX_BESIDE:
            remedy = "clip it to the plot or raise --model.extent"
            if ratio > 20:
                name, unit = ("millimetres", "mm") if ratio > 200 else ("centimetres", "cm")
                remedy = f"that looks like {name}, so set --data.units {unit}"
            elif ratio < 3.5:
                remedy += "; if it is in feet, set --data.units ft"
            raise BioError(
                f"{outside:.0%} of the points lie outside the {self}. {spans}: {remedy}."
            )
        if ratio < 0.05:
            raise BioError(
                f"{spans} m, a speck on the {self}. Check --data.units (degrees must be "
                "reprojected), or lower --model.extent."
            )
        check_heights(placed, min(self._slack, self.voxel[2] / 2), 3 * self._slack)
        if outside > MAX_OUTSIDE:
            raise BioError(
                f"{outside:.0%} of the points lie outside the {self}. {spans} m: raise "
                f"--model.extent, or {NORMALISE}."
            )


def _bounds(points: Floats) -> Floats:
    """(2, D) low and high ends that a few stray points do not move."""
    bounds: Floats = np.quantile(points, [0.005, 0.995], axis=0)
    return bounds


def _span(points: Floats) -> Floats:
    span: Floats = np.diff(_bounds(points), axis=0)[0]
    return span


def _centred(xy: Floats) -> Floats:
    # Rounding removes the trace that float64 keeps of where on Earth the plot lay.
    centred: Floats = np.round(xy - xy[0], 6)
    centred -= _bounds(centred).mean(axis=0)
    return centred


def _rotation(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _box(sizes: Triple | Floats) -> str:
    return " x ".join(f"{size:,.0f}" if size >= 100 else f"{size:.3g}" for size in sizes)
