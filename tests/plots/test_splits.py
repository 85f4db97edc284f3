import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_bio.errors import BioError
from lightning_bio.plots.splits import assign_folds, hold_out

groupings = st.lists(st.integers(0, 15), min_size=5, max_size=80).filter(lambda g: len(set(g)) >= 5)


@given(groups=groupings, fraction=st.floats(0.01, 0.99), seed=st.integers(0, 99))
def test_holding_out_keeps_groups_whole_and_loses_no_plot(groups, fraction, seed):
    groups = np.array(groups)
    rest, held = hold_out(np.arange(len(groups)), groups, fraction, seed)
    assert sorted([*rest, *held]) == list(range(len(groups)))
    assert min(len(rest), len(held)) > 0
    assert not set(groups[rest]) & set(groups[held])


@given(groups=groupings, count=st.integers(2, 5), seed=st.integers(0, 99))
def test_folds_keep_groups_whole_are_balanced_and_ignore_row_order(groups, count, seed):
    groups = np.array(groups)
    folds = assign_folds(groups, count, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.ptp(np.bincount(folds, minlength=count)) <= np.bincount(groups).max()
    assert assign_folds(groups[::-1], count, seed).tolist() == folds[::-1].tolist()


def test_more_folds_than_groups_are_refused():
    with pytest.raises(BioError, match="5 folds of 2 groups"):
        assign_folds(np.array([1, 1, 2]), 5, 0)
