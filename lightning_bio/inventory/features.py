"""Which columns of a table are predictors, and their values."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.inventory.columns import Note
from lightning_bio.inventory.plots import IDS, Plots
from lightning_bio.io.numbers import is_missing, is_number
from lightning_bio.io.table import Table, spelling
from lightning_bio.stats.metric_names import AREA, MIN_POINTS, THINNED, is_metric

_NEVER_PREDICTORS = {
    spelling(name) for name in (*IDS, "split", "fold", "repeat", "column 1", THINNED, AREA)
}
_ENOUGH_RECOGNISED = 5


def lists_clouds(table: Table, wanted: Sequence[str] | None = None) -> bool:
    """Whether the predictors have to come from clouds, and are not columns of the table."""
    listed = wanted and all("*" not in name and table.find(name) for name in wanted)
    return bool(table.find("path")) and not (listed or any(map(is_metric, table.cells.columns)))


def choose_features(plots: Plots, patterns: Sequence[str] | None, note: Note) -> list[str]:
    """The columns that match, or by default the recognised LiDAR metrics."""
    table = plots.table
    reserved = {plots.id_column, plots.target_column, plots.group_column}
    candidates = [
        column
        for column in table.cells.columns
        if column not in reserved and spelling(column) not in _NEVER_PREDICTORS
    ]
    numeric = [column for column in candidates if _mostly_numbers(table, column)]
    if patterns is None:
        # Any other number may be a field measurement, which would give the answer away.
        chosen = [column for column in candidates if is_metric(column)]
        others = [column for column in numeric if column not in chosen]
        if len(chosen) < min(_ENOUGH_RECOGNISED, len(others) + 1):
            raise BioError(
                f"{table.path}: only {len(chosen)} columns have the names of FUSION or lidR "
                """metrics. Name the predictors, such as with --data.features '["h*", "cover"]'; """
                f"""'["*"]' takes all of these, field measurements too: {listing(numeric)}."""
            )
        if others:
            note(f"Not used, as they are not known LiDAR metrics: {listing(others)}.")
        return chosen
    chosen = []
    for pattern in patterns:
        if not re.search(r"[*?]", pattern) or pattern in table.cells:
            chosen.append(table.require(pattern, "--data.features"))
            continue
        matches = [column for column in candidates if _matches(column, pattern)]
        if not set(matches) & set(numeric):
            raise BioError(f"{table.path}: no column of numbers matches '{pattern}'.")
        if text := [column for column in matches if column not in numeric]:
            note(f"Not used, as they hold no numbers: {listing(text)}.")
        chosen += [column for column in matches if column in numeric]
    if not chosen or plots.target_column in chosen:
        raise BioError("--data.features must name at least one column, and not the target.")
    return list(dict.fromkeys(chosen))


def check_matched(trained: Sequence[str], patterns: Sequence[str]) -> None:
    if others := [name for name in trained if not any(_matches(name, p) for p in patterns)]:
        raise BioError(f"--data.features leaves out {listing(others)}, which the model reads.")


def read_features(plots: Plots, names: Sequence[str]) -> tuple[Floats, list[str]]:
    """(plots, features) with NaN where missing, and the cells that hold something else."""
    columns = [plots.table.find(name) for name in names]
    if absent := [name for name, column in zip(names, columns, strict=True) if column is None]:
        raise BioError(f"{plots.table.path} lacks the model's predictors: {', '.join(absent)}.")
    read = [plots.table.numbers(column) for column in filter(None, columns)]
    problems = [f"{plots.place(row)}: {cause}" for _, bad in read for row, cause in bad.items()]
    return np.column_stack([values for values, _ in read]), problems


def settle_gaps(x: Floats, names: Sequence[str], plots: Plots, note: Note) -> Floats:
    """Tell plots without vegetation from plots without data."""
    # FUSION writes a row of zeros for a file that it could not read.
    unread = (x == 0).all(axis=1) & _heights(names).any()
    if total := plots.table.find("Total all returns"):
        unread &= ~(plots.table.numbers(total)[0] > 0)
    x, bare = fill_bare(x, names)
    if bare.any():
        note(f"No canopy, so missing heights count as 0: {listing(plots.ids[bare])}.")
    x[unread] = np.nan
    return x


def fill_bare(x: Floats, names: Sequence[str]) -> tuple[Floats, NDArray[np.bool_]]:
    """Zero heights for the plots with too few high returns for any, and which those are."""
    x, keys = x.copy(), [spelling(name) for name in names]
    counts = [i for i, key in enumerate(keys) if key.startswith("totalreturncount")]
    gaps = np.isnan(x) & np.outer((x[:, counts] < MIN_POINTS).any(axis=1), _heights(names))
    covers = [i for i, key in enumerate(keys) if key.startswith("percentage")]
    empty = gaps.any(axis=1) & np.isnan(x[:, covers]).all(axis=1) & bool(covers)
    x[gaps] = 0
    x[empty] = np.nan
    return x, np.asarray(gaps.any(axis=1) & ~empty)


def _heights(names: Sequence[str]) -> NDArray[np.bool_]:
    return np.array([spelling(name).startswith("elev") and is_metric(name) for name in names])


def _matches(column: str, pattern: str) -> bool:
    glob = "".join(
        part if part in "*?" else spelling(part) for part in re.split(r"([*?])", pattern)
    )
    return fnmatchcase(spelling(column), glob)


def _mostly_numbers(table: Table, column: str) -> bool:
    cells = [cell for cell in table.text(column)[:1000] if not is_missing(cell)]
    return sum(map(is_number, cells)) > len(cells) / 2
