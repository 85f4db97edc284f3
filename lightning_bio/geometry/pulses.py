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
    if (time := cloud.attribute("gps_time")) is not None:
        pulse = np.unique(time, return_inverse=True)[1]
        if np.bincount(pulse).max() <= _MOST_RETURNS:
            return pulse
    number = cloud.attributes.get("return_number", np.ones(len(cloud))).astype(int)
    follows = np.diff(number, prepend=number[0]) == 1
    # In a file sorted by position or height, most later returns do not follow their earlier one.
    if follows.sum() < 0.8 * (number > 1).sum():
        raise BioError(
            "its pulses cannot be told apart, so it cannot be thinned: it needs GPS times."
        )
    return np.asarray(np.cumsum(~follows) - 1)
