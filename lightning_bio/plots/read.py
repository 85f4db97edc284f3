"""From files or a DataFrame to a `PlotSet`."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.io.clouds import Units, is_cloud
from lightning_bio.io.frames import Source, frame_table, with_named_index
from lightning_bio.io.manifest import SIMULATED, cloud_names, read_manifest, with_cloud_ids
from lightning_bio.io.table import Table, read_table, spelling
from lightning_bio.io.totals import total_problems
from lightning_bio.io.tree_lists import tree_list_problem
from lightning_bio.plots.columns import GROUPS, IDS, Columns, Names, as_names, category
from lightning_bio.plots.covariates import read_covariates
from lightning_bio.plots.labels import join_labels
from lightning_bio.plots.plotset import PlotSet

_IDS_TO_NAME = 10
_NAMES_THAT_ARE_PLOTS = 5  # fewer are more likely generic, such as B7/cloud.laz


def read_plots(
    source: Source,
    target: Names = None,
    *,
    covariates: Names = None,
    categorical: Names = None,
    id: str | None = None,
    group: str | None = None,
    strata: str | None = None,
    labels: Source | None = None,
    units: Units | None = None,
    normalise: bool | None = None,
) -> PlotSet:
    """Read and check a table of plots. Their clouds are read later, by the model that needs them.

    Args:
        source: A DataFrame or a table, with a row of metrics or a cloud's `path` for each plot;
            or a folder of clouds, or one cloud.
        target: The measured column, or several. By default `biomass`, if there is one.
        covariates: Further columns for the model to read: numbers, or categories.
        categorical: Covariates whose numbers are codes. A DataFrame's categoricals are.
        id: The column of unique ids. By default `id`, or else the file names.
        group: Plots that share this column's value are never split between training and scoring.
        strata: The column to break the scores down by. By default `date` or `stratum`.
        labels: A second table with the measurements, joined to the plots by id.
        units: The unit of clouds that do not state their own in a CRS.
        normalise: Subtract the ground first, for clouds whose z is an elevation.
    """
    names = (as_names(covariates), as_names(categorical))
    columns = Columns(as_names(target) or ("biomass",), id, group, strata, *names)
    plots, problems = plots_from(source, columns, labels, labelled=target is not None)
    raise_problems(problems)
    given = {"units": units, "normalise": normalise}
    return replace(plots, reading={key: value for key, value in given.items() if value is not None})


def plots_from(
    source: Source | Table, columns: Columns, labels: Source | None, labelled: bool
) -> tuple[PlotSet, list[str]]:
    """The plots, and every problem with their ids and labels.

    Unless they are `labelled`, the named columns may be absent: it was training that named them.
    """
    table, notes = _with_ids(as_table(source), columns.id)

    def column(name: str | None, option: str, *usual: str) -> str | None:
        return table.require(name, option) if name and labelled else table.find(name, *usual)

    if labels is None:
        id_column, problems = column(columns.id, "--data.id", *IDS) or "id", []
    else:
        label_table = as_table(labels)
        table, id_column, label_id, more_notes = join_labels(table, label_table, columns.id)
        problems, notes = id_problems(label_table, label_id), notes + more_notes
    if labelled and table.path.is_dir() and labels is None and not table.find(*columns.targets):
        raise BioError(
            f"{table.path} holds clouds but no measurements: set --data.labels to a table with the "
            f"file names (such as '{table.text('id')[0]}') in a column `id`."
        )
    _check_roles(columns)
    problems += total_problems(table, id_column)
    columns = _with_categoricals(columns, source, labels)
    column(columns.strata, "--data.strata")
    group_column, ids = column(columns.group, "--data.group", *GROUPS), table.text(id_column)
    targets = np.full((len(table), len(columns.targets)), np.nan)
    for position, name in enumerate(columns.targets):
        if found := column(name, "--data.target"):
            targets[:, position], causes = table.numbers(found)
            problems += [
                f"{table.place(row, found)} (plot {ids[row]}): {cause}"
                for row, cause in (causes.items() if labelled else ())
            ]
    groups = _group_names(table, group_column, ids)
    plots = PlotSet(
        table=table,
        columns=columns,
        id_column=id_column,
        group_column=group_column,
        ids=np.array(ids),
        targets=targets,
        group_names=groups,
        groups=groups,
        covariates=read_covariates(table, columns.covariates, columns.categorical),
        simulated=_is_simulated(table),
        frame_ids=_frame_ids(source, id_column),
    )
    return plots.with_notes(*notes), id_problems(table, id_column) + problems


def as_table(source: Source | Table) -> Table:
    """A table as it is, or the list of the clouds in a folder."""
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    if not isinstance(source, str | Path):
        raise BioError(f"plots come from a path or a DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    return read_table(path) if path.is_file() and not is_cloud(path) else read_manifest(path)


def id_problems(table: Table, column: str) -> list[str]:
    """Name the blank and the repeated ids."""
    if problem := tree_list_problem(table, column, "--data.id"):
        raise BioError(problem)
    rows = defaultdict(list)
    for position, name in enumerate(table.text(column)):
        rows[name].append(position)
    problems = [f"{table.place(position)}: {column} is missing." for position in rows.pop("", [])]
    for name, (first, *others) in rows.items():
        for position in others:
            problems.append(
                f"{table.place(position)}: {column} '{name}' is already used in row "
                f"{table.cells.index[first]}. Name a column of unique ids with --data.id."
            )
    if (more := len(problems) - _IDS_TO_NAME) > 1:
        return [*problems[:_IDS_TO_NAME], f"{table.path}: {more:,} more ids are blank or repeated."]
    return problems


def in_simulated_folder(path: Path) -> bool:
    path = path.resolve()
    return any((folder / SIMULATED).is_file() for folder in [path, *path.parents][:5])


def _is_simulated(table: Table) -> bool:
    column = table.find("simulated")
    if column and {"yes", "true"} & {cell.lower() for cell in table.text(column)}:
        return True
    return table.path.exists() and in_simulated_folder(table.path)


def _check_roles(columns: Columns) -> None:
    names = [spelling(name) for name in (*columns.targets, *columns.covariates)]
    if len(set(names)) < len(names):
        raise BioError(
            f"--data.target ({listing(columns.targets)}) and --data.covariates "
            f"({listing(columns.covariates)}) must name each column at most once."
        )
    if strays := set(map(spelling, columns.categorical)) - set(names):
        raise BioError(f"--data.categorical names {listing(strays)}, which is no covariate.")


def _with_categoricals(columns: Columns, *sources: object) -> Columns:
    """A covariate that a DataFrame holds as a categorical is one, even if it is of numbers."""
    frames = [source for source in sources if isinstance(source, pd.DataFrame)]
    coded = {spelling(str(name)) for frame in frames for name in frame.select_dtypes("category")}
    coded |= set(map(spelling, columns.categorical))
    return replace(
        columns, categorical=tuple(n for n in columns.covariates if spelling(n) in coded)
    )


def _with_ids(table: Table, named: str | None) -> tuple[Table, list[str]]:
    if table.find("path"):
        return with_cloud_ids(table, named), []
    if table.find(named, *IDS):
        return table, []
    # Not bare numbers, which would join by accident to another table's plot numbers.
    numbered = table.with_columns(id=[f"row {number}" for number in table.cells.index])
    return numbered, ["No id column (--data.id), so plots are named by their rows."]


def _group_names(table: Table, column: str | None, ids: list[str]) -> NDArray[np.str_]:
    names = table.text(column) if column else None
    if names is None and (paths := table.find("path")):
        # june/B7.laz and july/B7.laz are taken for two scans of one plot.
        files = cloud_names(table.text(paths))
        names = files if _NAMES_THAT_ARE_PLOTS <= len(set(files)) < len(files) else None
    if names is None:
        return np.array(ids)
    return np.array([category(name) for name in names])


def _frame_ids(source: Source | Table, id_column: str) -> "pd.Series[str] | None":
    if not isinstance(source, pd.DataFrame):
        return None
    columns = with_named_index(source).rename(columns=str).set_axis(source.index)
    if id_column in columns:
        return columns[id_column]
    if frame_table(source[:1]).find("path"):
        return pd.Series(with_cloud_ids(frame_table(source)).text("id"), source.index)
    return source.index.to_series()
