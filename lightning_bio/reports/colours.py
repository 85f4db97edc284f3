"""Features as colours, for looking at."""

import numpy as np

from lightning_bio.geometry.cloud import Floats

_SAMPLE = 100_000


def principal_colours(features: Floats) -> np.typing.NDArray[np.uint8]:
    """(N, 3) the first three principal components of (N, F). Not comparable between scenes."""
    sample = features[:: len(features) // _SAMPLE + 1]
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, :-4:-1].astype(features.dtype)
    low, high = np.quantile(sample @ axes, [0.02, 0.98], axis=0)
    return np.asarray(255 * ((features @ axes - low) / (high - low + 1e-9)).clip(0, 1), np.uint8)
