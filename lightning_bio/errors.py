"""The errors that users can put right, which the command line prints without a traceback."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

# An option, unless it is part of a quoted command or of a path.
_OPTION = re.compile(r"`[^`]*`|(?<![^\s(])--(?:(?:data|model|trainer|wandb)\.)?([a-z][a-z_]*)")
_commands_running = 0


class BioError(Exception):
    """Bad input or settings. Each message names the place, the cause and the remedy."""

    @property
    def problems(self) -> list[str]:
        return [reworded(str(problem)) for problem in self.args]

    def __str__(self) -> str:
        if len(self.args) == 1:
            return self.problems[0]
        return "\n  ".join([f"{len(self.args)} problems:", *self.problems])


def reworded(message: str) -> str:
    """Messages name options, such as `--data.target`. In Python, that is the argument `target`."""
    if _commands_running:
        return message
    return _OPTION.sub(lambda match: f"`{match[1]}`" if match[1] else match[0], message)


@contextmanager
def on_command_line() -> Iterator[None]:
    global _commands_running
    _commands_running += 1
    try:
        yield
    finally:
        _commands_running -= 1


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
