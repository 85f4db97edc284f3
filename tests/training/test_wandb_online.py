"""The real W&B client against the stand-in server of conftest.py."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import wandb
import yaml
from wandb.sdk.lib import wbauth

from lightning_bio.runs.directory import Run
from lightning_bio.signals import REQUEUE, Stopped
from lightning_bio.training.history import History, read_history
from lightning_bio.training.settings import WandbOptions
from lightning_bio.training.tracking import Tracker
from lightning_bio.training.wandb_run import WandbRun, _stop_service

SWEEP = yaml.safe_load((Path(__file__).parents[2] / "cluster/sweep.yaml").read_text())
KEY = "0" * 40


def wandb_command(*args):
    done = subprocess.run([sys.executable, "-m", "wandb", *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def follow_advice(output):
    """Run the `wandb sync` that the output gives, as a shell would."""
    (command,) = set(re.findall(r"wandb (sync .*)", output))
    *words, folders = shlex.split(command)
    wandb_command(*words, *Path().glob(folders))


def forget_session():
    wandb.teardown()
    wbauth.unauthenticate_session(update_settings=False)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user who has not logged in, with everything off that would connect elsewhere."""
    forget_session()
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name in ("STATS", "META", "MACHINE_INFO"):
        monkeypatch.setenv(f"WANDB_X_DISABLE_{name}", "true")
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", os.devnull)  # as unwritable as a container's home
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setattr(WandbRun, "server_failed", False)
    yield tmp_path / "home"
    forget_session()


@pytest.fixture
def logged_in(server, home):
    """What `wandb login --host` leaves behind, without its second of start-up."""
    home.mkdir()
    (home / "settings").write_text(f"[default]\nbase_url = {server.url}\n")
    host = server.url.removeprefix("http://")
    Path(os.environ["NETRC"]).write_text(f"machine {host}\n  login user\n  password {KEY}\n")
    yield
    server.status = lambda _: 200
    forget_session()


@pytest.fixture
def run():
    run = Run(Path("run"))
    with run.claim("fit", {"seed_everything": 0}, {"data": "digest"}):
        return run


def track(run, steps, then=lambda: None):
    with Tracker(run, WandbOptions()) as tracker:
        for step in steps:
            for logger in (tracker, History(run.history)):
                logger.log_metrics({"train/loss": 1 / step}, step - 1)
        then()


def newest_service():
    services = [p for p in psutil.Process().children() if p.name() == "wandb-core"]
    return max(services, key=psutil.Process.create_time)


def steps_of(received):
    return [row["step"] for row in received.history]


def test_a_fit_arrives_whole_after_wandb_login(server, home, bio, tiny, capsys):
    wandb_command("login", "--host", server.url, KEY)
    options = ["--wandb.mode", "auto", "--wandb.checkpoint", "true", "--run_dir", "run"]
    bio("fit", *tiny, "--trainer.log_every_n_steps", 1, *options)
    run = Run(Path("run"))
    received, scores = server.runs[run.identity["id"]], run.scores
    assert f"W&B: {server.url}/team/lightning_bio/runs/" in capsys.readouterr().err
    assert received.endings == [0]
    assert received.config["trainer"] == run.config["trainer"]
    assert received.config["target"] == scores["target"]
    for key in ("train/loss", "val/rmse"):
        sent, kept = (
            {row["step"]: row[key] for row in rows if key in row}
            for rows in (received.history, read_history(run.history))
        )
        assert sent == pytest.approx(kept)
        assert sent
    assert received.summary["test/rmse"] == pytest.approx(scores["rmse"])
    assert len(scores["strata"]) == 3
    for date, of_date in scores["strata"].items():
        assert received.summary[f"test/date/{date}/mae"] == pytest.approx(of_date["mae"])
    predicted = [row[1] for row in server.table("predictions")["data"]]
    assert predicted == pytest.approx(pd.read_csv(run.predictions)["prediction"], rel=1e-5)
    model = f"model-{run.identity['id']}"
    assert server.artifacts[model] == "COMMITTED"
    assert server.files[f"{model}/best.ckpt"] == run.best.read_bytes()


def test_without_a_login_nothing_connects(server, home, run, monkeypatch):
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    track(run, [1])
    assert not server.asked
    assert len(list(run.path.glob("wandb/offline-run-*"))) == 1


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize(("mode", "runs"), [("offline", 1), ("disabled", 0)])
def test_the_mode_in_wandbs_settings_is_respected(server, home, run, mode, runs):
    with (home / "settings").open("a") as settings:
        settings.write(f"mode = {mode}\n")
    track(run, [1])
    assert not server.asked
    assert len(list(run.path.glob("wandb/offline-run-*"))) == runs


@pytest.mark.usefixtures("logged_in")
def test_with_the_server_down_folds_fall_back_once_and_sync_later(
    server, bio, tiny, capsys, monkeypatch
):
    monkeypatch.setenv("WANDB_HTTP_TIMEOUT", "1")
    server.status = lambda _: 503
    bio("crossval", *tiny, "--n_folds", 2, "--wandb.mode", "auto", "--run_dir", "a run")
    output, run = capsys.readouterr().err, Run(Path("a run"))
    assert output.count("continues offline") == 1
    assert not server.runs
    server.status = lambda _: 200
    monkeypatch.delenv("WANDB_HTTP_TIMEOUT")
    follow_advice(output)
    assert sorted(r.fields["jobType"] for r in server.runs.values()) == ["crossval", "fold", "fold"]
    summary = server.runs[run.identity["id"]].summary
    assert summary["test/rmse"] == pytest.approx(run.scores["rmse"])


@pytest.mark.usefixtures("logged_in")
def test_a_service_that_hangs_is_stopped_all_the_same(run, monkeypatch):
    track(run, [1])
    service = newest_service()
    service.suspend()
    monkeypatch.setattr("lightning_bio.training.wandb_run._SECONDS_TO_STOP", 0.1)
    _stop_service()
    assert not service.is_running()


@pytest.mark.usefixtures("logged_in")
def test_a_refused_project_leaves_an_offline_run(server, run, caplog):
    server.status = lambda operation: 403 if operation == "UpsertBucket" else 200
    with caplog.at_level("INFO", "lightning_bio"):
        track(run, [1, 2])
    server.status = lambda _: 200
    follow_advice(caplog.text)
    assert steps_of(server.runs[run.identity["id"]]) == [1, 2]


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("status", [503, 504])
def test_an_outage_in_mid_run_ends_in_time_and_loses_nothing(
    server, run, status, monkeypatch, caplog
):
    def fail():
        server.status = lambda operation: status if operation == "file_stream" else 503

    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1")
    track(run, [1, 2, 3], then=fail)
    received = server.runs[run.identity["id"]]
    wandb.teardown()  # as at exit, which must not wait either
    server.status = lambda _: 200
    follow_advice(caplog.text)
    assert steps_of(received) == [1, 2, 3]
    assert received.endings[-1] == 0


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("number", [REQUEUE, signal.SIGTERM])
def test_a_requeued_job_is_one_run_marked_as_preempted(server, run, offline, number, caplog):
    def preempt():
        if number == signal.SIGTERM:  # a scheduler sends this one to every process of the job
            service = newest_service()
            service.terminate()
            while service.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.05)
        raise Stopped(number)

    WandbRun.server_failed = offline
    with caplog.at_level("INFO", "lightning_bio"):
        with pytest.raises(Stopped):
            track(run, [1, 2, 3], then=preempt)
        track(run, [4, 5])
    if offline:
        follow_advice(caplog.text)
    (received,) = server.runs.values()
    assert steps_of(received) == [1, 2, 3, 4, 5]
    assert [row["_step"] for row in received.history] == [0, 1, 2, 3, 4]
    assert received.endings[-3:] == ["preempting", 1, 0]


@pytest.mark.usefixtures("logged_in")
def test_a_sweeps_trial_of_crossval_is_one_run_with_the_objective(server, bio, tiny, monkeypatch):
    Path("trial.yaml").write_text(json.dumps({"model.learning_rate": {"value": 0.004}}))
    agent = {"SWEEP_ID": "search", "RUN_ID": "trial7", "SWEEP_PARAM_PATH": "trial.yaml"}
    for name, value in (agent | {"PROJECT": "trials", "ENTITY": "team"}).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    options = ["--model.learning_rate=0.004", "--wandb.mode", "auto", "--run_dir", "run"]
    bio("crossval", *tiny, "--n_folds", 2, *options)
    assert list(server.runs) == ["trial7"]
    received = server.runs["trial7"]
    assert (received.fields["sweep"], received.fields["project"]) == ("search", "trials")
    assert received.config["model.learning_rate"] == 0.004
    best = [pd.read_csv(file)["val/rmse"].min() for file in Path().glob("run/folds/*/history.csv")]
    assert received.summary[SWEEP["metric"]["name"]] == pytest.approx(sum(best) / 2)
