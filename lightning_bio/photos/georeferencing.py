"""Putting a reconstruction into metres with z up: by GPS, or by a known distance."""

import logging

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.site import Plane
from lightning_bio.io.photos import to_utm
from lightning_bio.photos.scene import Frame

log = logging.getLogger(__name__)

Similarity = tuple[float, Floats, Floats]  # scale, rotation, shift

_SURE_TILT = 2.0  # degrees: GPS that fixes the vertical less well gives way to the ground
_SURE_SCALE = 0.1


def by_gps(
    centres: Floats, gps: Floats, ground: Plane, level: bool = False
) -> tuple[Similarity, Frame]:
    """Fit the cameras to their GPS positions, about an origin near them."""
    known = ~np.isnan(gps).any(axis=1)
    if known.sum() < 3:
        raise BioError("fewer than 3 posed photographs have GPS positions: set --distance.")
    positions, crs = to_utm(gps[known])
    origin = np.median(positions, axis=0).round()
    source, target = centres[known], positions - origin
    agreeing = _agreeing(source, target)
    source, target = source[agreeing], target[agreeing]
    for _ in range(2):  # the second time without the fixes that jumped
        errors = np.linalg.norm(_moved(source, _fit(source, target)) - target, axis=1)
        kept = errors <= 4 * np.median(errors) + 1e-6
        source, target = source[kept], target[kept]
    residual = float(np.sqrt(np.mean(errors[kept] ** 2)))
    log.info("GPS residual: %.2f m (RMS over %d photographs), in %s.", residual, len(source), crs)
    length, breadth, _ = np.linalg.svd(target - target.mean(axis=0), compute_uv=False)
    if residual >= _SURE_SCALE * length:
        raise BioError(
            "the GPS is too poor for so small a flight to give its scale: set --distance."
        )
    # GPS altitude drifts, so more photographs do not average its error away.
    doubt = np.degrees(np.arctan2(residual * len(source) ** 0.5, breadth))
    tilt = Plane(ground.point, _fit(source, target)[1] @ ground.normal).tilt
    if doubt > _SURE_TILT and tilt < 3 * doubt and not level:
        log.warning(
            "The GPS fixes the vertical only to %.0f degrees, so the ground is levelled.", doubt
        )
        level = True
    frame = Frame(crs, tuple(origin.tolist()))
    return _fit(source, target, ground.normal if level else None), frame


def _agreeing(centres: Floats, positions: Floats) -> np.typing.NDArray[np.bool_]:
    """The fixes whose distances to most others fit the model's. Stale ones may be far away."""
    in_model, by_fixes = pdist(centres), pdist(positions)
    scale = np.median(by_fixes / np.maximum(in_model, 1e-12))
    errors = np.median(squareform(np.abs(by_fixes - scale * in_model)), axis=1)
    # Smaller jumps are for the fit to find: these are the ones that would drag it along.
    return np.asarray(errors <= max(4 * np.median(errors), scale * np.median(in_model)))


def by_distance(
    centres: dict[str, Floats], distance: tuple[str, str, float], ground: Plane
) -> Similarity:
    first, second, metres = distance
    if not {first, second} <= centres.keys():
        raise BioError(f"{first} and {second} were not both posed: choose others for --distance.")
    scale = metres / float(np.linalg.norm(centres[first] - centres[second]))
    rotation = Rotation.align_vectors([0, 0, 1], ground.normal)[0].as_matrix()
    return scale, rotation, -scale * rotation @ ground.point


def _fit(source: Floats, target: Floats, up: Floats | None = None) -> Similarity:
    """Least squares; with `up`, that direction becomes z exactly."""
    a, b = source - source.mean(axis=0), target - target.mean(axis=0)
    if up is None:
        rotation = Rotation.align_vectors(b, a)[0].as_matrix()
    else:
        weights = np.append(np.inf, np.ones(len(a)))
        rotation = Rotation.align_vectors([[0, 0, 1], *b], [up, *a], weights)[0].as_matrix()
    scale = float(np.vdot(a @ rotation.T, b) / np.vdot(a, a))
    return scale, rotation, target.mean(axis=0) - scale * rotation @ source.mean(axis=0)


def _moved(xyz: Floats, similarity: Similarity) -> Floats:
    scale, rotation, shift = similarity
    return scale * xyz @ rotation.T + shift
