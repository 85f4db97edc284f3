"""Which plots must stay together, so that no model is scored on ground that it learnt from."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing
from lightning_bio.plots.columns import PLOT_NAMES
from lightning_bio.plots.outlines import same_ground
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Indices, straddling

_FEWEST_GROUPS = 5


def with_split_groups(plots: PlotSet) -> PlotSet:
    """Merge groups that hold copies of one input and, unless a group is named, the same ground."""
    groups = _merged(plots.group_names, _copies(plots))
    if plots.group_column is None and len(set(plots.group_names)) < len(plots):
        plots = plots.with_notes(
            "Clouds with the same file name are kept together in splits; --data.group changes that."
        )
    if plots.columns.group is None:
        apart, groups = groups, _merged(groups, same_ground(plots))
        if len(set(groups)) < min(_FEWEST_GROUPS, len(set(apart)) / 2):
            raise BioError(
                f"{plots.table.path}: by their coordinates, the {plots.count} lie on only "
                f"{len(set(groups))} separate pieces of ground, too few to score a model on. If "
                "they do not overlap, set --data.group to the column that tells them apart."
            )
        if (moved := np.isin(groups, groups[groups != apart])).any():
            plots = plots.with_notes(
                "On the same or overlapping ground, so kept together in splits: "
                f"{listing(plots.ids[moved], 8)}."
            )
    return replace(plots, groups=groups)


def group_problems(plots: PlotSet) -> list[str]:
    """A group must be given, and `group` must not separate the scans of one `plot`."""
    if plots.group_column is None:
        return []
    problems = [
        f"{plots.place(row, plots.group_column)}: {plots.group_column} is missing."
        for row in np.flatnonzero(plots.group_names == "").tolist()
    ]
    # `group` may be a crew or a treatment, and `plot` may count anew at each site.
    rival = plots.table.find(*PLOT_NAMES)
    if plots.columns.group or rival is None or rival == plots.group_column:
        return problems
    if straddling(np.char.lower(plots.table.text(rival)), plots.group_names):
        problems.append(
            f"{plots.table.path}: rows that share a {rival} differ in {plots.group_column}. Set "
            "--data.group to the column whose rows are the same ground and must stay together."
        )
    return problems


def _copies(plots: PlotSet) -> Indices:
    """(pairs, 2) rows with the same input."""
    inputs, first, pairs = plots.inputs, dict[object, int](), []
    for row, fingerprint in enumerate(inputs.fingerprints.tolist()):
        key: object = fingerprint
        if not inputs.recipe.reads_clouds:
            # Plots can have the same metrics by chance, and bare ones the same measurement too.
            measured = np.nan_to_num(plots.targets[row])
            key = (fingerprint, *measured) if measured.any() else row
        if (twin := first.setdefault(key, row)) != row:
            pairs.append((twin, row))
    return np.array(pairs, np.intp).reshape(-1, 2)


def _merged(groups: NDArray[np.str_], pairs: Indices) -> NDArray[np.str_]:
    """Groups that these pairs of rows link all take the first of their names."""
    if not len(pairs):
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, group = np.unique(groups, return_inverse=True)
    links = coo_array((np.ones(len(pairs)), tuple(group[pairs].T)), shape=(len(names),) * 2)
    component = connected_components(links, directed=False)[1]
    first = np.unique(component, return_index=True)[1]
    return np.asarray(names[first[component[group]]])
