"""Joining a second table of measurements to the plots."""

from itertools import product

from lightning_bio.errors import BioError, listing
from lightning_bio.io.table import Table, spelling
from lightning_bio.plots.columns import IDS


def join_labels(
    table: Table, labels: Table, named: str | None
) -> tuple[Table, str, str, list[str]]:
    """The joined table, the id column of each of the two, and notes on what did not match."""
    key, label_key = _join_keys(table, labels, named)
    joined, notes = table.join(key, labels, label_key), []
    ours = set(map(spelling, table.cells.columns))
    if both := [column for column in joined.borrowed if spelling(column) in ours]:
        notes.append(f"In both tables, and taken from {labels.path}: {listing(both)}.")
    ids = set(table.text(key))
    if unmatched := [name for name in labels.text(label_key) if name not in ids]:
        message = f"{labels.path}: no plot in {table.path} has the id {listing(unmatched)}."
        if len(unmatched) == len(labels):
            raise BioError(
                f"{message} Its ids look like '{table.text(key)[0]}'; --data.id names another "
                "column."
            )
        notes.append(message)
    return joined, key, label_key, notes


def _join_keys(table: Table, labels: Table, named: str | None) -> tuple[str, str]:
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


def _id_columns(table: Table, named: str | None) -> list[str]:
    columns = [table.find(named)] if table.find(named) else [table.find(name) for name in IDS]
    return [*filter(None, columns)] or [table.require("id", "--data.id")]
