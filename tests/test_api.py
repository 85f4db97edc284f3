import re
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

import lightning_bio as lb
from lightning_bio.data import TableDataModule
from lightning_bio.io.clouds import read_cloud

COLUMNS = ["id", "prediction", "lower", "upper", "outside_training"]


def test_the_manuals_examples_run(forest, forest_plots):
    Path("survey").symlink_to(forest)
    Path("plots").symlink_to(forest_plots)
    page, names = (Path(__file__).parents[1] / "docs/python.md").read_text(), {}
    for code in re.findall("```python\n(.*?)```", page, re.S):
        exec(code, names)
    assert names["table"]["predicted"].corr(names["table"]["biomass"]) > 0.8
    assert Path("biomass.tif").is_file()


def test_a_dataframe_gives_what_its_file_gives_and_nothing_is_written(inventory):
    model = lb.fit("table.yaml", lb.read_plots(inventory, target="Wabg"))
    assert not list(Path().iterdir())
    assert len(model.seen.train) == 60
    inventory.to_csv("plots.csv", index=False)
    from_file = lb.fit("table.yaml", "plots.csv", data={"target": "Wabg"}).predict("plots.csv")
    assert from_file.columns.tolist() == COLUMNS
    pd.testing.assert_frame_equal(model.predict(inventory), from_file)


def test_predictions_join_to_the_frame_that_they_are_for(inventory):
    frame = inventory.assign(FileTitle=range(100, 160)).sample(frac=1, random_state=0)
    model = lb.fit("mlr.yaml", frame)
    predicted = model.predict(frame)
    assert (frame["Wabg"] - predicted["prediction"]).abs().mean() < 20
    assert len(frame.merge(predicted, left_on="FileTitle", right_on="id")) == 60
    indexed = model.predict(frame.set_index("FileTitle"))
    assert indexed.loc[107, "prediction"] == predicted.loc[7, "prediction"]


def test_a_subset_leaves_its_plots_as_they_were(inventory):
    plots = lb.read_plots(inventory, target=["Wabg", "Wst"])
    some = plots.subset(inventory["Elev P95"] > 20)
    assert (
        some.targets.tolist() == inventory.query("`Elev P95` > 20")[["Wabg", "Wst"]].values.tolist()
    )
    assert (len(plots), plots.subset([3]).ids.tolist()) == (60, ["003"])


def test_errors_name_arguments_and_rows(inventory):
    with pytest.raises(lb.BioError, match="Name the right one with `target`") as error:
        lb.read_plots(inventory, target="volume")
    assert "--" not in str(error.value)
    frame = inventory.astype({"Wabg": object})
    frame.loc[4, "Wabg"] = "lost"
    with pytest.raises(lb.BioError, match=r"DataFrame, row 4 \(plot 004\): Wabg 'lost'"):
        lb.read_plots(frame, target="Wabg")
    with pytest.raises(lb.BioError, match="colour"):
        lb.fit("mlr.yaml", inventory, model={"colour": "red"})


def test_a_model_without_a_network_opens_and_predicts_without_torch(inventory, launch, succeed):
    inventory.to_csv("plots.csv", index=False)
    model = lb.fit("galicia.yaml", "plots.csv", run_dir="run", wandb={"mode": "disabled"})
    model.save("saved")
    script = """
import sys, lightning_bio as lb
for path in ("saved", "run"):
    lb.load(path).predict("plots.csv").to_csv(f"{path}.csv")
assert "torch" not in sys.modules
"""
    succeed(launch("-c", script))
    for path in ("saved.csv", "run.csv"):
        np.testing.assert_allclose(pd.read_csv(path)["upper"], model.predict("plots.csv")["upper"])
    with pytest.raises(lb.BioError, match="holds something else"):
        model.save("plots.csv")


def test_a_saved_network_predicts_as_its_run_does_in_python_and_in_the_shell(bio, trained, trial):
    model = lb.load(trained)
    model.save("network.safetensors")
    bio("predict", "--ckpt_path", "network.safetensors", "--out", "p.csv")
    expected = pd.read_csv(trained / "predictions.csv").set_index("id")["prediction"]
    for found in (pd.read_csv("p.csv"), lb.load("network.safetensors").predict(trial)):
        np.testing.assert_allclose(
            found.set_index("id")["prediction"][expected.index], expected, 1e-5
        )


def test_embeddings_hold_the_biomass(trained, trial):
    vectors = lb.load(trained).embed(trial).set_index("id")
    truth = pd.read_csv(trial / "plots.csv", index_col="id")["biomass"]
    centred = vectors - vectors.mean()
    first_component = centred @ np.linalg.svd(centred)[2][0]
    assert vectors.shape == (45, 32)
    assert abs(first_component.corr(truth)) > 0.7


def test_attribution_falls_on_the_plants_and_not_on_the_soil(trained, trial):
    (path,) = lb.load(trained).attribute(trial / "clouds/P001_2020-03-21.laz", "shares")["path"]
    cloud = read_cloud(Path(path))
    shares, on_plants = cloud.attributes["attribution"], cloud.xyz[:, 2] > 0.3
    assert shares[on_plants].sum() > 5 * abs(shares[~on_plants].sum())


def test_a_map_from_a_model_and_a_geodataframe(forest, forest_plots):
    model = lb.fit("table.yaml", forest_plots)
    stands = geopandas.read_file(forest / "stands.geojson").to_crs(4326)
    lb.map_survey(str(forest / "tiles"), model, "map.tif", stands=stands)
    table = pd.read_csv("map_stands.csv")[:-1]
    assert table["id"].tolist() == stands["id"].tolist()
    np.testing.assert_allclose(table["area_ha"], 0.64, rtol=0.01)
    assert table["mean"].mean() == pytest.approx(table["true_biomass"].mean(), rel=0.1)


def test_a_geodataframes_plots_on_one_spot_share_a_fold(inventory):
    spots = geopandas.points_from_xy(600_000 + 100 * (np.arange(60) // 2), np.full(60, 4.8e6))
    found = lb.crossval("mlr.yaml", geopandas.GeoDataFrame(inventory, geometry=spots), repeats=1)
    assert found.predictions.groupby("x")["fold"].nunique().max() == 1
    assert found.predictions["id"].tolist() == inventory["FileTitle"].tolist()


@pytest.mark.parametrize("kind", ["polygons", "file", "degrees"])
def test_overlapping_geometries_share_a_fold_and_neighbours_need_not(kind, inventory):
    pair, second = np.divmod(np.arange(60), 2)
    spots = geopandas.points_from_xy(600_000 + 30 * pair + 3 * second, [4.8e6] * 60, crs=32629)
    frame = geopandas.GeoDataFrame(inventory.assign(pair=pair), geometry=spots)
    if kind == "degrees":
        frame = frame.assign(radius=12).to_crs(4326)
    else:
        frame["geometry"] = frame.buffer(13.5, cap_style="square")  # each pair touches the next
    frame.to_file("plots.gpkg")
    found = lb.crossval("mlr.yaml", "plots.gpkg" if kind == "file" else frame, repeats=1)
    assert found.predictions.groupby("pair")["fold"].nunique().max() == 1
    assert found.predictions["split_group"].nunique() == 30


def test_the_callers_random_numbers_go_on(inventory):
    np.random.seed(1)
    expected = inventory.sample(5).index
    np.random.seed(1)
    lb.fit("mlr.yaml", inventory, seed=np.int64(7))
    assert inventory.sample(5).index.equals(expected)


def test_out_of_fold_predictions_join_to_their_frame(inventory):
    frame = inventory.assign(FileTitle=range(60)).sample(frac=1, random_state=0)
    predictions = lb.crossval("mlr.yaml", frame, repeats=2).predictions
    assert predictions["id"].tolist() == frame["FileTitle"][predictions.index].tolist()
    np.testing.assert_allclose(predictions["target"], frame["Wabg"][predictions.index])


def test_pipelines_are_told_apart_and_load_again(inventory):
    plots = lb.read_plots(inventory, "Wabg")
    ridge = make_pipeline(PolynomialFeatures(), RidgeCV(np.logspace(-2, 2)))
    model = lb.fit(ridge, plots, "run")
    loaded = lb.load(
        "run", trust=["sklearn.pipeline.Pipeline", "sklearn.preprocessing.PolynomialFeatures"]
    )
    pd.testing.assert_frame_equal(loaded.predict(inventory), model.predict(inventory))
    with pytest.raises(lb.BioError, match="another run"):
        lb.fit(make_pipeline(PolynomialFeatures(1), RidgeCV(np.logspace(-2, 2))), plots, "run")
    lb.fit(make_pipeline(FunctionTransformer(np.tanh), RidgeCV()), plots, "opaque")
    with pytest.raises(lb.BioError, match="another run"):
        lb.fit(make_pipeline(FunctionTransformer(np.sinh), RidgeCV()), plots, "opaque")


def test_covariates_keep_the_kind_that_a_frame_gives_them(inventory):
    times = pd.to_datetime(["2024-06-01 00:00", "2024-07-01 12:30"] * 30)
    labels = inventory[["FileTitle"]].assign(code=pd.Categorical([1, 2] * 30))
    frame = inventory.assign(day=times, dose=["None", "N120"] * 30, other=pd.Categorical([0] * 60))
    plots = lb.read_plots(
        frame, "Wabg", covariates=pd.Index(["day", "dose", "code"]), labels=labels
    )
    assert [values[0] for values in plots.covariates.values()] == ["2024-06-01", "none", "1"]
    assert plots.columns.categorical == ("code",)


def test_misplaced_arguments_are_named(inventory):
    with pytest.raises(lb.BioError, match="no option `target`"):
        lb.fit("table.yaml", inventory, target="Wabg")
    with pytest.raises(lb.BioError, match="by its name, not as a Series"):
        lb.read_plots(inventory, "Wabg", group=inventory["Wst"])
    with pytest.raises(lb.BioError, match="give `target` to `read_plots`"):
        TableDataModule(path=lb.read_plots(inventory, "Wabg"), target="Wst")
