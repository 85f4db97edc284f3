"""report.html, and the scores as a terminal shows them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_bio.errors import listing
from lightning_bio.evaluation.scores import SCORES
from lightning_bio.reports import figures
from lightning_bio.reports.pages import figure, write_page
from lightning_bio.runs.directory import Run
from lightning_bio.runs.history import read_history
from lightning_bio.runs.results import rows_of, variables_of


def write_report(
    run: Run,
    frame: pd.DataFrame,
    scores: Mapping[str, Any],
    histories: Sequence[Path],
    explanation: str,
) -> None:
    logged = [read_history(path) for path in histories]
    curves = {
        label: figures.learning_curve(logged, key, label)
        for key, label in (("train/loss", "Training loss"), ("val/rmse", "Validation RMSE"))
        if any(key in row for history in logged for row in history)
    }
    scatters = {
        "Predicted against measured": figures.against_measured,
        "Residuals": figures.residuals,
    }
    variables = [
        {
            "scores": of_target,
            "figures": {name: draw(rows, target) for name, draw in scatters.items() if len(rows)},
        }
        for target, of_target in variables_of(scores).items()
        for rows in [rows_of(frame, target).dropna(subset="target")]
    ]
    write_page(
        run.report,
        "report.html",
        title=f"{listing(variables_of(scores))}: {run.path.resolve().name}",
        scores=scores,
        variables=variables,
        names=SCORES,
        curves=curves,
        explanation=explanation,
        config=run.config_text,
    )


def scores_text(scores: Mapping[str, Any]) -> str:
    if not scores["n"]:
        return "No plots were held out, so there are no scores."
    return "\n\n".join(_variable_text(of_target) for of_target in variables_of(scores).values())


def _variable_text(scores: Mapping[str, Any]) -> str:
    heading = f"{scores['target']}: {scores['scored_on']}"
    lines = [
        f"{heading} (simulated data)" if scores["simulated"] else heading,
        " " * 10 + "".join(f"{name.upper():>10}" for name in SCORES),
    ]
    for label, row in (("Model", scores), ("Baseline", scores["baseline"])):
        lines.append(f"{label:10}" + "".join(f" {figure(row[name]):>9}" for name in SCORES))
    return "\n".join(lines)
