"""A simulated crop trial that needs no download."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from lightning_bio import __version__
from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.io.files import cache_dir
from lightning_bio.io.manifest import MANIFEST

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class DemoDataModule(CloudDataModule):
    """What `bio simulate demo` writes. Without a path it is simulated once, into the cache."""

    def source(self) -> Path:
        if self.path is not None:
            return super().source()
        folder = cache_dir() / f"demo-{__version__}"
        with FileLock(f"{folder}.lock"):
            if not (folder / MANIFEST).is_file():  # written last
                from lightning_bio.simulation.trials import simulate  # Numba is slow to import

                log.info("Simulating a cotton trial in %s", folder)
                shutil.rmtree(folder, ignore_errors=True)
                simulate("demo", folder)
        return folder
