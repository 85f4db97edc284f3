"""Networks on one split: four encoders side by side, or three targets together and apart.

They have demo.yaml's sizes but not its ridge regression, so that the networks alone are scored.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd
from commands import BIO, REFERENCE, run

COTTON = ["--config", "demo.yaml", "--model.linear_share", 0, "--wandb.mode", "disabled"]
BOREAL = [
    *COTTON,
    *("--data.path", REFERENCE / "boreal_plots/plots.csv", "--data.target", "volume"),
    *("--model.extent", "[24, 24, 40]", "--model.voxel_size", "[1.5, 1.5, 1]"),
    *("--model.rows", "false", "--model.channels", "[]"),
    *("--data.batch_size", 16, "--trainer.max_steps", 1000, "--trainer.val_check_interval", 200),
]
ENCODERS = {
    "PointNet": ["--config", "pointnet.yaml"],
    "DGCNN": ["--config", "dgcnn.yaml"],
    "BioNet without its Transformer": ["--model.layers", 0],
    "BioNet": [],
}
TARGETS = ["volume", "height", "diameter"]


def fit(*options):
    """The scores on the held-out plots, and what the whole command cost."""
    with tempfile.TemporaryDirectory() as folder:
        cost = run(*BIO, "fit", *options, "--run_dir", folder)
        return json.loads(Path(folder, "scores.json").read_text()), cost


def encoders():
    for dataset, options in {"simulated cotton": COTTON, "boreal_plots": BOREAL}.items():
        rows = {}
        for name, encoder in ENCODERS.items():
            scores, cost = fit(*options, *encoder)
            rows[name] = scores | {"cpu_seconds": cost.cpu_seconds}
        table = pd.DataFrame.from_dict(rows | {"Baseline": scores["baseline"]}, orient="index")
        table["gain"] = 1 - table["rmse"] / table["rmse"]["PointNet"]
        columns = ["mae", "mare", "rmse", "gain", "cpu_seconds"]
        print(f"{dataset}: {scores['n']} held out\n{table[columns].round(3)}", flush=True)


def targets():
    together, cost = fit(*BOREAL, "--data.target", json.dumps(TARGETS))
    for target in TARGETS:
        alone, own_cost = fit(*BOREAL, "--data.target", target)
        rmse, time = together["variables"][target]["rmse"], cost.cpu_seconds / own_cost.cpu_seconds
        print(
            f"{target}: RMSE {rmse:.4g}, alone {alone['rmse']:.4g}; {time:.2f} times the CPU time"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["encoders", "targets"])
    {"encoders": encoders, "targets": targets}[parser.parse_args().what]()
