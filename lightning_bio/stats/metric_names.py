"""The names of LiDAR metrics: those that we compute, and those that we recognise in a table."""

import re
from collections.abc import Iterable

from lightning_bio.io.table import spelling

COVER_HEIGHT = 2.0
MIN_POINTS = 4
PERCENTILES = (5, 10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90, 95)
STATISTICS = (
    *("minimum", "maximum", "mean", "mode", "stddev", "variance", "IQ", "skewness", "kurtosis"),
    *("AAD", *(f"P{percentile:02}" for percentile in PERCENTILES)),
)
COVER = f"Percentage first returns above {COVER_HEIGHT:.2f}"
THINNED = "Thinned to pulses per m2"  # a column that records the setting; no metric
AREA = "area_m2"  # of the plot; no metric either

# Names such as `hmean` or `H95` are left out on purpose: field crews use them too.
_FUSION = (
    r"(elev|int)(minimum|maximum|mean|mode|stddev|variance|cv|iq|skewness|kurtosis|aad|p\d\d"
    r"|mad(median|mode)|l([1-4]|cv|skewness|kurtosis)|sqrtmeansq|curtmeancube|strata\w+)"
    r"|(total|other)returncount(above\d+)?|return\dcount(above\d+)?|total(first|all)returns"
    r"|x?(percentage)?(first|all)returnsabove\w+|canopyreliefratio|profilearea"
)
_LIDR = (
    r"[zi](max|mean|sd|skew|kurt)|zentropy|itot|pzabove(zmean|\d+)|zq\d+|zpcum\d|ipcumzq\d+"
    r"|i?pground|p\dth|mch|sdch|ntot|p(1st)?hmin"
)
_PAPER = r"coverfp|returns"
_RECOGNISED = re.compile(f"{_FUSION}|{_LIDR}|{_PAPER}")


def metric_names(min_height: float | None = COVER_HEIGHT) -> list[str]:
    """The paper's 48. As in FUSION, the count's name records the minimum height."""
    count = "Total return count" + ("" if min_height is None else f" above {min_height:.2f}")
    return [*(f"{of} {name}" for of in ("Elev", "Int") for name in STATISTICS), COVER, count]


def min_heights(columns: Iterable[str]) -> list[float | None]:
    """The minimum heights that these columns' names record; None for the count of all points."""
    found = (re.fullmatch(r"totalreturncount(?:above(\d+))?", spelling(name)) for name in columns)
    return [int(match[1]) / 100 if match[1] else None for match in found if match]


def is_metric(column: str) -> bool:
    return bool(_RECOGNISED.fullmatch(spelling(column)))
