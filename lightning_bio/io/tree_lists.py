"""Telling a table of trees from a table of plots."""

from lightning_bio.io.table import Table, spelling

DIAMETERS = ("dbh", "diameter", "dia", "diam", "d", "d13", "d130", "dap", "bhd", "stem_diameter")
GIRTHS = ("girth", "gbh", "cbh", "circumference", "circ", "c130")

_STEM_SIZES = {
    spelling(name + unit) for name in DIAMETERS + GIRTHS for unit in ("", "cm", "mm", "in")
}
_ROWS_A_PLOT = 3


def tree_list_problem(table: Table, plot_column: str, id_option: str) -> str | None:
    """Where to take a table that has several rows for a plot, each with a stem's size."""
    size = next((name for name in table.cells.columns if spelling(name) in _STEM_SIZES), None)
    plots = len(set(table.text(plot_column)))
    if size is None or len(table) < _ROWS_A_PLOT * plots:
        return None
    return (
        f"{table.path} looks like a tree list: it has {size}, and {len(table)} rows for {plots} "
        f"values of {plot_column}. Sum it to plots with `bio trees TREES --plots FILE --out CSV`. "
        f"If its rows are plots, name a column of unique ids with {id_option}."
    )
