"""Finished runs, read back for comparison."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.evaluation.paired import t_test
from lightning_bio.io.files import reading
from lightning_bio.io.table import read_table
from lightning_bio.runs.directory import Run
from lightning_bio.runs.results import rows_of, variables_of


@dataclass(frozen=True)
class ScoredRun:
    run: Run
    scores: dict[str, Any]
    plots: pd.DataFrame  # target, prediction, fold and group, by repeat and id

    @classmethod
    def read(cls, path: Path) -> list[Self]:
        """One for each of the run's targets."""
        run = Run(path)
        if not run.finished:
            raise BioError(f"{path} is not a finished run: it has no scores.json.")
        with reading(path / "scores.json"):
            scores = run.scores
        table = read_table(run.predictions)
        numbers = {n: table.numbers(table.require(n))[0] for n in ("target", "prediction")}
        folds = {n: table.text(n) if n in table.cells else "" for n in ("repeat", "fold")}
        names = {"id": table.text("id"), "group": table.text(table.find(scores["group"]) or "id")}
        names |= {"variable": table.text("variable")} if "variables" in scores else {}
        plots = pd.DataFrame(numbers | folds | names).set_index(["repeat", "id"]).sort_index()
        return [
            cls(run, of_target, rows_of(plots, target).dropna(subset="target"))
            for target, of_target in variables_of(scores).items()
        ]

    @property
    def name(self) -> str:
        return str(self.run.path)

    @property
    def method(self) -> str:
        """The same for runs of one model, whatever their data."""
        model = self.run.config["model"]
        given = {name: value for name, value in model["init_args"].items() if value}
        return json.dumps([model["class_path"], given | {"backend": None}], sort_keys=True)

    @property
    def measurements(self) -> str:
        """The same for runs that were scored against the same values of the same plots."""
        targets = self.plots["target"].groupby("id").first()
        return json.dumps([[name, f"{value:.6g}"] for name, value in targets.items()])

    def check_pairs_with(self, other: Self) -> None:
        ours, theirs = (set(run.plots.index.get_level_values("id")) for run in (self, other))
        if ours != theirs:
            cause = f"plots (only one has {listing(sorted(ours ^ theirs), 5)})"
        elif self.measurements != other.measurements:
            cause = "measurements"
        elif (
            not self.plots.index.equals(other.plots.index)
            or self._partition() != other._partition()
        ):
            cause = "folds"
        else:
            return
        raise BioError(
            f"{self.name} and {other.name} were scored on different {cause}, so they cannot be "
            "paired. Give both the same data and the same --folds."
        )

    def p_value(self, other: Self) -> float:
        """That both are equally accurate: over folds, or over the groups of one held-out set."""
        squared = [
            np.square(run.plots["prediction"] - run.plots["target"]) for run in (self, other)
        ]
        folds = len(set(self.plots["fold"]))
        if folds == 1:
            by_group = (squared[0] - squared[1]).groupby(self.plots["group"]).sum()
            return t_test(by_group.to_numpy())
        first, second = (np.sqrt(s.groupby(["repeat", self.plots["fold"]]).mean()) for s in squared)
        return t_test((first - second).to_numpy(), overlap=1 / (folds - 1))

    def _partition(self) -> list[int]:
        """The folds, however they are numbered."""
        return self.plots.groupby(["repeat", "fold"], sort=False).ngroup().tolist()
