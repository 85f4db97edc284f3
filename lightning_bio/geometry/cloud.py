"""A point cloud with its attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

GROUND = 2
NOISE = (7, 18)


def feature_names(count: int) -> list[str]:
    return [f"feature_{index}" for index in range(count)]


@dataclass(frozen=True)
class Cloud:
    """Points in metres, z up. Attributes have LAS names, such as `intensity` or `red`."""

    xyz: Floats  # (N, 3)
    attributes: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # each (N,)
    crs: str | None = None  # written with the cloud, if its unit is the metre
    feature_space: str | None = None  # the teacher and projection behind its `feature_` attributes

    def __len__(self) -> int:
        return len(self.xyz)

    def select(self, keep: NDArray[Any]) -> Self:
        """The points of a mask or of an array of indices."""
        attributes = {name: values[keep] for name, values in self.attributes.items()}
        return replace(self, xyz=self.xyz[keep], attributes=attributes)

    def has_class(self, *classes: int) -> NDArray[np.bool_]:
        """(N,) which points carry one of these LAS classes."""
        if "classification" not in self.attributes:
            return np.zeros(len(self), bool)
        return np.isin(self.attributes["classification"], classes)

    def attribute(self, name: str) -> NDArray[Any] | None:
        """A stored attribute or the derived `first_return`; None if the cloud lacks it."""
        if name == "first_return" and name not in self.attributes:
            number = self.attributes.get("return_number")
            # Writers without return numbers fill the field with zeros.
            return None if number is None or not number.any() else number == 1
        return self.attributes.get(name)

    def without_noise(self) -> Self:
        """Drop points that are withheld, classed as noise, or have no finite position."""
        bad = self.has_class(*NOISE) | ~np.isfinite(self.xyz).all(axis=1)
        if "withheld" in self.attributes:
            bad |= self.attributes["withheld"] != 0
        return self.select(~bad) if bad.any() else self
