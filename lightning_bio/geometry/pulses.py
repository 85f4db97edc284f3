"""Thinning a cloud to a lower pulse density, as if it had been flown that way."""

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud

_MOST_RETURNS = 15


def thin_pulses(cloud: Cloud, density: float) -> Cloud:
    """Keep whole pulses at random, `density` per square metre of the cloud's convex hull."""
    if not (area := cloud.area()):
        return cloud
    pulse = _pulses(cloud)
    rank = np.random.default_rng(0).permutation(pulse.max() + 1)
    return cloud.select(rank[pulse] < round(density * area))


def _pulses(cloud: Cloud) -> NDArray[np.intp]:
    """Number each point's pulse: by its GPS time, or else by the order of the returns."""
    number = cloud.attributes.get("return_number", np.zeros(len(cloud))).astype(int)
    time = cloud.attributes.get("gps_time", np.zeros(len(cloud)))
    moment = np.unique(time, return_inverse=True)[1]
    # A coarse clock gives several pulses one time, which shows as a return number that repeats.
    repeats = _repeats(moment * 256 + number)
    is_fine = repeats.max() < _MOST_RETURNS if not number.any() else (repeats > 0).mean() < 0.01
    if is_fine:
        return moment
    follows = np.diff(number, prepend=number[0]) == 1
    # In a file sorted by position or height, most later returns do not follow their earlier one.
    if follows.sum() >= 0.8 * (number > 1).sum():
        return np.asarray(np.cumsum(~follows) - 1)
    if np.median(np.bincount(moment)) > _MOST_RETURNS**2:
        raise BioError(
            "its pulses cannot be told apart, so it cannot be thinned: it needs GPS times."
        )
    # Within a moment, pair the returns of the pulses that have equally many.
    alike = moment * 256 + cloud.attributes.get("number_of_returns", 0)
    return np.unique(alike * len(cloud) + _repeats(alike * 256 + number), return_inverse=True)[1]


def _repeats(keys: NDArray[np.intp]) -> NDArray[np.intp]:
    """How many earlier points have each point's key."""
    order = np.argsort(keys, kind="stable")
    repeats = np.empty_like(order)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return repeats
