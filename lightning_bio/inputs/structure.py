"""What a row of metrics says of its vegetation, whichever of them a model reads."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import Table
from lightning_bio.lidar.metric_names import (
    CANOPY_TOP,
    CANOPY_VOLUME,
    MEAN_HEIGHT,
    MIN_POINTS,
    TOP_HEIGHT,
    is_metric,
    standard_name,
)

# Patterns of standard names, the most telling first.
_PATTERNS = {
    "top": ("elevp95", "zq95", "elevp90", "zq90", "elevp99", "zq99"),
    "mean": ("elevmean", "zmean"),
    "cover": (
        r"percentagefirstreturnsabove\d+m?",
        "p1sthmin",
        r"percentageallreturnsabove\d+m?",
        r"pzabove\d+",
        "coverfp",
    ),
    "canopy returns": (r"totalreturncountabove\d+", "totalreturncount"),
    "all returns": ("totalallreturns",),
    "profile top": (standard_name(TOP_HEIGHT),),
    "profile mean": (standard_name(MEAN_HEIGHT),),
}


@dataclass(frozen=True)
class Structure:
    measures: dict[str, Floats]  # each (N,): the heights that the baseline and the limits read
    bare: NDArray[np.bool_]  # too few returns above the minimum height for any statistic
    empty: NDArray[np.bool_]  # no returns at all
    has_returns: NDArray[np.bool_]  # known to have some

    @classmethod
    def of_table(cls, table: Table) -> Self:
        columns = _find(list(table.cells.columns)).values()
        return cls.of({column: table.numbers(column)[0] for column in columns}, len(table))

    @classmethod
    def of(cls, metrics: Mapping[str, Floats], count: int) -> Self:
        found = {role: metrics[name] for role, name in _find(list(metrics)).items()}
        top, mean, cover, canopy, returns, profile_top, profile_mean = (
            found.get(role, np.full(count, np.nan)) for role in _PATTERNS
        )
        no_heights = ~(top > 0) & ~(mean > 0)
        treeless = (canopy < MIN_POINTS) | ((cover == 0) & no_heights & np.isnan(canopy))
        has_returns = (returns > 0) | ~np.isnan(profile_top)
        empty = treeless & np.isnan(cover) & ~has_returns & ("cover" in found)
        bare = treeless & ~empty
        measures: dict[str, Floats] = {}
        if "profile top" in found:
            measures |= {TOP_HEIGHT: profile_top, MEAN_HEIGHT: profile_mean}
        if {"top", "mean", "cover"} <= found.keys():
            heights = {CANOPY_TOP: top, CANOPY_VOLUME: mean * cover}
            measures |= {name: np.where(bare, 0, values) for name, values in heights.items()}
        return cls(measures, bare, empty, has_returns)

    def settle_gaps(self, x: Floats, names: Sequence[str]) -> Floats:
        """Zero heights for the plots without vegetation, and no values for those without data."""
        heights = np.array([standard_name(n).startswith("elev") and is_metric(n) for n in names])
        # FUSION writes a row of zeros for a file that it could not read.
        unread = (x == 0).all(axis=1) & heights.any() & ~self.has_returns
        x = np.where(np.isnan(x) & np.outer(self.bare, heights), 0, x)
        x[unread | self.empty] = np.nan
        return x


def _find(columns: list[str]) -> dict[str, str]:
    """The column that plays each role."""
    found: dict[str, str] = {}
    for role, patterns in _PATTERNS.items():
        for pattern in patterns:
            for column in columns:
                if re.fullmatch(pattern, standard_name(column)):
                    found.setdefault(role, column)
    return found
