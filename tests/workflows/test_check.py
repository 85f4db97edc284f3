import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_bio.io.clouds import is_cloud
from lightning_bio.simulation.trials import simulate
from lightning_bio.workflows.check import Reading, check


def test_a_survey_is_described_and_drawn(bio, forest, survey_points, capsys):
    bio("check", forest / "tiles")
    said = capsys.readouterr().out
    for fact in (f"{len(survey_points):,} points", "UTM zone 29N", "240 x 240 m", "No problems"):
        assert fact in said
    assert f"{survey_points.has_class(2).mean():.1%} of the points are in class 2" in said
    assert Path("check.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [[], ["--config", "demo.yaml"]])
def test_a_manifest_gets_every_problem_that_fit_finds(options, refused, trial):
    copy = shutil.copytree(trial, Path("año 1"))
    table = pd.read_csv(copy / "plots.csv").astype(str).assign(split="train")
    table.loc[1, "id"], table.loc[2, "biomass"], table.loc[3, "split"] = (
        table["id"][0],
        "9 kg",
        "test",
    )
    (copy / table["path"][4]).write_bytes(b"LASF")
    table.assign(path=table["path"].str.replace("/", "\\")).to_csv(copy / "plots.csv", index=False)
    message = refused("check", copy, *options)
    assert message == refused("fit", "--config", "demo.yaml", "--data.path", copy)
    for cause in ("already used", "'9 kg' is not a number", "separates plots", "P005"):
        assert cause in message


def test_against_a_config_it_gives_the_grid_and_the_split(bio, refused, trial, trained, capsys):
    bio("check", "--config", "demo.yaml", trial)
    said = capsys.readouterr().out
    assert "100.0% of a plot's points" in said
    assert "30 to train on, 6 for validation, 9 held out" in said
    bio("check", trial / "clouds", "--ckpt_path", trained)
    assert "unlike any in training" in capsys.readouterr().out
    assert "outside the 1 x 1 x 1 m grid" in refused(
        "check", trial, "--config", "demo.yaml", "--model.extent", "[1, 1, 1]"
    )
    assert "the limit is" in refused(
        "check", trial, "--config", "demo.yaml", "--model.voxel_size", "[1e-6, 1e-6, 1e-6]"
    )


def test_a_table_and_its_labels(inventory):
    inventory.drop(columns=["Wabg", "Wst"]).to_csv("metrics.csv", index=False)
    labels = inventory[["FileTitle", "Wabg"]].replace({"007": "7"})
    labels.to_csv("labels.csv", index=False, sep=";", decimal=",")
    found = check("metrics.csv", Reading(target="wabg", labels="labels.csv"))
    assert found.facts["Metrics"] == "6 recognised, 0 values missing"
    assert "in 59 rows" in found.facts["Labels"]
    assert "007" in str(found)


def test_a_scene_names_its_missing_photograph():
    (scene,) = (simulate("drone", Path("trial"), plots=1) / "scenes").iterdir()
    (scene / "images/001.jpg").unlink()
    found = check(scene)
    assert [problem.partition(":")[0] for problem in found.problems] == [
        str(scene / "images/001.jpg")
    ]
    assert float(found.facts["Tilt"].split()[0]) < 1


def test_someone_elses_picture_is_kept(refused, trial):
    Path("check.png").write_text("not ours")
    assert refused("check", trial)
    assert Path("check.png").read_text() == "not ours"


def test_every_public_sample_is_read_but_the_one_in_degrees(reference):
    samples = [path for path in (reference / "formats").glob("*/*") if is_cloud(path)]
    problems = {path.name: check(path).problems for path in samples}
    assert len(problems) == 33
    assert [name for name in problems if problems[name]] == ["epsg_4326.las"]
    assert "degrees" in problems["epsg_4326.las"][0]


def test_the_output_of_bio_metrics_is_checked_as_a_table(inventory):
    inventory.assign(path="gone.laz").to_csv("metrics.csv", index=False)
    found = check("metrics.csv", Reading(target="Wabg"))
    assert (found.problems, found.facts["Metrics"]) == ([], "6 recognised, 0 values missing")


@pytest.mark.parametrize("normalise", [False, True])
def test_a_missing_cloud_hides_no_other_problem(normalise):
    millimetres = np.random.default_rng(0).uniform(0, 1000, (500, 3))
    np.savetxt("tall.xyz", millimetres)
    Path("plots.csv").write_text("path,biomass\ngone.laz,1\ntall.xyz,2\n")
    gone, tall = check("plots.csv", Reading(normalise=normalise)).problems
    assert "gone.laz: no such file" in gone
    assert "plot tall" in tall
    assert "units" in tall
