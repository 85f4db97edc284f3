import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from lightning_bio.runs.directory import Run
from lightning_bio.tasks import Checkpoint

QUICK = ["--trainer.max_steps", 1, "--wandb.mode", "disabled", "--model.average_views", "false"]


def shell(*args, python=()):
    command = [sys.executable, *python, "-m", "lightning_bio", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    "args",
    [
        ["--help"],
        ["simulate", "wheat", "out", "--plots", 1],
        ["check", "--help"],
        ["plots", "--help"],
    ],
)
def test_help_and_data_commands_do_not_import_torch(args):
    result = shell(*args, python=["-X", "importtime"])
    assert result.returncode == 0
    assert " torch" not in result.stderr


def test_a_real_process_prints_only_what_matters(tiny):
    result = shell("fit", *tiny)
    assert result.returncode == 0
    assert "compiled back end" in result.stderr
    assert "simulated" in result.stdout
    assert len(result.stderr.splitlines()) <= 9, result.stderr
    assert len(list(Path("runs").iterdir())) == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["fit", "--config", "mmcbe.yaml"], "data.csiro.au/collection/csiro:64018"),
        (["fit", "--config", "wheat.yaml"], "doi.org/10.25919/xv6v-6h56"),
        (["fit", "--config", "nothing.yaml"], "demo.yaml"),
        (["fit"], "--config"),
        (["fit", "--config", "demo.yaml", "--model.colour", "red"], "colour"),
        (["test", "--config", "demo.yaml"], "--ckpt_path"),
        (["test", "--ckpt_path", "absent.ckpt"], "no such file"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(args, message, refused):
    assert message in refused(*args)
    assert not list(Path().iterdir())


def test_an_option_that_contradicts_the_weights_is_refused(refused, trained):
    message = refused("test", "--ckpt_path", trained, "--model.voxel_size", "[0.1, 0.1, 0.1]")
    assert "trained with [0.16, 0.16, 0.16]" in message


def test_a_config_in_the_working_directory_wins_and_prints(bio, capsys):
    Path("mmcbe.yaml").write_text("trainer:\n  max_steps: 7\n")
    with pytest.raises(SystemExit):
        bio("fit", "--config", "wheat.yaml", "--config", "mmcbe.yaml", "--print_config")
    printed = yaml.safe_load(capsys.readouterr().out)
    assert (printed["trainer"]["max_steps"], printed["data"]["init_args"]["units"]) == (7, "mm")


def test_help_describes_inherited_options(bio, capsys):
    with pytest.raises(SystemExit):
        bio("fit", "--data.help", "lightning_bio.data.WheatDataModule")
    assert "The column to predict" in " ".join(capsys.readouterr().out.split())


def test_a_lightning_callback_from_the_options_runs(bio, tiny):
    monitor = "lightning.pytorch.callbacks.LearningRateMonitor"
    bio("fit", *tiny, f"--trainer.callbacks+={monitor}", "--run_dir", "run")
    assert pd.read_csv("run/history.csv")["lr-AdamW"].max() > 0


@pytest.mark.parametrize(("config", "kind"), [("mmcbe", "cotton"), ("wheat", "wheat")])
def test_published_configs_train_at_the_published_sizes(config, kind, bio):
    bio("simulate", kind, "data", "--plots", 4, "--dates", 1)
    bio("fit", "--config", f"{config}.yaml", "--data.path", "data", *QUICK, "--run_dir", "run")
    network = Checkpoint.read("run").model().networks[0]
    assert [layer.expand.weight.shape for layer in network.encoder.transformer.layers] == [
        (2048, 512)
    ] * 3
    assert [layer.out_features for layer in network.head[::2]] == [512, 256, 1]
    assert Run(Path("run")).scores["n"] == 1


def test_forest_config_on_real_plots_and_their_raw_elevations(bio, refused, reference):
    plots = reference / "forest_plots"
    options = ["--data.path", plots, "--data.target", "basal_area", "--data.group", "cluster"]
    bio("fit", "--config", "forest_bionet.yaml", *options, *QUICK, "--run_dir", "run")
    predict = ["predict", "--ckpt_path", "run", "--out"]
    assert "--data.normalise" in refused(*predict, "raw.csv", "--data.path", plots / "raw")
    bio(*predict, "raw.csv", "--data.path", plots / "raw", "--data.normalise", "true")
    bio(*predict, "published.csv", "--data.path", plots / "normalised")
    ours, published = (pd.read_csv(name)["prediction"] for name in ("raw.csv", "published.csv"))
    assert (ours - published).abs().median() < 0.5
