"""The list of clouds behind a path: a manifest, a folder or one cloud."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.io.clouds import find_clouds, is_cloud
from lightning_bio.io.table import Table, read_table

T = TypeVar("T")

MANIFEST = "plots.csv"
SURVEY_UNITS = "survey_units"  # a column, where `bio plots` was told the tiles' unit
SIMULATED = "SIMULATED.txt"  # lies in every simulated dataset's folder
_MOST_THREADS = 8  # each holds a whole cloud


def read_manifest(path: str | Path) -> Table:
    """A table with a `path` column. A folder stands for its `plots.csv` or its clouds."""
    path = Path(path)
    if not path.exists():
        raise BioError(f"{path}: no such file or folder.")
    if path.is_dir():
        if not (path / MANIFEST).is_file():
            return list_clouds(path, find_clouds(path))
        path /= MANIFEST
    if is_cloud(path):
        return list_clouds(path.parent, [path])
    table = read_table(path)
    table.require("path")
    return table


def list_clouds(folder: Path, clouds: list[Path]) -> Table:
    paths = [cloud.relative_to(folder).as_posix() for cloud in clouds]
    return Table(folder, pd.DataFrame({"id": cloud_ids(paths), "path": paths}, dtype=object))


def with_cloud_ids(manifest: Table, named: str | None = None) -> Table:
    """Without a column of ids, the files' names serve, as `plot` may repeat for each scan."""
    if manifest.find(named, "id", "FileTitle"):
        return manifest
    return manifest.with_columns(id=cloud_ids(manifest.text(manifest.require("path"))))


def cloud_paths(manifest: Table) -> list[Path]:
    """Where each row's cloud is, whichever slash the manifest uses."""
    folder = manifest.path if manifest.path.is_dir() else manifest.path.parent
    return [folder / cell.replace("\\", "/") for cell in manifest.text(manifest.require("path"))]


def map_clouds(
    work: Callable[[Path], T], manifest: Table, ids: list[str]
) -> tuple[list[T], list[str]]:
    """Work on every row's cloud, in threads. Gives the results, and a line for each failure."""

    def attempt(path: Path) -> T | BioError:
        try:
            return work(path)
        except BioError as error:
            return error

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        results = list(pool.map(attempt, cloud_paths(manifest)))
    listed = manifest.path.is_file()
    problems = [
        f"{manifest.place(row)} (plot {ids[row]}): {result}" if listed else str(result)
        for row, result in enumerate(results)
        if isinstance(result, BioError)
    ]
    return [result for result in results if not isinstance(result, BioError)], problems


def cloud_names(paths: list[str]) -> list[str]:
    """File names without their folders and suffix."""
    return [PureWindowsPath(path).stem.removesuffix(".copc") for path in paths]


def cloud_ids(paths: list[str]) -> list[str]:
    """The clouds' names; with their folders too if the names repeat."""
    names = cloud_names(paths)
    if len(set(names)) == len(names):
        return names
    return [
        (PureWindowsPath(p).parent / name).as_posix() for p, name in zip(paths, names, strict=True)
    ]
