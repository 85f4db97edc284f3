"""What a run logged at each step."""

import csv
from pathlib import Path


def read_history(path: Path) -> list[dict[str, float]]:
    rows = csv.DictReader(path.read_text().splitlines()) if path.is_file() else ()
    return [{key: _number(cell) for key, cell in row.items() if cell} for row in rows]


def _number(cell: str) -> float:
    return int(cell) if cell.isdigit() else float(cell)
