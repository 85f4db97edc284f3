"""Intensity and colour have no unit: each sensor, and each export, has a scale of its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.plots.inputs import Inputs

_ANOTHER_BIT_DEPTH = 10  # 12 bits against 8 is a factor of 16
_MANY_PLOTS, _MARGIN_OF_MANY, _MARGIN_OF_FEW = 10, 1.1, 2.0
_REMEDY = (
    "Rescale it to the same bit depth and scale, or train without it "
    "(--model.channels for a network, --data.features for a table model)."
)


@dataclass(frozen=True)
class SensorScale:
    """The range of one reading over the training plots."""

    name: str  # of a descriptor or a measure
    low: float
    usual: float
    high: float

    @classmethod
    def of(cls, name: str, inputs: Inputs) -> Self:
        levels = _levels(name, inputs)
        known = levels[~np.isnan(levels)]
        return cls(name, *np.quantile(known if len(known) else [0], [0, 0.5, 1]).tolist())

    def strangers(self, inputs: Inputs) -> dict[int, str]:
        """The rows that no vegetation could put so far from the usual."""
        levels = _levels(self.name, inputs)
        larger, smaller = np.maximum(levels, self.usual), np.minimum(levels, self.usual)
        return {
            row: self._mismatch(levels[row])
            for row in np.flatnonzero(larger > _ANOTHER_BIT_DEPTH * smaller).tolist()
        }

    def check_survey(self, inputs: Inputs, place: str, one_stand: bool = False) -> None:
        """Refuse plots whose median is beyond every training plot. One stand may well differ."""
        levels = _levels(self.name, inputs)
        if not len(known := levels[~np.isnan(levels)]):
            return
        many = len(known) >= _MANY_PLOTS and not one_stand
        margin, median = _MARGIN_OF_MANY if many else _MARGIN_OF_FEW, float(np.median(known))
        if not self.low / margin <= median <= self.high * margin:
            raise BioError(f"{place}: {self._mismatch(median)}")

    def _mismatch(self, level: float) -> str:
        name = self.name if self.name.startswith("peak") else f"intensity ({self.name})"
        return (
            f"its {name} is {level:.4g}, where the training plots' is {self.usual:.4g} "
            f"(from {self.low:.4g} to {self.high:.4g}). {_REMEDY}"
        )


def _levels(name: str, inputs: Inputs) -> Floats:
    """Bare ground reflects otherwise than any canopy, and FUSION writes zeros for it."""
    return np.where(inputs.bare, np.nan, np.abs(inputs.column(name)))
