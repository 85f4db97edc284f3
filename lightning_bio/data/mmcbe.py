"""The MMCBE cotton dataset."""

from dataclasses import dataclass
from pathlib import Path

from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.table import Table


@dataclass(kw_only=True, eq=False)
class MMCBEDataModule(CloudDataModule):
    """MMCBE's cotton plots, read through a manifest. Each is scanned on several dates."""

    group: str | None = "plot"

    how_to_get = (
        "MMCBE is not included: download it from https://data.csiro.au/collection/csiro:64018\n"
        "  Then set --data.path to a manifest with the columns path, biomass, plot and date,\n"
        "  or to the folder of clouds, with --data.labels a table of id (the file name), biomass,\n"
        "  plot and date. To try simulated cotton instead: bio simulate cotton DIR, and then\n"
        "  --data.path DIR."
    )

    def read_table(self, path: Path, labelled: bool) -> Table:
        if not path.exists():
            raise BioError(f"{path}: no such file or folder. {self.how_to_get}")
        return super().read_table(path, labelled)
