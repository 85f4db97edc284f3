"""Weights & Biases. Whatever goes wrong with it, the run carries on."""

import logging
import netrc
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlparse

import pandas as pd
from lightning.pytorch.loggers import Logger

from lightning_bio.errors import listing
from lightning_bio.io.table import spelling
from lightning_bio.tasks.scores import SCORES
from lightning_bio.training.history import read_history
from lightning_bio.training.run import Run
from lightning_bio.training.settings import WandbOptions

log = logging.getLogger(__name__)

# The manifest's other columns, plot coordinates among them, stay on this machine.
_SHARED_COLUMNS = ("id", "prediction", "target", "lower", "upper", "repeat", "fold")
# System monitoring probes cloud metadata addresses, and offline means no connection at all.
_NO_CONNECTIONS = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}
_LONGEST_TAG = 64


class Tracker(Logger):
    """A Lightning logger for one W&B run, open within a `with` block on the main process."""

    name, version = "wandb", 0

    def __init__(self, run: Run, options: WandbOptions, tags: Sequence[str] = ()) -> None:
        super().__init__()
        self.run, self.options, self.tags = run, options, tags
        self.experiment: Any = None
        self.takes_steps = True

    def __enter__(self) -> Self:
        mode = os.environ.get("WANDB_MODE") if self.options.mode == "auto" else self.options.mode
        # A sweep has one run for each trial, so folds would be taken for trials.
        if mode == "disabled" or (self._is_fold and "WANDB_SWEEP_ID" in os.environ):
            return self
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        if mode not in ("offline", "dryrun") and _logged_in():
            with _surviving("could not be reached"):
                self._start(offline=False)
        if self.experiment is None:
            with _surviving("could not start"):
                self._start(offline=True)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        experiment, self.experiment = self.experiment, None
        if experiment is not None:
            if failure is None and self.options.checkpoint and self.run.best.is_file():
                with _surviving("did not take the checkpoint"):
                    experiment.log_artifact(self.run.best, f"model-{experiment.id}", "model")
            with _surviving("could not finish"):
                try:
                    experiment.finish(exit_code=int(failure is not None))
                except ConnectionError:  # a scheduler's SIGTERM also ends W&B's own process
                    import wandb

                    wandb.teardown()

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.experiment is not None and self.takes_steps:
            self.takes_steps = False  # one warning is enough
            with _surviving("stopped taking the history"):
                self.experiment.log({**metrics, "step": (step or 0) + 1})
                self.takes_steps = True

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The whole config was sent at the start."""

    def log_results(self, stage: str, scores: Mapping[str, Any], predictions: pd.DataFrame) -> None:
        if self.experiment is None:
            return
        import wandb

        summary = {f"{stage}/{name}": scores[name] for name in ("n", "coverage", *SCORES)}
        summary |= {f"baseline/{name}": scores["baseline"][name] for name in SCORES}
        if errors := [
            row["val/rmse"] for row in read_history(self.run.history) if "val/rmse" in row
        ]:
            summary["val/best_rmse"] = min(errors)
        with _surviving("did not take the results"):
            self.experiment.config.update(
                {"fingerprint": scores["fingerprint"]}, allow_val_change=True
            )
            self.experiment.summary.update(summary | {"simulated": scores["simulated"]})
            asked = {spelling(name): name for name in self.options.columns}
            more = [name for name in predictions.columns if asked.pop(spelling(name), None)]
            if asked:
                log.warning("--wandb.columns: there is no column %s.", listing(asked.values()))
            shared = predictions.filter([*dict.fromkeys([*_SHARED_COLUMNS, *more])])
            points = wandb.Table(dataframe=predictions[["target", "prediction"]])
            scatter = wandb.plot.scatter(
                points, "target", "prediction", "Predicted against measured"
            )
            self.experiment.log({"predictions": wandb.Table(dataframe=shared), "scatter": scatter})

    def log_pictures(self, pictures: Mapping[str, Any], scores: Mapping[str, float]) -> None:
        if self.experiment is not None:
            import wandb

            with _surviving("did not take the pictures"):
                self.experiment.summary.update(dict(scores))
                self.experiment.log({name: wandb.Image(image) for name, image in pictures.items()})

    @property
    def _is_fold(self) -> bool:
        return bool(self.run.identity["command"] == "fold")

    def _start(self, offline: bool) -> None:
        import wandb

        path = self.run.path.resolve()
        whole = Run(path.parents[1] if self._is_fold else path)
        grouped = whole.identity["command"] == "crossval"
        settings: dict[str, Any] = {"silent": True, "console": "off", "init_timeout": 30}
        settings |= _NO_CONNECTIONS if offline else {}
        self.experiment = wandb.init(
            mode="offline" if offline else None,
            project=self.options.project or os.environ.get("WANDB_PROJECT", "lightning_bio"),
            entity=self.options.entity,
            dir=whole.path,
            id=self.run.identity["id"],
            resume=None if offline else "allow",
            reinit="create_new",
            name=f"{whole.path.name}/{path.name}" if self._is_fold else path.name,
            group=f"{whole.path.name}-{whole.identity['id']}" if grouped else None,
            job_type=self.run.identity["command"],
            tags=[tag[-_LONGEST_TAG:] for tag in self.tags],
            config=self.run.config | {"inputs_digest": self.run.identity["data"]},
            settings=wandb.Settings(**settings),
        )
        self.experiment.define_metric("*", step_metric="step")
        if not self._is_fold:
            folder = shlex.quote(os.path.relpath(whole.path / "wandb"))
            where = f"offline; to upload: wandb sync {folder}/offline-run-*"
            log.info("W&B: %s", where if self.experiment.offline else self.experiment.url)


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    for file in filter(None, [os.environ.get("NETRC"), "~/.netrc", "~/_netrc"]):
        with suppress(OSError, netrc.NetrcParseError):
            return host in netrc.netrc(Path(file).expanduser()).hosts
    return False


@contextmanager
def _surviving(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("W&B %s (%s); the run directory has everything.", what, error)
