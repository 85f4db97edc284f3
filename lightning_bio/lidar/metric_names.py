"""The names of LiDAR metrics: those that we compute, and those that we recognise in a table."""

import re
from collections.abc import Iterable
from functools import cache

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
CANOPY_TOP, CANOPY_VOLUME = "canopy top", "canopy volume"  # P95, and mean height x cover

# The height profile of all returns, whose metrics need no return numbers.
PROFILE_PERCENTILES = (25, 50, 75, 90, 95)
LAYERS = (0.25, 1, 2, 5, 10, 15, 20, 30)  # metres
RELATIVE_LAYERS = (25, 50, 75)  # percent of the 95th percentile
TOP_HEIGHT, MEAN_HEIGHT = "Profile P95", "Profile first return mean"
PROFILE_NAMES = (
    *("Profile mean", "Profile quadratic mean", "Profile cubic mean", "Profile stddev"),
    *(f"Profile P{percentile}" for percentile in PROFILE_PERCENTILES),
    *(f"Profile percentage above {height:g} m" for height in LAYERS),
    *(f"Profile percentage above {share}% of P95" for share in RELATIVE_LAYERS),
    MEAN_HEIGHT,
)

# Other programs' and people's short forms of the words in FUSION's names.
_ABBREVIATIONS = (
    (r"^(elevation|elv)", "elev"),
    (r"^intensity", "int"),
    (r"^x?(percentage|percent|perc|pct)", "percentage"),
    (r"^(elev|int)(ave|avg|average)$", r"\1mean"),
    (r"^(elev|int)(sd|std|stdev|stdv)$", r"\1stddev"),
    (r"^(elev|int)var$", r"\1variance"),
    (r"^(elev|int)iqr$", r"\1iq"),
    (r"^(elev|int)(min|max)$", r"\1\2imum"),
    (r"^(elev|int)(l?)skew$", r"\1\2skewness"),
    (r"^(elev|int)(l?)kurt$", r"\1\2kurtosis"),
    (r"^(elev|int)median$", r"\1p50"),
    (r"^(elev|int)p(\d)$", r"\1p0\2"),
    (r"1st(?=ret|rtn|above|gt)", "first"),
    (r"(first|all)(returns?|rets?|rtns?)?(above|abv|gt)", r"\1returnsabove"),
    (r"returnsabove(ave|avg)$", "returnsabovemean"),
)
# Names such as `hmean` or `H95` are left out on purpose: field crews use them too.
_FUSION = (
    r"(elev|int)(minimum|maximum|mean|mode|stddev|variance|cv|iq|skewness|kurtosis|aad|p\d\d"
    r"|mad(med(ian)?|mode)|l([1-4]|cv|skewness|kurtosis)|sqrtmeansq|curtmeancube|strata\w+"
    r"|(quadratic|cubic)mean)"
    r"|(total|other)returncount(above\d+)?|return\dcount(above\d+)?|total(first|all)returns"
    r"|x?(percentage)?(first|all)returnsabove\w+|canopyreliefratio|crr|profilearea"
)
_LIDR = (
    r"[zi](min|max|mean|median|sd|var|cv|iqr|skew|kurt)|zentropy|itot|pzabove(zmean|\d+)"
    r"|zq\d+|zpcum\d|ipcumzq\d+|i?pground|p\dth|mch|sdch|ntot|p(1st)?hmin"
)
_PAPER = r"coverfp|returns"
_RECOGNISED = re.compile("|".join([_FUSION, _LIDR, _PAPER, *map(spelling, PROFILE_NAMES)]))
# Counts grow with the pulses and with the ground that they cover, and so do extremes.
_OF_DENSITY = re.compile(
    r".*count(above\d+)?|total(first|all)returns|(first|all)returnsabove(\d+|mean|mode)"
    r"|itot|ntot|returns|(elev|int)(minimum|maximum|mode|madmode)|[zi](min|max)|.*abovemode.*"
    r"|canopyreliefratio|crr|zpcum\d|zentropy"
)
_OF_INTENSITY = re.compile(r"int\w+|i(min|max|mean|median|sd|var|iqr|tot)")
_INTENSITY_LEVELS = ("intmean", "imean", "intp50", "imedian")


def metric_names(min_height: float | None = COVER_HEIGHT) -> list[str]:
    """The paper's 48. As in FUSION, the count's name records the minimum height."""
    count = "Total return count" + ("" if min_height is None else f" above {min_height:.2f}")
    return [*(f"{of} {name}" for of in ("Elev", "Int") for name in STATISTICS), COVER, count]


def min_heights(columns: Iterable[str]) -> list[float | None]:
    """The minimum heights that these columns' names record; None for the count of all points."""
    found = (re.fullmatch(r"totalreturncount(?:above(\d+))?", spelling(name)) for name in columns)
    return [int(match[1]) / 100 if match[1] else None for match in found if match]


@cache
def standard_name(column: str) -> str:
    """A column's `spelling`, with FUSION's words in full: `Elev_ave` is `elevmean`."""
    name = spelling(column)
    for short, full in _ABBREVIATIONS:
        name = re.sub(short, full, name)
    return name


def is_metric(column: str) -> bool:
    return bool(_RECOGNISED.fullmatch(standard_name(column)))


def depends_on_density(column: str) -> bool:
    """Whether the same vegetation gives another value from more pulses, or in a larger plot."""
    return bool(_OF_DENSITY.fullmatch(standard_name(column)))


def is_intensity(column: str) -> bool:
    return is_metric(column) and bool(_OF_INTENSITY.fullmatch(standard_name(column)))


def intensity_level(columns: Iterable[str]) -> str | None:
    """The column that best shows the scale of the intensities."""
    by_name = {standard_name(column): column for column in columns}
    return next((by_name[name] for name in _INTENSITY_LEVELS if name in by_name), None)
