"""A model on three sets of real forest plots, beside a random forest and a line on two heights.

Each target is scored from all the training plots of fixed folds, and from ten fixed draws of 20.
`--curve` instead draws error against the number of plots, for this model and random_forest.yaml.
"""

import argparse
import json
import logging
from statistics import geometric_mean

import numpy as np
import pandas as pd
from commands import REFERENCE

import lightning_bio as lb

GROUPS = {"forest_plots": "cluster"}
SIZES = {
    "forest_plots": (10, 20, 40, 70),
    "tropical_plots": (10, 20, 40),
    "boreal_plots": (10, 20, 40, 160, 640),
}


def read(dataset, targets):
    """The plots, and the fold of each."""
    plots = lb.read_plots(
        REFERENCE / dataset / "plots.csv", target=targets, group=GROUPS.get(dataset)
    )
    folds = pd.read_csv(REFERENCE / dataset / "folds.csv", index_col="id")["fold"]
    return plots, folds[plots.ids].to_numpy()


def held_out(config, plots, train, scored):
    """Predictions beside the measurements, a row for each scored plot and target."""
    model, scored = lb.fit(config, plots.subset(train)), plots.subset(scored)
    frame = model.predict(scored).assign(target=scored.targets.ravel())
    return frame.assign(variable=np.tile(model.targets, len(scored)))


def score(frames):
    frame = pd.concat(frames)
    frame["squared"] = (frame["prediction"] - frame["target"]) ** 2
    frame["covered"] = frame["target"].between(frame["lower"], frame["upper"])
    means = frame.groupby("variable")[["squared", "covered"]].mean()
    return pd.DataFrame({"rmse": means["squared"] ** 0.5, "coverage": means["covered"]})


def scored_rows(config, baselines):
    rows = []
    for dataset, targets in baselines.groupby("dataset", sort=False)["target"].unique().items():
        plots, folds = read(dataset, list(targets))
        everything = lb.crossval(config, plots, folds=REFERENCE / dataset / "folds.csv").predictions
        draws = pd.read_csv(REFERENCE / dataset / "twenty.csv").groupby(["draw", "scored_fold"])
        twenty = [
            held_out(
                config,
                plots,
                np.flatnonzero(np.isin(plots.ids, ids)),
                np.flatnonzero(folds == fold),
            )
            for (_, fold), ids in draws["id"]
        ]
        if "variable" not in everything:
            everything["variable"] = targets[0]
        for size, frames in (("all", [everything]), ("20", twenty)):
            rows.append(
                score(frames)
                .reset_index(names="target")
                .assign(dataset=dataset, training_plots=size)
            )
    return baselines.merge(pd.concat(rows))


def summarise(table):
    summary = {}
    for size, rows in table.groupby("training_plots"):
        summary[f"over_random_forest_{size}"] = geometric_mean(rows["rmse"] / rows["random_forest"])
        summary[f"coverage_{size}"] = rows["coverage"].mean()
    summary["worst_over_height_regression"] = (table["rmse"] / table["height_regression"]).max()
    return {name: round(float(value), 3) for name, value in summary.items()}


def curve(configs, baselines, draws):
    """Draw n scores fold n, from plots of the other folds."""
    rows, rng = [], np.random.default_rng(0)
    for dataset, targets in baselines.groupby("dataset", sort=False)["target"].unique().items():
        plots, folds = read(dataset, list(targets))
        scored = [folds == draw % (folds.max() + 1) for draw in range(draws)]
        splits = [(rng.permutation(np.flatnonzero(~held)), np.flatnonzero(held)) for held in scored]
        for config in configs:
            for size in SIZES[dataset]:
                frames = [
                    held_out(config, plots, np.sort(train[:size]), held) for train, held in splits
                ]
                rows.append(
                    score(frames).reset_index().assign(dataset=dataset, config=config, plots=size)
                )
    return pd.concat(rows).pivot(
        index=["dataset", "variable", "plots"], columns="config", values="rmse"
    )


def draw(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.8), layout="constrained")
    panels = table.groupby(["dataset", "variable"])
    for axes, (names, rows) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        sizes = rows.index.get_level_values("plots")
        axes.semilogx(sizes, rows, "o-", label=list(rows.columns))
        axes.set(title=": ".join(names), xlabel="Training plots", xticks=sizes, xticklabels=sizes)
        axes.minorticks_off()
    figure.axes[0].set(ylabel="RMSE")
    figure.axes[0].legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="forest.yaml")
    parser.add_argument("--json", action="store_true", help="end with the summary as JSON")
    parser.add_argument("--curve", metavar="PNG", help="the picture to write")
    parser.add_argument("--draws", type=int, default=5, help="of each size, for --curve")
    args = parser.parse_args()
    logging.getLogger("lightning_bio").setLevel(logging.ERROR)
    baselines = pd.read_csv(REFERENCE / "cloud_baselines.csv")
    if args.curve:
        table = curve([args.config, "random_forest.yaml"], baselines, args.draws)
        print(table.round(2).to_string())
        draw(table, args.curve)
        return
    table = scored_rows(args.config, baselines)
    print(table.round(3).to_string(index=False))
    summary = summarise(table)
    print(json.dumps(summary) if args.json else pd.Series(summary).to_string())


if __name__ == "__main__":
    main()
