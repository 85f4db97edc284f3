"""Heights above the ground within one plot."""

from dataclasses import replace

import numpy as np

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import GROUND, Cloud, Floats

NORMALISE = "set --data.normalise true (--normalise in bio metrics) to subtract the ground"

_CELLS = 12


def check_heights(cloud: Cloud, tolerance: float, lowest: float) -> None:
    """Refuse elevations. Without ground points, the cloud may begin as far up as `lowest`."""
    z = cloud.xyz[:, 2]
    ground = z[cloud.has_class(GROUND)]
    floor = np.median(ground) if len(ground) else np.quantile(z, 0.002)
    if not (abs(floor) < tolerance if len(ground) else -lowest < floor < lowest):
        raise BioError(f"the ground is at z = {floor:,.2f} m instead of 0: {NORMALISE}.")


def normalise(cloud: Cloud) -> Cloud:
    """Subtract the ground: a TIN of class 2, or without that class a plane under the cloud."""
    xyz = cloud.xyz - np.median(cloud.xyz, axis=0)
    ground = xyz[cloud.has_class(GROUND)]
    elevation = _triangulated(ground, xyz[:, :2]) if len(ground) else _plane_under(xyz)
    return replace(cloud, xyz=np.column_stack([cloud.xyz[:, :2], xyz[:, 2] - elevation]))


def _triangulated(ground: Floats, xy: Floats) -> Floats:
    from scipy.interpolate import LinearNDInterpolator
    from scipy.spatial import KDTree

    # Beyond the triangles, follow the plot's slope from the nearest ground point.
    plane = _fit_plane(ground, np.ones(len(ground)))
    relief = ground[:, 2] - _on_plane(plane, ground)
    between: Floats = np.full(len(xy), np.nan)
    if np.linalg.matrix_rank(ground[:, :2] - ground[0, :2], tol=1e-6) == 2:
        between = LinearNDInterpolator(ground[:, :2], relief)(xy)
    beyond = np.isnan(between)
    between[beyond] = relief[KDTree(ground[:, :2]).query(xy[beyond])[1]]
    return _on_plane(plane, xy) + between


def _plane_under(xyz: Floats) -> Floats:
    """A plane under all but a tenth of the cells' lowest points: most may be on leaves."""
    first, last = np.quantile(xyz[:, :2], [0.01, 0.99], axis=0)
    edges = np.linspace(first, last, _CELLS + 1)[1:-1]
    cell = np.digitize(xyz[:, 0], edges[:, 0]) * _CELLS + np.digitize(xyz[:, 1], edges[:, 1])
    upward = np.argsort(xyz[:, 2])
    lowest = xyz[upward[np.unique(cell[upward], return_index=True)[1]]]
    weights, tiny = np.ones(len(lowest)), 1e-4 * np.ptp(xyz[:, 2]) + 1e-12
    for _ in range(100):  # quantile regression, by reweighting
        plane = _fit_plane(lowest, weights)
        residual = lowest[:, 2] - _on_plane(plane, lowest)
        weights = np.where(residual > 0, 0.1, 0.9) / np.maximum(np.abs(residual), tiny)
    # The lowest points lie below the ground's middle by its noise.
    above = xyz[:, 2] - _on_plane(plane, xyz)
    near = np.abs(above) <= max(0.1 * np.quantile(above, 0.95), np.abs(above).min())
    return _on_plane(plane, xyz) + float(np.median(above[near]))


def _fit_plane(xyz: Floats, weights: Floats) -> Floats:
    centre = np.average(xyz, axis=0, weights=weights)
    scaled = (xyz - centre) * np.sqrt(weights)[:, None]
    slopes = np.linalg.lstsq(scaled[:, :2], scaled[:, 2], rcond=None)[0]
    return np.append(slopes, centre[2] - centre[:2] @ slopes)


def _on_plane(plane: Floats, points: Floats) -> Floats:
    elevation: Floats = points[:, :2] @ plane[:2] + plane[2]
    return elevation
