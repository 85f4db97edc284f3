import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lightning_bio as lb
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.pulses import thin_pulses
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las
from lightning_bio.nn.canopy.features import SHIPPED
from lightning_bio.tasks import ForestTask, PretrainTask

SMALL = [
    "--model.members=2",
    "--model.width=8",
    "--data.inventories=4",
    "--data.plots=5",
    "--data.val_inventories=1",
    "--trainer.val_check_interval=2",
]


@pytest.fixture(scope="module")
def table(forest_plots):
    frame = pd.read_csv(forest_plots / "plots.csv")
    return frame.assign(path=[str(forest_plots / path) for path in frame["path"]])


@pytest.fixture(scope="module")
def model(table):
    return lb.fit("forest.yaml", table)


def changed(table, change):
    """The plots, with each one's cloud changed."""
    paths = [Path(f"{name}.las").resolve() for name in table["id"]]
    for source, path in zip(table["path"], paths, strict=True):
        write_las(path, change(read_cloud(Path(source))))
    return table.assign(path=list(map(str, paths)))


def with_attribute(cloud, name, values):
    return replace(cloud, attributes={**cloud.attributes, name: values})


def test_from_six_plots_it_beats_the_line_on_two_heights(table):
    plots, frames = lb.read_plots(table), []
    for train in (np.arange(36) % 6 == draw for draw in range(6)):
        model = lb.fit("forest.yaml", plots.subset(train))
        frames.append(model.tabulate(model.read(plots.subset(~train))))
    scored = pd.concat(frames, ignore_index=True)
    errors = scored[["prediction", "baseline"]].sub(scored["target"], axis=0).pow(2).mean() ** 0.5
    assert errors["prediction"] < errors["baseline"]


def test_from_mature_stands_it_reaches_young_ones_and_a_clear_cut(table):
    stand = table.groupby("group")["biomass"].transform("mean")
    mature, young = table[stand >= stand.median()], table[stand == stand.min()]
    assert young["biomass"].mean() < 0.4 * mature["biomass"].mean()
    model = lb.fit("forest.yaml", mature)
    predicted = model.predict(young)
    assert predicted["prediction"].mean() == pytest.approx(young["biomass"].mean(), rel=0.25)
    assert predicted["outside_training"].all()

    def felled(cloud):
        """Slash and weeds remain, and one snag."""
        z = np.random.default_rng(0).exponential(0.2, len(cloud)).clip(0, 1.5)
        z[:5] = 2.5
        return replace(cloud, xyz=np.column_stack([cloud.xyz[:, :2], z]))

    cut = model.predict(changed(mature[:4], felled))["prediction"]
    assert cut.max() < 0.02 * mature["biomass"].mean()


def test_from_young_stands_it_does_not_level_off(table):
    stand = table.groupby("group")["biomass"].transform("mean")
    young, old = table[stand < stand.median()], table[stand == stand.max()]
    assert old["biomass"].mean() > 1.3 * young["biomass"].max()
    predicted = lb.fit("forest.yaml", young).predict(old)["prediction"]
    assert predicted.mean() > young["biomass"].max()


@pytest.mark.parametrize(
    "change",
    [
        lambda cloud: thin_pulses(cloud, 0.7),
        lambda cloud: cloud.select(cloud.xyz[:, 0] < np.median(cloud.xyz[:, 0])),
        lambda cloud: Cloud(cloud.xyz),
    ],
    ids=["thinned", "halved", "positions only"],
)
def test_how_the_plots_were_recorded_hardly_moves_the_mean(change, model, table):
    before, after = (model.predict(t)["prediction"].mean() for t in (table, changed(table, change)))
    assert after == pytest.approx(before, rel=0.05)


def test_intensity_is_used_where_it_helps_but_not_on_another_scale(table, caplog):
    heavy = np.arange(len(table)) % 2 == 0
    gains = iter(np.where(heavy, 1.3, 1))

    def brighter(cloud, gain):
        return with_attribute(
            cloud, "intensity", (gain * cloud.attributes["intensity"]).astype("u2")
        )

    two_species = changed(table, lambda cloud: brighter(cloud, next(gains)))
    two_species["biomass"] *= np.where(heavy, 1.6, 1)
    model = lb.fit("forest.yaml", two_species)
    without = lb.fit(ForestTask(intensity=False), two_species)
    used, unused = (m.predict(two_species)["prediction"] for m in (model, without))
    errors = [(p - two_species["biomass"]).abs().mean() for p in (used, unused)]
    assert errors[0] < 0.75 * errors[1]
    rescaled = model.read(changed(two_species, lambda cloud: brighter(cloud, 1.5)))
    assert "without intensity" in rescaled.notes[-1]
    np.testing.assert_allclose(model.predict(rescaled)["prediction"], unused, rtol=0.02)


def test_several_targets_and_a_covariate_survive_saving(table):
    table = table.assign(site=["poor", "rich"] * 18)
    table["carbon"] = table["biomass"] * np.where(table["site"] == "rich", 0.7, 0.4)
    model = lb.fit(
        "forest.yaml", lb.read_plots(table, target=["biomass", "carbon"], covariates=["site"])
    )
    predicted = lb.load(model.save("model.safetensors")).predict(table)
    pd.testing.assert_frame_equal(predicted, model.predict(table))
    share = predicted["prediction"].to_numpy().reshape(-1, 2, 2)
    assert (share[..., 1] / share[..., 0]).mean(axis=0) == pytest.approx([0.4, 0.7], abs=0.05)


def test_a_cloud_without_points_gets_no_value_and_a_survey_is_refused(model, table):
    empty = changed(table[:1], lambda cloud: cloud.select(np.argsort(cloud.xyz[:, 2])[:2]))
    assert model.predict(pd.concat([empty, table[1:2]]))["prediction"].isna().tolist() == [
        True,
        False,
    ]
    wide = changed(
        table[:1], lambda c: replace(c, xyz=(c.xyz - c.xyz[0] * (1, 1, 0)) * (100, 100, 1))
    )
    with pytest.raises(lb.BioError, match="no plot"):
        model.predict(wide)


def test_a_run_holds_its_weights_and_refuses_another_file(bio, refused, forest_plots):
    fit = ["fit", "--config", "forest.yaml", "--data.path", forest_plots, "--model.weights"]
    bio(*fit, shutil.copy(SHIPPED, "own.safetensors"), "--run_dir", "run")
    Path("own.safetensors").write_text("no longer")
    bio("predict", "--ckpt_path", "run", "--data.path", forest_plots, "--out", "new.csv")
    both = pd.read_csv("run/predictions.csv").merge(pd.read_csv("new.csv"), on="id")
    np.testing.assert_allclose(both["prediction_x"], both["prediction_y"], rtol=1e-5)
    assert "bio pretrain" in refused(*fit, "own.safetensors")
    assert "bio pretrain" in refused(*fit, "run/model.safetensors")


def test_pretraining_continues_as_if_unbroken_and_its_weights_fit_plots(bio, table, monkeypatch):
    bio("pretrain", *SMALL, "--run_dir", "whole")
    step = PretrainTask.training_step

    def interrupted(self, batch):
        if self.global_step == 2:
            signal.raise_signal(signal.SIGTERM)
        return step(self, batch)

    monkeypatch.setattr(PretrainTask, "training_step", interrupted)
    with pytest.raises(SystemExit):
        bio("pretrain", *SMALL, "--run_dir", "broken")
    bio("pretrain", *SMALL, "--run_dir", "broken")
    whole, broken = (Path(run, SHIPPED.name) for run in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()
    predicted = lb.fit("forest.yaml", table, model={"weights": whole}).predict(table)
    assert np.corrcoef(predicted["prediction"], table["biomass"])[0, 1] > 0.8
