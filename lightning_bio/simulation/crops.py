"""Cotton and wheat plots. A seed fixes a plot's plants, and `age` (0 to 1) grows them.

Height, stand density, leaf size and branching vary independently between plots, so height alone
does not give the biomass. The sizes are plausible, not calibrated against a real crop.
"""

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.simulation.organs import Organs, Stand, Tissue, heading

_UP = np.array([0.0, 0.0, 1.0])
_NODES, _LEAVES_PER_BRANCH, _LEAVES_PER_TILLER = 14, 3, 4


def grow_cotton(seed: int, age: float, length: float = 13.0) -> Stand:
    """Two rows, a metre apart."""
    rng = np.random.default_rng(seed)
    stature, spread, leaf_size, fruiting = rng.uniform(
        [0.7, 0.6, 0.7, 0.15], [1.2, 1.3, 1.25, 0.25]
    )
    tissue_density = rng.normal(1, 0.03)  # what no sensor can see
    bases = _sow(rng, length, rows=[-0.5, 0.5], per_metre=rng.uniform(3.5, 9))
    plants = len(bases)
    size = (0.2 + 0.8 * age) * rng.uniform(0.8, 1.15, (plants, 1))
    tops = bases + size * stature * (_UP + rng.normal(0, 0.04, (plants, 3)))

    level = np.linspace(0.15, 1, _NODES)
    nodes = bases[:, None] + level[:, None] * (tops - bases)[:, None]
    azimuth = rng.uniform(0, 2 * np.pi, (plants, 1)) + 2.4 * np.arange(_NODES)
    reach = 0.42 * spread * size * (1.15 - level) ** 0.7
    branches = reach[..., None] * heading(azimuth, rng.uniform(0.2, 0.7, (plants, _NODES)))
    grown = rng.random((plants, _NODES)) < 0.45 + 0.55 * age

    along = np.linspace(0.4, 1, _LEAVES_PER_BRANCH)[:, None]
    stalks = nodes[:, :, None] + along * branches[:, :, None]
    each = stalks.shape[:-1]
    blade = 0.11 * leaf_size * (0.6 + 0.4 * age) * rng.uniform(0.7, 1.2, each)
    blades = blade[..., None] * heading(
        rng.uniform(0, 2 * np.pi, each), rng.normal(-0.2, 0.35, each)
    )
    bearing = grown[..., None] & (rng.random(each) < fruiting * (2 * age - 1))

    wood, leaf, boll = tissue_density * np.array([4e5, 2.2e5, 1.3e5])
    girth, twig = 0.02 * size[:, 0], 0.007 * size
    parts = [
        Organs.between(Tissue.STEM, bases, tops, width=girth, thickness=girth, density=wood),
        Organs.between(
            Tissue.STEM,
            nodes,
            nodes + branches,
            width=twig,
            thickness=twig,
            density=wood,
            present=grown,
        ),
        Organs.between(
            Tissue.LEAF,
            stalks,
            stalks + blades,
            width=0.9 * blade,
            thickness=5e-4,
            density=leaf,
            present=grown[..., None],
        ),
        Organs.between(
            Tissue.FRUIT,
            stalks,
            stalks - 0.045 * _UP,
            width=0.035,
            thickness=0.035,
            density=boll,
            present=bearing,
        ),
    ]
    return Stand(Organs.join(parts), (length, 2.0))


def grow_wheat(seed: int, age: float) -> Stand:
    """One metre of a plot of six rows. Ears appear in the second half of the season."""
    rng = np.random.default_rng(seed)
    stature, leaf_size, girth = rng.uniform([0.7, 0.75, 0.0036], [0.95, 1.25, 0.0046])
    tissue_density = rng.normal(1, 0.03)
    rows = list(np.linspace(-0.45, 0.45, 6))
    bases = _sow(rng, 1.0, rows, per_metre=rng.uniform(45, 110))
    tillers = len(bases)
    height = stature * (0.15 + 0.75 * age) * rng.uniform(0.75, 1.1, (tillers, 1))
    stems = height * (_UP + rng.normal(0, 0.07, (tillers, 3)))
    tops = bases + stems

    joints = bases[:, None] + np.linspace(0.3, 0.9, _LEAVES_PER_TILLER)[:, None] * stems[:, None]
    each = joints.shape[:-1]
    blade = 0.2 * leaf_size * (0.7 + 0.3 * age) * rng.uniform(0.7, 1.2, (*each, 1))
    blades = blade * heading(rng.uniform(0, 2 * np.pi, each), rng.uniform(0.2, 1.2, each))

    straw, leaf, ear = tissue_density * np.array([1.8e5, 1.6e5, 1.0e5])
    parts = [
        Organs.between(Tissue.STEM, bases, tops, width=girth, thickness=girth, density=straw),
        Organs.between(
            Tissue.LEAF,
            joints,
            joints + blades,
            width=0.013 * leaf_size,
            thickness=4e-4,
            density=leaf,
        ),
        Organs.between(
            Tissue.FRUIT,
            tops,
            tops + 0.09 * _UP,
            width=0.011,
            thickness=0.009,
            density=ear,
            present=age > 0.6,
        ),
    ]
    return Stand(Organs.join(parts), (1.0, 1.08))


def _sow(rng: np.random.Generator, length: float, rows: list[float], per_metre: float) -> Floats:
    """(N, 3) where plants emerged: unevenly along each row, with a few gaps."""
    count = max(2, round(per_metre * length))
    x = (np.arange(count) + rng.random((len(rows), count))) / count * length - length / 2
    y = np.array(rows)[:, None] + rng.normal(0, 0.02, x.shape)
    gaps = rng.uniform(-length / 2, length / 2, (len(rows), 1, round(length / 4)))
    emerged = (np.abs(x[..., None] - gaps) > 0.25).all(axis=-1)
    return np.stack([x, y, np.zeros_like(x)], axis=-1)[emerged]
