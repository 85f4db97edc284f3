"""The CSIRO wheat dataset (SGCBP; Pan et al., WACV 2022)."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.errors import raise_problems
from lightning_bio.io.clouds import Units, find_clouds
from lightning_bio.io.files import read_text, reading
from lightning_bio.io.table import Table

_CLOUDS = "Yanco_TC_2019_HI-pcd"
_LISTS = {"train": "train_list.txt", "test": "test_list.txt"}
_LINE = re.compile(r"[/\\]?(?P<path>.+\.pcd)\s+(?P<biomass>\S+)(\s+\d+){3}", re.I)


@dataclass(kw_only=True, eq=False)
class WheatDataModule(CloudDataModule):
    """The wheat dataset in its own layout, with its official split; or clouds like its own."""

    units: Units = "mm"

    how_to_get = (
        "the wheat dataset is not included: download it from https://doi.org/10.25919/xv6v-6h56\n"
        "  Then set --data.path to the folder that holds train_list.txt. To try simulated wheat\n"
        "  instead: bio simulate wheat DIR, and then --data.path DIR."
    )

    def read_table(self, path: Path, labelled: bool) -> Table:
        if not (path / _LISTS["train"]).is_file():
            return super().read_table(path, labelled)
        listed = _read_lists(path)
        # Training needs every listed cloud; prediction takes those that exist, listed or not.
        found = [] if labelled else find_clouds(path / _CLOUDS)
        names = [cloud.relative_to(path / _CLOUDS).as_posix() for cloud in found] or list(listed)
        rows = [_row(name, *listed.get(name, ("", ""))) for name in names]
        return Table(path, pd.DataFrame(rows, dtype=object))


def _read_lists(folder: Path) -> dict[str, tuple[str, str]]:
    """Each cloud's biomass and part of the split."""
    listed, problems = {}, []
    for part, name in _LISTS.items():
        with reading(folder / name):
            lines = read_text(folder / name).splitlines()
        for number, line in enumerate(map(str.strip, lines), start=1):
            place = f"{folder / name}, line {number}"
            if match := _LINE.fullmatch(line):
                cloud = match["path"].replace("\\", "/")
                if cloud in listed:
                    problems.append(f"{place}: {cloud} is listed twice.")
                listed[cloud] = (match["biomass"], part)
            elif line:
                problems.append(f"{place}: expected a path, the biomass and three integers.")
    raise_problems(problems)
    return listed


def _row(name: str, biomass: str, part: str) -> dict[str, str]:
    """`name` is <date>/<run's folder>/<run>-<range>-1-b.pcd; run and range make a plot."""
    date, stem = name.partition("/")[0], Path(name).stem
    return {
        "id": f"{date}/{stem}",
        "path": f"{_CLOUDS}/{name}",
        "biomass": biomass,
        "plot": "-".join(stem.split("-")[:2]),
        "date": date,
        "split": part,
    }
