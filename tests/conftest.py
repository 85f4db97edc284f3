import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

from lightning_bio.cli.main import main
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las
from lightning_bio.simulation.trials import simulate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

TINY = Path(__file__).parent / "tiny.yaml"
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIO_CACHE_DIR", str(home / "cache"))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("WANDB_X_DISABLE_STATS", "true")
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / "wandb"))
        yield


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


REFERENCE = (
    os.environ.get("BIO_REFERENCE_DATA") and Path(os.environ["BIO_REFERENCE_DATA"]).resolve()
)


@pytest.fixture(scope="session")
def reference():
    if not REFERENCE:
        pytest.skip("BIO_REFERENCE_DATA is not set")
    return REFERENCE


@pytest.fixture(scope="session")
def bio():
    """Runs a command in this process."""
    return lambda *args: main([str(arg) for arg in args])


@pytest.fixture
def refused(bio, capsys):
    """Runs a command that must fail, and gives its message."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            bio(*args)
        assert stop.value.code == 1
        return capsys.readouterr().err.partition("error: ")[2]

    return run


@pytest.fixture(scope="session")
def trial(tmp_path_factory):
    """15 simulated cotton plots on 3 dates. Tests copy it before they change it."""
    return simulate("demo", tmp_path_factory.mktemp("trial") / "trial", plots=15, dates=3)


@pytest.fixture(scope="session")
def tiny(trial):
    """Options for a BioNet that trains in a second."""
    return ["--config", "demo.yaml", "--config", TINY, "--data.path", trial]


@pytest.fixture(scope="session")
def trained(bio, tiny, tmp_path_factory):
    """The directory of a finished run."""
    run = tmp_path_factory.mktemp("runs") / "trained"
    options = ["--trainer.max_steps", 150, "--trainer.val_check_interval", 40]
    bio("fit", *tiny, *options, "--wandb.mode", "auto", "--run_dir", run)
    return run


@pytest.fixture
def inventory():
    """A simulated table of 60 plots: six FUSION metrics and two field measurements."""
    rng = np.random.default_rng(0)
    height, cover = rng.uniform([8, 40], [35, 95], (60, 2)).T
    biomass = 0.12 * height * cover + rng.normal(0, 10, 60)
    columns = {
        "FileTitle": [f"{number:03}" for number in range(60)],
        "Wabg": biomass,
        "Wst": 0.8 * biomass,
        "Elev P95": height,
        "Elev mean": 0.7 * height + rng.normal(0, 1, 60),
        "Elev stddev": 0.2 * height + rng.normal(0, 1, 60),
        "Int mean": rng.uniform(20, 90, 60),
        "Percentage first returns above 2.00": cover,
        "Total return count above 2.00": (30 * cover + rng.normal(0, 200, 60)).round(),
    }
    return pd.DataFrame(columns).round(4)


@pytest.fixture(scope="session")
def launch():
    """Starts `python ARGS` in a process group of its own, with one thread, on loopback."""

    def start(*args, **variables):
        env = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": LOOPBACK} | variables
        return subprocess.Popen(
            [sys.executable, *map(str, args)],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    return start


@pytest.fixture
def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


@pytest.fixture(scope="session")
def succeed():
    """Waits for processes, and gives the first one's output."""

    def wait(*processes):
        outputs = [process.communicate(timeout=240)[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(processes), outputs
        return outputs[0]

    return wait


@pytest.fixture(scope="session")
def forest(tmp_path_factory):
    """A simulated survey of 240 x 240 m in four tiles, with 36 field plots and 9 stands."""
    return simulate("forest", tmp_path_factory.mktemp("forest") / "forest", plots=36)


@pytest.fixture(scope="session")
def survey_points(forest):
    return Cloud.join([read_cloud(tile) for tile in sorted((forest / "tiles").iterdir())])


@pytest.fixture(scope="session")
def forest_plots(bio, forest):
    out = forest.parent / "plots"
    bio("plots", forest / "tiles", "--plots", forest / "plots.csv", "--out", out)
    return out


@pytest.fixture(scope="session")
def write_tiles():
    """Writes a cloud as `across` x `across` tiles, each with a buffer of so many metres."""

    def write(folder, cloud, across=1, buffer=0, crs="EPSG:25829"):
        Path(folder).mkdir()
        (low, high), xy = cloud.box, cloud.xyz[:, :2]
        size = (high - low + 0.01) / across
        for tile in np.ndindex(across, across):
            start = low + size * tile
            kept = ((xy >= start - buffer) & (xy < start + size + buffer)).all(axis=1)
            write_las(Path(folder, "{}{}.laz".format(*tile)), replace(cloud.select(kept), crs=crs))
        return Path(folder)

    return write


@pytest.fixture(scope="session")
def teacher(tmp_path_factory):
    """DINOv2's architecture, tiny and untrained: these tests need features, not good ones."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("teacher")
    config = Dinov2Config(
        patch_size=14, hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=56
    )
    Dinov2Model(config).save_pretrained(folder)
    return folder
