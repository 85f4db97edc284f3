"""How a model of forest plots answers to what should not matter, and to stands that it never saw.

The first part changes the clouds of the real tropical plots. The second trains on the mature half
of simulated surveys, and predicts their youngest stands and a clear-cut; then the other way round.
"""

import argparse
import json
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from commands import BIO, REFERENCE, run

import lightning_bio as lb
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las


def a_fifth_of_the_pulses(cloud):
    times, pulse = np.unique(cloud.attributes["gps_time"], return_inverse=True)
    return cloud.select((np.random.default_rng(0).random(len(times)) < 0.2)[pulse])


def half_of_the_plot(cloud):
    return cloud.select(cloud.xyz[:, 0] < np.median(cloud.xyz[:, 0]))


def brighter_by_half(cloud):
    intensity = (1.5 * cloud.attributes["intensity"]).astype(np.uint16)
    return replace(cloud, attributes={**cloud.attributes, "intensity": intensity})


def clear_cut(cloud):
    """Slash and weeds remain, and a few saplings."""
    z = np.random.default_rng(0).exponential(0.2, len(cloud))
    z[::100] = 2.5
    return replace(cloud, xyz=np.column_stack([cloud.xyz[:, :2], z]))


def read(folder):
    table = pd.read_csv(folder / "plots.csv")
    return table.assign(path=[str(folder / path) for path in table["path"]])


def mean_prediction(model, table, change=None):
    with tempfile.TemporaryDirectory() as scratch:
        if change:
            paths = [Path(scratch, f"{row}.las") for row in range(len(table))]
            for source, path in zip(table["path"], paths, strict=True):
                write_las(path, change(read_cloud(Path(source))))
            table = table.assign(path=list(map(str, paths)))
        return model.predict(table)["prediction"].mean()


def other_recordings(config):
    """Each mean prediction over that for the clouds as they are."""
    table = read(REFERENCE / "tropical_plots")
    model = lb.fit(config, lb.read_plots(table, target="agb"))
    usual = mean_prediction(model, table)
    changes = (a_fifth_of_the_pulses, half_of_the_plot, brighter_by_half)
    return {change.__name__: mean_prediction(model, table, change) / usual for change in changes}


def other_stands(config, seed):
    """Mean predictions over the truth; for the clear-cut, over the training plots' mean."""
    with tempfile.TemporaryDirectory() as scratch:
        survey, plots = Path(scratch, "survey"), Path(scratch, "plots")
        run(*BIO, "simulate", "forest", survey, "--seed", seed)
        run(*BIO, "plots", survey / "tiles", "--plots", survey / "plots.csv", "--out", plots)
        table = read(plots)
        rank = table.groupby("group")["biomass"].transform("mean").rank(pct=True)
        mature, youngest, oldest = table[rank > 0.5], table[rank < 0.15], table[rank > 0.85]
        of_mature, of_young = lb.fit(config, mature), lb.fit(config, table[rank <= 0.5])
        return {
            "clear_cut": mean_prediction(of_mature, mature, clear_cut) / mature["biomass"].mean(),
            "youngest": mean_prediction(of_mature, youngest) / youngest["biomass"].mean(),
            "oldest": mean_prediction(of_young, oldest) / oldest["biomass"].mean(),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="forest.yaml")
    parser.add_argument("--surveys", type=int, default=5)
    args = parser.parse_args()
    logging.getLogger("lightning_bio").setLevel(logging.ERROR)
    stands = pd.DataFrame([other_stands(args.config, seed) for seed in range(args.surveys)])
    print(stands.round(3).to_string())
    ratios = other_recordings(args.config) | stands.mean().to_dict()
    print(json.dumps({name: round(float(ratio), 3) for name, ratio in ratios.items()}))
