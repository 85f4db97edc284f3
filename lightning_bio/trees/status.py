"""Which trees are alive."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.io.table import Table, spelling
from lightning_bio.plots.columns import category
from lightning_bio.trees.columns import refuse_rows

log = logging.getLogger(__name__)

Codes = str | int | Sequence[str | int] | None

_STATUS = ("status", "tree_status", "plant_status", "statuscd", "status_code", "live_dead")
_IS_DEAD, _IS_LIVE = ("dead", "is_dead"), ("alive", "live", "is_alive")
_LIVE, _DEAD = {"live", "alive", "living", "l", "a"}, {"dead", "d", "snag", "stump"}
_YES, _NO = {"yes", "y", "true", "1", "x"}, {"no", "n", "false", "0"}
_DEAD_REMARK = r"(standing )?dead( standing)?|snag|muert[oa]|mort[oae]?"


def live_trees(table: Table, status: str | None, live: Codes, dead: Codes) -> Table:
    """The rows whose code is one of `live`, or none of `dead`, or else plainly says so."""
    if live is not None and dead is not None:
        raise BioError("set --live or --dead, not both: every other code means the opposite.")
    column = table.find(*_STATUS, *_IS_DEAD, *_IS_LIVE)
    if status or (column is None and (live is not None or dead is not None)):
        column = table.require(status or "status", "--status")
    if column is None:
        _refuse_remarks(table)
        log.info("With no column of status, every tree counts as alive.")
        return table
    codes = np.array([category(cell) for cell in table.text(column)])
    if live is not None:
        is_live = _has_code(table, column, live)
    elif dead is not None:
        is_live = ~_has_code(table, column, dead)
    else:
        lives, deaths = _usual_codes(column)
        is_live = np.isin(codes, list(lives))
        if not is_live.any():  # the crew marked only the dead
            is_live = codes == ""
        is_unknown = ~is_live & ~np.isin(codes, list(deaths))
        # An empty plot's row has no tree to be alive.
        is_bare = (codes == "") & ((table.cells != "").sum(axis=1).to_numpy() == 1)
        remedy = (
            f"Its codes are {listing(map(repr, sorted(set(codes.tolist()))))}: name those of live "
            "trees with --live, or the others with --dead."
        )
        refuse_rows(table, is_unknown & ~is_bare, [column], "may mean live or dead", remedy)
    if not is_live.all():
        counts = Counter(codes[~is_live].tolist()).most_common()
        log.info("Left out by %s: %s.", column, listing(f"{n} of '{code}'" for code, n in counts))
    return table.select(is_live)


def _has_code(table: Table, column: str, given: Codes) -> np.typing.NDArray[np.bool_]:
    wanted = [given] if isinstance(given, str | int) else given or []
    codes = [category(cell) for cell in table.text(column)]
    matches = np.isin(codes, [category(str(code)) for code in wanted])
    if not matches.any():
        raise BioError(
            f"{table.path}: {column} is never {listing(wanted)}. Give --live or --dead some of its "
            f"codes: {listing(map(repr, sorted(set(codes))))}."
        )
    return matches


def _usual_codes(column: str) -> tuple[set[str], set[str]]:
    if spelling(column) in map(spelling, _IS_DEAD):
        return _LIVE | _NO | {""}, _DEAD | _YES
    if spelling(column) in map(spelling, _IS_LIVE):
        return _LIVE | _YES, _DEAD | _NO
    return _LIVE, _DEAD


def _refuse_remarks(table: Table) -> None:
    for column, cells in table.cells.items():
        remedy = f"Set --status to {column}, and --dead or --live to its codes."
        is_dead = cells.str.fullmatch(_DEAD_REMARK, case=False)
        refuse_rows(table, is_dead, [str(column)], "marks a dead tree", remedy)
