"""The predictions table and its scores."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_bio.data.base import PlotDataModule
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import short_hash
from lightning_bio.stats.splits import Indices
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.tasks.scores import score

_OWN_COLUMNS = {
    *("id", "prediction", "target", "lower", "upper", "outside_training", "baseline"),
    *("repeat", "fold"),
}
_MOST_STRATA = 50


def estimates(
    model: RegressionTask, data: PlotDataModule, plots: Indices, predicted: Floats
) -> pd.DataFrame:
    """All that the model says of these plots, indexed by their positions."""
    known = model.trained_on
    said = known.qualify(predicted, data.descriptors[plots])
    if len(plots) and np.isnan(said["upper"]).all():
        data.note("There are no intervals, as the model had too few plots for validation.")
    columns = {
        "id": data.plots.ids[plots],
        "prediction": said.pop("prediction"),
        "target": data.plots.targets[plots],
        **said,
        "baseline": known.bounded(known.baseline(data.baseline_features()[plots])),
    }
    return pd.DataFrame(columns, index=plots)


def read_estimates(path: Path, data: PlotDataModule, plots: Indices) -> pd.DataFrame:
    """What `estimates` gave for these plots, from the predictions that a run wrote."""
    names = ["prediction", "target", "lower", "upper", "outside_training", "baseline"]
    frame = pd.read_csv(path, usecols=names).set_axis(plots)
    frame.insert(0, "id", data.plots.ids[plots])
    return frame


def with_inputs(frame: pd.DataFrame, data: PlotDataModule, simulated: bool) -> pd.DataFrame:
    """The table that users get: the estimates, then the input's other columns."""
    others = data.other_columns().iloc[frame.index].set_axis(frame.index)
    others = others.rename(columns=lambda name: f"input_{name}" if name in _OWN_COLUMNS else name)
    if data.plots.target_column is None:
        frame = frame.drop(columns="target")
    table = pd.concat([frame, others], axis=1)
    return table.assign(simulated="yes") if simulated else table


def summarise(frame: pd.DataFrame, data: PlotDataModule) -> dict[str, Any]:
    """Scores of the model and of the baseline, overall and by stratum."""
    scores = _beside_baseline(frame)
    covered = frame["target"].between(frame["lower"], frame["upper"])[frame["upper"].notna()]
    scores["coverage"] = float(covered.mean())
    scores["outside_training"] = frame["id"][frame["outside_training"]].nunique()
    scores["fingerprint"] = _fingerprint(frame, data)
    if column := data.plots.strata_column:
        strata = frame.groupby(np.array(data.plots.table.text(column))[frame.index])
        if strata.ngroups <= _MOST_STRATA:
            scores["strata_column"] = column
            scores["strata"] = {str(name): _beside_baseline(rows) for name, rows in strata}
    return scores


def _fingerprint(frame: pd.DataFrame, data: PlotDataModule) -> dict[str, str]:
    """Runs that share both can be compared, whatever their models and their order of rows."""
    parts = frame.groupby(["repeat", "fold"])["id"] if "fold" in frame else [(0, frame["id"])]
    return {
        "data": short_hash(sorted(data.plots.label_keys)),
        "split": short_hash(sorted(sorted(ids) for _, ids in parts)),
    }


def _beside_baseline(frame: pd.DataFrame) -> dict[str, Any]:
    return _over_repeats(frame, "prediction") | {"baseline": _over_repeats(frame, "baseline")}


def _over_repeats(frame: pd.DataFrame, column: str) -> dict[str, Any]:
    """Folds are pooled within a repeat, and the repeats averaged."""
    repeats = [rows for _, rows in frame.groupby("repeat")] if "repeat" in frame else [frame]
    each = [score(rows[column].to_numpy(), rows["target"].to_numpy()) for rows in repeats]
    means = {name: float(np.mean([scores[name] for scores in each])) for name in each[0]}
    return means | {name: round(means[name]) for name in ("n", "n_mare")}
