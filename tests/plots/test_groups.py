from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lightning_bio as lb
from lightning_bio.data import TableDataModule
from lightning_bio.runs.scored import ScoredRun


def groups(frame, **options):
    return TableDataModule(path=frame, target="Wabg", **options).load(None).groups


@pytest.mark.parametrize(("apart", "expected"), [(0, 30), (19, 30), (20, 60)])
def test_plots_that_overlap_share_a_group(apart, expected, inventory):
    x = 600_000 + 100 * (inventory.index // 2) + apart * (inventory.index % 2)
    frame = inventory.assign(x=x, y=4.8e6, radius=10)
    assert len(set(groups(frame))) == expected
    assert len(set(groups(frame, group="FileTitle"))) == 60


def test_degrees_and_missing_fixes_do_not_put_all_plots_on_one_spot(inventory):
    degrees = np.where(inventory.index < 10, 0, 43 + inventory.index / 1000)
    assert len(set(groups(inventory.assign(lon=degrees, lat=degrees, radius=10)))) == 60
    with pytest.raises(lb.BioError, match=r"only 3 separate pieces of ground.*`group`"):
        groups(inventory.assign(x=inventory.index // 20 + 1, y=1))


def test_scans_of_one_spot_are_known_by_their_clouds_alone(trial):
    frame = pd.read_csv(trial / "plots.csv")
    frame = frame.assign(path=f"{trial}/" + frame["path"])
    data = TableDataModule(path=frame.drop(columns="plot"), min_height=0.1)
    assert pd.Series(data.load(None).groups).groupby(frame["plot"]).nunique().tolist() == [1] * 15
    assert len(set(data.plots.groups)) == 15


def test_compare_pairs_by_the_groups_that_the_split_used(bio, inventory):
    numbers = [("{}", "{:03}")[row % 2].format(row // 2) for row in range(60)]
    inventory.assign(plot=numbers).to_csv("plots.csv", index=False)
    options = ["--config", "mlr.yaml", "--data.path", "plots.csv", "--wandb.mode", "disabled"]
    bio("fit", *options, "--run_dir", "run")
    (run,) = ScoredRun.read(Path("run"))
    assert run.plots["group"].value_counts().tolist() == [2] * 6


def test_a_bad_measurement_is_blamed_on_the_table_that_holds_it(inventory):
    labels = inventory[["FileTitle", "Wabg"]].astype(object)[::-1]
    labels.loc[0, "Wabg"] = "#DIV/0!"
    labels.to_csv("field.csv", index=False)
    with pytest.raises(lb.BioError, match=r"field\.csv, row 61 \(plot 000\)"):
        lb.read_plots(inventory.drop(columns="Wabg"), target="Wabg", labels="field.csv")
