"""Each command from the shell, on a usual simulated input and on one ten times as large."""

import argparse
import os
import tempfile

from commands import BIO, run

QUIET = "--wandb.mode disabled"
STEPS = [
    "simulate forest survey --plots {plots} --seed 7",
    "check survey/tiles",
    "plots survey/tiles --plots survey/plots.csv --out plots",
    "check plots",
    "metrics plots --out metrics.csv",
    "metrics survey/tiles --cell 20 --out cells.csv",
    f"fit --config table.yaml --data.path metrics.csv --run_dir table {QUIET}",
    f"crossval --config mlr.yaml --data.path metrics.csv --data.target biomass --run_dir a {QUIET}",
    f"crossval --config table.yaml --data.path metrics.csv --run_dir b {QUIET}",
    "compare a b --out comparison.html",
    f"fit --config forest_bionet.yaml --data.path plots --run_dir net {QUIET}",
    f"test --ckpt_path net {QUIET}",
    "predict --ckpt_path table --data.path plots --out by_table.csv",
    "predict --ckpt_path net --data.path plots --out by_net.csv",
    "map survey/tiles --ckpt_path table --out table.tif --stands survey/stands.geojson",
    "map survey/tiles --ckpt_path net --out net.tif",
    f"fit --config forest.yaml --data.path plots --run_dir pretrained {QUIET}",
    "map survey/tiles --ckpt_path pretrained --out pretrained.tif",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plots", type=int, nargs="+", default=[100, 1000])
    for plots in parser.parse_args().plots:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            for step in STEPS:
                command = step.format(plots=plots)
                cost = run(*BIO, *command.split(), BIO_CACHE_DIR=scratch)
                print(f"{cost.seconds:6.1f} s {cost.megabytes:5.0f} MB  {command[:70]}", flush=True)
