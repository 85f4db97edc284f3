"""What a run sends to Weights & Biases. Whatever goes wrong with that, the run carries on."""

import logging
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from lightning.pytorch.loggers import Logger

from lightning_bio.errors import listing
from lightning_bio.evaluation.scores import SCORES
from lightning_bio.io.table import spelling
from lightning_bio.runs.directory import Run
from lightning_bio.runs.history import read_history
from lightning_bio.signals import Stopped
from lightning_bio.training.settings import WandbOptions

if TYPE_CHECKING:  # wandb takes a second to import, so it waits until it is used
    from lightning_bio.training.wandb_run import WandbRun

log = logging.getLogger(__name__)

# The manifest's other columns, plot coordinates among them, stay on this machine.
_SHARED_COLUMNS = ("id", "variable", "prediction", "target", "lower", "upper", "repeat", "fold")
_LONGEST_TAG = 64
_KILLED = 255  # the exit code by which W&B knows Ctrl-C


class Tracker(Logger):
    """A Lightning logger for one W&B run, open within a `with` block on the main process."""

    name, version = "wandb", 0

    def __init__(self, run: Run, options: WandbOptions, tags: Sequence[str] = ()) -> None:
        super().__init__()
        self.run, self.options, self.tags = run, options, tags
        self.wandb_run: WandbRun | None = None
        self.takes_steps = True

    def __enter__(self) -> Self:
        mode = os.environ.get("WANDB_MODE") if self.options.mode == "auto" else self.options.mode
        # A sweep has one run for each trial, so folds would be taken for trials.
        if mode == "disabled" or (self._is_fold and "WANDB_SWEEP_ID" in os.environ):
            return self
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        with _surviving("could not start"):
            import wandb

            mode = mode or wandb.setup().settings.mode  # as `wandb offline` has set it
            if mode != "disabled":
                self._start(offline=mode in ("offline", "dryrun"))
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        wandb_run, self.wandb_run = self.wandb_run, None
        if wandb_run is None:
            return
        if failure is None and self.options.checkpoint and self.run.best.is_file():
            with _surviving("did not take the checkpoint"), wandb_run.staging():
                name = f"model-{wandb_run.client.id}"
                wandb_run.client.log_artifact(str(self.run.best), name, "model")
        stopped_by = failure.number if isinstance(failure, Stopped) else None
        with _surviving("could not finish"):
            if stopped_by == signal.SIGINT or isinstance(failure, KeyboardInterrupt):
                wandb_run.finish(_KILLED, preempted=False)
            else:
                wandb_run.finish(int(failure is not None), preempted=stopped_by is not None)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.wandb_run is not None and self.takes_steps:
            self.takes_steps = False  # one warning is enough
            with _surviving("stopped taking the history"):
                self.wandb_run.log_row({**metrics, "step": (step or 0) + 1})
                self.takes_steps = True

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The whole config was sent at the start."""

    def log_results(self, stage: str, scores: Mapping[str, Any], predictions: pd.DataFrame) -> None:
        if self.wandb_run is None:
            return
        client, variables = self.wandb_run.client, scores.get("variables", {})
        with _surviving("did not take the results"), self.wandb_run.staging():
            about = {"target": list(variables) or scores["target"]}
            client.config.update(
                about | {"fingerprint": scores["fingerprint"]}, allow_val_change=True
            )
            summary = about | {"simulated": scores["simulated"]} | _summary(stage, scores)
            for name, of_variable in variables.items():
                summary |= _summary(stage, of_variable, f"{name}/")
            if (objective := self._objective(scores)) is not None:
                summary["val/best_rmse"] = objective
            client.summary.update(summary)
            client.log(_media(predictions[self._shared_columns(predictions)]))

    def log_pictures(self, pictures: Mapping[str, Any], scores: Mapping[str, float]) -> None:
        if self.wandb_run is None:
            return
        import wandb

        client = self.wandb_run.client
        with _surviving("did not take the pictures"):
            client.summary.update(dict(scores))
            client.log({name: wandb.Image(image) for name, image in pictures.items()})

    @property
    def _is_fold(self) -> bool:
        return bool(self.run.identity["command"] == "fold")

    def _start(self, offline: bool) -> None:
        from lightning_bio.training.wandb_run import WandbRun

        path = self.run.path.resolve()
        whole = Run(path.parents[1] if self._is_fold else path)
        grouped = whole.identity["command"] == "crossval"
        self.wandb_run = WandbRun(
            offline=offline,
            resumed=self.run.history.is_file(),
            project=self.options.project or os.environ.get("WANDB_PROJECT", "lightning_bio"),
            entity=self.options.entity,
            dir=whole.path,
            id=self.run.identity["id"],
            name=f"{whole.path.name}/{path.name}" if self._is_fold else path.name,
            group=f"{whole.path.name}-{whole.identity['id']}" if grouped else None,
            job_type=self.run.identity["command"],
            tags=[tag[-_LONGEST_TAG:] for tag in self.tags],
            config=self.run.config | {"inputs_digest": self.run.identity["data"]},
        )
        if not self._is_fold:
            log.info("W&B: %s", self.wandb_run.location)

    def _objective(self, scores: Mapping[str, Any]) -> float | None:
        """What a sweep minimises: the best validation RMSE, averaged over any folds."""
        runs = [self.run, *map(Run, sorted(self.run.fold("").path.glob("*")))]
        errors = [
            [row["val/rmse"] for row in read_history(run.history) if "val/rmse" in row]
            for run in runs
        ]
        if any(errors):
            return fmean(min(of_run) for of_run in errors if of_run)
        # Table models keep no history of their folds, so the out-of-fold error has to choose.
        return scores["rmse"] if self.run.identity["command"] == "crossval" else None

    def _shared_columns(self, predictions: pd.DataFrame) -> list[str]:
        asked = {spelling(name): name for name in self.options.columns}
        more = [name for name in predictions.columns if asked.pop(spelling(name), None)]
        if asked:
            log.warning("--wandb.columns: there is no column %s.", listing(asked.values()))
        return [name for name in dict.fromkeys([*_SHARED_COLUMNS, *more]) if name in predictions]


def _summary(stage: str, scores: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Such as `test/rmse`, `baseline/volume/rmse` and `test/date/2024-06-01/rmse`."""
    own = (name for name in ("n", "coverage", *SCORES) if name in scores)
    summary = {f"{stage}/{prefix}{name}": scores[name] for name in own}
    summary |= {f"baseline/{prefix}{name}": scores["baseline"][name] for name in SCORES}
    for name, of_stratum in scores.get("strata", {}).items():
        summary |= _summary(stage, of_stratum, f"{prefix}{scores['strata_column']}/{name}/")
    return summary


def _media(predictions: pd.DataFrame) -> dict[str, Any]:
    """The table, and a scatter plot for each target."""
    import wandb

    plots = {"scatter": predictions}
    if "variable" in predictions:
        plots = {f"scatter/{name}": rows for name, rows in predictions.groupby("variable")}
    media: dict[str, Any] = {"predictions": wandb.Table(dataframe=predictions)}
    for key, rows in plots.items():
        points = wandb.Table(dataframe=rows[["target", "prediction"]])
        media[key] = wandb.plot.scatter(
            points, "target", "prediction", "Predicted against measured"
        )
    return media


@contextmanager
def _surviving(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("W&B %s (%s); the run directory has everything.", what, error)
