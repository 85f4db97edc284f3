"""Heights above the ground."""

from dataclasses import replace

import numpy as np

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import GROUND, WATER, Cloud, Floats

NORMALISE = "set --data.normalise true (or `bio metrics --normalise`) to subtract the ground"

REACH = 20.0  # metres

_CELLS, _NEAREST, _PATCH = 12, 16, 20.0
_NEAR_ZERO = 1.0  # metres; the lowest points of normalised plots, even of dense ones, are nearer
_HIGHEST_CROWN_BASE = 50.0  # metres; where heights without their ground may begin
_WITHOUT_GROUND = (
    " If z is height and the ground was removed, cut it with `bio plots --ground none`."
)


def check_heights(
    cloud: Cloud, tolerance: float, lowest: float = _NEAR_ZERO, remedy: str = NORMALISE
) -> None:
    """Refuse elevations. Without a ground class, the cloud must begin within `lowest` of zero."""
    z, advice = cloud.xyz[:, 2], ""
    if len(ground := z[cloud.has_class(GROUND)]):
        floor = float(np.median(ground))
        is_wrong = abs(floor) >= tolerance
        if not is_wrong and np.quantile(np.abs(ground), 0.75) >= _NEAR_ZERO:  # it slopes through 0
            floor, is_wrong = float(ground[np.abs(ground).argmax()]), True
    elif cloud.normalised:
        return
    else:
        lowest = min(lowest, _NEAR_ZERO)
        floor, low = np.quantile(z, [0.002, 0.02])
        is_wrong = floor >= lowest or low <= -lowest
        if lowest <= floor < _HIGHEST_CROWN_BASE:
            advice = _WITHOUT_GROUND
        if not is_wrong:  # land that rises from the sea begins at zero too
            floor = _visible_ground(cloud.xyz)
            is_wrong = abs(floor) >= _NEAR_ZERO / 2
    if is_wrong:
        raise BioError(f"the ground is at z = {floor:,.2f} m instead of 0: {remedy}.{advice}")


def check_vouched_heights(cloud: Cloud, remedy: str) -> None:
    """For z that is said to be height, which may lack its ground: refuse only what cannot be."""
    if cloud.has_class(GROUND).any():
        check_heights(cloud, _NEAR_ZERO, remedy=remedy)
        return
    floor, low = np.quantile(cloud.xyz[:, 2], [0.002, 0.1])
    if floor > _HIGHEST_CROWN_BASE or low < -_NEAR_ZERO:
        check_heights(replace(cloud, normalised=False), _NEAR_ZERO, remedy=remedy)
    elif floor > _NEAR_ZERO and abs(ground := _visible_ground(cloud.xyz)) > _NEAR_ZERO:
        raise BioError(f"the ground is at z = {ground:,.2f} m instead of 0: {remedy}.")


def _visible_ground(xyz: Floats) -> float:
    """The z furthest from zero of a plane that the points stand on; zero if there is none."""
    lowest = _lowest_in_cells(xyz, int(np.clip(np.sqrt(len(xyz) / 30), 3, _CELLS)))
    if len(lowest) < 9 or (np.abs(lowest[:, 2]) < _NEAR_ZERO / 2).mean() > 0.8:
        return 0.0
    plane = _quantile_plane(lowest, 1e-3)
    floor = _on_plane(plane, lowest)
    above = xyz[:, 2] - _on_plane(plane, xyz)
    if (np.abs(lowest[:, 2] - floor) < 0.3).mean() < 0.6:
        return 0.0
    # A level plane may also be where the cloud was cut off, or the top of a closed crop.
    is_cut = (np.abs(above) < 0.3).sum() < (np.abs(above - 0.6) < 0.3).sum()
    is_top = (above > 2).mean() < 0.05
    if np.ptp(floor) < _NEAR_ZERO and (is_cut or is_top):
        return 0.0
    return float(floor[np.abs(floor).argmax()])


def has_rough_ground(cloud: Cloud) -> bool:
    """Whether class 2 is too rough to be a surface, as when the canopy was put into it."""
    ground = cloud.xyz[np.flatnonzero(cloud.has_class(GROUND))[:20_000]]
    if len(ground) < 100:
        return False
    cell = np.unique(np.floor(ground[:, :2] / 2) @ (2**24, 1), return_inverse=True)[1]
    floor = np.full(cell.max() + 1, np.inf)
    np.minimum.at(floor, cell, ground[:, 2])
    return bool((ground[:, 2] - floor[cell] > 4).mean() > 0.1)


def is_buried(heights: Cloud) -> bool:
    """Whether so many points lie under the subtracted ground that it cannot have been that."""
    if len(heights) < 100 or (heights.xyz[:, 2] < -0.3).mean() < 0.15:
        return False
    # Between ground points that are far apart, the land may well dip.
    return bool(heights.has_class(GROUND).sum() > 0.05 * heights.area())


def is_normalised(cloud: Cloud) -> bool:
    """Whether the ground is at zero throughout. In doubt it is not, as subtracting does no harm."""
    if cloud.normalised:
        return True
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
    if cloud.normalised:
        return cloud
    if cloud.has_class(GROUND).any():
        heights = cloud.lowered(triangulated(cloud, cloud.xyz[:, :2], REACH))
        if has_rough_ground(cloud) or is_buried(heights):
            raise BioError(
                "its class 2 is not the ground, but lies among or above the other points. Correct "
                "its classes, or cut it with `bio plots`, which then finds the ground itself."
            )
        return heights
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
    plane = _quantile_plane(_lowest_in_cells(xyz, _CELLS), 1e-4 * float(np.ptp(xyz[:, 2])) + 1e-12)
    # The lowest points lie below the ground's middle by its noise.
    above = xyz[:, 2] - _on_plane(plane, xyz)
    near = np.abs(above) <= max(0.1 * np.quantile(above, 0.95), np.abs(above).min())
    return _on_plane(plane, xyz) + float(np.median(above[near]))


def _lowest_in_cells(xyz: Floats, across: int) -> Floats:
    first, last = np.quantile(xyz[:, :2], [0.01, 0.99], axis=0)
    edges = np.linspace(first, last, across + 1)[1:-1]
    cell = np.digitize(xyz[:, 0], edges[:, 0]) * across + np.digitize(xyz[:, 1], edges[:, 1])
    floor = np.full(across**2, np.inf)
    np.minimum.at(floor, cell, xyz[:, 2])
    lowest = np.flatnonzero(xyz[:, 2] == floor[cell])
    return xyz[lowest[np.unique(cell[lowest], return_index=True)[1]]]


def _quantile_plane(xyz: Floats, tiny: float) -> Floats:
    """With a tenth of the points under it, by reweighting. Residuals under `tiny` count as that."""
    weights = np.ones(len(xyz))
    for _ in range(100):
        plane = _fit_plane(xyz, weights)
        residual = xyz[:, 2] - _on_plane(plane, xyz)
        weights = np.where(residual > 0, 0.1, 0.9) / np.maximum(np.abs(residual), tiny)
    return plane


def _fit_plane(xyz: Floats, weights: Floats) -> Floats:
    centre = np.average(xyz, axis=0, weights=weights)
    scaled = (xyz - centre) * np.sqrt(weights)[:, None]
    slopes = np.linalg.lstsq(scaled[:, :2], scaled[:, 2], rcond=None)[0]
    return np.append(slopes, centre[2] - centre[:2] @ slopes)


def _on_plane(plane: Floats, points: Floats) -> Floats:
    elevation: Floats = points[:, :2] @ plane[:2] + plane[2]
    return elevation
