import numpy as np
import pandas as pd
import pytest

from lightning_bio.data.batches import PlotDataset
from lightning_bio.plots.splits import member_folds
from lightning_bio.regressors.blend import blend_share
from lightning_bio.tasks import Checkpoint

ENSEMBLE = ["--model.members", 3, "--model.linear_share", "null", "--data.val_fraction", 0]


def test_each_plot_is_validated_by_a_member_that_never_learnt_from_it(bio, tiny):
    bio("fit", *tiny, *ENSEMBLE, "--run_dir", "run")
    checkpoint = Checkpoint.read("run")
    model, data = checkpoint.model().eval(), checkpoint.data()
    data.load(model.input_spec)
    train, val = data.training_data()
    left_out_by, regressor = member_folds(train.groups, 3), model.regressor
    inputs = (train.inputs, np.empty((len(train), 0)))
    each = regressor.blend(
        regressor.network_estimates(*inputs, range(3)), regressor.ridge_estimates(*inputs)
    )
    errors = each[left_out_by, np.arange(len(train))] - train.targets
    logged = pd.read_csv("run/history.csv")["val/rmse"].min()
    assert logged == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert pd.read_csv("run/predictions.csv")["upper"].notna().all()

    model.prepare(train, val)
    model.log = lambda *_, **__: None
    model.training_step(PlotDataset(train).batch(np.flatnonzero(left_out_by == 1))).backward()
    moved = [
        any(weights.grad.any() for weights in network.parameters()) for network in model.networks
    ]
    assert moved == [True, False, True]


@pytest.mark.parametrize(("plots", "low", "high"), [(5, 0.2, 0.5), (5000, 0.08, 0.12)])
def test_the_blend_leaves_a_half_only_on_evidence(plots, low, high):
    good, poor = np.random.default_rng(0).normal(0, [[1], [3]], (2, plots))
    assert low < blend_share(good, poor, np.zeros(plots)) < high  # the best share is 1 / (1 + 9)
