import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from pyproj import Transformer

from lightning_bio.errors import BioError
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las
from lightning_bio.simulation.forest import ORIGIN, terrain


def clouds(folder):
    manifest = pd.read_csv(Path(folder, "plots.csv"), dtype={"id": str}).set_index("id")
    return {name: read_cloud(Path(folder, path)) for name, path in manifest["path"].items()}


def centres(*rows):
    table = pd.DataFrame(rows, columns=["id", "x", "y", "radius"])
    table[["x", "y"]] += ORIGIN
    table.to_csv("centres.csv", index=False)
    return ["--plots", "centres.csv", "--out", "out"]


def height_errors(plot, survey):
    """Against the simulated terrain. Within a pulse, returns keep their order of height."""
    ours = np.isin(survey.attributes["gps_time"], plot.attributes["gps_time"])
    true = survey.xyz[ours, 2] - terrain(survey.xyz[ours, :2] - ORIGIN)
    return np.abs(np.sort(plot.xyz[:, 2]) - np.sort(true))


def test_plots_across_tile_edges_and_over_each_other_are_whole(bio, forest, survey_points, capsys):
    rows = [("corner", 200, 200, 12), ("over", 205, 195, 12), ("edge", 240, 100, 10)]
    bio("plots", forest / "tiles", *centres(*rows, ("away", 900, 0, 5)))
    found, said = clouds("out"), capsys.readouterr().err
    for name, x, y, radius in rows:
        distance = np.linalg.norm(survey_points.xyz[:, :2] - ORIGIN - (x, y), axis=1)
        assert len(found[name]) == (distance <= radius).sum()
        assert height_errors(found[name], survey_points).max() < 0.15
    covered = pd.read_csv("out/plots.csv")["covered"]
    assert covered.tolist() == [1, 1, pytest.approx(0.5, abs=0.1)]
    assert "left out: away" in said
    assert "partly covered: edge" in said


def test_only_the_tiles_that_are_needed_are_read_and_a_corrupt_one_is_named(bio, refused, forest):
    tiles = shutil.copytree(forest / "tiles", Path("tiles"))
    (tiles / "1_0.laz").write_bytes((tiles / "1_0.laz").read_bytes()[:40_000])
    bio("plots", tiles, *centres(("far", 50, 50, 10)))
    assert "1_0.laz" in refused("plots", tiles, *centres(("far", 50, 50, 10), ("on", 205, 50, 10)))
    assert list(clouds("out")) == ["far"]


@pytest.mark.parametrize("source", ["raster", "filter", "normalised", "normalised, no classes"])
def test_heights_come_from_whatever_there_is(source, bio, survey_points, write_tiles, capsys):
    cloud, options = survey_points, []
    if source != "normalised":
        cloud = replace(cloud, attributes={"gps_time": cloud.attributes["gps_time"]})
    if "normalised" in source:
        cloud = cloud.lowered(terrain(cloud.xyz[:, :2] - ORIGIN))
    if source == "filter":
        pytest.importorskip("CSF")
    if source == "raster":
        options, pixels = ["--ground", "dtm.tif"], np.argwhere(np.ones((120, 120)))[:, ::-1]
        place = rasterio.Affine(2, 0, ORIGIN[0], 0, -2, ORIGIN[1] + 240)
        with rasterio.open(
            "dtm.tif", "w", "GTiff", 120, 120, 1, "EPSG:25829", place, "float32"
        ) as f:
            f.write(terrain((pixels + 0.5) * (2, -2) + (0, 240)).reshape(1, 120, 120))
    bio("plots", write_tiles("tiles", cloud, 2), *centres(("A", 120, 120, 15)), *options)
    limit = {"raster": 0.01, "filter": 0.2}.get(source, 0.002)
    assert height_errors(clouds("out")["A"], survey_points).max() < limit
    assert ("already normalised" in capsys.readouterr().err) == ("normalised" in source)


def test_elevations_never_pass_for_heights(refused, forest):
    assert "instead of 0" in refused(
        "plots", forest / "tiles", *centres(("A", 50, 50, 9)), "--ground", "none"
    )


def test_heights_without_their_ground_are_taken_as_they_are(bio, survey_points, write_tiles):
    heights = survey_points.lowered(terrain(survey_points.xyz[:, :2] - ORIGIN))
    crowns = write_tiles("crowns", heights.select(heights.xyz[:, 2] > 14))
    bio("plots", crowns, *centres(("A", 120, 120, 100)), "--ground", "none")
    assert clouds("out")["A"].xyz[:, 2].min() == pytest.approx(14, abs=0.1)


def test_polygons_in_degrees_keep_their_holes_parts_and_attributes(bio, forest, survey_points):
    ring = shapely.box(10, 10, 40, 40) - shapely.box(20, 20, 30, 30)
    shape = shapely.transform(ring | shapely.box(50, 10, 60, 20), lambda xy: xy + ORIGIN)
    to_degrees = Transformer.from_crs(25829, 4326, always_xy=True).transform
    outline = shapely.transform(shape, lambda xy: np.column_stack(to_degrees(*xy.T)))
    feature = {"type": "Feature", "properties": {"plot": "../=1+1", "biomass": 7.5}}
    Path("p.geojson").write_text(
        json.dumps(feature | {"geometry": shapely.geometry.mapping(outline)})
    )
    bio("plots", forest / "tiles", "--plots", "p.geojson", "--out", "out")
    (row,) = pd.read_csv("out/plots.csv").itertuples()
    assert (row.id, row.biomass, row.area_m2) == ("../=1+1", 7.5, pytest.approx(900))
    assert row.points == pytest.approx(
        shapely.contains_xy(shape, survey_points.xyz[:, :2]).sum(), abs=3
    )
    assert Path("out", row.path).resolve().parent == Path("out/clouds").resolve()


def test_plots_in_another_crs_are_explained_and_no_input_is_overwritten(bio, refused, forest):
    x, y = Transformer.from_crs(25829, 4326, always_xy=True).transform(*ORIGIN + 50)
    Path("plots.csv").write_text(f"id;lon;lat\nA;{x};{y}\n".replace(".", ","))
    command = ["plots", forest / "tiles", "--plots", "plots.csv", "--out"]
    assert "set --radius" in refused(*command, "out")
    assert "--plots_crs" in refused(*command, "out", "--radius", 5)
    assert "one of the inputs" in refused(*command, ".", "--radius", 5)
    bio(*command, "out", "--radius", 5, "--plots_crs", "EPSG:4326")
    assert pd.read_csv("out/plots.csv")["x"][0] == pytest.approx(ORIGIN[0] + 50)


def test_real_plots_have_the_published_heights(bio, reference):
    folder = reference / "forest_plots"
    bio("plots", folder / "raw", "--plots", folder / "plots.csv", "--out", "out")
    ours, theirs = clouds("out"), clouds(folder)
    errors = [
        np.quantile(ours[name].xyz[:, 2], 0.95) - np.quantile(cloud.xyz[:, 2], 0.95)
        for name, cloud in theirs.items()
    ]
    assert len(errors) == len(ours) == 96
    assert np.median(np.abs(errors)) < 0.05
    assert np.abs(errors).max() < 0.5


@pytest.mark.parametrize(
    ("tile", "shapes", "count"),
    [
        ("pyfor/test.laz", "pyfor/clip.shp", 2),
        ("lidr/Megaplot.laz", "lidr/efi_plot.shp", 5),
        ("lidrtutorial/MixedEucaNat.laz", "lidrtutorial/MixedEucaNatPlot.shp", 5),
    ],
)
def test_real_shapefiles_work_as_they_are(tile, shapes, count, bio, reference):
    formats = reference / "formats"
    bio("plots", formats / tile, "--plots", formats / shapes, "--radius", 11.28, "--out", "out")
    assert (pd.read_csv("out/plots.csv")["covered"] > 0.9).tolist() == [True] * count
    for cloud in clouds("out").values():
        assert np.median(cloud.xyz[cloud.has_class(2), 2]) == pytest.approx(0, abs=0.01)
        assert 5 < cloud.xyz[:, 2].max() < 40


def test_a_compound_crs_gives_the_unit_of_z(bio, survey_points, write_tiles):
    in_feet = replace(survey_points, xyz=survey_points.xyz / (1, 1, 1200 / 3937))
    tiles = write_tiles("tiles", in_feet, crs=None)
    bio("plots", tiles, *centres(("A", 50, 50, 9)), "--crs", "EPSG:25829+6360")
    assert height_errors(clouds("out")["A"], survey_points).max() < 0.15


def test_an_unclassified_tile_beside_a_classified_one(bio, survey_points):
    pytest.importorskip("CSF")
    east = survey_points.xyz[:, 0] > ORIGIN[0] + 100
    classes = np.where(east, 1, survey_points.attributes["classification"])
    cloud = replace(
        survey_points, attributes={**survey_points.attributes, "classification": classes}
    )
    for name, part in {"east.laz": east, "west.laz": ~east}.items():
        write_las(Path(name), cloud.select(part))
    bio("plots", "east.laz", "west.laz", *centres(("A", 135, 120, 30)))
    assert np.quantile(height_errors(clouds("out")["A"], survey_points), 0.95) < 0.15


def test_overlapping_tiles_that_were_rounded_apart_count_once(bio, survey_points):
    write_las(Path("a.laz"), survey_points)
    write_las(Path("b.laz"), replace(survey_points, xyz=survey_points.xyz + 0.004))
    bio("plots", "a.laz", "b.laz", *centres(("A", 50, 50, 9)))
    distance = np.linalg.norm(survey_points.xyz[:, :2] - ORIGIN - 50, axis=1)
    assert len(clouds("out")["A"]) == (distance <= 9).sum()


def test_earlier_plots_outlast_a_failure_and_an_edited_manifest_is_kept(
    bio, refused, forest, monkeypatch
):
    def contents():
        return {file: file.read_bytes() for file in Path("out").rglob("*") if file.is_file()}

    def fail(*_):
        raise BioError("no terrain")

    bio("plots", forest / "tiles", *centres(("A", 50, 50, 9)))
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr("lightning_bio.workflows.plots._covered", fail)
        refused("plots", forest / "tiles", *centres(("A", 50, 50, 14)))
    assert contents() == before
    Path("out/plots.csv").write_text(Path("out/plots.csv").read_text().replace(",9,", ",9.5,"))
    assert "has been edited" in refused("plots", forest / "tiles", *centres(("A", 50, 50, 9)))


def test_ids_and_groups_beside_decimal_commas_stay_apart(bio, forest):
    rows = ["id;group;x;y;radius", "1.001;1,1;600050,5;4800050;9", "1.002;1,10;600090,5;4800050;9"]
    Path("es.csv").write_text("\n".join(rows))
    bio("plots", forest / "tiles", "--plots", "es.csv", "--out", "out")
    manifest = pd.read_csv("out/plots.csv", dtype=str)
    assert manifest[["id", "group"]].to_numpy().tolist() == [["1.001", "1.1"], ["1.002", "1.10"]]
