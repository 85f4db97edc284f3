"""A command's output file, which may replace only that command's earlier one, as it was written.

A hidden file beside the outputs holds their digests. That tells them from a namesake, and from
one into which somebody has since typed measurements.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.io.files import digest, replacing
from lightning_bio.io.table import WORKBOOKS, write_table

_RECEIPTS = ".lightning_bio"


@dataclass(frozen=True)
class Output:
    path: Path
    command: str

    def check(self, inputs: Iterable[Path] = ()) -> None:
        """Call it before the work, so that a refusal wastes none."""
        path, receipts = self.path, self.path.parent / _RECEIPTS
        if path.is_dir() or path.suffix.lower() in WORKBOOKS:
            raise BioError(f"{path} is a folder or a workbook: name a plain file to write.")
        if not path.is_file() or not path.stat().st_size:
            return
        if any(given.exists() and path.samefile(given) for given in inputs):
            raise BioError(f"{path} is one of the inputs: name another file to write.")
        if not (receipts.is_file() and self._receipt(path) in receipts.read_text()):
            raise BioError(
                f"{path} holds something else, or has been edited, and is left as it is: "
                "move it, or name another output."
            )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with replacing(self.path) as temporary:
            yield temporary
            with (self.path.parent / _RECEIPTS).open("a") as receipts:
                print(self._receipt(temporary), file=receipts)

    def write_table(self, table: pd.DataFrame) -> None:
        with self.writing() as temporary:
            write_table(temporary, table)

    def _receipt(self, content: Path) -> str:
        return f"{self.command} {digest(content.read_bytes())}"
