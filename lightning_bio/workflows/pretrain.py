"""Train the networks of `forest.yaml` on simulated inventories, and write their weights."""

from pathlib import Path

import safetensors.numpy

from lightning_bio.data.inventories import InventoryDataModule
from lightning_bio.io.files import write_durably
from lightning_bio.nn.canopy.features import SHIPPED
from lightning_bio.runs.directory import Run
from lightning_bio.runs.history import read_history
from lightning_bio.tasks.pretrain import PretrainTask
from lightning_bio.training.ranks import on_main
from lightning_bio.training.session import open_session
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import train


def pretrain(
    model: PretrainTask,
    data: InventoryDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
) -> Path:
    """Gives the file of weights. The same call with the same `run_dir` continues."""
    settings = settings or Settings()
    data.load(model.input_spec)
    run = Run.at(run_dir, "pretrain", settings.runs_folder)
    with open_session("pretrain", model, data, settings, run) as session:
        run = session.run
        if not session.finished:
            train(session.trainer, model, data, run, settings, [session.tracker])
            on_main(session.trainer, lambda: _finish(run, model))
    return run.path / SHIPPED.name


def _finish(run: Run, model: PretrainTask) -> None:
    weights = {name: x.cpu().numpy() for name, x in model.networks.state_dict().items()}
    write_durably(run.path / SHIPPED.name, safetensors.numpy.save(weights))
    validated = [row for row in read_history(run.history) if "val/rmse" in row]
    best = min(validated, key=lambda row: row["val/rmse"], default={})
    scores = {name: value for name, value in best.items() if name.startswith("val/")}
    run.finish({**scores, "model": model.summary(model.device), "simulated": True})
