"""An encoder with its regression head, and an ensemble of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from lightning_bio.errors import BioError
from lightning_bio.geometry.grid import Grid
from lightning_bio.nn.points import Points, fixed_views

Sources = Sequence[int | None]  # the present position of each one's weights; None for new ones

_COVARIATE_GAIN = 4.0  # or a few covariates would be slow to tell among the encoder's many features


class Network(nn.Module):
    """The head is an MLP on the encoder's output and the covariates, with an output a target."""

    def __init__(self, encoder: nn.Module, width: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.encoder, self.width, self.frozen = encoder, width, False
        sizes = [width, *hidden]
        self.head = nn.Sequential()
        for before, after in pairwise(sizes):
            self.head.extend([nn.Linear(before, after), nn.ReLU()])
        self.head.append(nn.Linear(sizes[-1], 1))

    def freeze_encoder(self) -> None:
        self.frozen = True
        self.encoder.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:  # or its batch statistics would go on changing
            self.encoder.eval()
        return self

    def rearrange(self, covariates: Sources, targets: Sources) -> None:
        """Give the head these inputs and outputs, which only the data can tell."""
        added = [None if source is None else self.width + source for source in covariates]
        self.head[0] = _rearranged(self.head[0], inputs=[*range(self.width), *added])
        self.head[-1] = _rearranged(self.head[-1], outputs=targets)

    def forward(self, plots: Any, covariates: Tensor) -> Tensor:
        """(B, T)"""
        encoded = self.encoder(plots)
        covariates = (_COVARIATE_GAIN * covariates).to(encoded.dtype)
        out: Tensor = self.head(torch.cat([encoded, covariates], dim=1))
        return out


class Networks(nn.ModuleList):
    """The members of an ensemble, which all see the same plots. Most often there is one."""

    def __init__(self, members: Iterable[Network], grid: Grid, average_views: bool) -> None:
        super().__init__(members)
        self.grid, self.average_views = grid, average_views

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, points: Points, covariates: Tensor, members: Iterable[int]) -> Tensor:
        """(members, B, T) for one view of each plot."""
        shared = self._preprocessed(points)
        return torch.stack([self[member](shared, covariates) for member in members])

    def embed(self, points: Points) -> Tensor:
        """(B, members x D) for one view of each plot."""
        shared = self._preprocessed(points)
        return torch.cat([network.get_submodule("encoder")(shared) for network in self], dim=1)

    def views(self, points: Points) -> list[Points]:
        """Those that a prediction averages."""
        return fixed_views(points, self.grid) if self.average_views else [points]

    def _preprocessed(self, points: Points) -> Any:
        preprocess = getattr(self[0].encoder, "preprocess", None)
        return preprocess(points) if preprocess else points


def output_width(encoder: nn.Module, grid: Grid, channels: int) -> int:
    """Unless the encoder states it, found on two made-up plots. That also sizes its lazy layers."""
    if isinstance(stated := getattr(encoder, "out_features", None), int):
        return stated
    values = torch.rand(2, 3 + channels, 500, generator=torch.Generator().manual_seed(0))
    values[:, :2] -= 0.5
    values[:, :3] *= torch.tensor(grid.extent)[:, None]
    points = Points.join(list(values)).to(next(encoder.parameters(), values).device)
    with evaluating(encoder):
        out = encoder(getattr(encoder, "preprocess", lambda points: points)(points))
    if not (isinstance(out, Tensor) and out.ndim == 2 and len(out) == 2):
        found = tuple(out.shape) if isinstance(out, Tensor) else type(out).__name__
        raise BioError(f"an encoder must give a (plots, features) tensor, but for 2 gave {found}.")
    return out.shape[1]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout and no gradients for a while."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, training in modes.items():
            part.training = training


@torch.no_grad()
def _rearranged(layer: Any, inputs: Sources = (), outputs: Sources = ()) -> Any:
    rows, columns = map(range, layer.weight.shape)
    inputs, outputs = list(inputs or columns), list(outputs or rows)
    if (inputs, outputs) == (list(columns), list(rows)):
        return layer
    new = nn.Linear(len(inputs), len(outputs), device=layer.weight.device)
    kept = [column for column, source in enumerate(inputs) if source in columns]
    for row, source in enumerate(outputs):
        if source in rows:
            new.weight[row, kept] = layer.weight[source, [inputs[column] for column in kept]]
            new.bias[row] = layer.bias[source]
    return new
