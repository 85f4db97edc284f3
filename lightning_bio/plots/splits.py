"""Divisions of plots that keep every group whole. They depend on no label and no row order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError

Indices = NDArray[np.intp]
Seed = int | list[int]


@dataclass(frozen=True)
class Split:
    """Positions of the plots to learn from, to choose a checkpoint with, and to score."""

    train: Indices
    val: Indices
    test: Indices

    @property
    def seen(self) -> Indices:
        """Every plot that has had a say in the model."""
        return np.union1d(self.train, self.val)


def hold_out(
    plots: Indices, groups: NDArray[Any], fraction: float, seed: int
) -> tuple[Indices, Indices]:
    """The rest of `plots`, and about this fraction of them: at least one group, but not all."""
    if not fraction:
        return plots, plots[:0]
    order = _shuffled(groups[plots], seed)
    sizes = np.bincount(order)
    if len(sizes) < 2:
        raise BioError(
            f"too few groups of plots ({len(set(groups))}) to hold some out for validation and "
            "testing. Add plots, or name a finer --data.group."
        )
    held = order <= np.abs(np.cumsum(sizes)[:-1] - fraction * len(plots)).argmin()
    return plots[~held], plots[held]


def assign_folds(groups: NDArray[Any], count: int, seed: Seed) -> Indices:
    """A fold for each plot, with the folds as equal in size as the groups allow."""
    order = _shuffled(groups, seed)
    sizes = np.bincount(order)
    if not 2 <= count <= len(sizes):
        raise BioError(f"cannot make {count} folds of {len(sizes)} groups of plots.")
    fold_of_group, filled = np.zeros(len(sizes), np.intp), np.zeros(count)
    for group in np.argsort(-sizes, kind="stable"):
        fold_of_group[group] = fold = filled.argmin()
        filled[fold] += sizes[group]
    return fold_of_group[order]


def member_folds(groups: NDArray[Any], members: int) -> Indices:
    """For each plot, the member of an ensemble that leaves it out of its training, or -1."""
    count = len(set(groups))
    if members < 2 or count < 3:
        return np.full(len(groups), -1)
    return assign_folds(groups, min(members, count), seed=0)


def straddling(groups: NDArray[Any], parts: NDArray[Any]) -> list[str]:
    """The groups that have plots in more than one part."""
    pairs = set(zip(groups.tolist(), parts.tolist(), strict=True))
    names, counts = np.unique([group for group, _ in pairs], return_counts=True)
    return [str(name) for name in names[counts > 1]]


def _shuffled(groups: NDArray[Any], seed: Seed) -> Indices:
    """Each plot's group, renumbered at random from 0."""
    names, group = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(names))[group]
