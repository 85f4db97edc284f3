"""A command's output, which may replace only that command's earlier one."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.io.files import digest, writing
from lightning_bio.io.scratch import scratch
from lightning_bio.io.table import write_delimited

_TABLES = (".csv", ".tsv", ".txt", "")
_OTHER_FORMATS = {"compare": (".html", ".htm"), "estimate": (*_TABLES, ".xlsx", ".gpkg")}
_RECEIPTS = ".lightning_bio"


def check_output(
    path: Path,
    suffixes: Collection[str] | None = None,
    is_ours: Callable[[Path], bool] | None = None,
    inputs: Iterable[Path] = (),
) -> None:
    """The one guard against overwriting. Call it before the work, so that a refusal wastes none.

    Without `suffixes` it may be a folder. Without `is_ours` it must be new.
    """
    is_taken = path.is_file() and path.stat().st_size > 0
    is_taken |= suffixes is None and path.is_dir()
    if is_taken and any(given.exists() and path.samefile(given) for given in inputs):
        raise BioError(f"{path} is one of the inputs: name another file to write.")
    if is_taken and is_ours is None:
        raise BioError(f"{path} exists already, and is left as it is: name another output.")
    if is_taken and is_ours and not is_ours(path):
        raise BioError(
            f"{path} holds something else, or has been edited, and is left as it is: "
            "move it, or name another output."
        )
    if suffixes is not None and (path.is_dir() or path.suffix.lower() not in suffixes):
        raise BioError(f"{path}: name a {' or '.join(filter(None, suffixes))} file to write.")


@dataclass(frozen=True)
class Output:
    """A file with no room for a mark of ours, such as a table.

    A hidden file beside it holds its digest. That tells it from a namesake, and from one into
    which somebody has since typed measurements.
    """

    path: Path
    command: str

    def check(self, inputs: Iterable[Path] = ()) -> None:
        suffixes = _OTHER_FORMATS.get(self.command, _TABLES)
        check_output(self.path, suffixes, self._has_receipt, inputs)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with writing(self.path), scratch(self.path.parent) as folder:
            yield (temporary := folder / self.path.name)
            with (self.path.parent / _RECEIPTS).open("a") as receipts:
                print(self._receipt(temporary), file=receipts)
            temporary.replace(self.path)

    def write_table(self, table: pd.DataFrame) -> None:
        with self.writing() as temporary:
            write_delimited(temporary, table)

    def _has_receipt(self, path: Path) -> bool:
        receipts = path.parent / _RECEIPTS
        return receipts.is_file() and self._receipt(path) in receipts.read_text()

    def _receipt(self, content: Path) -> str:
        return f"{self.command} {digest(content.read_bytes())}"
