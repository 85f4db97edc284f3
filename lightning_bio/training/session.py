"""What every run does around its own work: claim a directory, track, and write results."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch import Trainer

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.source import SourceDataModule
from lightning_bio.io.table import write_table
from lightning_bio.models.baseline import baseline_name
from lightning_bio.models.locating import model_digest
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Indices
from lightning_bio.runs.directory import Run
from lightning_bio.runs.report import write_report
from lightning_bio.runs.results import SPLIT_GROUP, group_column, summarise, with_inputs
from lightning_bio.tasks.base import Task
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.optimizers import check_optimizable
from lightning_bio.training.ranks import from_all, join, on_main
from lightning_bio.training.settings import Settings
from lightning_bio.training.tracking import Tracker
from lightning_bio.training.trainer import build_trainer, quiet_lightning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    """An open run. Every process has the same `run` and `finished`; only the main one writes."""

    run: Run
    trainer: Trainer
    tracker: Tracker
    finished: bool  # already, when it was opened

    def finish(
        self,
        model: RegressionTask,
        data: PlotDataModule,
        frame: pd.DataFrame,
        scored_on: str,
        *,
        stage: str = "test",
        histories: Sequence[Path] | None = (),
        explain: bool = True,
    ) -> None:
        """Write the results. `histories` are for the report; with None there is none."""
        plots = data.plots

        def write() -> None:
            simulated = plots.simulated or (model.is_trained and model.fitted_model.simulated)
            table, group = with_inputs(frame, plots, simulated), group_column(plots)
            if group == SPLIT_GROUP:
                table[SPLIT_GROUP] = plots.groups[frame.index]
            facts = {
                "data": data.label,
                "group": group,
                "model": model.summary(self.trainer.strategy.root_device),
                "scored_on": scored_on,
                "baseline_name": baseline_name(plots.inputs),
                "simulated": simulated,
                "notes": list(plots.notes),
            }
            scores = summarise(frame, plots, facts)
            write_table(self.run.predictions, table)
            if histories is not None:
                explanation = model.explanation() if explain else ""
                write_report(self.run, frame, scores, histories, explanation)
            self.run.finish(scores)
            self.tracker.log_results(stage, scores, table)

        on_main(self.trainer, write)


def tabulate(
    trainer: Trainer, model: RegressionTask, plots: PlotSet, rows: Indices
) -> pd.DataFrame:
    """`Model.tabulate` of these rows, indexed by them. Each process does a share."""
    model.to(trainer.strategy.root_device)
    mine = np.array_split(rows, trainer.world_size)[trainer.global_rank]
    frame = model.fitted_model.tabulate(plots.subset(mine))
    frames = from_all(trainer, frame.set_axis(mine[frame.index]))
    return pd.concat([frame for frame in frames if len(frame)] or frames)


@contextmanager
def open_session(
    command: str,
    model: Task,
    data: SourceDataModule,
    settings: Settings,
    run: Run,
    *,
    arguments: dict[str, Any] | None = None,
    digest: str | None = None,
    tracked: bool = True,
) -> Iterator[Session]:
    """`arguments` are the command's own, for config.yaml. `digest` overrules the data's."""
    check_optimizable(model, settings)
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
            weights = config["model"]["init_args"].get("encoder_weights")
            sources = filter(None, [config.get("init_from"), config.get("ckpt_path"), weights])
            inputs = [digest or data.digest(), *map(model_digest, sources)]
            digests = {"data": "+".join(inputs), "details": data.details_digest()}
            # The shards of a cross-validation all pass through its directory, each for a moment.
            stack.enter_context(run.claim(command, config, digests, wait=command == "crossval"))
            if tracked and not run.finished:
                stack.enter_context(tracker)
            return run, run.finished

        agreed, finished = on_main(trainer, claim)
        if command != "fold" and (command != "crossval" or not tracked):
            device = f"{trainer.strategy.root_device.type}, {trainer.precision}"
            devices = device if trainer.world_size == 1 else f"{trainer.world_size} x {device}"
            done = f"{agreed.path} has finished already, and is left as it is."
            log.info(done if finished else f"Run directory: {agreed.path}\n{summary}; {devices}")
        yield Session(agreed, trainer, tracker, finished)
