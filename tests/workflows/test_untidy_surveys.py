"""Surveys as they are delivered give the plots that a tidy one gives."""

import errno
import struct
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
from pyproj import CRS, Transformer

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las
from lightning_bio.io.rasters import raster_files
from lightning_bio.io.table import read_table
from lightning_bio.lidar.plot_metrics import MetricSettings
from lightning_bio.survey.tiles import Survey
from lightning_bio.workflows.check import check
from lightning_bio.workflows.metrics import metrics
from lightning_bio.workflows.plots import plots

UTM, CORNER = "EPSG:25832", np.array([500_000, 6_600_000, 0])  # at 59.5 degrees north
RNG = np.random.default_rng(0)
HEIGHTS = RNG.uniform((0, 0, 4), (60, 60, 20), (15_000, 3)).round(3)
IS_GROUND = RNG.random(len(HEIGHTS)) < 0.4
HEIGHTS[IS_GROUND, 2] = 0
IN_PLOT = np.hypot(*(HEIGHTS[:, :2] - 30).T) <= 10


def land(x):
    return 40 + 0.1 * x


TILE = Cloud(
    HEIGHTS + CORNER + np.outer(land(HEIGHTS[:, 0]), (0, 0, 1)),
    {"classification": np.where(IS_GROUND, 2, 1).astype(np.uint8)},
    UTM,
)


def cut(tiles="tile.las", out="out", **options):
    Path("plots.csv").write_text(f"id,x,y,radius\nA,{CORNER[0] + 30},{CORNER[1] + 30},10\n")
    return read_cloud(Path(out, plots(tiles, "plots.csv", out, **options)["path"][0]))


def assert_true_plot(cloud, tolerance=0.01):
    np.testing.assert_allclose(cloud.xyz[:, 2], HEIGHTS[IN_PLOT, 2], atol=tolerance)


def with_wkt(name, cloud, wkt):
    write_las(Path(name), replace(cloud, crs=None))
    las = laspy.read(name)
    las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt.encode()))
    las.write(name)


def reprojected(crs):
    x, y = Transformer.from_crs(UTM, crs, always_xy=True).transform(*TILE.xyz[:, :2].T)
    write_las(Path("tile.las"), replace(TILE, xyz=np.c_[x, y, TILE.xyz[:, 2]], crs=crs))


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:3395", "EPSG:3034"])
def test_a_stretched_projection_gives_true_radii_cells_and_areas(crs):
    reprojected(crs)
    plot = cut(plots_crs=UTM)
    assert len(plot) == pytest.approx(IN_PLOT.sum(), rel=0.01)
    assert plot.area() == pytest.approx(Cloud(HEIGHTS[IN_PLOT]).area(), rel=0.01)
    assert read_cloud(Path("tile.las")).area() == pytest.approx(3600, rel=0.01)
    counts = metrics("tile.las", cell=15, min_height=None)["Total return count"]
    assert counts.nlargest(9).median() == pytest.approx(len(TILE) / 16, rel=0.05)


def test_a_projection_that_squashes_circles_is_refused():
    reprojected("EPSG:4087")
    with pytest.raises(BioError, match="stretches one direction"):
        cut(plots_crs=UTM)


@pytest.mark.parametrize(
    "spelling",
    [
        CRS(UTM).to_wkt("WKT1_ESRI"),
        CRS(UTM).to_wkt("WKT1_GDAL").replace('"7019"]]', '"7019"]],TOWGS84[0,0,0,0,0,0,0]'),
        CRS("+proj=utm +zone=32 +ellps=GRS80 +towgs84=0,0,0 +units=m").to_wkt("WKT1_GDAL"),
    ],
)
def test_one_crs_in_two_spellings_is_one(spelling):
    write_las(Path("a.las"), TILE)
    with_wkt("b.las", TILE, spelling)
    assert_true_plot(cut(["a.las", "b.las"], crs=UTM))


@pytest.mark.parametrize("wkt", ['PROJCS["cut sho', 'LOCAL_CS["site",UNIT["metre",1]]', "''"])
def test_an_unusable_crs_gives_way_to_the_option(wkt):
    with_wkt("tile.las", TILE, wkt)
    assert_true_plot(cut(crs=UTM))


def test_a_malformed_crs_still_gives_its_feet():
    with_wkt("tile.las", TILE, CRS("EPSG:2992").to_wkt("WKT1_GDAL") + "],")
    np.testing.assert_allclose(read_cloud(Path("tile.las")).xyz, TILE.xyz * 0.3048, atol=1e-3)


@pytest.mark.parametrize(
    "bounds",
    [(0, 0, 0, 0), (500_020, 500_000, 6_600_020, 6_600_000), (1e9, -1e9, 1e9, -1e9), (np.nan,) * 4],
)
def test_points_overrule_their_headers_bounds(bounds):
    write_las(path := Path("tile.las"), TILE)
    content = bytearray(path.read_bytes())
    struct.pack_into("<4d", content, 179, *bounds)
    path.write_bytes(content)
    assert_true_plot(cut())


def test_a_far_stray_changes_nothing_in_a_large_tile():
    tile = Cloud.join([replace(TILE, xyz=TILE.xyz + np.array([60 * n, 0, 0])) for n in range(8)])
    write_las(Path("clean.laz"), tile)
    stray = replace(TILE.select(np.array([0])), xyz=TILE.xyz[:1] + np.array([0, 900_000, 0]))
    write_las(
        Path("stray.laz"), Cloud.join([TILE, stray, tile.select(np.arange(len(TILE), len(tile)))])
    )
    clean, strayed = Survey.open("clean.laz"), Survey.open("stray.laz")
    np.testing.assert_allclose(strayed.box, clean.box)
    assert strayed.spacing == clean.spacing


@pytest.mark.parametrize("ground", [~IS_GROUND, np.ones(len(TILE), bool)])
def test_a_false_ground_class_gives_way_to_the_filter(ground):
    pytest.importorskip("CSF")
    write_las(Path("tile.las"), replace(TILE, attributes={"classification": 1 + ground}))
    assert_true_plot(cut(), tolerance=0.1)


def terrain_raster(void=None, nodata=None, offset=0):
    terrain = np.tile(land(np.arange(60) + 0.5), (60, 1)) + offset
    if void is not None:
        terrain[28:31, 30:33] = void
    place = rasterio.Affine(1, 0, CORNER[0], 0, -1, CORNER[1] + 60)
    with rasterio.open("dtm.tif", "w", "GTiff", 60, 60, 1, UTM, place, "float32", nodata) as file:
        file.write(terrain, 1)
    return "dtm.tif"


@pytest.mark.parametrize(
    ("void", "nodata"), [(-9999, None), (-3.4e38, None), (32767, None), (0, None), (-5, -5)]
)
def test_a_void_in_the_terrain_is_filled_from_its_rim(void, nodata):
    write_las(Path("tile.las"), TILE)
    assert_true_plot(cut(ground=terrain_raster(void, nodata)), tolerance=0.1)


def test_terrain_on_another_datum_is_refused_without_classes_too():
    write_las(Path("tile.las"), replace(TILE, attributes={}))
    with pytest.raises(BioError, match="vertical unit and datum"):
        cut(ground=terrain_raster(offset=-6))


def test_the_files_behind_a_virtual_raster_are_known():
    rasterio.shutil.copy(terrain_raster(), "dtm.vrt", driver="VRT")
    assert [file.name for file in raster_files(Path("dtm.vrt"))] == ["dtm.vrt", "dtm.tif"]


def test_cut_plots_are_known_as_heights_in_metres_until_their_z_changes():
    write_las(Path("tile.las"), Cloud((HEIGHTS + CORNER)[~IS_GROUND]))
    cut(ground="none")
    for options in ({}, {"units": "ft", "normalise": True}):
        mean = metrics("out", **options)["Elev mean"][0]
        assert mean == pytest.approx(HEIGHTS[IN_PLOT & ~IS_GROUND, 2].mean())
    las = laspy.read(path := next(Path("out/clouds").iterdir()))
    las.z = las.z + 3
    las.write(path)
    with pytest.raises(BioError, match="the ground is at"):
        metrics("out")


def test_cut_plots_are_no_tiles_and_a_normalised_copy_is_refused():
    Path("survey").mkdir()
    write_las(Path("survey/tile.las"), TILE)
    cut("survey", "survey/cut")
    assert_true_plot(cut("survey"))
    write_las(Path("survey/normalised.las"), replace(TILE, xyz=HEIGHTS + CORNER))
    with pytest.raises(BioError, match=r"normalised.las.* same points at different z"):
        cut("survey")


def test_a_manifest_that_cannot_be_written_leaves_the_earlier_clouds(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_las(Path("tile.las"), TILE)
    cut()
    write_las(Path("tile.las"), TILE.select(np.arange(5000)))
    monkeypatch.setattr("lightning_bio.workflows.plots.write_delimited", full)
    with pytest.raises(BioError, match="No space left"):
        cut()
    assert_true_plot(read_cloud(next(Path("out/clouds").iterdir())))
    monkeypatch.setattr("lightning_bio.survey.regions._Spill.add", full)
    with pytest.raises(BioError, match="TMPDIR"):
        cut()


def test_findings_outlast_a_picture_that_cannot_be_written():
    write_las(Path("tile.las"), TILE)
    found = check("tile.las", out=Path("tile.las/check.png"))
    assert (found.problems, found.facts["Density"]) == ([], "4.18 points per m2")
    assert "No picture" in str(found)


@pytest.mark.parametrize(
    "rows", ["path;biomass;slope\np.las;1,234;7,5", 'path,biomass,slope\np.las,"1,234","7,5"']
)
def test_metrics_keep_the_manifests_numbers_and_record_their_settings(rows):
    write_las(Path("p.las"), replace(TILE, xyz=(TILE.xyz - CORNER) / 0.3048, crs=None))
    Path("list.csv").write_text(rows)
    settings = {"min_height": 0.125, "pulse_density": 2.0, "units": "ft", "normalise": True}
    metrics("list.csv", "m.csv", **settings)
    assert pd.read_csv("m.csv")[["biomass", "slope"]].to_numpy().tolist() == [[1.234, 7.5]]
    assert MetricSettings.from_table(read_table("m.csv")) == MetricSettings(**settings)
    mixed = pd.concat([pd.read_csv("m.csv"), metrics("list.csv", units="ft", normalise=True)])
    mixed.to_csv("mixed.csv", index=False)
    with pytest.raises(BioError, match="row 3 was measured with"):
        MetricSettings.from_table(read_table("mixed.csv"))
