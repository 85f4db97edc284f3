"""forest.yaml on the 96 real forest plots and their folds, beside its own parts and table.yaml."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from commands import BIO, REFERENCE, run

PLOTS = REFERENCE / "forest_plots"
FOREST = ["--config", "forest.yaml"]
MODELS = {
    "forest": FOREST,
    "networks": [*FOREST, "--model.linear_share", 0],
    "ridge": [*FOREST, "--model.linear_share", 1, "--trainer.max_steps", 1],
    "table": ["--config", "table.yaml"],
}


def crossval(model, target, seed):
    data = ["--data.path", PLOTS, "--data.target", target, "--data.group", "cluster"]
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--folds", PLOTS / "folds.csv", "--seed_everything", seed, "--run_dir", scratch]
        cost = run(*BIO, "crossval", *MODELS[model], *data, *options, "--wandb.mode", "disabled")
        scores = json.loads(Path(scratch, "scores.json").read_text())
    print(
        f"{target}, {model}, seed {seed}: RMSE {scores['rmse']:.2f},",
        f"baseline {scores['baseline']['rmse']:.2f},",
        f"coverage {scores['coverage']:.0%}, {cost.seconds:.0f} s",
        flush=True,
    )
    return scores["rmse"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["basal_area", "derived_biomass"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="for `forest`")
    args = parser.parse_args()
    means = {
        f"{target} {model}": statistics.mean(
            crossval(model, target, seed) for seed in args.seeds[: None if model == "forest" else 1]
        )
        for target in args.targets
        for model in args.models
    }
    print(json.dumps({name: round(mean, 2) for name, mean in means.items()}))
