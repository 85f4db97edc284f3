"""A point cloud with its attributes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.strays import find_strays

Floats = NDArray[np.floating[Any]]

GROUND, WATER = 2, 9
NOISE = (7, 18)
STRUCTURES = (6, 13, 14, 15, 16, 17)  # buildings, wires, pylons and bridges


def feature_names(count: int) -> list[str]:
    return [f"feature_{index}" for index in range(count)]


@dataclass(frozen=True)
class Cloud:
    """Points in metres, z up. Attributes have LAS names, such as `intensity` or `red`."""

    xyz: Floats  # (N, 3)
    attributes: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # each (N,)
    crs: str | None = None  # written with the cloud, if its unit is the metre
    feature_space: str | None = None  # the teacher and projection behind its `feature_` attributes
    normalised: bool = False  # z is known to be height, so its lowest points need not be at zero

    def __len__(self) -> int:
        return len(self.xyz)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """With the attributes that all parts have."""
        if len(parts) < 2:
            return parts[0] if parts else cls(np.empty((0, 3)))
        shared = [name for name in parts[0].attributes if all(name in p.attributes for p in parts)]
        attributes = {name: np.concatenate([p.attributes[name] for p in parts]) for name in shared}
        xyz, normalised = np.concatenate([p.xyz for p in parts]), all(p.normalised for p in parts)
        return replace(parts[0], xyz=xyz, attributes=attributes, normalised=normalised)

    @property
    def box(self) -> Floats:
        """(2, 2) the low and the high corner in x and y."""
        x, y = self.xyz[:, 0], self.xyz[:, 1]
        return np.array([[x.min(), y.min()], [x.max(), y.max()]])

    def area(self) -> float:
        """Of the convex hull, seen from above."""
        from scipy.spatial import ConvexHull

        xy = self.xyz[:, :2] - self.xyz[:1, :2]
        spans = len(xy) > 2 and np.linalg.matrix_rank(xy.T @ xy, tol=1e-9) == 2
        return float(ConvexHull(xy, qhull_options="QJ").volume) if spans else 0.0

    def lowered(self, elevation: Floats) -> Self:
        """With z as the height above these (N,) elevations."""
        xyz = self.xyz.copy()
        xyz[:, 2] -= elevation
        return replace(self, xyz=xyz, normalised=True)

    def split(self, group: NDArray[Any]) -> Iterator[tuple[int, Self]]:
        """The points of each (N,) group that has any."""
        order = np.argsort(group, kind="stable")
        groups, starts = np.unique(group[order], return_index=True)
        return zip(groups.tolist(), map(self.select, np.split(order, starts[1:])), strict=False)

    def select(self, keep: NDArray[Any]) -> Self:
        """The points of a mask or of an array of indices."""
        rows = np.flatnonzero(keep) if keep.dtype == bool else keep  # `take` is the faster
        attributes = {name: values.take(rows) for name, values in self.attributes.items()}
        return replace(self, xyz=self.xyz.take(rows, axis=0), attributes=attributes)

    def has_class(self, *classes: int) -> NDArray[np.bool_]:
        """(N,) which points carry one of these LAS classes."""
        found = np.zeros(len(self), bool)
        for code in classes if "classification" in self.attributes else ():
            found |= self.attributes["classification"] == code
        return found

    def attribute(self, name: str) -> NDArray[Any] | None:
        """A stored attribute or the derived `first_return`; None if the cloud lacks it."""
        if name == "first_return" and name not in self.attributes:
            number = self.attributes.get("return_number")
            # Writers without return numbers fill the field with zeros.
            return None if number is None or not number.any() else number == 1
        return self.attributes.get(name)

    def without_noise(self) -> Self:
        """Only vegetation and ground, for plots and for map cells alike.

        Points go that are withheld, not finite, classed as noise or as a structure, or stray.
        """
        bad = self.has_class(*NOISE, *STRUCTURES)
        if not np.isfinite(self.xyz).all():
            bad |= ~np.isfinite(self.xyz).all(axis=1)
        if "withheld" in self.attributes:
            bad |= self.attributes["withheld"] != 0
        cloud = self.select(~bad) if bad.any() else self
        if not (strays := find_strays(cloud.xyz)).any():
            return cloud
        # Water gives few returns, and so does the ground under a closed canopy.
        strays &= ~cloud.has_class(WATER)
        if strays[ground := cloud.has_class(GROUND)].all():
            strays &= ~ground
        return cloud.select(~strays)
