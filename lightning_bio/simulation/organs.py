"""Plants as ellipsoids: a stem is a long one, a leaf a flat one, a boll or an ear a plump one."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lightning_bio.geometry.cloud import Floats


class Tissue(IntEnum):
    SOIL = 0
    STEM = 1
    LEAF = 2
    FRUIT = 3


@dataclass(frozen=True)
class Organs:
    centres: Floats  # (N, 3)
    axes: Floats  # (N, 3, 3) one semi-axis a row
    tissue: NDArray[np.int64]  # (N,)
    grams: Floats  # (N,) dry mass

    @classmethod
    def between(
        cls,
        tissue: Tissue,
        start: Floats,
        end: Floats,
        *,
        width: ArrayLike,
        thickness: ArrayLike,
        density: float,
        present: ArrayLike = True,
    ) -> Self:
        """Organs from (..., 3) `start` to `end`, with `density` in grams per cubic metre."""
        start, end = np.broadcast_arrays(start, end)
        keep = np.broadcast_to(np.asarray(present, dtype=np.bool_), start.shape[:-1])

        def each(values: ArrayLike) -> NDArray[Any]:
            return np.broadcast_to(np.asarray(values), keep.shape)[keep].reshape(-1, 1)

        along = (end - start)[keep] / 2
        across = _unit(np.cross(along, [1e-3, 1e-3, 1]))
        normal = _unit(np.cross(along, across))
        axes = np.stack([along, across * each(width) / 2, normal * each(thickness) / 2], axis=1)
        volume = 4 / 3 * np.pi * np.abs(np.linalg.det(axes))
        return cls(start[keep] + along, axes, np.full(len(axes), tissue), volume * density)

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Stand:
    """The plants of one plot, centred on the origin, on level ground at z = 0."""

    organs: Organs
    size: tuple[float, float]  # length and width of the harvested area

    @property
    def biomass(self) -> float:
        """Dry grams per square metre."""
        return float(self.organs.grams.sum() / (self.size[0] * self.size[1]))


def heading(azimuth: Floats, elevation: Floats) -> Floats:
    """(..., 3) unit vectors."""
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
