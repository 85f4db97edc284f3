"""What a model remembers of the plots that it learnt from, so that it is never scored on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.io.files import short_hash
from lightning_bio.plots.plotset import PlotSet


@dataclass(frozen=True)
class Seen:
    """Digests only: no id, position or measurement can be read from them."""

    train: list[str]  # the inputs' fingerprints
    val: list[str]
    earlier: list[str]  # those of an earlier training, from which the weights came
    labels: list[str]
    groups: list[str]

    @classmethod
    def of(cls, train: PlotSet, val: PlotSet, before: Self | None = None) -> Self:
        earlier = {*before.train, *before.val, *before.earlier} if before else set()
        labels = {key for plots in (train, val) for keys in _label_keys(plots) for key in keys}
        groups = {*_group_keys(train), *_group_keys(val)}
        return cls(
            train.inputs.fingerprints.tolist(),
            val.inputs.fingerprints.tolist(),
            sorted(earlier),
            sorted(labels.union(before.labels if before else ())),
            sorted(groups.union(before.groups if before else ())),
        )

    def includes(self, plots: PlotSet) -> NDArray[np.bool_]:
        """Which plots are in a group that it learnt from, by content or by id and measurement."""
        seen = np.isin(plots.inputs.fingerprints, [*self.train, *self.val, *self.earlier])
        labels = set(self.labels)
        seen |= np.array([not labels.isdisjoint(keys) for keys in _label_keys(plots)], bool)
        return np.isin(plots.groups, plots.groups[seen])

    def namesakes(self, plots: PlotSet) -> NDArray[np.bool_]:
        """The same name may be the same ground on another date, or another site's plot 1."""
        return np.isin(_group_keys(plots), self.groups)


def label_key(name: str, value: float) -> str:
    """It recognises a plot by its id and a measurement, if its input has been saved anew."""
    return short_hash((name, f"{value:.4g}"))


def _label_keys(plots: PlotSet) -> list[list[str]]:
    return [
        [label_key(name, value) for value in values if not np.isnan(value)]
        for name, values in zip(plots.ids.tolist(), plots.targets, strict=True)
    ]


def _group_keys(plots: PlotSet) -> list[str]:
    return [short_hash(name) for name in plots.group_names.tolist()]
