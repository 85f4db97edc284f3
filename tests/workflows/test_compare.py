from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lightning_bio.runs.directory import Run
from lightning_bio.workflows.compare import compare

MLR = ["--config", "mlr.yaml", "--data.path", "plots.csv", "--wandb.mode", "disabled"]
POOR = [*MLR, "--data.path", "intensity.csv"]


@pytest.fixture(autouse=True)
def _plots(inventory, _in_scratch):
    inventory.to_csv("plots.csv", index=False)
    inventory[["FileTitle", "Wabg", "Int mean"]].to_csv("intensity.csv", index=False)


def test_the_gain_and_the_corrected_test(bio):
    bio("crossval", *MLR, "--data.features", '["Elev P95", "Total*"]', "--run_dir", "<b>")
    bio("crossval", *MLR, "--run_dir", "all")
    row = compare(["<b>", "all"], "page.html").sections[0].table.iloc[1]
    errors = []
    for run in ("<b>", "all"):
        table = pd.read_csv(f"{run}/predictions.csv").eval("e = (prediction - target) ** 2")
        errors.append(np.sqrt(table.groupby(["repeat", "fold"])["e"].mean()))
    gaps = errors[0] - errors[1]
    t = gaps.mean() / np.sqrt((1 / 25 + 12 / 48) * gaps.var())
    assert float(row["p"].lstrip("<")) == pytest.approx(2 * stats.t.sf(abs(t), 24), abs=1e-3)
    before, after = (Run(Path(run)).scores["rmse"] for run in ("<b>", "all"))
    assert row["RMSE gain"] == f"{(before - after) / before:+.1%}"
    assert "<b>" not in Path("page.html").read_text()


def test_single_splits_pair_by_plot(bio, capsys):
    for run, options in (("good", MLR), ("poor", POOR), ("same", MLR)):
        bio("fit", *options, "--run_dir", run)
    verdicts = compare(["good", "poor", "same"]).sections[0].table["Verdict"]
    assert verdicts.tolist() == ["reference", "worse", "no clear difference"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["crossval", "--data.split_seed", 1], "folds"),
        (["crossval", "--repeats", 2], "folds"),
        (["crossval", "--data.target", "Wst"], "measurements"),
        (["fit"], "plots"),
    ],
)
def test_unlike_runs_are_not_paired(command, cause, bio, refused):
    bio("crossval", *MLR, "--run_dir", "a")
    bio(command[0], *MLR, *command[1:], "--run_dir", "b")
    assert f"different {cause}" in refused("compare", "a", "b")


def test_the_papers_experiment_prints_its_table(bio, inventory, capsys):
    inventory[:45].drop(columns="Wst").to_csv("other.csv", index=False)
    options = ["--tables", "plots.csv", "other.csv", "--targets", "Wabg", "Wst", "--repeats", 1]
    bio(
        "experiment",
        "--config",
        "galicia.yaml",
        *options,
        "--wandb.mode",
        "disabled",
        "--run_dir",
        "e",
    )
    printed = capsys.readouterr().out
    runs = sorted(path for path in Path("e").iterdir() if path.is_dir())
    rmse = np.array([Run(run).scores["rmse"] for run in runs]).reshape(3, 2)
    assert f"{(rmse[:, 1] < rmse[:, 0]).sum()} of 3" in printed.split("RMSE")[-1]
    assert all(f"{value:#.4g}" in printed for value in rmse.flat)
    assert "A: MLR; B: AE+MLR" in Path("e/comparison.html").read_text()
