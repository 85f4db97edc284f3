"""What pretraining minimises. Each `Prior` here has a leading dimension of networks."""

import torch
from torch import Tensor

from lightning_bio.nn.canopy.network import Prior

_IMPORTANCE = (0.5, 1.0, 1.0, 1.0, 0.5, 0.5)  # of the network's `QUANTITIES`
_USUAL_PIXELS = 125  # of a plot
_FREEDOM = 6  # the degrees of Student's t


def inventory_loss(prior: Prior, measured: Tensor, coverage: Tensor) -> Tensor:
    """How unlikely an inventory's (B, Q) plots are, given its own scale and basis weights.

    It is the marginal likelihood of the regression that later fits a user's plots.
    """
    root, predicted = (measured + 1e-3).sqrt(), (prior.mean + 1e-3).sqrt()
    root, predicted = (x / x.square().mean(-2, keepdim=True).sqrt() for x in (root, predicted))
    scale = torch.full_like(prior.basis[..., :1], 0.3)
    basis = (torch.cat([scale, prior.basis], dim=-1) * predicted[..., None]).transpose(1, 2)
    size = coverage.sum(dim=(1, 2)).mean() / _USUAL_PIXELS
    noise = (2 * prior.noise).exp() * (predicted + 0.1) / size.sqrt() + 2e-4
    covariance = basis @ basis.mT + torch.diag_embed(noise.mT)
    lower, _ = torch.linalg.cholesky_ex(covariance)
    misfit = torch.linalg.solve_triangular(lower, (root - predicted).mT[..., None], upper=False)
    # Student's t, since inventories differ in their noise, and a wild one must not rule a step.
    losses = (misfit.square().sum(dim=(2, 3)) / _FREEDOM).log1p() * (1 + _FREEDOM / len(root)) / 2
    losses = losses + lower.diagonal(dim1=-2, dim2=-1).log().mean(dim=2)
    return torch.mean(losses * losses.new_tensor(_IMPORTANCE))


def density_loss(full: Prior, thinned: Prior) -> Tensor:
    """How far the first plots move together when they are thinned: a bias, rather than chance."""
    twins = thinned.mean.shape[1]
    before, after = ((x[:, :twins].mean(dim=1) + 0.02).log() / 2 for x in (full.mean, thinned.mean))
    shift = (thinned.basis - full.basis[:, :twins]).mean(dim=1)
    return ((after - before).square() + shift.square().sum(dim=-1)).mean()


def stem_loss(maps: Tensor, coverage: Tensor, stems: Tensor) -> Tensor:
    """The cross-entropy of where in the inventory each amount stands, whatever its total.

    A total that differs by forest is for the user's plots to fix: a network that guessed it from
    the look of the canopy would guess differently at each plot. A weak pull keeps it in its units.
    """
    share = coverage / (coverage.sum(dim=(1, 2), keepdim=True) + 1e-3)
    expected = (maps + 0.01) * share[:, None] + 1e-5
    whole = expected.sum(dim=(1, 3, 4), keepdim=True)
    total = stems.sum(dim=(0, 2, 3), keepdim=True) + 0.1
    entropy = -(stems / total * (expected / whole).log()).sum(dim=(1, 3, 4)).mean()
    return entropy + 0.02 * (whole / total).log().square().mean()
