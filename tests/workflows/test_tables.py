import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_bio.regressors import encoded_mlr
from lightning_bio.runs.directory import Run

CONFIGS = ["galicia.yaml", "mlr.yaml", "table.yaml"]
DATA = ["--data.path", "plots.csv", "--data.target", "Wabg", "--wandb.mode", "disabled"]


def read(path):
    return pd.read_csv(path, dtype={"id": str}).set_index("id")


@pytest.fixture(autouse=True)
def _plots(inventory, _in_scratch):
    inventory.to_csv("plots.csv", index=False)


@pytest.mark.parametrize("config", CONFIGS)
def test_fit_test_and_predict_agree_whatever_the_columns_spelling(config, bio, inventory):
    bio("fit", "--config", config, *DATA, "--run_dir", "run")
    bio("test", "--ckpt_path", "run/checkpoints/best.ckpt", "--run_dir", "test")
    assert Run(Path("run")).scores["r2"] > 0.9
    assert Run(Path("test")).scores["rmse"] == pytest.approx(Run(Path("run")).scores["rmse"])
    unlabelled = inventory.drop(columns=["Wabg", "Wst"]).iloc[:, ::-1]
    unlabelled.rename(columns=lambda name: name.replace(" ", ".").lower()).to_excel(
        "new.xlsx", index=False
    )
    bio("predict", "--ckpt_path", "run", "--data.path", "new.xlsx", "--out", "new.csv")
    held_out, columns = read("run/predictions.csv"), ["prediction", "lower", "upper"]
    np.testing.assert_allclose(read("new.csv").loc[held_out.index, columns], held_out[columns])


@pytest.mark.parametrize(
    "options",
    [
        ["--model.scaling", "normalise"],
        ["--model.scaling", "best"],
        ["--model.output", "reconstruction"],
        ["--model.noise", 0.2],
        ["--model.sparsity", 0.01],
    ],
)
def test_the_autoencoders_variants_learn(options, bio):
    bio("fit", "--config", "galicia.yaml", *DATA, *options, "--run_dir", "run")
    assert Run(Path("run")).scores["r2"] > 0.8


def test_the_reports_equation_gives_the_predictions(bio, inventory):
    bio("fit", "--config", "mlr.yaml", *DATA, "--run_dir", "run")
    page = html.unescape(Path("run/report.html").read_text())
    value = float(re.search(r"Wabg = (\S+)", page)[1])
    for sign, slope, name in re.findall(r"  ([-+]) (\S+) \* ([^<\n]+)", page):
        value += float(sign + slope) * inventory.set_index("FileTitle")[name]
    predicted = read("run/predictions.csv")["prediction"]
    np.testing.assert_allclose(value[predicted.index].clip(0), predicted, rtol=1e-5)


def test_missing_predictors_are_named_and_odd_plots_flagged(bio, refused, inventory):
    bio("fit", "--config", "table.yaml", *DATA, "--run_dir", "run")
    predict = ["predict", "--ckpt_path", "run", "--data.path", "new.csv", "--out", "out.csv"]
    inventory.drop(columns=["Elev P95", "Int mean"]).to_csv("new.csv", index=False)
    assert "predictors: Elev P95, Int mean" in refused(*predict)
    inventory.assign(**{"Int mean": inventory["Int mean"] * 4}).to_csv("new.csv", index=False)
    assert "intensity" in refused(*predict)
    inventory.loc[1, "Elev stddev"] = 60
    inventory.iloc[2, 3:] = 0
    inventory[:3].to_csv("new.csv", index=False)
    bio(*predict)
    assert read("out.csv")["outside_training"].tolist() == [False, True, True]
    assert read("out.csv")["prediction"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("config", CONFIGS)
def test_a_shuffled_target_cannot_be_predicted_even_from_more_columns_than_plots(
    config, bio, inventory
):
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(60, 70))).add_prefix("zq")
    inventory.assign(Wabg=rng.permutation(inventory["Wabg"])).join(noise).to_csv(
        "plots.csv", index=False
    )
    bio("crossval", "--config", config, *DATA, "--repeats", 1, "--run_dir", "run")
    assert Run(Path("run")).scores["r2"] < 0.05
    assert read("run/predictions.csv")["prediction"].min() >= 0


def test_the_autoencoder_and_the_choice_of_scaling_never_see_the_held_out_fold(
    bio, inventory, monkeypatch
):
    fit, seen = encoded_mlr.MetricEncoder.fit, []
    monkeypatch.setattr(
        encoded_mlr.MetricEncoder, "fit", lambda x, *a: seen.append(set(x[:, 0])) or fit(x, *a)
    )
    pd.DataFrame({"id": inventory["FileTitle"], "fold": inventory.index % 2}).to_csv(
        "folds.csv", index=False
    )
    bio(
        "crossval",
        "--config",
        "galicia.yaml",
        *DATA,
        "--model.scaling",
        "best",
        "--folds",
        "folds.csv",
    )
    odd = set(inventory["Elev P95"][1::2])
    half = len(seen) // 2
    assert all(rows <= odd for rows in seen[:half])
    assert not any(rows & odd for rows in seen[half:])


def test_intervals_cover_held_out_plots(bio):
    bio("crossval", "--config", "table.yaml", *DATA, "--run_dir", "run")
    table = read("run/predictions.csv")
    assert 0.85 < table["target"].between(table["lower"], table["upper"]).mean() < 0.97


def test_galicia_without_data_says_what_it_takes(refused):
    assert re.search("(?s)not public.*CloudMetrics", refused("fit", "--config", "galicia.yaml"))


def test_training_plots_are_never_scored_as_held_out(bio, refused, inventory):
    bio("fit", "--config", "mlr.yaml", *DATA, "--run_dir", "run")
    inventory.assign(**{"Elev P95": inventory["Elev P95"].round(1)}).to_csv(
        "rounded.csv", index=False
    )
    bio("test", "--ckpt_path", "run", "--data.path", "rounded.csv", "--run_dir", "rounded")
    assert read("rounded/predictions.csv").index.equals(read("run/predictions.csv").index)
    inventory.set_index("FileTitle").mul(1.1).to_csv("later.csv")
    bio("test", "--ckpt_path", "run", "--data.path", "later.csv", "--run_dir", "later")
    assert "48 share their id with training plots" in Run(Path("later")).scores["scored_on"]
    assert "predicts Wabg, not Wst" in refused("test", "--ckpt_path", "run", "--data.target", "Wst")


@pytest.mark.parametrize("out", ["run/predictions.csv", "run/checkpoints/best.ckpt", "field.csv"])
def test_predictions_overwrite_nothing_else(out, bio, refused):
    bio("fit", "--config", "mlr.yaml", *DATA, "--run_dir", "run")
    Path("field.csv").write_text("id,Wabg\n1,2\n")
    before = Path(out).read_bytes()
    assert "left as it is" in refused("predict", "--ckpt_path", "run", "--out", out)
    assert Path(out).read_bytes() == before
