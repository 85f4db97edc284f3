"""Weights & Biases. Whatever goes wrong with it, the run carries on."""

import logging
import netrc
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlparse

import pandas as pd
from lightning.pytorch.loggers import Logger

from lightning_bio.tasks.scores import SCORES
from lightning_bio.training.run import Run
from lightning_bio.training.settings import WandbOptions

log = logging.getLogger(__name__)

# The manifest's other columns, plot coordinates among them, stay on this machine.
_SHARED_COLUMNS = ("id", "prediction", "target", "lower", "upper", "repeat", "fold")
# System monitoring probes cloud metadata addresses, and offline means no connection at all.
_NO_CONNECTIONS = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}


class Tracker(Logger):
    """A Lightning logger for one W&B run, open within a `with` block on the main process."""

    name, version = "wandb", 0

    def __init__(self, run: Run, options: WandbOptions, group: str | None = None) -> None:
        super().__init__()
        self.run, self.options, self.group = run, options, group
        self.experiment: Any = None

    def __enter__(self) -> Self:
        mode = os.environ.get("WANDB_MODE") if self.options.mode == "auto" else self.options.mode
        if mode == "disabled":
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
            with _surviving("could not finish"):
                experiment.finish(exit_code=int(failure is not None))

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.experiment is not None:
            with _surviving("lost a step"):
                self.experiment.log({**metrics, "step": (step or 0) + 1})

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The whole config was sent at the start."""

    def log_results(self, stage: str, scores: Mapping[str, Any], predictions: pd.DataFrame) -> None:
        if self.experiment is None:
            return
        import wandb

        summary = {f"{stage}/{name}": scores[name] for name in ("n", *SCORES)}
        summary |= {f"baseline/{name}": scores["baseline"][name] for name in SCORES}
        shared = predictions.filter(_SHARED_COLUMNS)
        with _surviving("did not take the results"):
            self.experiment.summary.update(summary | {"simulated": scores["simulated"]})
            self.experiment.log({"predictions": wandb.Table(dataframe=shared)})

    def log_pictures(self, pictures: Mapping[str, Any]) -> None:
        if self.experiment is not None:
            import wandb

            with _surviving("did not take the pictures"):
                self.experiment.log({name: wandb.Image(image) for name, image in pictures.items()})

    def _start(self, offline: bool) -> None:
        import wandb

        config, name = self.run.config, self.run.path.resolve().name
        settings: dict[str, Any] = {"silent": True, "console": "off", "init_timeout": 30}
        settings |= _NO_CONNECTIONS if offline else {}
        self.experiment = wandb.init(
            mode="offline" if offline else None,
            project=self.options.project or os.environ.get("WANDB_PROJECT", "lightning_bio"),
            entity=self.options.entity,
            dir=self.run.path,
            id=self.run.identity["id"],
            resume=None if offline else "allow",
            reinit="create_new",
            name=name if self.group in (None, name) else f"{self.group}/{name}",
            group=self.group,
            job_type=self.run.identity["command"],
            tags=[config[part]["class_path"].rpartition(".")[2] for part in ("model", "data")],
            config=config | {"data_digest": self.run.identity["data"]},
            settings=wandb.Settings(**settings),
        )
        self.experiment.define_metric("*", step_metric="step")
        if self.group in (None, name):
            folder = shlex.quote(os.path.relpath(Path(self.experiment.dir).parent))
            where = f"offline; to upload: wandb sync {folder}"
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
