"""The same number of points from every plot, which most published encoders expect."""

import torch
from torch import Tensor

from lightning_bio.nn.points import Points


def sample_points(points: Points, count: int, random: bool) -> Tensor:
    """(plots, count, 3 + C): x, y, z and the channels. A small plot repeats its points.

    Unless `random`, they are spread evenly from the lowest to the highest, whatever their order.
    """
    values = torch.cat([points.xyz, points.attributes])
    samples = []
    for plot in values.split(points.counts, dim=1):
        size = plot.shape[1]
        if random:
            chosen = torch.randint(size, (count,), device=plot.device)
        else:
            x, y, z = plot[:3]
            upward = (z + 1e-4 * torch.hypot(x, y)).argsort()  # the distance settles ties
            chosen = upward[(2 * torch.arange(count, device=plot.device) + 1) * size // (2 * count)]
        samples.append(plot.index_select(1, chosen).T)
    return torch.stack(samples)
