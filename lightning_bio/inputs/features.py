"""Which columns of a table are predictors, and their values."""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.numbers import is_missing, is_number
from lightning_bio.io.table import Table, spelling
from lightning_bio.lidar.metric_names import (
    AREA,
    THINNED,
    TOP_HEIGHT,
    depends_on_density,
    is_intensity,
    is_metric,
    standard_name,
)
from lightning_bio.plots.columns import IDS
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.regressors.scaling import varying

_NEVER_PREDICTORS = {
    spelling(name) for name in (*IDS, "split", "fold", "repeat", "column 1", THINNED, AREA)
}
_ENOUGH_RECOGNISED = 5


def lists_clouds(table: Table, wanted: Sequence[str] | None = None) -> bool:
    """Whether the predictors have to come from clouds, and are not columns of the table."""
    listed = wanted and all("*" not in name and table.find(name) for name in wanted)
    return bool(table.find("path")) and not (listed or any(map(is_metric, table.cells.columns)))


def steady_features(plots: PlotSet) -> tuple[list[str], list[str]]:
    """The recognised metrics that mean the same in another survey, and notes on the rest."""
    metrics, notes = recognised_features(plots)
    steady = [column for column in metrics if not depends_on_density(column)]
    if TOP_HEIGHT in steady:  # our own metrics, which do as well without the sensor's scale
        steady = [column for column in steady if not is_intensity(column)]
    elif steady and (counts := [column for column in metrics if column not in steady]):
        notes.append(f"Not used, as they change with the pulse density: {listing(counts)}.")
    return steady or metrics, notes


def recognised_features(plots: PlotSet) -> tuple[list[str], list[str]]:
    """The columns with the names of LiDAR metrics, and a note on the rest.

    Any other number may be a field measurement, which would give the answer away.
    """
    candidates = _candidates(plots)
    metrics = [column for column in candidates if is_metric(column)]
    others = [c for c in candidates if not is_metric(c) and _mostly_numbers(plots.table, c)]
    if len(metrics) < min(_ENOUGH_RECOGNISED, len(others) + 1):
        raise BioError(
            f"{plots.table.path}: only {len(metrics)} columns have the names of FUSION or lidR "
            """metrics. Name the predictors, such as with --data.features '["h*", "cover"]'; """
            f"""'["*"]' takes all of these, field measurements too: {listing(metrics + others)}."""
        )
    note = f"Not used, as they are not known LiDAR metrics: {listing(others)}."
    return metrics, [note] if others else []


def named_features(plots: PlotSet, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns that match these names and globs, and notes on those that hold no numbers."""
    table, chosen, notes = plots.table, [], []
    for pattern in patterns:
        if not re.search(r"[*?]", pattern) or pattern in table.cells:
            chosen.append(table.require(pattern, "--data.features"))
            continue
        matches = [column for column in _candidates(plots) if _matches(column, pattern)]
        numeric = [column for column in matches if _mostly_numbers(table, column)]
        if not numeric:
            raise BioError(f"{table.path}: no column of numbers matches '{pattern}'.")
        if len(numeric) < len(matches):
            text = (column for column in matches if column not in numeric)
            notes.append(f"Not used, as they hold no numbers: {listing(text)}.")
        chosen += numeric
    if not chosen or set(map(spelling, chosen)) & set(map(spelling, plots.columns.targets)):
        raise BioError("--data.features must name at least one column, and not the target.")
    return list(dict.fromkeys(chosen)), notes


def useful_features(x: Floats, names: Sequence[str]) -> tuple[list[int], list[str]]:
    """The positions of the columns that vary and repeat no other, and notes on the rest."""
    twins, varies, notes = defaultdict(list), varying(x), []
    for column in np.flatnonzero(varies).tolist():
        twins[x[:, column].tobytes()].append(column)
    if not varies.all():
        constant = listing(np.array(names)[~varies])
        notes.append(f"Not used, as they are constant or empty: {constant}.")
    if copies := [f"{names[i]} (= {names[same[0]]})" for same in twins.values() for i in same[1:]]:
        notes.append(f"Not used, as they repeat another column: {listing(copies)}.")
    if len(twins) >= len(x):
        notes.append(f"There are more predictors ({len(twins)}) than plots ({len(x)}).")
    return [same[0] for same in twins.values()], notes


def check_matched(trained: Sequence[str], patterns: Sequence[str]) -> None:
    if others := [name for name in trained if not any(_matches(name, p) for p in patterns)]:
        raise BioError(f"--data.features leaves out {listing(others)}, which the model reads.")


def find_features(table: Table, names: Sequence[str]) -> list[str | None]:
    """The table's own name for each of these predictors, which it may have abbreviated."""
    by_standard_name = {standard_name(column): column for column in table.cells.columns}
    by_spelling = {spelling(column) for column in table.cells.columns}
    return [
        table.find(name)
        if spelling(name) in by_spelling
        else by_standard_name.get(standard_name(name))
        for name in names
    ]


def read_features(plots: PlotSet, names: Sequence[str]) -> tuple[Floats, list[str]]:
    """(plots, features) with NaN where missing, and the cells that hold something else."""
    columns = find_features(plots.table, names)
    if absent := [name for name, column in zip(names, columns, strict=True) if column is None]:
        raise BioError(f"{plots.table.path} lacks the model's predictors: {listing(absent, 60)}.")
    x, problems = np.empty((len(plots), len(names))), []
    for position, column in enumerate(filter(None, columns)):
        x[:, position], causes = plots.table.numbers(column)
        problems += [f"{plots.place(row, column)}: {cause}" for row, cause in causes.items()]
    return x, problems


def _candidates(plots: PlotSet) -> list[str]:
    roles = (plots.id_column, plots.group_column, *plots.columns.targets, *plots.covariates)
    reserved = _NEVER_PREDICTORS | {spelling(name) for name in roles if name}
    return [column for column in plots.table.cells.columns if spelling(column) not in reserved]


def _matches(column: str, pattern: str) -> bool:
    glob = "".join(
        part if part in "*?" else spelling(part) for part in re.split(r"([*?])", pattern)
    )
    return fnmatchcase(spelling(column), glob)


def _mostly_numbers(table: Table, column: str) -> bool:
    cells = [cell for cell in table.text(column)[:1000] if not is_missing(cell)]
    return sum(map(is_number, cells)) > len(cells) / 2
