"""What every scored run does around its own work: claim a directory, track, and write results."""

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
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.report import write_report
from lightning_bio.training.results import estimates, summarise, with_inputs
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.training.tracking import Tracker
from lightning_bio.training.trainer import build_trainer, predict_plots, quiet_lightning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    run: Run
    model: RegressionTask
    data: PlotDataModule
    trainer: Trainer
    tracker: Tracker

    def estimate(self, plots: Indices) -> pd.DataFrame:
        predicted = predict_plots(self.trainer, self.model, self.data, plots)
        return estimates(self.model, self.data, plots, predicted)

    def finish(
        self,
        frame: pd.DataFrame,
        scored_on: str,
        stage: str = "test",
        histories: Sequence[Path] = (),
    ) -> None:
        if not self.trainer.is_global_zero:
            return
        model, data = self.model, self.data
        simulated = data.simulated or (model.is_trained and model.trained_on.simulated)
        scores = summarise(frame, data) | {
            "target": data.target,
            "data": "/".join(data.source().resolve().parts[-2:]),
            "group": data.plots.group_column,
            "model": model.summary(self.trainer.strategy.root_device),
            "scored_on": scored_on,
            "baseline_name": data.baseline_name,
            "simulated": simulated,
            "notes": data.notes,
        }
        write_table(self.run.predictions, with_inputs(frame, data, simulated))
        write_report(self.run, frame, scores, histories, model.explanation())
        self.run.finish(scores)
        self.tracker.log_results(stage, scores, frame)


@contextmanager
def open_session(
    command: str,
    model: RegressionTask,
    data: PlotDataModule,
    settings: Settings,
    run: Run,
    **arguments: Any,
) -> Iterator[Session]:
    with open_run(command, model, data, settings, run, **arguments) as (trainer, tracker):
        if command in ("fit", "crossval") and trainer.is_global_zero:
            log.info("Split by %s", data.plots.group_column or "row, as there is no --data.group")
        yield Session(run, model, data, trainer, tracker)


@contextmanager
def open_run(
    command: str,
    model: Task,
    data: SourceDataModule,
    settings: Settings,
    run: Run,
    **arguments: Any,
) -> Iterator[tuple[Trainer, Tracker]]:
    """`arguments` are the command's own, for config.yaml. Only the main process writes."""
    with ExitStack() as stack:
        stack.enter_context(quiet_lightning())
        trainer = build_trainer(model, settings, run.path)
        summary = model.summary(trainer.strategy.root_device)
        group = run.path.resolve().name if command == "crossval" else None
        tracker = Tracker(run, settings.wandb, group)
        if trainer.is_global_zero:
            config = settings.config(model, data) | arguments
            stack.enter_context(run.claim(command, config, data.digest()))
            if run.finished:
                log.info("%s has finished already, and is left as it is.", run.path)
            else:
                log.info("Run directory: %s", run.path)
                log.info("%s; %s, %s", summary, trainer.strategy.root_device, trainer.precision)
                stack.enter_context(tracker)
        yield trainer, tracker
