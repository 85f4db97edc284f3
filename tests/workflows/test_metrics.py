from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.las import write_las
from lightning_bio.lidar.metric_names import metric_names


def write(name, heights):
    Path(name).parent.mkdir(exist_ok=True)
    ones = np.ones(len(heights), np.uint8)
    xyz = np.c_[np.arange(len(heights)), ones, heights]
    write_las(Path(name), Cloud(xyz, {"return_number": ones, "intensity": ones}))


def test_fusions_own_values(bio, reference):
    golden = reference / "fusion/golden_treetops"
    bio("metrics", golden / "clouds", "--min_height", "null", "--out", "ours.csv")
    ours = pd.read_csv("ours.csv", index_col="FileTitle")
    fusion = pd.read_csv(golden / "cloudmetrics_headers_restored.csv", index_col="FileTitle")
    assert len(ours) == 40
    for name in [*metric_names()[:46], "Total return count"]:
        assert ours[name].tolist() == pytest.approx(
            fusion[name][ours.index].tolist(), 1e-4, 1e-3
        ), name


def test_several_paths_with_a_bare_plot_and_repeated_names(bio, capsys):
    write("a/007.laz", [0, 2, 3, 4, 5, 6])
    write("b/007.laz", [0, 0, 0, 3])
    bio("metrics", "a", "b/007.laz", "--out", "out.csv")
    table = pd.read_csv("out.csv")
    assert table["FileTitle"].tolist() == ["a/007", "b/007"]
    np.testing.assert_array_equal(table["Elev mean"], [4.5, np.nan])
    np.testing.assert_allclose(table[metric_names()[-2:]], [[400 / 6, 4], [25, 1]])
    assert "no statistics: b/007" in capsys.readouterr().err


def test_elevations_and_broken_files_are_all_named(refused):
    write("a/high.laz", [800, 802, 803, 810])
    Path("a/broken.laz").write_text("LASF")
    message = refused("metrics", "a", "--out", "out.csv")
    assert "broken.laz: cannot be read" in message
    assert "high.laz: the ground is at z = 800" in message
    assert not Path("out.csv").exists()


def test_the_output_trains_as_it_is_on_bionets_split(bio, trial, trained):
    bio("metrics", trial / "plots.csv", "--min_height", 0.1, "--out", "out/metrics.csv")
    assert Path("out", pd.read_csv("out/metrics.csv")["path"][0]).is_file()
    for run, path in (("table", "out/metrics.csv"), ("clouds", trial)):
        options = ["--data.path", path, "--data.min_height", 0.1, "--wandb.mode", "disabled"]
        bio("fit", "--config", "table.yaml", *options, "--run_dir", run)
    table, clouds, bionet = (
        pd.read_csv(Path(r, "predictions.csv")) for r in ("table", "clouds", trained)
    )
    np.testing.assert_allclose(table["prediction"], clouds["prediction"])
    assert table["id"].tolist() == bionet["id"].tolist()
    bio("compare", "table", trained)
    one = trial / f"clouds/{clouds['id'][0]}.laz"
    bio("predict", "--ckpt_path", "clouds", "--data.path", one, "--out", "one.csv")
    assert pd.read_csv("one.csv")["prediction"][0] == pytest.approx(clouds["prediction"][0])


def test_a_model_measures_clouds_as_its_table_was_measured(bio, trial):
    for _ in range(2):  # an earlier output may be replaced
        bio("metrics", trial, "--min_height", 0.1, "--pulse_density", 300, "--out", "m.csv")
    bio(
        "fit",
        "--config",
        "table.yaml",
        "--data.path",
        "m.csv",
        "--wandb.mode",
        "disabled",
        "--run_dir",
        "run",
    )
    for path, out in (("m.csv", "table.csv"), (trial, "clouds.csv")):
        bio("predict", "--ckpt_path", "run", "--data.path", path, "--out", out)
    np.testing.assert_allclose(*(pd.read_csv(n)["prediction"] for n in ("table.csv", "clouds.csv")))
