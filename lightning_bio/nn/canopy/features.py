"""Pretrained networks at work: rasters of plots or of map cells to one row of features each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lightning_bio.geometry.cloud import Floats
from lightning_bio.lidar import canopy_raster as raster
from lightning_bio.nn.canopy.network import QUANTITIES, CanopyNet, quantities

SHIPPED = Path(__file__).with_name("forest_weights.safetensors")

Weights = Mapping[str, NDArray[Any]]

_PIXELS_A_BATCH = 8192  # so that a layer's output stays in the processor's cache

METRICS = (  # the last of the features
    "mean canopy height",
    "quadratic canopy height",
    *(f"log {quantity}" for quantity in QUANTITIES),
)


class Pretrained:
    """The average of the networks in these weights, which are named as in an `nn.ModuleList`."""

    def __init__(self, weights: Weights) -> None:
        members = len({name.partition(".")[0] for name in weights})
        width = weights["0.amounts.weight"].shape[1]
        rank = len(weights["0.head.2.bias"]) // len(QUANTITIES) - 1
        with torch.device("meta"):  # draws no random numbers
            self.networks = nn.ModuleList(CanopyNet(width, rank) for _ in range(members))
        state = {name: torch.tensor(values) for name, values in weights.items()}
        self.networks.load_state_dict(state, assign=True)
        self.networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.rank = members * rank

    @property
    def names(self) -> tuple[str, ...]:
        return (
            *(f"prior {quantity}" for quantity in QUANTITIES),
            *(f"central {quantity}" for quantity in QUANTITIES),
            *(f"{quantity} basis {n}" for quantity in QUANTITIES for n in range(self.rank)),
            *METRICS,
        )

    @torch.inference_mode()
    def __call__(self, rasters: raster.Singles) -> Floats:
        """(N, X, Y, CHANNELS) to (N, D) under `names`."""
        size = max(1, _PIXELS_A_BATCH // (rasters.shape[1] * rasters.shape[2]))
        batches = torch.from_numpy(rasters).split(size)
        return torch.cat([self._features(batch) for batch in batches]).double().numpy()

    def _features(self, rasters: Tensor) -> Tensor:
        priors = [network(rasters) for network in self.networks]
        mean = torch.stack([prior.mean for prior in priors]).mean(dim=0)
        maps = torch.stack([prior.maps for prior in priors]).mean(dim=0)
        central = quantities(_average(maps.movedim(1, -1), _middle(rasters[..., raster.COVERAGE])))
        # Side by side, the members' bases give the mean of their covariances.
        basis = torch.cat([prior.basis for prior in priors], dim=2) / len(priors) ** 0.5
        centre = ((central + 0.02) / (mean + 0.02)).log() / 2
        return torch.cat(
            [mean, centre, basis.flatten(1), _canopy_heights(rasters), (mean + 0.05).log()], 1
        )


def _average(values: Tensor, weights: Tensor) -> Tensor:
    """(B, X, Y, C) over the pixels, by (B, X, Y) weights."""
    weights = weights.flatten(1)[:, None]
    return (weights @ values.flatten(1, 2))[:, 0] / (weights.sum(dim=2) + 1e-6)


def _middle(coverage: Tensor) -> Tensor:
    """Weights that fade towards a plot's edge, which a cloud clipped too wide does not hold."""
    x, y = (torch.arange(size).float() for size in coverage.shape[1:])
    places = torch.stack(torch.meshgrid(x, y, indexing="ij"), dim=-1).expand(
        len(coverage), -1, -1, -1
    )
    distance = (places - _average(places, coverage)[:, None, None]).norm(dim=-1)
    radius = (coverage.sum(dim=(1, 2), keepdim=True) / torch.pi + 1e-6).sqrt()
    return coverage * torch.sigmoid(10 * (0.8 - distance / radius))


def _canopy_heights(rasters: Tensor) -> Tensor:
    """(B, 2) the mean and the quadratic mean of the highest return in each square metre."""
    top = rasters[..., raster.QUARTER_TOPS : raster.LAYER_SHARES].mean(dim=-1, keepdim=True)
    weights = rasters[..., raster.COVERAGE] * rasters[..., raster.OBSERVED]
    return torch.cat([_average(top, weights), _average(top**2, weights).sqrt()], dim=1)
