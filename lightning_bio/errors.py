"""The errors that users can put right, which the command line prints without a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class BioError(Exception):
    """Bad input or settings. Each message names the place, the cause and the remedy."""

    @property
    def problems(self) -> list[str]:
        return [str(problem) for problem in self.args]

    def __str__(self) -> str:
        heading = [f"{len(self.args)} problems:"] * (len(self.args) > 1)
        return "\n  ".join(heading + self.problems)


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one error that lists every problem, so that all can be fixed in one go."""
    if problems:
        raise BioError(*problems)


def listing(names: Iterable[object], most: int = 20) -> str:
    """`a, b, c and 12 more`, for a note."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise BioError(
            f"this needs the '{extra}' extra ({error}). "
            f"In the lightning_bio checkout, run: pip install '.[{extra}]'"
        ) from error
