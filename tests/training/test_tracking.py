import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pandas as pd
import pytest
import yaml

from lightning_bio.runs.directory import Run
from lightning_bio.training.settings import WandbOptions
from lightning_bio.training.tracking import Tracker


def read_back(folder):
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--summary", "--json", folder]
    return json.loads(subprocess.check_output(command))


def table_columns(folder, name):
    (table,) = folder.glob(f"files/media/table/{name}_*.json")
    return json.loads(table.read_text())["columns"]


def test_the_offline_run_holds_the_config_scores_and_table(trained):
    (folder,) = (trained / "wandb").glob("offline-run-*")
    logged, scores = read_back(folder), Run(trained).scores
    assert logged["summary"]["test/rmse"] == pytest.approx(scores["rmse"])
    assert "max_steps" in json.dumps(logged["config"])
    assert "seed_everything" in logged["config"]
    assert scores["fingerprint"]["split"] in json.dumps(logged["config"])
    assert table_columns(folder, "predictions") == ["id", "prediction", "target", "lower", "upper"]
    assert table_columns(folder, "scatter") == ["target", "prediction"]
    assert b"best.ckpt" not in next(folder.glob("*.wandb")).read_bytes()


def test_coordinates_and_the_checkpoint_go_only_on_request(bio, inventory, tmp_path):
    inventory.assign(x=654321.5, y=100 * inventory.index).to_csv("table.csv", index=False)
    command = ["fit", "--config", "mlr.yaml", "--data.path", "table.csv", "--run_dir"]
    bio(*command, "private")
    bio(*command, "shared", "--wandb.columns", "[x]", "--wandb.checkpoint", "true")
    private, shared = (
        b"".join(f.read_bytes() for f in tmp_path.glob(f"{run}/wandb/**/*") if f.is_file())
        for run in ("private", "shared")
    )
    for secret in (b"654321.5", b"best.ckpt"):
        assert secret in shared
        assert secret not in private


def test_models_share_names_and_fingerprints_and_folds_a_group(bio, tiny, trial, monkeypatch):
    started = []
    monkeypatch.setattr("wandb.init", lambda **given: started.append(given) or MagicMock())
    bio("crossval", *tiny, "--n_folds", 2, "--wandb.mode", "offline", "--run_dir", "net")
    table = ["--config", "table.yaml", "--data.path", trial, "--data.min_height", 0.1]
    bio("crossval", *table, "--n_folds", 2, "--repeats", 1, "--run_dir", "table")
    assert [run["job_type"] for run in started] == ["fold", "fold", "crossval", "crossval"]
    assert [run["group"] == started[0]["group"] for run in started] == [True, True, True, False]
    assert started[0]["tags"] == ["BioNet", f"{trial.parent.name}/trial"]
    assert Run(Path("net")).scores["fingerprint"] == Run(Path("table")).scores["fingerprint"]


def test_the_sweeps_command_logs_the_sweeps_metric(bio, trial, monkeypatch):
    sweep = yaml.safe_load((Path(__file__).parents[2] / "cluster/sweep.yaml").read_text())
    trial_options = [f"--{name}=0.01" for name in sweep["parameters"]]
    smaller = ["--config", "demo.yaml", "--data.path", trial, "--trainer.max_steps", 2]
    monkeypatch.setenv("WANDB_RUN_ID", "fromagent")
    bio(
        *sweep["command"][1:-1],
        *smaller,
        "--model.rows",
        "true",
        *trial_options,
        "--run_dir",
        "run",
    )
    (folder,) = Path("run/wandb").glob("offline-run-*-fromagent")
    assert read_back(folder)["summary"][sweep["metric"]["name"]] > 0


def test_a_failing_wandb_loses_nothing(bio, tiny, monkeypatch, tmp_path, capsys):
    def fail(**_):
        raise RuntimeError("no service")

    monkeypatch.setattr("wandb.init", fail)
    bio("fit", *tiny, "--wandb.mode", "auto", "--run_dir", "run")
    assert Run(tmp_path / "run").finished
    assert "no service" in capsys.readouterr().err


def test_several_targets_have_a_summary_and_a_scatter_plot_each(trained):
    first = Run(trained).scores
    scores = first | {"variables": {"volume": first, "stems": first | {"rmse": 123.0}}}
    rows = pd.read_csv(trained / "predictions.csv")
    predictions = pd.concat([rows.assign(variable=name) for name in scores["variables"]])
    run = Run(Path("run"))
    with run.claim("fit", {}, {"data": ""}), Tracker(run, WandbOptions()) as tracker:
        tracker.log_results("test", scores, predictions)
    (folder,) = (run.path / "wandb").glob("offline-run-*")
    summary = read_back(folder)["summary"]
    assert summary["test/stems/rmse"] == 123
    assert summary["test/volume/rmse"] == summary["test/rmse"] == pytest.approx(first["rmse"])
    assert summary["baseline/stems/rmse"] == pytest.approx(first["baseline"]["rmse"])
    assert "variable" in table_columns(folder, "predictions")
    assert table_columns(folder, "scatter/stems") == ["target", "prediction"]
