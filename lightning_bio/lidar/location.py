"""Where a plot's cloud lies."""

import numpy as np

from lightning_bio.geometry.cloud import Cloud

X, Y, WIDTH, ELONGATION = "centre x", "centre y", "width", "elongation"  # measures of a cloud

_MAP_COORDINATES = 50_000.0  # metres from the origin; nearer, each cloud may have its own


def locate(cloud: Cloud) -> dict[str, float]:
    """A cloud's centre, if it is on a map, and its width across its longest direction."""
    xy = cloud.xyz[:: len(cloud) // 2000 + 1, :2]
    if len(xy) < 3:
        return dict.fromkeys((X, Y, WIDTH), np.nan)
    x, y = xy.mean(axis=0) if np.abs(xy[0]).max() > _MAP_COORDINATES else (np.nan, np.nan)
    narrowest = max(np.linalg.eigvalsh(np.cov(xy.T))[0], 0)
    return {X: float(x), Y: float(y), WIDTH: float(np.sqrt(12 * narrowest))}
