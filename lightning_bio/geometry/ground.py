"""Heights above the ground."""

import numpy as np

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import GROUND, WATER, Cloud, Floats

NORMALISE = "set --data.normalise true (--normalise in bio metrics) to subtract the ground"

REACH = 20.0  # metres

_CELLS, _NEAREST, _PATCH = 12, 16, 20.0


def check_heights(cloud: Cloud, tolerance: float, lowest: float, remedy: str = NORMALISE) -> None:
    """Refuse elevations. Without ground points, the cloud may begin as far up as `lowest`."""
    z = cloud.xyz[:, 2]
    ground = z[cloud.has_class(GROUND)]
    floor = np.median(ground) if len(ground) else np.quantile(z, 0.002)
    if not (abs(floor) < tolerance if len(ground) else -lowest < floor < lowest):
        raise BioError(f"the ground is at z = {floor:,.2f} m instead of 0: {remedy}.")


def is_normalised(cloud: Cloud) -> bool:
    """Whether the ground is at zero throughout. In doubt it is not, as subtracting does no harm."""
    floor = cloud.xyz[cloud.has_class(GROUND), 2]
    if not len(floor):
        patch = np.floor((cloud.xyz[:, :2] - cloud.xyz[:, :2].min(axis=0)) / _PATCH).astype(
            np.int64
        )
        _, patch, counts = np.unique(patch @ (2**32, 1), return_inverse=True, return_counts=True)
        floor = np.full(len(counts), np.inf)
        np.minimum.at(floor, patch, cloud.xyz[:, 2])
        floor = floor[counts >= np.median(counts) / 2]  # not the slivers at the edges
        return bool(abs(np.median(floor)) < 0.15 and np.abs(floor).max() < 1)
    return bool(abs(np.median(floor)) < 0.05 and np.quantile(np.abs(floor), 0.995) < 0.5)


def normalise(cloud: Cloud) -> Cloud:
    """Subtract the ground: a TIN of class 2, or without that class a plane under the cloud."""
    if cloud.has_class(GROUND).any():
        return cloud.lowered(triangulated(cloud, cloud.xyz[:, :2], REACH))
    centre = np.median(cloud.xyz, axis=0)
    return cloud.lowered(centre[2] + _plane_under(cloud.xyz - centre))


def triangulated(cloud: Cloud, xy: Floats, reach: float) -> Floats:
    """The elevation of the cloud's ground and water at these points.

    Triangles that span more than `reach`, such as the slivers along an edge, are not trusted.
    """
    from lightning_bio.geometry.tin import interpolate  # Numba is slow to import

    ground = cloud.xyz[cloud.has_class(GROUND, WATER)]
    elevation = interpolate(ground, xy, reach)
    if len(beyond := np.flatnonzero(np.isnan(elevation))):
        from scipy.spatial import KDTree

        tree = KDTree(ground[:, :2], balanced_tree=False, compact_nodes=False)
        for some in np.array_split(beyond, len(beyond) // 50_000 + 1):
            distances, nearest = tree.query(xy[some], range(1, min(_NEAREST, len(ground)) + 1))
            elevation[some] = _local_planes(ground[nearest], distances, xy[some])
    return elevation


def _local_planes(nearest: Floats, distances: Floats, xy: Floats) -> Floats:
    """At each point, a plane through its (K, 3) nearest ground points, the nearer counting more."""
    weights = 1 / (distances**2 + 1e-6)
    centre = np.einsum("nk,nkd->nd", weights / weights.sum(axis=1, keepdims=True), nearest)
    spread = nearest - nearest.mean(axis=1, keepdims=True)
    moments = spread.transpose(0, 2, 1) @ spread
    # Damped, so that neighbours in a line give no slope across it.
    damping = 1e-3 * (moments[:, 0, 0] + moments[:, 1, 1] + 1e-3)[:, None, None] * np.eye(2)
    slopes = np.linalg.solve(moments[:, :2, :2] + damping, moments[:, :2, 2:])[..., 0]
    elevation: Floats = centre[:, 2] + ((xy - centre[:, :2]) * slopes).sum(axis=1)
    return elevation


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
