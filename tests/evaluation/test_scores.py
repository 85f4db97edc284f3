import numpy as np
import pytest
from sklearn import metrics

from lightning_bio.evaluation.scores import score
from lightning_bio.tasks.collected import Collected


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_scores_match_scikit_learn_in_any_unit(unit):
    rng = np.random.default_rng(0)
    measured = unit * rng.uniform(1, 9, 40)
    predicted = measured + unit * rng.normal(0.3, 1, 40)
    expected = {
        "mae": metrics.mean_absolute_error(measured, predicted),
        "mare": metrics.mean_absolute_percentage_error(measured, predicted),
        "rmse": metrics.root_mean_squared_error(measured, predicted),
        "r": np.corrcoef(measured, predicted)[0, 1],
        "r2": metrics.r2_score(measured, predicted),
        "bias": predicted.mean() - measured.mean(),
    }
    assert score(predicted, measured) == pytest.approx({"n": 40, "n_mare": 40, **expected})


def test_mare_leaves_out_zero_targets_and_counts_the_rest():
    scores = score([1, 3], [0, 2])
    assert (scores["mare"], scores["n_mare"]) == (0.5, 1)


def test_one_plot_has_errors_but_no_correlation():
    scores = score([3], [2])
    assert scores["rmse"] == 1
    assert np.isnan([scores["r"], scores["r2"]]).all()


def test_a_plot_repeated_by_padding_counts_once():
    collected = Collected()
    collected.add(np.array(["d", "a"]), predicted=np.array([40, 10]))
    collected.add(np.array(["d"]), predicted=np.array([40]))
    assert collected.take(ranks=1)["predicted"].tolist() == [10, 40]
