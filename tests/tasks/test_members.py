import numpy as np
import pandas as pd
import pytest
import torch

from lightning_bio.stats.linear import blend_share
from lightning_bio.tasks import Checkpoint

ENSEMBLE = ["--model.members", 3, "--model.linear_share", "null", "--data.val_fraction", 0]


def test_each_plot_is_validated_by_a_member_that_never_learnt_from_it(bio, tiny):
    bio("fit", *tiny, *ENSEMBLE, "--run_dir", "run")
    checkpoint = Checkpoint.read("run")
    model, data = checkpoint.model().eval(), checkpoint.data()
    data.load(model.needs)
    train = data.split.train
    left_out_by, batch = data.member_folds(3)[train], data.batch(train)
    with torch.no_grad():
        linear = model.fitted.linear_estimates(data.descriptors[train])
        each = model._over_views(batch.inputs).lerp(linear, model.fitted.linear_share).numpy()
    errors = each[left_out_by, np.arange(len(train))] - data.plots.targets[train]
    logged = pd.read_csv("run/history.csv")["val/rmse"].min()
    assert logged == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert pd.read_csv("run/predictions.csv")["upper"].notna().all()

    model._left_out_by, model.log = torch.from_numpy(data.member_folds(3)), lambda *_, **__: None
    model.training_step(data.batch(train[left_out_by == 1])).backward()
    moved = [
        any(weights.grad.any() for weights in network.parameters()) for network in model.networks
    ]
    assert moved == [True, False, True]


@pytest.mark.parametrize(("plots", "low", "high"), [(5, 0.2, 0.5), (5000, 0.08, 0.12)])
def test_the_blend_leaves_a_half_only_on_evidence(plots, low, high):
    good, poor = np.random.default_rng(0).normal(0, [[1], [3]], (2, plots))
    assert low < blend_share(good, poor, np.zeros(plots)) < high  # the best share is 1 / (1 + 9)
