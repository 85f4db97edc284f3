"""A model meets another survey than the one that it was trained on."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import lightning_bio as lb
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las
from lightning_bio.lidar.metric_names import depends_on_density, is_metric
from lightning_bio.runs.directory import Run

STORED = Path(__file__).parents[1] / "format1"


@pytest.fixture(scope="module")
def models(forest_plots):
    plots = lb.read_plots(forest_plots)
    fitted = {name: lb.fit(f"{name}.yaml", plots) for name in ("table", "mlr")}
    return fitted | {f"stored {name}": lb.load(STORED / name / "run") for name in ("mlr", "forest")}


@pytest.fixture
def changed(forest_plots):
    """The plots' folder, with every cloud changed."""

    def write(change, count=12):
        Path("new").mkdir()
        for path in sorted((forest_plots / "clouds").iterdir())[:count]:
            write_las(Path("new", path.name), change(read_cloud(path)))
        return "new"

    return write


def with_intensity_times(factor):
    def change(cloud):
        intensity = (factor * cloud.attributes["intensity"]).astype(np.uint16)
        return replace(cloud, attributes={**cloud.attributes, "intensity": intensity})

    return change


def test_a_clear_cut_has_no_biomass_in_any_model(models, changed):
    plots = changed(lambda cloud: cloud.lowered(0.98 * cloud.xyz[:, 2]), count=3)  # slash is left
    for name, model in models.items():
        assert model.predict(plots)["prediction"].tolist() == [0, 0, 0], name


def test_bare_ground_gets_what_bare_training_plots_had(inventory):
    inventory.iloc[:2, 3:] = [np.nan, np.nan, np.nan, np.nan, 0, 0]
    inventory.loc[:1, "Wabg"] = [3, 5]
    predicted = lb.fit("table.yaml", inventory, data={"target": "Wabg"}).predict(inventory)
    assert predicted["prediction"][:2].tolist() == [4, 4]


def test_no_prediction_runs_away_but_taller_plots_get_more(inventory):
    frame = inventory.assign(**{"Elev kurtosis": 3 + inventory["Wabg"] / 1000})
    model = lb.fit("mlr.yaml", frame)
    wild = model.predict(frame.assign(**{"Elev kurtosis": 40}))["prediction"]
    assert (wild < 4 * frame["Wabg"]).all()
    tallest = inventory.nlargest(1, "Wabg")
    taller = tallest.assign(**{name: 1.4 * tallest[name] for name in tallest if "Elev" in name})
    assert (
        lb.fit("mlr.yaml", inventory).predict(taller)["prediction"].item()
        > 1.15 * tallest["Wabg"].item()
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda cloud: cloud.select(np.round(cloud.attributes["gps_time"] * 1e5) % 3 == 0),
        lambda cloud: cloud.select(cloud.xyz[:, 0] > np.median(cloud.xyz[:, 0])),
        with_intensity_times(1.5),
    ],
    ids=["a third of the pulses", "half of each plot", "brighter"],
)
def test_table_yaml_gives_the_same_for_another_flight(change, models, changed, forest_plots):
    before = models["table"].predict(forest_plots)["prediction"].mean()
    after = models["table"].predict(changed(change, count=36))["prediction"].mean()
    assert after == pytest.approx(before, rel=0.03)


@pytest.mark.parametrize("name", ["mlr", "stored mlr", "stored forest"])
def test_a_model_that_reads_intensity_refuses_another_scale(name, models, changed):
    with pytest.raises(lb.BioError, match="intensity"):
        models[name].predict(changed(with_intensity_times(1.5 if name == "mlr" else 0.2)))


def test_counts_are_scaled_to_the_plots_area_in_a_map(forest, forest_plots):
    features = {"target": "biomass", "features": ["Total return count above 2.00", "Elev mean"]}
    model, means = lb.fit("mlr.yaml", forest_plots, data=features), []
    for cell in (16, 40):
        lb.map_survey(forest / "tiles", model, f"{cell}.tif", cell, forest / "stands.geojson")
        means.append(pd.read_csv(f"{cell}_stands.csv")["map_mean"].mean())
    assert means[0] == pytest.approx(means[1], rel=0.05)


def test_the_units_of_the_training_survey_are_those_of_the_map(bio, forest, survey_points):
    origin = np.array([600_000, 4_800_000, 0])
    write_las(Path("feet.las"), replace(survey_points, xyz=(survey_points.xyz - origin) / 0.3048))
    plots = pd.read_csv(forest / "plots.csv")
    plots[["x", "y"]] = (plots[["x", "y"]] - origin[:2]) / 0.3048
    plots.to_csv("centres.csv", index=False)
    bio("plots", "feet.las", "--plots", "centres.csv", "--units", "ft", "--out", "plots")
    model = lb.fit("table.yaml", "plots")
    remembered = lb.map_survey("feet.las", model, "remembered.tif")
    assert (
        remembered.read_bytes()
        == lb.map_survey("feet.las", model, "told.tif", units="ft").read_bytes()
    )


def test_the_settings_of_bio_metrics_are_those_of_the_model(bio, refused, forest_plots):
    manifest = pd.read_csv(forest_plots / "plots.csv")[["id", "path", "biomass"]]
    for row in manifest.itertuples():
        cloud = read_cloud(forest_plots / row.path)
        write_las(
            Path(f"{row.id}.las"),
            replace(cloud, xyz=100 * (cloud.xyz - cloud.xyz.min(0) * (1, 1, 0))),
        )
    manifest.assign(path=manifest["id"] + ".las").to_csv("cm.csv", index=False)
    bio("metrics", "cm.csv", "--units", "cm", "--min_height", 3, "--out", "metrics.csv")
    model = lb.fit("table.yaml", "metrics.csv", "run", wandb={"mode": "disabled"})
    bio("predict", "--ckpt_path", "run", "--data.path", "cm.csv", "--out", "p.csv")
    np.testing.assert_allclose(
        pd.read_csv("p.csv")["prediction"], model.predict("metrics.csv")["prediction"]
    )
    bio("metrics", "cm.csv", "--units", "cm", "--out", "other.csv")
    assert "minimum height" in refused(
        "predict", "--ckpt_path", "run", "--data.path", "other.csv", "--out", "p.csv"
    )
    assert "trained with 3" in refused("test", "--ckpt_path", "run", "--data.min_height", 2)


def test_abbreviated_metrics_are_recognised_by_the_model_and_its_baseline(inventory):
    short = [
        "id",
        "Wabg",
        "Wst",
        "elev_p95",
        "Elev_ave",
        "Elev_SD",
        "Int_avg",
        "Pct_1st_above_2",
        "Returns",
    ]
    runs = [
        lb.crossval("mlr.yaml", t, repeats=1)
        for t in (inventory, inventory.set_axis(short, axis=1))
    ]
    assert runs[0].scores["rmse"] == runs[1].scores["rmse"]
    assert runs[0].scores["baseline"] == runs[1].scores["baseline"]
    assert not any(map(is_metric, ["hmean", "H95", "elevation", "interval", "pct_oak", "perc"]))
    assert [*map(depends_on_density, ["Elev_max", "ntot", "Pct_all_above_2"])] == [
        True,
        True,
        False,
    ]


def test_a_run_is_redone_or_refused_when_only_attributes_have_changed(bio, refused, tiny, trial):
    copy = shutil.copytree(trial, Path("copy"))
    command = ["fit", *tiny, "--data.path", copy, "--trainer.max_steps", 1, "--run_dir", "run"]
    bio(*command)
    path = copy / "clouds/P001_2020-03-21.laz"
    write_las(path, with_intensity_times(1.05)(read_cloud(path)))
    assert "differs in its data" in refused(*command)


def test_an_unfinished_run_is_named_wherever_it_is_used(bio, trained, caplog):
    shutil.copytree(trained, "run", ignore=shutil.ignore_patterns("scores.json", "wandb"))
    lb.load("run/checkpoints/last.ckpt")
    bio("predict", "--ckpt_path", "run", "--out", "p.csv")
    assert caplog.text.count("run is unfinished") == 2
    assert not Run(Path("run")).finished


@pytest.mark.parametrize("where", ["data", "fitted"])
def test_a_checkpoint_from_a_later_release_is_named(where, refused, trained):
    contents = torch.load(trained / "checkpoints/best.ckpt", weights_only=True)
    section = contents["lightning_bio"][where]
    section.get("init_args", section)["new_option"] = 1
    torch.save(contents, "later.ckpt")
    assert "later.ckpt does not fit" in refused(
        "predict", "--ckpt_path", "later.ckpt", "--out", "p.csv"
    )
