"""How near NeFF's surfaces are to a reference: a real flight's, or the simulated plants."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.geometry.canopy import measure_canopy
from lightning_bio.geometry.grid import Grid
from lightning_bio.io.clouds import read_cloud
from lightning_bio.simulation.crops import grow_cotton
from lightning_bio.simulation.lidar import Scanner
from lightning_bio.simulation.trials import plants_seed

CELL = 0.5
GRID = Grid((2.56, 2.56, 1.6), (0.08, 0.08, 0.1), rows=True)


def against_reference(cloud, reference):
    table, xyz = pd.read_csv(reference), read_cloud(cloud).xyz
    corner = table[["x", "y"]].to_numpy().min(axis=0) - CELL / 2
    ours, theirs = (
        np.floor((xy - corner) / CELL) @ [1e6, 1] for xy in (xyz[:, :2], table[["x", "y"]])
    )
    errors = np.abs(
        pd.Series(xyz[:, 2]).groupby(ours).median().reindex(theirs).to_numpy() - table["z"]
    )
    raised = errors[table["raised"] == 1]
    print(
        f"covered {errors.notna().mean():.1%}; median error {errors.median():.3f} m, "
        f"raised {raised.median():.3f} m"
    )


def against_plants(manifest):
    """For the chain's result on `bio simulate drone` with its defaults."""
    errors = []
    for plot, path in enumerate(pd.read_csv(manifest)["path"]):
        stand = grow_cotton(plants_seed(0, plot), 1 - 0.2 * (plot // 12), length=2)
        truth = Scanner(0.01, [0], noise=0, margin=0.25).scan(stand, np.random.default_rng(0))
        ours, theirs = (
            measure_canopy(c, GRID) for c in (read_cloud(manifest.parent / path), truth)
        )
        errors.append(np.subtract(ours[:2], theirs[:2]))
    top, mean = np.abs(errors).mean(axis=0)
    print(f"{len(errors)} plots, mean absolute errors: top {top:.3f} m, mean height {mean:.3f} m")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="an extracted cloud, or the chain's manifest")
    parser.add_argument("--reference", type=Path, help="x, y, z and raised, for 0.5 m cells")
    args = parser.parse_args()
    against_reference(args.path, args.reference) if args.reference else against_plants(args.path)
