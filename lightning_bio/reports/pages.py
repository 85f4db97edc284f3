"""Self-contained HTML pages."""

from math import isnan
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightning_bio.io.files import write_text


def figure(value: float | None) -> str:
    """A score to four significant digits, or a dash where it is undefined."""
    if value is None or isnan(value):
        return "-"
    return (
        f"{value:,.0f}"
        if abs(value) >= 1000
        else f"{value:.3f}"
        if abs(value) < 1
        else f"{value:#.4g}"
    )


def write_page(path: Path, template: str, **values: Any) -> None:
    """Users' text in `values` is escaped."""
    pages = Environment(
        loader=PackageLoader("lightning_bio.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    pages.filters["figure"] = figure
    write_text(path, pages.get_template(template).render(values))
