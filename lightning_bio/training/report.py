"""report.html, and the scores as a terminal shows them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_bio.io import figures
from lightning_bio.io.pages import figure, write_page
from lightning_bio.tasks.scores import SCORES
from lightning_bio.training.history import read_history
from lightning_bio.training.run import Run


def write_report(
    run: Run,
    frame: pd.DataFrame,
    scores: Mapping[str, Any],
    histories: Sequence[Path],
    explanation: str,
) -> None:
    target, logged = scores["target"], [read_history(path) for path in histories]
    curves = {
        label: figures.learning_curve(logged, key, label)
        for key, label in (("train/loss", "Training loss"), ("val/rmse", "Validation RMSE"))
        if any(key in row for history in logged for row in history)
    }
    scatters = {
        "Predicted against measured": figures.against_measured,
        "Residuals": figures.residuals,
    }
    predictions = {name: draw(frame, target) for name, draw in scatters.items() if len(frame)}
    write_page(
        run.report,
        "report.html",
        title=f"{target}: {run.path.resolve().name}",
        scores=scores,
        names=SCORES,
        sections={"Predictions": predictions, "Learning curve": curves},
        explanation=explanation,
        config=run.config_text,
    )


def scores_text(scores: Mapping[str, Any]) -> str:
    if not scores["n"]:
        return "No plots were held out, so there are no scores."
    lines = [
        f"{scores['target']}: {scores['scored_on']}" + " (simulated data)" * scores["simulated"],
        " " * 10 + "".join(f"{name.upper():>10}" for name in SCORES),
    ]
    for label, row in (("Model", scores), ("Baseline", scores["baseline"])):
        lines.append(f"{label:10}" + "".join(f" {figure(row[name]):>9}" for name in SCORES))
    return "\n".join(lines)
