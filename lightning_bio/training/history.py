"""The logged history as CSV."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from lightning_bio.io.files import replacing
from lightning_bio.runs.history import read_history


class History(Logger):
    """One row per step. Unlike Lightning's CSVLogger, it keeps its rows when a run resumes."""

    name, version = "history", 0

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.rows = {int(row["step"]): row for row in read_history(path)}

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        done = (step or 0) + 1
        while self.rows and (latest := next(reversed(self.rows))) > done:
            del self.rows[latest]  # logged after the checkpoint that the run resumed from
        self.rows.setdefault(done, {"step": done}).update(metrics)
        with replacing(self.path) as temporary, temporary.open("w", newline="") as file:
            writer = csv.DictWriter(file, {key: None for row in self.rows.values() for key in row})
            writer.writeheader()
            writer.writerows(self.rows.values())

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """config.yaml holds them."""
