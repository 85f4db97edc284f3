"""What every run does around its own work: claim a directory, track, and write results."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch import Trainer

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.source import SourceDataModule
from lightning_bio.io.table import write_table
from lightning_bio.stats.splits import Indices
from lightning_bio.tasks.base import Task
from lightning_bio.tasks.checkpoint import checkpoint_digest
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.ranks import join, on_main
from lightning_bio.training.report import write_report
from lightning_bio.training.results import estimates, summarise, with_inputs
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.training.tracking import Tracker
from lightning_bio.training.trainer import build_trainer, predict_plots, quiet_lightning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    """An open run. Every process has the same `run` and `finished`; only the main one writes."""

    run: Run
    trainer: Trainer
    tracker: Tracker
    finished: bool  # already, when it was opened

    def estimate(self, model: RegressionTask, data: PlotDataModule, plots: Indices) -> pd.DataFrame:
        return estimates(model, data, plots, predict_plots(self.trainer, model, data, plots))

    def finish(
        self,
        model: RegressionTask,
        data: PlotDataModule,
        frame: pd.DataFrame,
        scored_on: str,
        stage: str = "test",
        histories: Sequence[Path] | None = (),
    ) -> None:
        """Write the results. `histories` are for the report; with None there is none."""

        def write() -> None:
            simulated = data.simulated or (model.is_trained and model.trained_on.simulated)
            scores = summarise(frame, data) | {
                "target": data.target,
                "data": data.label,
                "group": data.plots.group_column,
                "model": model.summary(self.trainer.strategy.root_device),
                "scored_on": scored_on,
                "baseline_name": data.baseline_name,
                "simulated": simulated,
                "notes": data.notes,
            }
            table = with_inputs(frame, data, simulated)
            write_table(self.run.predictions, table)
            if histories is not None:
                write_report(self.run, frame, scores, histories, model.explanation())
            self.run.finish(scores)
            self.tracker.log_results(stage, scores, table)

        on_main(self.trainer, write)


@contextmanager
def open_session(
    command: str,
    model: Task,
    data: SourceDataModule,
    settings: Settings,
    run: Run,
    arguments: dict[str, Any] | None = None,
    digest: str | None = None,
    tracked: bool = True,
) -> Iterator[Session]:
    """`arguments` are the command's own, for config.yaml. `digest` overrules the data's."""
    with quiet_lightning(), ExitStack() as stack:
        label = run.path.name if command == "fold" else "Training"
        trainer = build_trainer(model, settings, run.path, label)
        join(trainer)
        config = settings.config(model, data) | (arguments or {})
        if trainer.world_size > 1:  # they set the batch, so a run continues only with as many
            config["trainer"] |= {"devices": trainer.num_devices, "num_nodes": trainer.num_nodes}
        summary = model.summary(trainer.strategy.root_device)
        tracker = Tracker(run, settings.wandb, [summary.partition(" (")[0], data.label])

        def claim() -> tuple[Run, bool]:
            sources = filter(None, map(config.get, ("init_from", "ckpt_path")))
            inputs = [digest or data.digest(), *map(checkpoint_digest, sources)]
            # The shards of a cross-validation all pass through its directory, each for a moment.
            wait = command == "crossval"
            stack.enter_context(run.claim(command, config, "+".join(inputs), wait))
            if tracked and not run.finished:
                stack.enter_context(tracker)
            return run, run.finished

        agreed, finished = on_main(trainer, claim)
        if command != "fold" and (command != "crossval" or not tracked):
            devices = f"{trainer.world_size} x " * (trainer.world_size > 1)
            device = f"{devices}{trainer.strategy.root_device.type}, {trainer.precision}"
            done = f"{agreed.path} has finished already, and is left as it is."
            log.info(done if finished else f"Run directory: {agreed.path}\n{summary}; {device}")
        yield Session(agreed, trainer, tracker, finished)
