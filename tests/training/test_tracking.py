import json
import subprocess
import sys

import pytest

from lightning_bio.training import tracking
from lightning_bio.training.run import Run


def test_the_offline_run_holds_the_config_scores_and_table(trained):
    (folder,) = (trained / "wandb").glob("offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--summary", "--json", folder]
    logged = json.loads(subprocess.check_output(command))
    assert logged["summary"]["test/rmse"] == pytest.approx(Run(trained).scores["rmse"])
    assert "max_steps" in json.dumps(logged["config"])
    assert "seed_everything" in logged["config"]
    (table,) = folder.glob("files/media/table/*.json")
    assert json.loads(table.read_text())["columns"] == [
        "id",
        "prediction",
        "target",
        "lower",
        "upper",
    ]


def test_a_failing_wandb_loses_nothing(bio, tiny, monkeypatch, tmp_path, capsys):
    def fail(**_):
        raise RuntimeError("no service")

    monkeypatch.setattr("wandb.init", fail)
    bio("fit", *tiny, "--wandb.mode", "auto", "--run_dir", "run")
    assert Run(tmp_path / "run").finished
    assert "no service" in capsys.readouterr().err


@pytest.mark.parametrize(("key", "modes"), [("", ["offline"]), ("secret", [None, "offline"])])
def test_online_is_tried_only_when_logged_in(key, modes, trained, monkeypatch, tmp_path):
    tried = []

    def unreachable(mode, **_):
        tried.append(mode)
        raise ConnectionError

    monkeypatch.setattr("wandb.init", unreachable)
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_API_KEY", key)
    monkeypatch.setenv("HOME", str(tmp_path))
    with tracking.Tracker(Run(trained), tracking.WandbOptions()):
        assert tried == modes
