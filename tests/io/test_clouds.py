import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io import las as las_file
from lightning_bio.io import ply as ply_file
from lightning_bio.io.clouds import CLOUDS, find_clouds, read_cloud
from lightning_bio.io.manifest import read_manifest

RNG = np.random.default_rng(0)
XYZ = RNG.uniform(0, 30, (200, 3)).round(2)
INTENSITY = RNG.integers(1, 255, 200)
VALUES = np.c_[XYZ, INTENSITY]


def write_las(path, crs=None):
    header = laspy.LasHeader(version="1.4", point_format=6)
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.x, las.y, las.z = XYZ.T
    las.intensity = INTENSITY
    las.write(path)


def ply(**options):
    vertices = np.rec.fromarrays(VALUES.T, names="x,y,z,scalar_Intensity")
    return PlyData([PlyElement.describe(vertices, "vertex")], **options).write


def pcd(encoding):
    cloud = PointCloud.from_xyzi_points(VALUES.astype(np.float32))
    return lambda path: cloud.save(path, encoding)


def text(separator, header="", decimal=".", newline="\n", encoding="utf-8"):
    rows = [separator.join(f"{v:.2f}".replace(".", decimal) for v in row) for row in VALUES]
    lines = [*header.splitlines(), *rows, ""]
    return lambda path: path.write_bytes(newline.join(lines).encode(encoding))


WRITERS = {
    "a.las": write_las,
    "b.LAZ": write_las,
    "little.ply": ply(),
    "big.ply": ply(byte_order=">"),
    "text.ply": ply(text=True),
    "ascii.pcd": pcd(Encoding.ASCII),
    "binary.pcd": pcd(Encoding.BINARY),
    "compressed.pcd": pcd(Encoding.BINARY_COMPRESSED),
    "plain.xyz": text(" "),
    "counted.pts": text(" ", "200"),
    "cloudcompare.txt": text(",", "//X,Y,Z,Intensity\n200"),
    "spaced.csv": text(", ", '"x", "y", "z", "intensity"'),
    "spanish.csv": text(";", "Parcela 7, año 2020\nX;Y;Z;Intensity", ",", "\r\n", "cp1252"),
    "unicode.txt": text("\t", "X\tY\tZ\tIntensity", ",", encoding="utf-16"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_cloud(name, tmp_path):
    WRITERS[name](tmp_path / name)
    cloud = read_cloud(tmp_path / name)
    np.testing.assert_allclose(cloud.xyz, XYZ, atol=1e-5)
    np.testing.assert_array_equal(cloud.attributes["intensity"], INTENSITY)
    assert read_manifest(tmp_path / name).text("path") == [name]


@pytest.mark.parametrize(
    "name", [name for name in WRITERS if name.lower()[-3:] in "las laz ply pcd"]
)
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_a_truncated_file_is_refused_by_name(name, kept, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BioError, match=name):
        read_cloud(path)


@given(
    arrays(int, st.tuples(st.integers(2, 30), st.just(3)), elements=st.integers(-(10**6), 10**6)),
    st.sampled_from([(0, 0, 0), (600_000, 4_800_000, 300)]),
    st.sampled_from(["a.las", "b.LAZ", "c.ply", "d.xyz", "año 1.csv"]),
)
def test_any_cloud_comes_back_to_the_millimetre_anywhere_on_earth(millimetres, origin, name):
    xyz, path = millimetres / 1000 + origin, Path(name)
    if path.suffix in (".xyz", ".csv"):
        lines = (";".join(f"{v:.3f}" for v in row).replace(".", ",") for row in xyz)
        path.write_text("\r\n".join(lines))
    else:
        (ply_file.write_ply if path.suffix == ".ply" else las_file.write_las)(path, Cloud(xyz))
    np.testing.assert_allclose(read_cloud(path).xyz, xyz, atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", ["little.ply", "text.ply", "ascii.pcd", "binary.pcd"])
def test_a_text_header_that_claims_a_trillion_points_is_refused(name):
    WRITERS[name](path := Path(name))
    path.write_bytes(path.read_bytes().replace(b" 200\n", b" 1000000000000\n"))
    with pytest.raises(BioError, match=name):
        read_cloud(path)


def test_text_cut_within_a_line_is_refused(tmp_path):
    (tmp_path / "cut.xyz").write_text("1 2 3\n4 5 6\n7 8")
    with pytest.raises(BioError, match="truncated"):
        read_cloud(tmp_path / "cut.xyz")


@pytest.mark.parametrize(
    ("crs", "scale"),
    [
        (None, [0.001] * 3),
        ("EPSG:32617", [1, 1, 1]),
        ("EPSG:2992", [0.3048] * 3),
        ("EPSG:32617+6360", [1, 1, 1200 / 3937]),
    ],
)
def test_a_crs_sets_each_axis_unit_and_overrules_the_option(crs, scale, tmp_path):
    write_las(tmp_path / "a.las", crs)
    np.testing.assert_allclose(read_cloud(tmp_path / "a.las", "mm").xyz, XYZ * scale)


def test_degrees_are_refused(tmp_path):
    write_las(tmp_path / "a.las", "EPSG:4326")
    with pytest.raises(BioError, match="degrees"):
        read_cloud(tmp_path / "a.las")


def test_a_header_that_claims_a_trillion_points_is_refused(tmp_path):
    write_las(path := tmp_path / "a.laz")
    content = bytearray(path.read_bytes())
    struct.pack_into("<Q", content, 247, 10**12)
    path.write_bytes(content)
    with pytest.raises(BioError, match="the limit is"):
        read_cloud(path)


def test_a_folder_lists_clouds_but_not_notes_or_hidden_files(tmp_path):
    for name in ("a.LAZ", "._a.LAZ", "README.txt", "labels.csv"):
        (tmp_path / name).touch()
    (tmp_path / "metrics.csv").write_text("FileTitle,x,y,z\n1,2,3,4\n")
    (tmp_path / "b.txt").write_text("1 2 3\n")
    assert find_clouds(tmp_path) == [tmp_path / "a.LAZ", tmp_path / "b.txt"]


def test_public_sample_files(reference):
    samples = [p for p in (reference / "formats").glob("*/*") if p.suffix in CLOUDS]
    clouds = {p.name: read_cloud(p) for p in samples if p.name != "epsg_4326.las"}
    assert len(clouds["simple.copc.laz"]) == 1065
    assert len(clouds["simple_text.ply"]) == 3
    assert clouds["autzen_trim.laz"].xyz[:, 2].max() == pytest.approx(520.5 * 0.3048, abs=0.05)
    assert clouds["mvk-thin.las"].xyz[:, 2].max() == pytest.approx(228.7 * 0.3048, abs=0.05)
    np.testing.assert_allclose(clouds["ascii.pcd"].xyz, clouds["binary_compressed.pcd"].xyz)


@pytest.mark.parametrize("name", ["a.csv", "a.ply", "a.pcd", "a.laz"])
@pytest.mark.parametrize("extra", ["Elevation", "scalar_Z", "Easting"])
def test_an_extra_field_never_replaces_a_coordinate(extra, name):
    path, names, values = Path(name), [extra, "x", "y", "z"], np.c_[INTENSITY, XYZ]
    if name == "a.csv":
        np.savetxt(path, values, "%.2f", ",", header=",".join(names), comments="")
    elif name == "a.ply":
        PlyData([PlyElement.describe(np.rec.fromarrays(values.T, names=names), "vertex")]).write(
            path
        )
    elif name == "a.pcd":
        PointCloud.from_points(values, names, [np.float64] * 4).save(path)
    else:
        las_file.write_las(path, Cloud(XYZ, {extra: INTENSITY}))
    las_file.write_las(Path("again.laz"), read_cloud(path))
    np.testing.assert_allclose(read_cloud(Path("again.laz")).xyz, XYZ, atol=1e-6)


@pytest.mark.parametrize(("separator", "end"), [(" ", " \n"), ("\t", "\r\n"), ("  ", "\n")])
def test_an_old_pcd_keeps_the_digits_of_its_text(separator, end):
    xyz = XYZ + np.array([600_000, 4_800_000, 0])
    header = [
        "# año",
        "VERSION .5",
        "FIELDS x y z",
        "SIZE 4 4 4",
        "TYPE F F F",
        "WIDTH 200",
        "DATA ascii",
    ]
    lines = [*header, *(separator.join(f"{v:.2f}" for v in point) for point in xyz), ""]
    Path("a.pcd").write_bytes(end.join(lines).encode())
    np.testing.assert_allclose(read_cloud(Path("a.pcd")).xyz, xyz, atol=1e-6, rtol=0)


def test_a_pts_file_of_two_scans_has_its_intensity_and_colours():
    lines = [" ".join(map(str, [*point, 10, 20, 30])) for point in VALUES]
    (path := Path("a.pts")).write_text("\n".join(["150", *lines[:150], "50", *lines[150:], ""]))
    cloud = read_cloud(path)
    np.testing.assert_allclose(np.c_[cloud.xyz, cloud.attributes["intensity"]], VALUES)
    assert set(cloud.attributes["green"]) == {20}
    path.write_text("\n".join(["200", *lines[:150], ""]))
    with pytest.raises(BioError, match="truncated"):
        read_cloud(path)


def test_a_laz_file_without_chunks_is_read():
    las = laspy.create(point_format=3, file_version="1.2")
    las.x, las.y, las.z = XYZ.T
    las.write(path := Path("a.laz"))
    with laspy.open(path) as reader:
        start, record = reader.header.offset_to_point_data, reader.header.vlrs[0].record_data
    content = path.read_bytes()
    pointwise = b"\x01\0" + record[2:12] + bytes(4) + record[16:]
    path.write_bytes(content[:start].replace(record, pointwise) + content[start + 8 :])
    np.testing.assert_allclose(read_cloud(path).xyz, XYZ)


@pytest.mark.parametrize("name", ["a.las", "b.LAZ", "little.ply", "binary.pcd", "compressed.pcd"])
def test_only_a_truncated_file_is_called_so(name):
    WRITERS[name](path := Path(name))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(BioError, match="truncated"):
        read_cloud(path)
    path.write_text("<html>Please log in</html>" * 50)
    with pytest.raises(BioError) as refusal:
        read_cloud(path)
    assert "truncated" not in str(refusal.value)


def test_a_plot_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr("lightning_bio.io.fields.MAX_PLOT_POINTS", 100)
    for name, write in WRITERS.items():
        write(Path(name))
        with pytest.raises(BioError, match="the limit is 100 a plot"):
            read_cloud(Path(name))


def test_las_files_get_the_wkt_that_their_standard_asks_for():
    las_file.write_las(Path("a.laz"), Cloud(XYZ, crs="EPSG:25829"))
    header = laspy.read("a.laz").header
    assert header.vlrs[0].string.startswith("PROJCS[")
    assert header.parse_crs().to_epsg() == 25829
