"""Train the networks of `forest.yaml` on simulated inventories, and write their weights."""

from pathlib import Path

import safetensors.numpy

from lightning_bio.data.inventories import InventoryDataModule
from lightning_bio.io.files import write_durably
from lightning_bio.nn.canopy.features import SHIPPED
from lightning_bio.runs.directory import Run
from lightning_bio.tasks.pretrain import PretrainTask
from lightning_bio.training.ranks import on_main
from lightning_bio.training.session import Session, open_session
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
        path = session.run.path / SHIPPED.name
        if not session.finished:
            train(session.trainer, model, data, session.run, settings, [session.tracker])
            _finish(session, model, data, path)
    return path


def _finish(session: Session, model: PretrainTask, data: InventoryDataModule, path: Path) -> None:
    trainer = session.trainer
    trainer.loggers = []  # this is no step of the history
    (scores,) = trainer.validate(model, datamodule=data, verbose=False)

    def write() -> None:
        weights = {name: x.cpu().numpy() for name, x in model.networks.state_dict().items()}
        write_durably(path, safetensors.numpy.save(weights))
        summary = model.summary(trainer.strategy.root_device)
        session.run.finish({**scores, "model": summary, "simulated": True})

    on_main(trainer, write)
