"""What a loader yields, and in which order."""

import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Generic, Protocol, Self, TypeVar, cast

import torch
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from lightning_bio.signals import STOP_SIGNALS


class Movable(Protocol):
    def to(self, device: torch.device, /) -> Self: ...


Inputs = TypeVar("Inputs", bound=Movable)


@dataclass(frozen=True)
class Batch(Generic[Inputs]):
    """Some plots. Only the inputs go to the device; the rest stays in float64 on the CPU."""

    index: Tensor  # (B,) positions in the dataset
    inputs: Inputs
    descriptors: Tensor  # (B, D) numbers that sum up each plot
    target: Tensor  # (B,) NaN where unknown

    def to(self, device: torch.device) -> Self:
        return replace(self, inputs=self.inputs.to(device))


class Shuffle(DistributedSampler[int]):
    """This process's share of an order that depends on the seed and the epoch alone.

    Together the processes take the batch that one would. A resumed epoch skips `done()` plots.
    """

    def __init__(self, size: int, ranks: int, rank: int, done: Callable[[], int]) -> None:
        super().__init__(cast(Dataset[int], range(size)), ranks, rank, seed=torch.initial_seed())
        self.done = done

    def __iter__(self) -> Iterator[int]:
        yield from islice(super().__iter__(), self.done(), None)


def ignore_stop_signals(_: int) -> None:
    """For loader workers, which must live until the main process has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
