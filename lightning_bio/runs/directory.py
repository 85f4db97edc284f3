"""The run directory: one for each run, never shared and never overwritten."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import FileLock, Timeout

from lightning_bio.errors import BioError, listing
from lightning_bio.io.files import write_text
from lightning_bio.models.locating import BEST, IDENTITY, SAVED_MODEL, SCORES
from lightning_bio.models.storage import FORMAT, check_format

# A run may continue on another machine, or with W&B in another state.
_MAY_CHANGE = ("wandb.", "model.init_args.backend", "data.init_args.num_workers")


@dataclass(frozen=True)
class Run:
    path: Path

    @classmethod
    def at(cls, path: str | Path | None, command: str, root: str | Path | None = None) -> Self:
        """The given directory, or a new name under `root`, or `runs/`. Nothing is created yet."""
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{secrets.token_hex(2)}"
        return cls(Path(path).expanduser() if path else Path(root or "runs", name))

    @property
    def best(self) -> Path:
        return self.path / BEST

    @property
    def last(self) -> Path:
        return self.path / "checkpoints/last.ckpt"

    @property
    def saved_model(self) -> Path:
        return self.path / SAVED_MODEL

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def fold(self, name: str) -> Self:
        return type(self)(self.path / "folds" / name)

    @property
    def finished(self) -> bool:
        return (self.path / SCORES).is_file()

    @property
    def scores(self) -> dict[str, Any]:
        return self._json(SCORES)

    @property
    def identity(self) -> dict[str, Any]:
        """The run's format, its W&B id, its command, and a digest of its data."""
        return self._json(IDENTITY)

    @property
    def config(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.config_text))

    @property
    def config_text(self) -> str:
        return (self.path / "config.yaml").read_text(encoding="utf-8")

    def finish(self, scores: Mapping[str, Any]) -> None:
        """Write the scores, last of all: they mark the run as complete."""
        # JSON has no NaN, so an undefined score is null.
        defined = json.loads(json.dumps(scores), parse_constant=lambda _: None)
        write_text(self.path / SCORES, json.dumps(defined, indent=2) + "\n")

    @contextmanager
    def claim(
        self, command: str, config: dict[str, Any], digests: dict[str, str], wait: bool = False
    ) -> Iterator[None]:
        """Hold the directory, which must be new or hold this same run."""
        started = self.path / IDENTITY
        # In this order, as another job may be starting the same run: it writes run.json first.
        if self.path.exists() and self._holds_other_files() and not started.exists():
            raise BioError(f"{self.path} exists and is not a run: choose another --run_dir.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=-1 if wait else 0)
        except Timeout:
            raise BioError(f"{self.path} is in use by a running command.") from None
        with lock:
            if not started.exists():
                # A sweep's agent has named the run already.
                given = os.environ.get("WANDB_RUN_ID") if command != "fold" else None
                identity = {
                    "id": given or secrets.token_hex(6),
                    "command": command,
                } | digests
                write_text(started, json.dumps({"format": FORMAT, **identity}) + "\n")
            if not (self.path / "config.yaml").exists():
                text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
                write_text(self.path / "config.yaml", text)
            self._check_same(command, config, digests)
            for partial in self.best.parent.glob(".*.part.ckpt"):  # left by a kill
                partial.unlink()
            yield

    def _holds_other_files(self) -> bool:
        return self.path.is_file() or any(f.name[0] != "." for f in self.path.iterdir())

    def _check_same(self, command: str, config: dict[str, Any], digests: dict[str, str]) -> None:
        identity = self.identity
        check_format(identity["format"])
        before = dict(_flat(self.config), command=identity["command"])
        now = dict(_flat(config), command=command)
        # An earlier format recorded no later options and digests, so those count only if set.
        compared = before | {key: value for key, value in now.items() if value}
        changed = [
            key.replace("init_args.", "")
            for key in compared
            if before.get(key) != now.get(key) and not key.startswith(_MAY_CHANGE)
        ]
        if any(identity.get(name, digest) != digest for name, digest in digests.items()):
            changed.append("its data or checkpoint")
        if changed:
            raise BioError(
                f"{self.path} holds another run, which differs in {listing(changed)}. "
                "It is left as it is: choose another --run_dir."
            )

    def _json(self, name: str) -> dict[str, Any]:
        return dict(json.loads((self.path / name).read_text(encoding="utf-8")))


def _flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
