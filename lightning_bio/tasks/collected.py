"""What the steps of one validation or test have found, on all devices."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


class Collected:
    def __init__(self) -> None:
        self.batches: list[dict[str, NDArray[Any]]] = []

    def add(self, ids: NDArray[np.str_], **columns: NDArray[Any]) -> None:
        """Each column has a row for each plot."""
        self.batches.append({"ids": ids, **columns})

    def take(self, ranks: int) -> dict[str, NDArray[Any]]:
        """The columns in the order of the ids. A plot that padding repeated counts once."""
        of_ranks = [self.batches] * ranks
        if ranks > 1:
            torch.distributed.all_gather_object(of_ranks, self.batches)
        batches, self.batches = [batch for batches in of_ranks for batch in batches], []
        if not batches:
            return {}
        columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        first = np.unique(columns["ids"], return_index=True)[1]
        return {name: values[first] for name, values in columns.items()}
