"""What a loader yields, and in which order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Sampler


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

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        return replace(self, inputs=self.inputs.to(device))


class Shuffle(Sampler[int]):
    """An order that depends on the seed and the epoch alone, so that a resumed run repeats it."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed, self.epoch = size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        yield from (np.random.default_rng([self.seed, self.epoch]).permutation(self.size).tolist())
