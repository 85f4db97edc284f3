"""The trees of a stand. A stand is a square whose opposite edges meet, so it has no margin."""

from dataclasses import dataclass
from math import gamma

import numba
import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.simulation.forest.biomes import Forest, Records, log_uniform, records

BREAST_HEIGHT = 1.3

_REINEKE = 1.6
_MOST_STEMS = 6000  # per hectare


@dataclass(frozen=True)
class Stand:
    side: float  # metres
    trees: Records  # tallest first
    shrubs: Floats  # (side, side) the height of the low vegetation in each square metre
    thicket: (
        Floats  # likewise of the sparse saplings, low branches and lianas that no crew measures
    )
    slope: Floats  # (2,) rise per metre east and north


def grow(forest: Forest, side: int, rng: np.random.Generator) -> Stand:
    """One of the forest's stands, with its own age, site, stocking and mix of species."""
    mix = rng.dirichlet(forest.abundance)
    usual = min(forest.diameter * rng.lognormal(0, forest.diameter_spread), 90)
    crowding = min(rng.lognormal(0, forest.density_spread), 2)
    evenness = max(0.65, forest.evenness * rng.lognormal(0, forest.evenness_spread))
    if rng.random() < forest.young:
        usual *= log_uniform(rng, 0.06, 0.7)
        crowding *= rng.choice([0, 0.1, 0.5, 1], p=[0.1, 0.1, 0.3, 0.5])
        evenness = max(evenness, 2)
    density = forest.density * crowding * (mix @ forest.species["stocking"])
    diameter = _cohort(usual, evenness, density * min(1, usual / 14), side, rng)
    canopy_trees = len(diameter)
    if not forest.planted:
        below = density * forest.understorey * rng.gamma(2, 0.12)
        above = density * 0.3 * rng.random() * (rng.random() < 0.12) * min(1, 25 / usual) ** 2
        saplings = _cohort(
            usual * rng.uniform(0.15, 0.4), 1.8, below * min(1, usual / 40), side, rng
        )
        diameter = np.r_[diameter, saplings, _cohort(usual * 1.8, 4, above, side, rng)]
    diameter = -np.sort(-diameter)
    if forest.planted:
        xy = _in_rows(canopy_trees, side, rng)
    else:
        choices = rng.uniform(0, side, (len(diameter), rng.integers(1, 7), 2))
        xy = _least_shaded(choices, 0.6 + 0.075 * diameter, side)
    diameter *= np.exp(forest.patchiness * _at(patches(side, rng.uniform(3, 10), rng), xy))
    openness = patches(side, rng.uniform(2, 8), rng)
    gaps = min(0.8, forest.gaps * rng.exponential())
    in_gap = _at(openness, xy) > np.quantile(openness, 1 - gaps)
    diameter[in_gap] *= rng.uniform(0, 0.4) + 0.2 * forest.understorey  # what has grown there since
    kept = diameter > 1.5
    species = forest.species[rng.choice(len(mix), kept.sum(), p=mix)]
    trees = _shape(forest, species, xy[kept], diameter[kept], usual, evenness, crowding, rng)
    shrub_height = (0.15 + 2 * forest.understorey) * rng.exponential(0.6)
    shrubs = shrub_height * (patches(side, 1.2, rng) + 0.5 * openness + rng.normal()).clip(0, 1.5)
    thicket = np.zeros((side, side))
    if kept.any() and rng.random() < 0.3 + forest.understorey:
        tallest = trees["height"][0] * forest.understorey * rng.uniform(0.1, 0.5)
        thicket = tallest * (0.8 + 0.5 * patches(side, 1.5, rng)).clip(0, 1.8)
    return Stand(side, trees, shrubs, thicket, rng.normal(0, forest.slope, 2).clip(-0.7, 0.7))


def moved(trees: Records, shift: Floats) -> Records:
    trees = trees.copy()
    for axis, metres in zip("xy", shift, strict=True):
        trees[axis] += metres
        trees[f"crown_{axis}"] += metres
    return trees


def patches(side: int, width: float, rng: np.random.Generator) -> Floats:
    """(side, side) a smooth random field of unit variance, whose opposite edges meet."""
    waves = np.fft.fftfreq(side)[:, None] ** 2 + np.fft.rfftfreq(side) ** 2
    smoothing = np.exp(-2 * (np.pi * width) ** 2 * waves)
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(side, side))) * smoothing, (side, side))
    return np.asarray(field * 2 * width * np.sqrt(np.pi))


def _at(field: Floats, xy: Floats) -> Floats:
    column, row = xy.astype(int).T % len(field)
    return np.asarray(field[column, row])


def _cohort(
    usual: float, evenness: float, density: float, side: int, rng: np.random.Generator
) -> Floats:
    """Weibull diameters with this mean by basal area, as many as Reineke's index allows."""
    scale = usual * gamma(1 + 2 / evenness) / gamma(1 + 3 / evenness)
    stems = density / ((scale / 25) ** _REINEKE * gamma(1 + _REINEKE / evenness))
    count = round(min(stems, _MOST_STEMS) * side**2 / 1e4 + rng.uniform(-0.5, 0.5))
    # Big trees exclude one another, so their number varies less than by independent draws.
    quantiles = (np.arange(count) + rng.random(count)) / max(count, 1)
    diameter = scale * (-np.log1p(-quantiles)) ** (1 / evenness) * rng.lognormal(0, 0.1, count)
    return np.asarray(np.minimum(diameter, 200))


def _in_rows(count: int, side: int, rng: np.random.Generator) -> Floats:
    """The places of a plantation's trees, after thinning."""
    planted = max(count, 1) * rng.uniform(1, 2)
    rows = max(1, int(np.sqrt(planted / rng.uniform(1, 2))))
    shape = np.array([rows, int(planted / rows) + 1])
    places = (np.argwhere(np.ones(shape)) + rng.random(2)) * side / shape
    return np.asarray(rng.permutation(places)[:count] + rng.normal(0, 0.25, (count, 2)))


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _least_shaded(choices: Floats, reach: Floats, side: int) -> Floats:
    """From the biggest down, each tree takes the one of its (N, k, 2) choices with most light."""
    shade, places = np.zeros((side, side)), np.empty((len(choices), 2))
    for tree in range(len(choices)):
        least, best = np.inf, 0
        for choice in range(choices.shape[1]):
            found = shade[int(choices[tree, choice, 0]), int(choices[tree, choice, 1])]
            if found < least:
                least, best = found, choice
        x, y, radius = choices[tree, best, 0], choices[tree, best, 1], 1.7 * reach[tree]
        places[tree, 0], places[tree, 1] = x, y
        for i in range(int(x - radius), int(x + radius) + 1):
            for j in range(int(y - radius), int(y + radius) + 1):
                outward = ((i + 0.5 - x) ** 2 + (j + 0.5 - y) ** 2) / radius**2
                shade[i % side, j % side] += max(0.0, 1 - outward) * radius
    return places


def _shape(
    forest: Forest,
    species: Records,
    xy: Floats,
    diameter: Floats,
    usual: float,
    evenness: float,
    crowding: float,
    rng: np.random.Generator,
) -> Records:
    """Each tree's height and crown, by its species, its stem and the stand around it."""

    def scatter(deviation: float) -> Floats:
        return rng.lognormal(-(deviation**2) / 2, deviation, len(diameter))

    crowded = np.clip(crowding, 0.4, 2) ** forest.plasticity
    # Trees of one age differ less in height than trees of their sizes do across ages.
    pull = min(0.45, 0.11 * max(evenness - 1, 0)) * (diameter > 0.45 * usual)
    size = (diameter ** (1 - pull) * usual**pull / 25) ** 1.05
    curve = species["tallest"] * size / (species["tallest"] - 1 + size)
    site = rng.lognormal(0, forest.site_spread) * crowded**0.1
    vigour = scatter(forest.tree_spread / (1 + 0.15 * evenness))
    height = BREAST_HEIGHT + (species["height"] - BREAST_HEIGHT) * curve * site * vigour
    radius = species["crown_radius"] * ((diameter + 2) / 27) ** species["crown_power"]
    radius *= rng.lognormal(0, forest.crown_spread) * crowded**-0.4 * vigour**0.5 * scatter(0.16)
    ratio = species["crown_ratio"] * rng.lognormal(0, 0.12) * crowded**-0.35 * scatter(0.15)
    ratio += 0.4 * np.exp(-height / 5)  # saplings are green to the ground
    dead = rng.random(len(diameter)) < rng.exponential(0.02)
    leaves = 1 - forest.leaf_off * species["deciduous"]
    lean = (
        rng.normal(0, 1, xy.shape)
        * (0.015 * height + 0.06 * radius * species["roundness"])[:, None]
    )
    trees = records(
        x=xy[:, 0],
        y=xy[:, 1],
        diameter=diameter,
        height=height,
        alive=~dead,
        wood_density=species["wood_density"] * scatter(0.1),
        crown_x=xy[:, 0] + lean[:, 0],
        crown_y=xy[:, 1] + lean[:, 1],
        crown_radius=np.minimum(radius, 15) * np.where(dead, 0.5, 1),
        crown_length=height * np.minimum(ratio, 0.95),
        upper_crown=species["upper_crown"],
        roundness=species["roundness"] * scatter(0.15),
        roughness=species["roughness"],
        foliage=species["foliage"]
        * rng.lognormal(0, 2 * forest.crown_spread)
        * scatter(0.3)
        * np.where(dead, 0.15, leaves),
        shell=species["shell"] / leaves,
        reflectance=species["reflectance"] * (0.5 + 0.5 * leaves) * scatter(0.1),
        texture=rng.random(len(diameter)),
    )
    return trees[np.argsort(-height)]
