"""What a model reads of each plot or map cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.plots.splits import Indices


@dataclass(frozen=True, eq=False)
class Inputs:
    """A row for each plot or cell, as a recipe made it."""

    recipe: Any  # a `Recipe`
    descriptors: Floats  # (N, D) under `recipe.names`; all NaN for a plot without data
    measures: Mapping[str, Floats]  # each (N,): further facts, such as the baseline's heights
    bare: NDArray[np.bool_]  # (N,) whether it has no vegetation
    fingerprints: NDArray[np.str_]  # (N,) the same for the same input, whatever the plot is called
    clouds: tuple[Any, ...] = ()  # for a network: a `PlacedPlot` for each row

    def __len__(self) -> int:
        return len(self.descriptors)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        return cls(
            first.recipe,
            np.concatenate([part.descriptors for part in parts]),
            {name: np.concatenate([p.measures[name] for p in parts]) for name in first.measures},
            np.concatenate([part.bare for part in parts]),
            np.concatenate([part.fingerprints for part in parts]),
            tuple(cloud for part in parts for cloud in part.clouds),
        )

    def subset(self, rows: Indices) -> Self:
        return replace(
            self,
            descriptors=self.descriptors[rows],
            measures={name: values[rows] for name, values in self.measures.items()},
            bare=self.bare[rows],
            fingerprints=self.fingerprints[rows],
            clouds=tuple(self.clouds[row] for row in rows) if self.clouds else (),
        )

    def column(self, name: str) -> Floats:
        """A measure or a descriptor; NaN if these inputs have none of that name."""
        if name in self.measures:
            return self.measures[name]
        if name in self.recipe.names:
            return self.descriptors[:, self.recipe.names.index(name)]
        return np.full(len(self), np.nan)

    @property
    def blank(self) -> NDArray[np.bool_]:
        """(N,) which rows have no data at all."""
        return np.asarray(np.isnan(self.descriptors).all(axis=1))
