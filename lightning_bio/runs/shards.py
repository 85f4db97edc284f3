"""One job's share of work that several do side by side, such as the tasks of a Slurm array."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from lightning_bio.errors import BioError

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """`I/N`. Any N consecutive values of I cover the work, so arrays may start at 0 or at 1."""
        if text is None:
            return cls()
        if not (match := re.fullmatch(r"(\d+)/([1-9]\d*)", text)):
            raise BioError(f"--shard must be like 3/10, for job 3 of 10, not '{text}'.")
        return cls(int(match[1]) % int(match[2]), int(match[2]))

    def of(self, pieces: Sequence[T]) -> Sequence[T]:
        """A run of neighbours, since those of a map share their tiles."""
        start, stop = (-(-len(pieces) * end // self.count) for end in (self.index, self.index + 1))
        return pieces[start:stop]

    def waits_for(self, missing: int, what: str) -> bool:
        """Whether other jobs have work left. The one that finds none merges the results."""
        if waiting := self.count > 1 and missing > 0:
            log.info("This shard is done. The last to finish merges; %s left: %d.", what, missing)
        return waiting
