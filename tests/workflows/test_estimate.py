import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.neighbors import KNeighborsRegressor

import lightning_bio as lb
from lightning_bio.simulation.forest import ORIGIN


@pytest.fixture(scope="module")
def mapped(forest, forest_plots, tmp_path_factory):
    """A map with its stands, and its model."""
    folder = tmp_path_factory.mktemp("mapped")
    model = lb.fit("table.yaml", forest_plots).save(folder / "model.safetensors")
    stands = forest / "stands.geojson"
    return lb.map_survey(forest / "tiles", model, folder / "map.tif", 20, stands), model


@pytest.fixture(scope="module")
def cells():
    """Simulated: 30 stands of 40 cells in two estates, of which 120 cells are measured."""
    rng, stand = np.random.default_rng(0), np.repeat(np.arange(30), 40)
    height = rng.uniform(10, 30, 30)[stand] + rng.normal(0, 2, 1200)
    truth = 10 * height + rng.normal(0, 10, 30)[stand] + rng.normal(0, 15, 1200)
    frame = pd.DataFrame({"id": range(1200), "stand": stand, "h": height, "truth": truth})
    frame = frame.assign(estate=np.where(stand < 20, "north", "south"), area_m2=400)
    return frame.assign(biomass=frame["truth"].sample(120, random_state=0))


def boxes(**corners):
    shapes = [shapely.box(*(np.tile(ORIGIN, 2) + box)) for box in corners.values()]
    return geopandas.GeoDataFrame({"id": list(corners)}, geometry=shapes, crs="EPSG:25829")


def test_a_map_gives_totals_that_hold_the_truth_as_bio_map_does_and_without_torch(mapped, forest):
    tif, model = mapped
    call = f"lb.estimate('{tif}', '{model}', 'out.csv', stands='{forest}/stands.geojson')"
    script = f"import sys, lightning_bio as lb; {call}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("out.csv").read_text() == tif.with_name("map_stands.csv").read_text()
    table = pd.read_csv("out.csv", index_col="id")
    truth = table["true_biomass"].fillna(table["true_biomass"].mean())
    assert truth.between(table["lower"], table["upper"]).sum() >= 9
    assert table["plots"].tolist() == [4] * 9 + [36]
    np.testing.assert_allclose(table["total"], table["mean"] * table["area_ha"])
    assert table["total"]["all"] == pytest.approx(table["total"][:-1].sum())
    assert table["se"]["all"] < table["field_se"]["all"] / 2


def test_stands_that_overlap_or_leave_the_map_or_have_one_plot(mapped, caplog):
    stands = boxes(
        large=(0, 0, 160, 160),
        within=(0, 0, 40, 40),
        partly=(160, -80, 240, 80),
        off=(900, 900, 1000, 1000),
    ).assign(owner=["A", "A", "B", ""])
    table = lb.estimate(*mapped, stands=stands, by="owner").set_index("id")
    assert table["area_ha"].tolist() == [2.56, 0.16, 1.28, 1, 2.56, 1.28, 4.84]
    assert table["plots"].tolist() == [16, 1, 4, 0, 16, 4, 20]
    assert table["map_mean"]["A"] == pytest.approx(table["map_mean"]["large"])
    assert "large and within" in caplog.text
    assert table["se"]["within"] > 0
    assert np.isnan(table["field_se"]["within"])
    assert table["total"].isna().tolist() == [False, False, True, True, False, True, True]
    assert table["mapped_total"]["partly"] == pytest.approx(0.64 * table["mean"]["partly"])
    assert "50.0% that is mapped" in table["note"]["partly"]
    assert table.loc["off", ["mean", "se", "lower", "map_mean"]].isna().all()
    assert "without a total: partly, off, B, all" in caplog.text


def test_the_whole_map_is_corrected_by_plots_that_the_model_never_saw(mapped, forest_plots):
    plots = pd.read_csv(forest_plots / "plots.csv").drop(columns="group")
    plots = lb.load(mapped[1]).embed(plots.assign(path=f"{forest_plots}/" + plots["path"]))
    names = lb.load(mapped[1]).recipe.names
    plots = plots.set_axis(["id", *names], axis=1)
    plots[list(names)] *= 1.01
    errors = np.tile([20.0, 40.0], 18)
    plots["biomass"] = lb.load(mapped[1]).predict(plots)["prediction"] + errors
    plots[["x", "y"]] = pd.read_csv(forest_plots / "plots.csv")[["x", "y"]]
    (row,) = lb.estimate(*mapped, plots=plots).itertuples()
    assert (row.id, row.method, row.plots) == ("all", "model-assisted", 36)
    assert row.mean == pytest.approx(row.map_mean + 30)
    assert row.se == pytest.approx(errors.std(ddof=1) / 6)


def test_excel_and_geopackage_keep_text_and_outlines(bio, refused, mapped):
    stands = boxes(**{"007": (0, 0, 80, 80), "=1+1": (80, 0, 160, 80)})
    stands.assign(Note="thinned").to_file("stands.gpkg")
    command = ["estimate", mapped[0], "--ckpt_path", mapped[1], "--stands", "stands.gpkg", "--out"]
    bio(*command, "out.xlsx")
    bio(*command, "out.gpkg")
    sheet, layer = (
        pd.read_excel("out.xlsx", engine="openpyxl", dtype={"id": str}),
        geopandas.read_file("out.gpkg"),
    )
    assert sheet["id"].tolist() == layer["id"].tolist() == ["007", "=1+1", "all"]
    np.testing.assert_allclose(sheet["total"], layer["mean"] * layer.area / 1e4)
    assert layer["input_Note"].tolist() == ["thinned", "thinned", ""]
    assert "is one of the inputs" in refused(*command, "stands.gpkg")


def test_a_map_is_refused_with_another_model(mapped, cells):
    other = lb.fit("table.yaml", cells.dropna(), data={"features": ["h"]})
    with pytest.raises(lb.BioError, match="made by another model"):
        lb.estimate(mapped[0], other)


def test_a_model_that_repeats_its_plots_is_judged_out_of_fold(cells):
    model = lb.fit(KNeighborsRegressor(1), cells.dropna(), data={"features": ["h"]})
    table = lb.estimate(cells, model, plots=cells.dropna(), by="estate").set_index("id")
    assert table["level"].tolist() == ["stand"] * 30 + ["group"] * 2 + ["all"]
    assert table["method"].tolist() == ["model-based"] * 30 + ["model-assisted"] * 3
    # One neighbour's error and the plot's own add up.
    assert table["se"]["all"] == pytest.approx(np.sqrt(2 * (10**2 + 15**2) / 120), rel=0.25)
    assert table["total"]["all"] == pytest.approx(0.04 * cells["truth"].sum(), rel=0.03)
    with pytest.raises(lb.BioError, match="only 60 of the model's 120"):
        lb.estimate(cells, model, plots=cells.dropna()[:60])


def test_plots_are_placed_among_a_tables_rows_and_those_of_another_region_are_not(cells):
    cells = cells.assign(x=1000 + 20 * cells["stand"], y=1000 + 20 * (cells["id"] % 40))
    plots = cells.dropna()
    near = lb.estimate(cells, predictors="h", plots=plots.drop(columns="stand").eval("x = x + 5"))
    assert near["plots"].tolist() == [*np.bincount(plots["stand"], minlength=30), 120]
    far = lb.estimate(cells, predictors="h", plots=plots.eval("x = x + 5000")).iloc[-1]
    assert (far["plots"], far["method"]) == (0, "model-based")


def test_without_its_plots_a_model_gives_means_and_the_reason(cells):
    cells.dropna().to_csv("plots.csv", index=False)
    model = lb.fit("mlr.yaml", "plots.csv", data={"features": ["h"], "target": "biomass"})
    assert lb.estimate(cells, model)["se"].notna().all()
    Path("plots.csv").unlink()
    table = lb.estimate(cells, model)
    assert table["mean"].iloc[-1] == pytest.approx(model.predict(cells)["prediction"].mean())
    assert table[["se", "lower", "upper", "total_se"]].isna().all(axis=None)
    assert table["note"].str.contains("plots.csv: no such file").all()


def test_a_network_needs_a_cross_validation(trained, trial):
    model, plots = lb.load(trained), pd.read_csv(trial / "plots.csv")
    assert "bio crossval" in lb.estimate(trial, model)["note"][0]
    predicted = model.predict(trial)["prediction"]
    left_out = plots.assign(fold=0, target=plots["biomass"], prediction=2 * predicted)
    left_out.to_csv("predictions.csv", index=False)
    row = lb.estimate(trial, model, crossval="predictions.csv", cluster="id").iloc[0]
    assert row["mean"] == pytest.approx(plots["biomass"].mean())
    assert row["se"] > 1.5 * (plots["biomass"] - predicted).sem()


def test_few_plots_give_no_interval_and_one_a_stand_the_worst_case(cells):
    few = lb.estimate(cells, predictors="h", plots=cells.dropna()[:4])
    assert few["se"].isna().all()
    assert few["note"].str.contains("too few plots").all()
    with pytest.raises(lb.BioError, match="no fewer terms than its 2 plots"):
        lb.estimate(cells, predictors="h", plots=cells.dropna()[:2])
    single = lb.estimate(cells, predictors="h", plots=cells.dropna().drop_duplicates("stand"))[:-1]
    assert single["note"].str.contains("taken to be the stand's").all()
    assert single["se"].median() == pytest.approx(np.hypot(10, 15), rel=0.3)


def test_plots_in_a_few_stands_pass_for_a_sample_of_all_only_with_weights(cells):
    plots = cells.assign(biomass=cells["truth"])[::4]
    plots = plots[plots["stand"] % 4 == 0]
    whole = lb.estimate(cells, predictors="h", plots=plots).iloc[-1]
    assert whole["method"] == "model-based"
    assert "not spread over the stands" in whole["note"]
    weighted = lb.estimate(cells, predictors="h", plots=plots.assign(sampling_weight=1)).iloc[-1]
    assert weighted["se"] < whole["se"] / 1.5


def test_weights_undo_a_stratum_that_was_sampled_more_densely(cells):
    south = cells["estate"] == "south"
    cells = cells.assign(biomass=cells["truth"] + 100 * south)
    plots = pd.concat([cells[~south][::20].assign(w=20), cells[south][::4].assign(w=4)])
    options = {"predictors": "h", "plots": plots, "strata": "estate"}
    whole = lb.estimate(cells, weights="w", **options).iloc[-1]
    assert whole["lower"] < cells["biomass"].mean() < whole["upper"] < whole["lower"] + 15
    with pytest.raises(lb.BioError, match="needs `weights`"):
        lb.estimate(cells, **options)
