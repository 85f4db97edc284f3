"""Joining a second table of measurements to the plots."""

from dataclasses import replace
from itertools import product

from lightning_bio.errors import BioError
from lightning_bio.inventory.plots import IDS
from lightning_bio.io.table import Table, spelling


def join_keys(table: Table, labels: Table, named: str | None) -> tuple[str, str]:
    """The id column of each table: the pair with the most ids in common.

    The names may differ, as FUSION calls its ids `Identifier` or `FileTitle`.
    """
    if named and not (table.find(named) or labels.find(named)):
        labels.require(named, "--data.id")
    matches = {}
    for key, label_key in product(_id_columns(table, named), _id_columns(labels, named)):
        row_of = {name: row for row, name in enumerate(labels.text(label_key))}
        matches[key, label_key] = tuple(row_of.get(name) for name in table.text(key))
    counts = {pair: len(set(rows) - {None}) for pair, rows in matches.items()}
    best = [pair for pair in matches if counts[pair] == max(counts.values())]
    if len({matches[pair] for pair in best}) > 1:
        options = " or ".join(f"{key} with {label_key}" for key, label_key in best)
        raise BioError(
            f"{table.path} and {labels.path} could be joined by {options}: set --data.id."
        )
    return best[0]


def join(table: Table, key: str, labels: Table, label_key: str) -> tuple[Table, list[str]]:
    """Add the columns of `labels`, blank where it lacks an id. Also gives its unmatched ids."""
    by_id = labels.cells.drop_duplicates(label_key).set_index(label_key)
    added = by_id.reindex(table.text(key), fill_value="").set_axis(table.cells.index)
    own = {spelling(key), "path"}
    added = added[[name for name in added.columns if spelling(name) not in own]]
    replaced = [
        column
        for column in table.cells.columns
        if spelling(column) in set(map(spelling, added.columns))
    ]
    unmatched = by_id.index.difference(table.text(key), sort=False).tolist()
    cells = table.cells.drop(columns=replaced).join(added)
    return replace(table, cells=cells, borrowed=dict.fromkeys(added.columns, labels)), unmatched


def _id_columns(table: Table, named: str | None) -> list[str]:
    columns = [table.find(named)] if table.find(named) else [table.find(name) for name in IDS]
    return [*filter(None, columns)] or [table.require("id", "--data.id")]
