import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import CRS

from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.las import write_las
from lightning_bio.io.scratch import scratch
from lightning_bio.simulation.forest import ORIGIN, terrain
from lightning_bio.survey import heights, parts

BANDS = ["prediction", "lower", "upper", "outside_training"]
MODELS = {
    "table": ["--config", "table.yaml"],
    "thinned": ["--config", "mlr.yaml", "--data.target", "biomass", "--data.pulse_density", 1],
    "bionet": ["--config", "forest_bionet.yaml", "--trainer.max_steps", 10],
    "pretrained": ["--config", "forest.yaml"],
}


@pytest.fixture(scope="module")
def model(bio, forest_plots, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")

    def trained(name="table"):
        options = [
            "--data.path",
            forest_plots,
            "--wandb.mode",
            "disabled",
            "--run_dir",
            runs / name,
        ]
        if not (runs / name).exists():
            bio("fit", *MODELS[name], *options)
        return ["--ckpt_path", runs / name]

    return trained


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(heights, "_POINTS_ACROSS", 150)


def bands(path):
    with rasterio.open(path) as raster:
        return raster.read()


def test_the_map_is_the_same_however_the_survey_is_cut(
    bio, model, survey_points, write_tiles, monkeypatch
):
    bio("map", write_tiles("one", survey_points), *model(), "--out", "one.tif")
    bio("map", write_tiles("nine", survey_points, 3), *model(), "--out", "nine.tif")
    bio(
        "map",
        write_tiles("buffered", survey_points, 3, buffer=15),
        *model(),
        "--out",
        "buffered.tif",
    )
    monkeypatch.setattr(heights, "_POINTS_ACROSS", 1000)
    bio("map", "nine", *model(), "--out", "one_block.tif")
    assert np.isfinite(bands("one.tif")).mean() > 0.95
    for name in ("nine", "buffered", "one_block"):
        np.testing.assert_allclose(bands(f"{name}.tif"), bands("one.tif"), rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_cell_is_what_predict_gives_for_its_points(name, bio, model, survey_points, write_tiles):
    cloud = survey_points.lowered(terrain(survey_points.xyz[:, :2] - ORIGIN))
    cloud = cloud.select(np.abs(cloud.xyz[:, :2] - ORIGIN - 100).max(axis=1) > 30)
    bio("map", write_tiles("tiles", cloud, 2), *model(name), "--out", "map.tif")
    places, cells = ORIGIN + np.array([[30, 30], [120, 200], [215, 60]]), Path("cells")
    cells.mkdir()
    with rasterio.open("map.tif") as raster:
        assert raster.res[0] ** 2 == pytest.approx(np.pi * 10**2, rel=0.002)
        assert list(raster.descriptions) == BANDS
        assert raster.crs.to_epsg() == 25829
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert np.isnan([raster.nodata, *next(raster.sample([ORIGIN + 100]))]).all()
        mapped = np.array(list(raster.sample(places)))
        for number, place in enumerate(places):
            centre = raster.xy(*raster.index(*place))
            own = np.abs(cloud.xyz[:, :2] - centre + 1e-6).max(axis=1) < raster.res[0] / 2
            write_las(cells / f"{number}.laz", cloud.select(own))
    bio("predict", *model(name), "--data.path", cells, "--out", "cells.csv")
    np.testing.assert_allclose(mapped, pd.read_csv("cells.csv")[BANDS].astype(float), rtol=1e-4)


def test_a_survey_in_feet_is_placed_in_feet(bio, model, survey_points, write_tiles):
    foot = CRS("EPSG:2994").axis_info[0].unit_conversion_factor
    in_feet = replace(survey_points, xyz=survey_points.xyz / foot)
    bio("map", write_tiles("feet", in_feet, 2, crs="EPSG:2994"), *model(), "--out", "feet.tif")
    bio("map", write_tiles("metres", survey_points), *model(), "--out", "metres.tif")
    places = ORIGIN + np.random.default_rng(0).uniform(20, 220, (20, 2))
    with rasterio.open("feet.tif") as feet, rasterio.open("metres.tif") as metres:
        assert feet.crs.to_epsg() == 2994
        np.testing.assert_allclose(np.multiply(feet.bounds, foot), metres.bounds)
        np.testing.assert_allclose(
            list(feet.sample(places / foot, 1)), list(metres.sample(places, 1)), atol=1
        )


def test_stands_get_their_cells_by_area_and_near_their_true_biomass(bio, model, forest):
    bio(
        "map",
        forest / "tiles",
        *model(),
        "--cell",
        20,
        "--out",
        "map.tif",
        "--stands",
        forest / "stands.geojson",
    )
    stands, values = pd.read_csv("map_stands.csv")[:-1], bands("map.tif")[:, -12:, :12]
    by_stand = (
        values[:, ::-1].reshape(4, 3, 4, 3, 4).mean(axis=(2, 4)).transpose(0, 2, 1).reshape(4, 9)
    )
    np.testing.assert_allclose(stands[["map_mean", "flagged_share"]].T, by_stand[[0, 3]], atol=1e-3)
    assert stands["mapped_share"].tolist() == [1] * 9
    assert np.corrcoef(stands["mean"], stands["true_biomass"])[0, 1] > 0.9
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def saved(monkeypatch):
    """The numbers of the blocks that are worked out."""
    numbers, save = [], parts.Parts.save

    def counted(self, number, *rest):
        numbers.append(number)
        save(self, number, *rest)

    monkeypatch.setattr(parts.Parts, "save", counted)
    return numbers


def test_shards_and_repeats_do_each_block_once(bio, model, forest, saved):
    command = ["map", forest / "tiles", *model(), "--out"]
    bio(*command, "map.tif", "--shard", "0/3")
    assert not Path("map.tif").exists()
    for options in (["--shard", "2/3"], [], []):
        bio(*command, "map.tif", *options)
    assert sorted(saved) == list(range(16))
    assert sorted(path.name for path in Path().iterdir()) == ["map.png", "map.tif"]
    bio(*command, "whole.tif")
    np.testing.assert_array_equal(bands("map.tif"), bands("whole.tif"))


@pytest.mark.parametrize("kept", [100, 40_000])
def test_a_corrupt_tile_fails_the_map_at_the_end_and_only_its_blocks_are_redone(
    kept, bio, refused, model, forest, saved
):
    tiles = shutil.copytree(forest / "tiles", Path("tiles"))
    bio("map", tiles, *model(), "--out", "whole.tif")
    (tiles / "1_0.laz").write_bytes((tiles / "1_0.laz").read_bytes()[:kept])
    command = ["map", tiles, *model(), "--out", "map.tif"]
    assert "1_0.laz" in refused(*command)
    assert "1_0.laz" in refused(*command)
    np.testing.assert_array_equal(bands("map.tif")[:, :, :10], bands("whole.tif")[:, :, :10])
    assert np.isnan(bands("map.tif")[:, -5:, -2:]).all()
    shutil.copy(forest / "tiles/1_0.laz", tiles)
    saved.clear()
    bio(*command)
    assert 0 < len(saved) <= 8
    np.testing.assert_array_equal(bands("map.tif"), bands("whole.tif"))


def test_what_cannot_be_mapped_is_refused(bio, refused, model, forest, inventory, write_tiles):
    Path("other.tif").write_text("someone's")
    assert "left as it is" in refused("map", forest / "tiles", *model(), "--out", "other.tif")
    assert "the limit is" in refused(
        "map", forest / "tiles", *model(), "--out", "m.tif", "--cell", 1e-6
    )
    stray = write_tiles("stray", Cloud(np.array([[0.0, 0, 0], [1e6, 5, 0]])))
    assert "stray points" in refused("map", stray, *model(), "--out", "m.tif")
    other = write_tiles("zone30", Cloud(np.array([[0.0, 0, 0], [5, 5, 0]])), crs="EPSG:25830")
    assert "one CRS" in refused("map", forest / "tiles", other, *model(), "--out", "m.tif")
    inventory.to_csv("table.csv", index=False)
    bio(
        "fit",
        "--config",
        "mlr.yaml",
        "--data.path",
        "table.csv",
        "--wandb.mode",
        "disabled",
        "--run_dir",
        "run",
    )
    assert "set --cell" in refused("map", forest / "tiles", "--ckpt_path", "run", "--out", "m.tif")


def test_cell_metrics_are_those_of_each_cells_points(bio, forest, survey_points):
    bio("metrics", forest / "tiles", "--cell", 20, "--out", "cells.csv")
    table = pd.read_csv("cells.csv").query("x < 600240 and y < 4800240")
    z = survey_points.xyz[:, 2] - terrain(survey_points.xyz[:, :2] - ORIGIN)
    points = pd.DataFrame(survey_points.xyz[:, :2] // 20 * 20 + 10, columns=["x", "y"]).assign(z=z)
    truth = (
        points[z > 2]
        .groupby(["x", "y"])["z"]
        .agg(["mean", "count"])
        .loc[zip(table["x"], table["y"], strict=True)]
    )
    assert len(table) == 144
    np.testing.assert_allclose(table["Elev mean"], truth["mean"], atol=0.05)
    np.testing.assert_allclose(table["Total return count above 2.00"], truth["count"], atol=4)


def test_cells_with_their_sides_swapped_are_another_map(bio, model, forest, monkeypatch):
    monkeypatch.setattr(heights, "_POINTS_ACROSS", 1000)
    for cell, shape in (("[12, 24]", (10, 20)), ("[24, 12]", (20, 10))):
        bio("map", forest / "tiles", *model(), "--cell", cell, "--out", "map.tif")
        assert bands("map.tif").shape[1:] == shape


def test_cells_without_a_predictor_are_flagged(bio, model, survey_points, write_tiles):
    unnumbered = {n: a for n, a in survey_points.attributes.items() if "return" not in n}
    tiles = write_tiles("tiles", replace(survey_points, attributes=unnumbered))
    bio("map", tiles, *model(), "--out", "map.tif")
    assert np.nanmin(bands("map.tif")[3]) == 1


def test_cells_that_the_survey_half_covers_are_flagged(bio, model, survey_points, write_tiles):
    tiles = write_tiles("tiles", survey_points.select(survey_points.xyz[:, 0] < ORIGIN[0] + 108))
    bio("map", tiles, *model(), "--cell", 20, "--out", "map.tif")
    flags = bands("map.tif")[3]
    assert flags[:, -1].all()
    assert flags[:, :-1].mean() < 0.5


def test_an_output_is_not_shared_with_another_map_or_its_stands(bio, refused, model, forest):
    command = ["map", forest / "tiles/1_1.laz", *model(), "--out", "map.tif"]
    with scratch(Path("map.tif.parts"), label="another"):
        assert "is in use" in refused(*command)
    bio(*command, "--stands", forest / "stands.geojson", "--id", "true_biomass")
    stands = pd.read_csv("map_stands.csv")[:-1]
    assert stands["id"].astype(float).tolist() == stands["true_biomass"].tolist()
    assert "map_stands.csv is of the earlier map" in refused(*command, "--cell", 18)
