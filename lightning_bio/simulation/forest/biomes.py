"""The ranges of the world's species and forests, and one forest drawn from them.

Heights and crowns span those of the NEON, FIA and Nouragues tree lists. The rest is our choice.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Range = tuple[float, float]
Records = NDArray[np.void]  # a structured array, which Numba reads by field

TRAITS = (
    "height",  # metres, with a stem of 25 cm
    "tallest",  # the height that it tends to, over that
    "crown_radius",  # metres, with a stem of 25 cm
    "crown_power",  # of the stem's diameter
    "crown_ratio",  # the crown's length over the tree's height
    "upper_crown",  # the share of that length above the crown's widest point
    "roundness",  # 1 is a cone, 2 a paraboloid, and more has a flat top
    "roughness",  # of the crown's outline and surface, over its radius
    "foliage",  # the chance per metre that it stops light, at the crown's surface
    "shell",  # metres from there in which the foliage thins out
    "wood_density",  # g/cm3
    "stocking",  # stems that fit on a hectare, over those of other species
    "reflectance",
    "deciduous",  # the share of its foliage that it sheds
)
_FORMS: dict[str, list[Range]] = {
    "spruce": [
        (14, 23), (1.9, 3.0), (1.6, 2.9), (0.5, 0.75), (0.5, 0.85), (0.75, 0.95), (1.0, 1.6),
        (0.1, 0.3), (0.5, 1.4), (2, 7), (0.34, 0.45), (1.05, 1.5), (0.25, 0.45), (0, 0),
    ],
    "pine": [
        (13, 23), (1.6, 2.5), (1.7, 3.0), (0.6, 0.9), (0.3, 0.55), (0.55, 0.85), (1.4, 2.4),
        (0.15, 0.35), (0.3, 0.8), (2, 6), (0.38, 0.55), (0.85, 1.25), (0.25, 0.45), (0, 0),
    ],
    "broadleaf": [
        (14, 24), (1.5, 2.3), (2.4, 4.4), (0.5, 0.85), (0.35, 0.7), (0.3, 0.65), (1.8, 3.2),
        (0.15, 0.4), (0.5, 1.5), (1.2, 4), (0.45, 0.7), (0.7, 1.05), (0.4, 0.65), (0.65, 0.9),
    ],
    "rainforest": [
        (15, 25), (2.0, 3.3), (2.6, 4.2), (0.6, 0.9), (0.22, 0.5), (0.18, 0.5), (2.0, 3.6),
        (0.15, 0.4), (0.7, 2.0), (0.6, 1.8), (0.4, 0.85), (0.9, 1.1), (0.4, 0.6), (0, 0.2),
    ],
    "woodland": [
        (6, 14), (1.4, 2.2), (2.4, 4.4), (0.6, 0.95), (0.4, 0.75), (0.35, 0.7), (2.0, 4.0),
        (0.2, 0.45), (0.25, 1.1), (1, 3), (0.55, 0.9), (0.8, 1.2), (0.3, 0.55), (0, 0.7),
    ],
    "eucalypt": [
        (21, 32), (1.8, 2.8), (1.7, 3.0), (0.6, 0.9), (0.2, 0.45), (0.45, 0.75), (1.6, 2.6),
        (0.2, 0.45), (0.2, 0.6), (2, 5), (0.45, 0.7), (0.7, 1.1), (0.35, 0.55), (0, 0),
    ],
}  # fmt: skip


@dataclass(frozen=True)
class Biome:
    share: float  # of the inventories
    forms: tuple[str, ...]  # of its species, of which a forest has a few
    diameter: Range  # see `Forest`
    density: Range
    evenness: Range
    gaps: Range
    understorey: Range
    mixing: Range = (0.2, 3.0)
    lushness: Range = (0.6, 1.2)  # scales the species' foliage
    planted: bool = False


BIOMES = {
    "boreal": Biome(
        0.24, ("spruce", "pine", "pine", "spruce", "broadleaf"),
        diameter=(12, 26), density=(330, 720), evenness=(2.0, 4.5), gaps=(0, 0.15),
        understorey=(0, 0.3), lushness=(0.4, 1),
    ),
    "temperate": Biome(
        0.36, ("spruce", "spruce", "pine", "broadleaf", "broadleaf", "broadleaf"),
        diameter=(21, 52), density=(480, 1000), evenness=(1.0, 3.6), gaps=(0, 0.18),
        understorey=(0, 0.8),
    ),
    "tropical": Biome(
        0.22, ("rainforest",) * 6,
        diameter=(28, 58), density=(390, 680), evenness=(0.65, 1.05), gaps=(0, 0.2),
        understorey=(0.6, 1), mixing=(2, 10),
    ),
    "savanna": Biome(
        0.07, ("woodland", "woodland", "woodland", "pine"),
        diameter=(14, 45), density=(50, 400), evenness=(1.0, 3.0), gaps=(0, 0.5),
        understorey=(0, 0.4),
    ),
    "planted": Biome(
        0.11, ("spruce", "pine", "pine", "eucalypt", "eucalypt", "broadleaf"),
        diameter=(14, 38), density=(450, 1000), evenness=(3.5, 7.0), gaps=(0, 0.1),
        understorey=(0, 0.3), mixing=(0.02, 0.15), planted=True,
    ),
}  # fmt: skip


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def records(**fields: NDArray[Any]) -> Records:
    """Columns of one length, as a structured array of floats."""
    table = np.column_stack(list(fields.values())).astype(np.float64)
    return table.view([(name, np.float64) for name in fields])[:, 0]


@dataclass(frozen=True)
class Forest:
    """What the stands of one region share. A spread is the deviation of a logarithm among them."""

    species: Records  # with the `TRAITS`
    abundance: NDArray[
        np.float64
    ]  # of the species, as a Dirichlet distribution: low is pure stands
    diameter: float  # cm, the mean weighted by basal area
    diameter_spread: float
    density: float  # Reineke's index: the equivalent in 25 cm stems per hectare
    density_spread: float
    evenness: float  # Weibull's shape of the diameters: 1 is all-aged, 4 is even-aged
    evenness_spread: float
    site_spread: float  # of the height at a given diameter
    tree_spread: float  # of the same, among the trees of a stand
    plasticity: float  # how far crowding makes trees slender and their crowns small, from 0 to 1
    crown_spread: float  # of the crowns' width, and twice that of their foliage
    gaps: float  # share of the area
    patchiness: float  # the spread of the trees' size across a stand
    understorey: float  # from 0 to 1
    young: float  # the share of the stands that are bare, regenerating or young
    slope: float  # rise over run
    leaf_off: bool = False
    planted: bool = False

    @classmethod
    def draw(cls, biome: Biome, rng: np.random.Generator) -> Self:
        forms = rng.permutation(biome.forms)[: rng.integers(2, len(biome.forms) + 1)]
        low, high = np.array([_FORMS[form] for form in forms]).transpose(2, 0, 1)
        # Species of one region are alike: they share its climate and soils.
        place = 0.55 * rng.random(len(TRAITS)) + 0.45 * rng.random(low.shape)
        traits = low + (high - low) * (1.3 * place - 0.15).clip(0, 1)
        traits[:, TRAITS.index("foliage")] *= rng.uniform(*biome.lushness)
        return cls(
            species=records(**dict(zip(TRAITS, traits.T, strict=True))),
            abundance=log_uniform(rng, *biome.mixing) * rng.uniform(0.3, 1, len(forms)),
            diameter=log_uniform(rng, *biome.diameter),
            diameter_spread=rng.uniform(0.15, 0.45),
            density=log_uniform(rng, *biome.density),
            density_spread=rng.uniform(0.12, 0.4),
            evenness=log_uniform(rng, *biome.evenness),
            evenness_spread=rng.uniform(0.1, 0.35) * min(1, biome.evenness[1] / 2.5),
            site_spread=rng.uniform(0.06, 0.19),
            tree_spread=rng.uniform(0.08, 0.2),
            plasticity=rng.uniform(0.15, 1),
            crown_spread=rng.uniform(0.05, 0.18),
            gaps=rng.uniform(*biome.gaps),
            patchiness=rng.uniform(0, 0.25),
            understorey=rng.uniform(*biome.understorey),
            young=max(0, rng.uniform(-0.15, 0.45)),
            slope=rng.exponential(0.15),
            leaf_off=rng.random() < 0.25,
            planted=biome.planted,
        )
