"""The predictions table and its scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_bio.evaluation.scores import score
from lightning_bio.io.files import short_hash
from lightning_bio.io.table import read_table, spelling
from lightning_bio.lidar.metric_names import is_metric
from lightning_bio.lidar.plot_metrics import SETTINGS
from lightning_bio.models.seen import label_key
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Indices

SPLIT_GROUP = "split_group"  # a column, where the split's groups are not those of any other

_ESTIMATES = ("prediction", "target", "lower", "upper", "outside_training", "baseline")
_OWN_COLUMNS = {"id", "variable", *_ESTIMATES, "repeat", "fold", SPLIT_GROUP}
_MOST_STRATA = 50


def read_estimates(path: Path, plots: PlotSet, rows: Indices) -> pd.DataFrame:
    """What `Model.tabulate` gave for these of the plots, from the predictions that a run wrote."""
    targets = plots.columns.targets
    frame = pd.read_csv(path, usecols=_ESTIMATES)
    frame = frame.set_axis(np.repeat(rows, len(targets)))
    frame.insert(0, "id", plots.ids[frame.index])
    if len(targets) > 1:
        frame.insert(1, "variable", np.tile(targets, len(rows)))
    return frame


def with_inputs(frame: pd.DataFrame, plots: PlotSet, simulated: bool) -> pd.DataFrame:
    """The table that users get: the estimates, then the input's other columns."""
    used = {spelling(name) for name in (plots.id_column, *plots.columns.targets, SETTINGS)}
    if not plots.inputs.recipe.reads_clouds:
        used |= {spelling(name) for name in plots.inputs.recipe.names}
        used |= {spelling(name) for name in plots.table.cells.columns if is_metric(name)}
    cells = plots.table.plain(
        [name for name in plots.table.cells.columns if spelling(name) not in used]
    )
    others = cells.iloc[frame.index].set_axis(frame.index)
    others = others.rename(columns=lambda name: f"input_{name}" if name in _OWN_COLUMNS else name)
    if not plots.table.find(*plots.columns.targets):
        frame = frame.drop(columns="target")
    table = pd.concat([frame, others], axis=1)
    return table.assign(simulated="yes") if simulated else table


def group_column(plots: PlotSet) -> str | None:
    """The column of the predictions that shows which plots the split kept together."""
    shown = plots.table.text(plots.group_column or plots.id_column)
    return plots.group_column if len(set(shown)) == len(set(plots.groups)) else SPLIT_GROUP


def summarise(frame: pd.DataFrame, plots: PlotSet, facts: Mapping[str, Any]) -> dict[str, Any]:
    """The first target's scores with these facts; with several, each one's under `variables`."""
    variables = {
        target: _of_one_target(rows_of(frame, target), plots, position)
        | {"target": target, **facts}
        for position, target in enumerate(plots.columns.targets)
    }
    first, *others = variables.values()
    return first | {"variables": variables} if others else first


def variables_of(scores: Mapping[str, Any]) -> Mapping[str, Any]:
    """Each target's scores, of a run with one or with several."""
    return scores.get("variables") or {scores["target"]: scores}


def rows_of(frame: pd.DataFrame, target: str) -> pd.DataFrame:
    return frame[frame["variable"] == target] if "variable" in frame else frame


def _of_one_target(frame: pd.DataFrame, plots: PlotSet, target: int) -> dict[str, Any]:
    """Scores of the model and of the baseline, overall and by stratum."""
    frame = frame.dropna(subset="target")
    scores = _beside_baseline(frame)
    covered = frame["target"].between(frame["lower"], frame["upper"])[frame["upper"].notna()]
    scores["coverage"] = float(covered.mean())
    scores["outside_training"] = frame["id"][frame["outside_training"]].nunique()
    scores["fingerprint"] = _fingerprint(frame, plots, target)
    if plots.strata:
        strata = frame.groupby(np.array(plots.table.text(plots.strata))[frame.index])
        if strata.ngroups <= _MOST_STRATA:
            scores["strata_column"] = plots.strata
            scores["strata"] = {str(name): _beside_baseline(rows) for name, rows in strata}
    return scores


def _fingerprint(frame: pd.DataFrame, plots: PlotSet, target: int) -> dict[str, str]:
    """Runs that share both can be compared, whatever their models and their order of rows."""
    parts = frame.groupby(["repeat", "fold"])["id"] if "fold" in frame else [(0, frame["id"])]
    labels = zip(plots.ids.tolist(), plots.targets[:, target], strict=True)
    return {
        "data": short_hash(sorted(label_key(*label) for label in labels if not np.isnan(label[1]))),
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


def read_predictions(path: Path) -> pd.DataFrame:
    """A run's predictions, with its ids as the text that they are."""
    frame = pd.read_csv(path, dtype={"id": str})
    return frame.assign(id=read_table(path).text("id"))
