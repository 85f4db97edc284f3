"""Field inventories: plots that share a region, a flight and a field crew."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.simulation.forest.biomes import BIOMES, Forest, Records, log_uniform
from lightning_bio.simulation.forest.canopy import Canopy
from lightning_bio.simulation.forest.sensors import Camera, Laser
from lightning_bio.simulation.forest.stands import grow, patches

STEMS, BASAL_AREA, VOLUME, BIOMASS = range(4)  # among the amounts that a crew measures

_SURROUNDINGS = 6  # metres between a plot and its next copy, as a stand's edges meet


@dataclass(frozen=True)
class FieldPlot:
    """Positions are in metres from the plot's centre."""

    cloud: Cloud
    stems: Floats  # (N, 2) of the trees that the crew measured
    amounts: Floats  # (N, 5) what each adds to a hectare; see `Crew.measure`
    area: float


@dataclass(frozen=True)
class Crew:
    """Which trees an inventory measures, and the equations that it uses."""

    least_diameter: float = 0.0  # cm
    position_error: float = 0.0  # metres
    form_power: float = -0.08  # thick stems taper more
    mass_power: float = 2.4  # of the diameter, in an equation without height
    height_weight: float = 1.0  # 1 takes biomass from diameter and height, 0 from diameter alone

    @classmethod
    def draw(cls, forest: Forest, rng: np.random.Generator) -> Self:
        return cls(
            least_diameter=min(12.5, forest.diameter * max(0, rng.uniform(-0.05, 0.35))),
            position_error=log_uniform(rng, 0.02, 0.15) * forest.diameter,
            form_power=rng.uniform(-0.16, 0),
            mass_power=rng.uniform(2.25, 2.55),
            height_weight=rng.choice([0, 0.5, 1]),
        )

    def measure(self, trees: Records) -> Floats:
        """(N, 5) 1, basal area (m2), volume (m3), biomass (t), and basal area times diameter."""
        diameter, height, density = trees["diameter"], trees["height"], trees["wood_density"]
        basal_area = np.pi * (diameter / 200) ** 2
        volume = 0.48 * (diameter / 25) ** self.form_power * basal_area * height
        by_height = 0.0673e-3 * (density * diameter**2 * height) ** 0.976  # Chave et al. 2014
        by_diameter = 0.62 * density * (diameter / 25) ** self.mass_power
        mass = by_height**self.height_weight * by_diameter ** (1 - self.height_weight)
        amounts = np.column_stack(
            [np.ones(len(trees)), basal_area, volume, mass, basal_area * diameter]
        )
        return np.asarray(amounts * (trees["alive"] * (diameter >= self.least_diameter))[:, None])


@dataclass(frozen=True)
class Flight:
    sensor: Laser | Camera
    density: float  # pulses per square metre
    density_spread: float = 0.0  # of its logarithm, among the plots
    numbered: bool = True  # whether its clouds keep their return numbers

    @classmethod
    def draw(cls, density: float, rng: np.random.Generator) -> Self:
        sensor = Camera.draw(rng) if rng.random() < 0.08 else Laser.draw(rng)
        return cls(sensor, density, rng.uniform(0.15, 0.5), numbered=rng.random() < 0.72)

    def another(self, rng: np.random.Generator) -> Self:
        """Of the same project, with another instrument of the same kind."""
        density = self.density * log_uniform(rng, 0.3, 2)
        return replace(self, sensor=self.sensor.draw(rng), density=density)

    def scan(self, canopy: Canopy, rng: np.random.Generator) -> Cloud:
        density = np.clip(self.density * rng.lognormal(0, self.density_spread), 0.3, 500)
        cloud = self.sensor.scan(canopy, density, rng)
        return cloud if self.numbered else without_return_numbers(cloud)


def without_return_numbers(cloud: Cloud) -> Cloud:
    """They are zero, as in a LAS file whose writer had none."""
    zeros = np.zeros(len(cloud), np.uint8)
    return replace(cloud, attributes={**cloud.attributes, "return_number": zeros})


@dataclass(frozen=True)
class Inventory:
    forest: Forest
    flights: tuple[Flight, ...]  # each plot lies under one of them
    crew: Crew
    area: float  # of a plot, in square metres
    elongation: float | None = None  # a rectangle's length over its width; None for circles
    ground_error: float = 0.0  # metres
    strays: float = 0.0  # returns from birds and haze, and from below the ground, in a plot

    @classmethod
    def draw(cls, rng: np.random.Generator, biome: str | None = None) -> Self:
        biome = biome or str(rng.choice(list(BIOMES), p=[b.share for b in BIOMES.values()]))
        forest = Forest.draw(BIOMES[biome], rng)
        by_drone = rng.random() < 0.01
        flight = Flight.draw(
            log_uniform(rng, 40, 500) if by_drone else log_uniform(rng, 0.4, 25), rng
        )
        return cls(
            forest,
            (flight, *(flight.another(rng) for _ in range(rng.choice([0, 0, 1, 2])))),
            Crew.draw(forest, rng),
            area=np.clip(log_uniform(rng, 9, 36) * forest.diameter, 150, 250 if by_drone else 2000),
            elongation=None if rng.random() < 0.6 else max(1, rng.uniform(0, 2.2)),
            ground_error=rng.exponential(0.15),
            strays=rng.exponential(0.1),
        )

    def plots(self, count: int, rng: np.random.Generator) -> Iterator[FieldPlot]:
        return (self._plot(rng) for _ in range(count))

    def _plot(self, rng: np.random.Generator) -> FieldPlot:
        heading = rng.choice([0, rng.uniform(0, np.pi)])
        side = int(self._width(heading)) + _SURROUNDINGS
        stand = grow(self.forest, side, rng)
        cloud = self.flights[rng.integers(len(self.flights))].scan(Canopy.of(stand), rng)
        cloud = cloud.select(self._holds(cloud.xyz[:, :2] - side / 2, heading))
        cloud = self._with_errors(cloud, side, rng)
        error = rng.normal(0, self.crew.position_error / np.sqrt(2), 2)
        stems = (np.column_stack([stand.trees["x"], stand.trees["y"]]) + error) % side - side / 2
        inside = self._holds(stems, heading)
        amounts = self.crew.measure(stand.trees[inside]) * 1e4 / self.area
        return FieldPlot(cloud, stems[inside], amounts, self.area)

    def _sides(self, elongation: float) -> Floats:
        return np.asarray(np.sqrt(self.area * np.array([elongation, 1 / elongation])))

    def _width(self, heading: float) -> float:
        """Of the square that holds a plot."""
        if self.elongation is None:
            return float(2 * np.sqrt(self.area / np.pi))
        return float((self._sides(self.elongation) @ np.abs(_turn(heading))).max())

    def _holds(self, xy: Floats, heading: float) -> NDArray[np.bool_]:
        if self.elongation is None:
            return np.asarray(xy[:, 0] ** 2 + xy[:, 1] ** 2 <= self.area / np.pi)
        along, across = np.abs(_turn(heading) @ xy.T) / self._sides(self.elongation)[:, None]
        return np.asarray(np.maximum(along, across) <= 0.5)

    def _with_errors(self, cloud: Cloud, side: int, rng: np.random.Generator) -> Cloud:
        """Centred on the plot, with the faults of a delivered cloud."""
        xyz = cloud.xyz.copy()
        column, row = xyz[:, :2].astype(int).T % side
        xyz[:, 2] += self.ground_error * patches(side, 3, rng)[column, row] * (xyz[:, 2] > 1)
        strays = rng.integers(len(xyz), size=rng.poisson(self.strays))
        xyz[strays, 2] = rng.uniform(-10, 90, len(strays))
        xyz[:, :2] -= side / 2
        return replace(cloud, xyz=xyz)


def _turn(heading: float) -> Floats:
    return np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
