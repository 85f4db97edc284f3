"""The table models as whole commands: accuracy on real tables, and time and memory on large ones.

The real tables and the peers' scores on the same folds are found through BIO_REFERENCE_DATA.
Peak memory and CPU time come from wait4, so this runs on Linux.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from commands import BIO, REFERENCE, run

EVERYTHING = ["--data.target", "target", "--data.features", '["*"]']
MODELS = {
    "mlr": ["--config", "mlr.yaml"],
    "ae_code": ["--config", "galicia.yaml"],
    "ae_reconstruction": ["--config", "galicia.yaml", "--model.output", "reconstruction"],
    "table": ["--config", "table.yaml"],
}


def bio(*args):
    with tempfile.TemporaryDirectory() as scratch:
        cost = run(*BIO, *args, "--run_dir", scratch, "--wandb.mode", "offline")
        return json.loads(Path(scratch, "scores.json").read_text()) | cost._asdict()


def accuracy(models):
    peers = pd.read_csv(REFERENCE / "baselines.csv", index_col="dataset").filter(
        like="tables/", axis=0
    )
    table = peers[["m5_mlr", "random_forest", "sqrt_ridge"]].copy()
    for name in table.index:
        files = [
            "--data.path",
            REFERENCE / name / "plots.csv",
            "--folds",
            REFERENCE / name / "folds.csv",
        ]
        for model in models:
            result = bio("crossval", *MODELS[model], *EVERYTHING, *files)
            table.loc[name, model] = result["rmse"]
            print(f"{name} {model}: {result['seconds']:.0f} s, coverage {result['coverage']:.1%}")
    table.loc["over M5"] = np.exp(np.log(table.div(table["m5_mlr"], axis=0)).mean())
    print(table.round(3).to_string())


def speed(_):
    path = REFERENCE / "weka/quatre_39x48.csv"
    options = [*MODELS["ae_code"], "--data.path", path, "--data.target", "G_m2_ha"]
    seconds = [round(bio("crossval", *options)["cpu_seconds"], 1) for _ in range(3)]
    print(f"5 x 5 cross-validation of galicia.yaml on {path.name}: {seconds} CPU seconds")


def scale(models):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(10_000, 8))
    metrics = np.exp(0.15 * (hidden @ rng.normal(size=(8, 100)) + rng.normal(size=(10_000, 100))))
    target = 100 * np.exp(0.3 * hidden[:, 0] + 0.2 * hidden[:, 1] + rng.normal(0, 0.1, 10_000))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "large.csv")
        pd.DataFrame(metrics).add_prefix("m").assign(target=target).to_csv(path, index=False)
        for model in models:
            result = bio("fit", *MODELS[model], *EVERYTHING, "--data.path", path)
            figures = "{seconds:.0f} s, {megabytes:.0f} MB, R2 {r2:.3f}".format(**result)
            print(f"10,000 simulated plots x 100 metrics, {model}: {figures}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()
    parts[args.part](args.models)
