import numpy as np
import pandas as pd
import pytest

from lightning_bio.data import GalicianDataModule, TableDataModule
from lightning_bio.errors import BioError
from lightning_bio.lidar.metric_names import metric_names


def loaded(frame, **options):
    frame.to_csv("plots.csv", index=False)
    data = TableDataModule(path="plots.csv", target="Wabg", **options)
    data.load(None)
    return data


def test_other_field_measurements_are_no_predictors_by_default(inventory):
    data = loaded(inventory)
    assert data.plots.inputs.recipe.names == tuple(inventory.columns[3:-1])
    assert data.plots.notes == (
        "Not used, as they are not known LiDAR metrics: Wst.",
        "Not used, as they change with the pulse density: Total return count above 2.00.",
    )
    assert data.plots.ids[7] == "007"


def test_features_by_name_and_glob_in_any_spelling(inventory):
    chosen = loaded(inventory, features=["elev.*", "INT_MEAN"]).plots.inputs.recipe.names
    assert chosen == ("Elev P95", "Elev mean", "Elev stddev", "Int mean")
    everything = loaded(
        inventory.assign(site="a", group=range(60)), features=["*"]
    ).plots.inputs.recipe.names
    assert everything == tuple(inventory.columns[2:])
    with pytest.raises(BioError, match="not the target"):
        loaded(inventory, features=["Wabg"])


def test_unknown_column_names_are_not_guessed_at(inventory):
    with pytest.raises(BioError, match="`features`"):
        loaded(inventory.set_axis(["id", "Wabg", *"abcdefg"], axis=1))


def test_gaps_and_idle_columns_are_handled_and_reported(inventory):
    frame = inventory.assign(**{"Int P05": 1, "Elev P99": inventory["Elev P95"]})
    frame = frame.astype(object)
    frame.loc[1, "Wabg"] = ""
    frame.loc[2, "Int mean"] = "-1.#IND00"
    frame.iloc[3, 3:] = 0
    frame.iloc[4, 3:] = ["", "", "", "", 0, 0, "", ""]
    data = loaded(frame)
    assert len(data.plots) == 58
    assert data.plots.inputs.descriptors[2, :3].tolist() == [0, 0, 0]
    for note in (
        "Wabg is missing: 001",
        "all metrics are missing: 003",
        "count as 0: 004",
        "constant or empty: Int P05",
        "Int mean of the plots 002.",
        "Elev P99 (= Elev P95)",
    ):
        assert note in " ".join(data.plots.notes)


def test_text_in_a_metric_and_a_totals_row_are_named_together(inventory):
    frame = inventory.astype(object)
    frame.loc[5, "Elev mean"], frame.loc[59, "FileTitle"] = "tall", "Total"
    with pytest.raises(
        BioError, match=r"(?s)row 61: 'Total'.*row 7 \(plot 005\): Elev mean 'tall'"
    ):
        loaded(frame)


def test_two_tables_join_by_id_each_with_its_own_decimal_mark(inventory):
    field = inventory[["FileTitle", "Wabg"]].rename(columns={"FileTitle": "plot_id"}).round(3)
    extra = pd.DataFrame({"plot_id": ["X9"], "Wabg": [0.5]})
    pd.concat([field[::-1], extra]).to_csv("field.csv", sep=";", decimal=",", index=False)
    data = loaded(inventory.drop(columns="Wabg"), labels="field.csv")
    np.testing.assert_allclose(data.plots.targets[:, 0], field["Wabg"])
    assert "has the id X9" in data.plots.notes[0]


def test_a_join_that_could_go_two_ways_is_refused(inventory):
    ids = inventory["FileTitle"].to_numpy()
    pd.DataFrame({"id": ids, "plot_id": ids[::-1], "Wabg": range(60)}).to_csv(
        "field.csv", index=False
    )
    with pytest.raises(BioError, match="could be joined by"):
        loaded(inventory, labels="field.csv")
    assert loaded(inventory, labels="field.csv", id="plot_id").plots.targets[0] == 59


def test_real_fusion_output_joined_or_mangled_by_r_gives_the_papers_48(reference):
    fusion = reference / "fusion"
    joined = GalicianDataModule(
        path=fusion / "plots_minht2_above2_headers_restored.csv",
        labels=fusion / "plots_minht2_above2_field.csv",
        target="AGB",
    )
    mangled = GalicianDataModule(path=reference / "tables/nrs404/as_published.csv", target="AGB")
    for data in (joined, mangled):
        data.load(None)
    assert set(joined.plots.inputs.recipe.names) <= set(metric_names())
    idle = set(metric_names()) - set(joined.plots.inputs.recipe.names)
    assert all(name in " ".join(joined.plots.notes) for name in idle)
    np.testing.assert_allclose(joined.plots.inputs.descriptors, mangled.plots.inputs.descriptors)
    np.testing.assert_allclose(joined.plots.targets, mangled.plots.targets)


def test_row_numbers_never_join_to_plot_numbers(inventory):
    pd.DataFrame({"plot": range(1, 70), "Wabg": 1}).to_csv("field.csv", index=False)
    with pytest.raises(BioError, match=r"look like 'row 2'; `id`"):
        loaded(inventory.rename(columns={"FileTitle": "Parcela"}), labels="field.csv")


def test_a_given_fold_is_not_trained_on_through_a_copy(inventory):
    data = loaded(pd.concat([inventory, inventory.assign(FileTitle=range(100, 160))]))
    assert set(data.split_around(np.arange(10)).train % 60) == set(range(10, 60))
