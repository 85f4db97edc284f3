"""Returns far from all the others: birds, haze, and echoes from under the ground."""

import numpy as np
from numpy.typing import NDArray

_GAP = 15.0  # metres; a lone crown may stand nearly this far above everything else
_VOXEL = _GAP / 2  # so voxels that touch never bridge a gap
_BULK = 0.05  # a group with this share of the points is the scene itself
_REACH = 2**19  # voxels either side of the middle; three such indices fit one integer
# The steps in key to 13 of a voxel's 26 neighbours. The others find it in their turn.
_NEIGHBOURS = (np.array(list(np.ndindex(3, 3, 3)))[14:] - 1) @ (2**40, 2**20, 1)


def find_strays(xyz: NDArray[np.floating]) -> NDArray[np.bool_]:
    """(N,) the points of groups that are too small to be a tree, for how far off they are.

    A group one gap away is stray if it has fewer points than a square metre of the cloud; two
    gaps away, than four square metres; and so on.
    """
    strays = np.zeros(len(xyz), bool)
    if len(xyz) * _BULK <= 1 or all(np.ptp(values) < _GAP for values in xyz.T):
        return strays
    keys = _voxel_keys(xyz)
    voxels, counts = np.unique(keys, return_counts=True)
    group_of_voxel = _touching_groups(voxels)
    sizes = np.bincount(group_of_voxel, counts)
    is_bulk = sizes >= _BULK * len(xyz)
    if is_bulk.all() or sizes[is_bulk].sum() < 0.8 * len(xyz):  # scattered all over
        return strays
    from scipy.spatial import KDTree  # slow to import

    group = group_of_voxel[np.searchsorted(voxels, keys)]
    apart = ~is_bulk[group]
    bulk = KDTree(xyz[~apart], balanced_tree=False, compact_nodes=False)
    gaps = np.full(len(sizes), np.inf)
    np.minimum.at(gaps, group[apart], bulk.query(xyz[apart], p=np.inf)[0])
    columns = np.bincount(np.unique(voxels >> 20, return_inverse=True)[1], counts)
    density = np.quantile(columns, 0.75) / _VOXEL**2
    is_stray = ~is_bulk & (gaps >= _GAP) & (sizes / density < (gaps / _GAP) ** 2)
    return np.asarray(is_stray[group])


def _voxel_keys(xyz: NDArray[np.floating]) -> NDArray[np.int64]:
    keys = np.zeros(len(xyz), np.int64)
    for values in xyz.T:
        middle = np.median(values[:: len(values) // 100 + 1])
        steps = values / _VOXEL + (_REACH - middle / _VOXEL)
        keys <<= 20
        keys |= steps.clip(0, 2 * _REACH - 1, out=steps).astype(np.int64)
    return keys


def _touching_groups(voxels: NDArray[np.int64]) -> NDArray[np.intp]:
    """Number the groups of sorted voxels that share a face, an edge or a corner.

    SciPy's graphs would take longer to import than this takes on a whole survey.
    """
    beside = voxels + _NEIGHBOURS[:, None]
    found = np.searchsorted(voxels, beside).clip(max=len(voxels) - 1)
    touching = voxels[found] == beside
    links, root = np.stack([touching.nonzero()[1], found[touching]]), np.arange(len(voxels))
    while links.size:
        np.minimum.at(root, links.max(axis=0), links.min(axis=0))
        while ((higher := root[root]) != root).any():
            root = higher
        links = root[links]
        links = links[:, links[0] != links[1]]
    return np.unique(root, return_inverse=True)[1]
