"""Whole simulated trials, written in the layouts that the DataModules read."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.io.files import write_text
from lightning_bio.io.manifest import SIMULATED
from lightning_bio.io.table import write_table
from lightning_bio.simulation.crops import grow_cotton, grow_wheat
from lightning_bio.simulation.lidar import Scanner
from lightning_bio.simulation.organs import Organs, Stand

log = logging.getLogger(__name__)

Kind = Literal["cotton", "wheat", "demo", "drone", "forest"]

_BLOCK, _PLOT_PITCH = 12, 2.5


def plants_seed(trial_seed: int, plot: int) -> int:
    """The seed that grows this plot's plants, for checking a result against them."""
    return int(np.random.SeedSequence([trial_seed, plot]).generate_state(1)[0])


@dataclass(frozen=True)
class _Visit:
    """One plot on one date."""

    plot: int
    day: date
    age: float
    trial_seed: int

    @property
    def plants_seed(self) -> int:
        return plants_seed(self.trial_seed, self.plot)

    @property
    def name(self) -> str:
        return f"P{self.plot + 1:03}_{self.day}"

    def labels(self, stand: Stand) -> dict[str, object]:
        plot, biomass = self.name.partition("_")[0], round(stand.biomass, 2)
        return {"plot": plot, "date": self.day, "biomass": biomass, "simulated": "yes"}

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.plants_seed, self.day.toordinal()])


def simulate(
    kind: Kind, folder: Path, plots: int | None = None, dates: int | None = None, seed: int = 0
) -> Path:
    """Write a simulated dataset with known biomass: dry g/m2 for crops, t/ha for the forest.

    Args:
        kind: `cotton` is two 13 m rows a plot, for mmcbe.yaml; `wheat` has the CSIRO wheat
            dataset's layout, for wheat.yaml; `demo` is cotton in 2 m rows, for demo.yaml;
            `drone` is the same, also photographed in scenes of up to 12 plots, for `bio chain`;
            `forest` is an airborne survey with field plots and stands, for `bio plots` and `map`.
        folder: A new or empty folder.
        plots: Number of plots. By default 24, 78, 80, 48 and 100 for the five kinds.
        dates: Scans of each plot over the season. By default 9, 2, 3 and 1; a forest has one.
        seed: Another seed gives another trial.
    """
    write, usual_plots, usual_dates = _TRIALS[kind]
    plots, dates = usual_plots if plots is None else plots, usual_dates if dates is None else dates
    if min(plots, dates) < 1 or seed < 0:
        raise BioError("--plots and --dates must be at least 1, and --seed at least 0.")
    folder = Path(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise BioError(f"{folder} is not empty: choose a new folder.")
    ages = np.linspace(1, 0.3, dates)[::-1]
    visits = [
        _Visit(plot, date(2020, 1, 1) + timedelta(int(step * max(1, 120 / dates))), age, seed)
        for step, age in enumerate(ages)
        for plot in range(plots)
    ]
    command = f"bio simulate {kind} --plots {plots} --dates {dates} --seed {seed}"
    write_text(folder / SIMULATED, f"These data are simulated, not measured: {command}\n")
    write(folder, visits)
    log.info("Wrote %d simulated scans of %d plots to %s", len(visits), plots, folder)
    return folder


def _write_cotton(length: float, spacing: float, folder: Path, visits: list[_Visit]) -> None:
    from lightning_bio.io.las import write_las

    # MMCBE's scanner looks from the side, which hides much of the canopy.
    scanner = Scanner(spacing, tilts=(-50, 0, 50), noise=0.008, margin=0.25)

    def scan(visit: _Visit) -> dict[str, object]:
        stand = grow_cotton(visit.plants_seed, visit.age, length)
        cloud = scanner.scan(stand, visit.rng)
        name = visit.name
        position = np.array(
            [750_000 + 100 * (visit.trial_seed % 1000), 6_655_000 + 3 * visit.plot, 0]
        )
        write_las(folder / f"clouds/{name}.laz", replace(cloud, xyz=cloud.xyz + position))
        return {"id": name, "path": f"clouds/{name}.laz", **visit.labels(stand)}

    (folder / "clouds").mkdir()
    with ThreadPoolExecutor() as pool:
        write_table(folder / "plots.csv", pd.DataFrame(pool.map(scan, visits)))


def _write_drone(folder: Path, visits: list[_Visit]) -> None:
    from lightning_bio.simulation.photos import write_scene

    # Blocks were sown at different times, so that one date has plants of every size.
    visits = [replace(v, age=v.age * (1 - 0.2 * (v.plot // _BLOCK % 4))) for v in visits]
    _write_cotton(2.0, 0.04, folder, visits)

    def block(members: list[_Visit]) -> None:
        stands = [grow_cotton(visit.plants_seed, visit.age, 2.0) for visit in members]
        places = _PLOT_PITCH * np.array([divmod(n, 4)[::-1] for n in range(len(members))], float)
        places -= places.max(axis=0) / 2
        shifts = np.pad(places, ((0, 0), (0, 1)))
        moved = (
            replace(s.organs, centres=s.organs.centres + d)
            for s, d in zip(stands, shifts, strict=True)
        )
        first, end = members[0], _PLOT_PITCH / 2
        scene = folder / f"scenes/block{first.plot // _BLOCK + 1}_{first.day}"
        write_scene(scene, Organs.join(moved), places.max(axis=0) + end, 560, first.plants_seed)
        rows = [
            {"id": v.name, "x1": x - end, "y1": y, "x2": x + end, "y2": y, "width": 2 * end}
            | v.labels(s)
            for v, s, (x, y) in zip(members, stands, places, strict=True)
        ]
        write_table(scene / "plots.csv", pd.DataFrame(rows))

    blocks = groupby(visits, lambda visit: (visit.day, visit.plot // _BLOCK))
    with ThreadPoolExecutor() as pool:
        list(pool.map(block, [list(members) for _, members in blocks]))


def _write_wheat(folder: Path, visits: list[_Visit]) -> None:
    from lightning_bio.io.pcd import write_pcd

    scanner = Scanner(0.007, tilts=(-12, 12), noise=0.003, full_scale=8)

    def scan(visit: _Visit) -> str:
        stand = grow_wheat(visit.plants_seed, visit.age)
        cloud = scanner.scan(stand, visit.rng)
        run, range_ = visit.plot // 12 + 1, visit.plot % 12 + 1
        day = f"{visit.day:%Y%m%d}"
        name = f"{day}/Tony e-w_{day}_{run:03}/{run}-{range_}-1-b.pcd"
        path = folder / "Yanco_TC_2019_HI-pcd" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        along_y = cloud.xyz[:, [1, 0, 2]] + np.array([0, 6.0 * range_, 0])
        write_pcd(path, replace(cloud, xyz=1000 * along_y))
        return f"/{name} {stand.biomass:.6f} {range_} {run} {3 + (visit.age > 0.6)} \n"

    with ThreadPoolExecutor() as pool:
        lines = list(zip(visits, pool.map(scan, visits), strict=True))
    for name, held_out in (("train_list.txt", False), ("test_list.txt", True)):
        listed = [line for visit, line in lines if (visit.plot % 3 == 2) == held_out]
        write_text(folder / name, "".join(listed))


def _write_forest(folder: Path, visits: list[_Visit]) -> None:
    from lightning_bio.simulation.forest import write_forest

    write_forest(folder, visits[-1].plot + 1, visits[-1].trial_seed)


_TRIALS: dict[Kind, tuple[Callable[[Path, list[_Visit]], None], int, int]] = {
    "cotton": (partial(_write_cotton, 13.0, 0.025), 24, 9),
    "wheat": (_write_wheat, 78, 2),
    "demo": (partial(_write_cotton, 2.0, 0.04), 80, 3),
    "drone": (_write_drone, 48, 1),
    "forest": (_write_forest, 100, 1),
}
