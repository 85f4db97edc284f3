"""Runs side by side, with paired tests. The first is the reference."""

import textwrap
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.evaluation.paired import ALPHA, AcrossDatasets, holm
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import Paths, as_paths
from lightning_bio.io.outputs import Output
from lightning_bio.io.table import spelling
from lightning_bio.reports.pages import figure, write_page
from lightning_bio.runs.scored import ScoredRun


@dataclass(frozen=True)
class Section:
    title: str
    table: pd.DataFrame
    caption: str

    @property
    def cells(self) -> pd.DataFrame:
        return self.table.map(lambda cell: figure(cell) if isinstance(cell, float) else str(cell))


@dataclass(frozen=True)
class Comparison:
    sections: list[Section]
    simulated: bool

    def __str__(self) -> str:
        parts = [
            f"{s.title}\n\n{s.cells.to_string(index=False)}\n\n{textwrap.fill(s.caption, 100)}"
            for s in self.sections
        ]
        if self.simulated:
            parts.append("These results come from simulated data.")
        return "\n\n".join(parts)


def compare(runs: Paths, out: Path | None = None) -> Comparison:
    """Compare runs on one dataset, or the same methods on several.

    Args:
        runs: Run directories. The first run, or its method, is the reference.
        out: An HTML page to write.
    """
    paths = as_paths(runs)
    if len(paths) < 2:
        raise BioError("a comparison needs at least two runs.")
    scored = [ScoredRun.read(path) for path in paths]
    sections = [section for group in _by_target(scored) for section in _sections(group)]
    comparison = Comparison(sections, any(run.scores["simulated"] for run, *_ in scored))
    if out is not None:
        output = Output(Path(out), "compare")
        output.check()
        with output.writing() as page:
            write_page(page, "comparison.html", title="Comparison", comparison=comparison)
    return comparison


def _by_target(runs: list[list[ScoredRun]]) -> list[list[ScoredRun]]:
    """Runs with several targets are compared on each target that they all have."""
    if all(len(targets) == 1 for targets in runs):
        return [[run for (run,) in runs]]
    named = [{spelling(one.scores["target"]): one for one in targets} for targets in runs]
    shared = [name for name in named[0] if all(name in targets for targets in named)]
    if not shared:
        raise BioError("these runs have no target in common, so they cannot be paired.")
    return [[targets[name] for targets in named] for name in shared]


def _sections(runs: list[ScoredRun]) -> list[Section]:
    datasets = _by_dataset(runs)
    for reference, *others in datasets:
        for other in others:
            reference.check_pairs_with(other)
    return [_one_dataset(runs)] if len(datasets) == 1 else _several_datasets(datasets)


def _by_dataset(runs: list[ScoredRun]) -> list[list[ScoredRun]]:
    """Datasets x methods, if the runs fill such a table; otherwise they are one dataset's."""
    methods = list(dict.fromkeys(run.method for run in runs))
    keys: tuple[Callable[[ScoredRun], str], ...] = (
        lambda run: run.run.identity["data"],
        lambda run: run.measurements,  # methods with other inputs, such as clouds and metrics
    )
    for key in keys:
        datasets = defaultdict(list)
        for run in sorted(runs, key=lambda run: methods.index(run.method)):
            datasets[key(run)].append(run)
        if len(methods) > 1 and all([r.method for r in d] == methods for d in datasets.values()):
            return list(datasets.values())
    return [runs]


def _one_dataset(runs: list[ScoredRun]) -> Section:
    reference = runs[0]
    table = pd.DataFrame(
        {"Run": [r.name for r in runs], "Model": [r.scores["model"] for r in runs]}
    )
    for name in ("mae", "mare", "rmse", "r", "r2", "bias"):
        table[name.upper()] = _score(runs, name)
    for name in ("MAE", "MARE", "RMSE"):
        gains = _improvement(table[name].to_numpy()[0], table[name].to_numpy()[1:])
        table[f"{name} gain"] = ["", *(f"{gain:+.1%}" for gain in gains)]
    p_values = holm(np.array([reference.p_value(run) for run in runs[1:]]))
    table["p"] = ["", *map(_p_text, p_values)]
    table["Verdict"] = ["reference", *map(_verdict, gains, p_values)]
    test = (
        "t test on the folds' RMSE, corrected for their shared training plots"
        if reference.plots["fold"].nunique() > 1
        else "t test on the squared errors of the held-out groups"
    )
    return Section(
        f"{reference.scores['target']}: {reference.scores['scored_on']}",
        table,
        f"Gain is the relative improvement: the share of the first run's error that is saved. "
        f"p is from a paired {test}" + (", with Holm's adjustment." if len(runs) > 2 else "."),
    )


def _several_datasets(datasets: list[list[ScoredRun]]) -> list[Section]:
    """The Galician paper's Table 2, and its analysis."""
    letters = [chr(ord("A") + method) for method in range(len(datasets[0]))]
    firsts = [runs[0] for runs in datasets]
    scores = {name: np.array([_score(runs, name) for runs in datasets]) for name in ("r", "rmse")}
    table = pd.DataFrame(
        {
            "Data": [run.scores["data"] for run in firsts],
            "Target": [run.scores["target"] for run in firsts],
            "n": [run.scores["n"] for run in firsts],
        }
    )
    for name, values in scores.items():
        table[[f"{name.upper()} {letter}" for letter in letters]] = values
    rows = []
    for method, letter in enumerate(letters[1:], start=1):
        r, rmse = (scores[name][:, [0, method]].T for name in ("r", "rmse"))
        by_r = AcrossDatasets.of(r[0], r[1], r[1] - r[0])
        by_rmse = AcrossDatasets.of(rmse[0], rmse[1], _improvement(*rmse))
        rows.append(_analysis(letter, "R", by_r, f"{by_r.mean_gain:+.3f}"))
        rows.append(_analysis(letter, "RMSE", by_rmse, f"{by_rmse.mean_gain:+.2%}"))
    key = "; ".join(f"{a}: {r.scores['model']}" for a, r in zip(letters, datasets[0], strict=True))
    caveat = (
        "The test is t if Shapiro-Wilk finds the scores and gains normal, and otherwise Wilcoxon. "
        "Targets measured on the same plots are not independent, which makes p too small."
    )
    return [
        Section(f"{len(datasets)} datasets", table, f"{key}."),
        Section("Against A, across the datasets", pd.DataFrame(rows), caveat),
    ]


def _analysis(method: str, score: str, result: AcrossDatasets, gain: str) -> dict[str, object]:
    return {
        "Method": method,
        "Score": score,
        "Wins": f"{result.wins} of {result.datasets}",
        "Mean gain": gain,
        "Mean rank": f"{result.ranks[1]:.2f} (A: {result.ranks[0]:.2f})",
        "Shapiro-Wilk p": _p_text(result.normality),
        "Test": "too few" if np.isnan(result.p) else f"{result.test} = {result.statistic:.4g}",
        "p": _p_text(result.p),
        "Verdict": _verdict(result.direction, result.p),
    }


def _score(runs: list[ScoredRun], name: str) -> Floats:
    return np.array([run.scores[name] for run in runs], dtype=float)


def _improvement(reference: Floats, challenger: Floats) -> Floats:
    return 1 - challenger / reference


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else figure(p)


def _verdict(gain: float, p: float) -> str:
    return ("better" if gain > 0 else "worse") if p < ALPHA else "no clear difference"
