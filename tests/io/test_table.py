import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_bio.errors import BioError
from lightning_bio.io.table import read_table, write_table

CLEAN = "id,site,Elev P95\n007,Añón,1234.5\n008,Ribas,0.25\n009,Lugo,\n"
SPANISH = "id;site;Elev P95\n007;Añón;1.234,5\n008;Ribas;0,25\n009;Lugo;NA\n"


def table(content):
    path = Path("table.csv")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path)


def assert_is_the_clean_table(read):
    assert read.text(read.require("id")) == ["007", "008", "009"]
    assert read.text(read.require("site")) == ["Añón", "Ribas", "Lugo"]
    values, problems = read.numbers(read.require("Elev P95"))
    np.testing.assert_array_equal(values, [1234.5, 0.25, np.nan])
    assert not problems


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("Elev P95", " elev.p95 ").replace("id,", "ID ,"),
        "Field sheet, 2020\n\n" + CLEAN.replace("\n008", "\n,,\n008"),
        "Field sheet,,\n" + CLEAN,
        SPANISH.replace("\n", "\r\n").encode("cp1252"),
        "sep=;\n" + SPANISH.replace("1.234", "1\u00a0234"),
    ],
)
def test_a_table_as_people_save_it(content):
    assert_is_the_clean_table(table(content))


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    rows = [["007", "Añón", 1234.5], ["008", "Ribas", 0.25], ["009", "Lugo", None]]
    for row in [["Field sheet"], [], ["id", "site", "Elev P95"], *rows]:
        book.active.append(row)
    book.save(tmp_path / "plots.XLSX")
    assert_is_the_clean_table(read_table(tmp_path / "plots.XLSX"))


@pytest.mark.parametrize("cell", ["-9999", "-9999.000000", "-1.#IND00", "-nan(ind)", "1.#QNAN0"])
def test_fusions_missing_values(cell):
    values, problems = table(f"id,v\na,1.5\nb,{cell}\n").numbers("v")
    assert np.isnan(values).tolist() == [False, True]
    assert not problems


def test_text_among_numbers_is_named():
    assert table("id,v\na,1.5\nb,12 kg\n").numbers("v")[1] == {1: "v '12 kg' is not a number."}


def test_a_number_with_two_readings_is_settled_by_other_cells_or_refused():
    assert table("id;v;w\na;1,234;0,5\n").numbers("v")[0] == [1.234]
    assert table("id;v;w\na;1.234;0,5\n").numbers("v")[0] == [1234]
    assert table("id\tv\tw\na\t1.234\t0,5\n").numbers("v")[0] == [1234]
    with pytest.raises(BioError, match="row 2: v '1,234' may have decimals or thousands"):
        table("id;v\na;1,234\n").numbers("v")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,v\na,1\nb,2,5\nc,3\n", "row 3 has 3 cells"),
        ("id,v,v\na,1,2\n", "named v"),
        ("id,v\n", "no rows"),
        ("id,v,w\na,1,2\nb,2\nc,3,4\n", "row 3 has 2 cells"),
    ],
)
def test_a_broken_table_is_refused(content, cause):
    with pytest.raises(BioError, match=cause):
        table(content)


@given(st.lists(st.floats(-900, 1e18, allow_subnormal=False), min_size=1, max_size=20))
def test_numbers_survive_a_round_trip(values):
    write_table(Path("out.csv"), pd.DataFrame({"id": "a", "v": values}))
    assert read_table(Path("out.csv")).numbers("v")[0].tolist() == values


@given(
    st.lists(
        st.tuples(st.text('abñé 07;,"', min_size=1), st.integers(-(10**6), 10**6)),
        min_size=2,
        max_size=9,
    ),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "Inventario 2024\n\n"]),
)
def test_any_table_is_the_same_in_any_dialect(rows, marks, encoding, newline, title):
    names, values = [f"P{name}x" for name, _ in rows], [value / 100 for _, value in rows]
    frame = pd.DataFrame({"id": names, "v": values, "w": 0.5})
    text = title + frame.to_csv(index=False, sep=marks[0], decimal=marks[1])
    read = table(text.replace("\n", newline).encode(encoding))
    assert read.text("id") == names
    np.testing.assert_array_equal(
        read.numbers("v")[0], [np.nan if v in (-999, -9999) else v for v in values]
    )


def test_published_tables_are_read_as_pandas_reads_them(reference):
    for path in [*reference.glob("tables/*/as_published.csv"), *reference.glob("fusion/**/*.csv")]:
        ours, theirs = (
            read_table(path),
            pd.read_csv(path, encoding_errors="replace", index_col=False),
        )
        assert len(ours) == len(theirs.dropna(how="all")), path
        for name, expected in theirs.dropna(how="all").select_dtypes("number").items():
            if column := not name.startswith("Unnamed") and ours.find(name.strip()):
                known = expected.mask(expected.isin([-999, -9999, np.inf]))
                np.testing.assert_allclose(ours.numbers(column)[0], known, err_msg=f"{path} {name}")


def test_text_stays_text_in_a_spreadsheet_and_comes_back_unchanged():
    ids = ["=1+1", "@SUM(A1)", "-A1", "+x", "-3.5"]
    write_table(Path("out.csv"), pd.DataFrame({"id": ids, "=v": 1}))
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert [row[0] for row in rows[1:]] == ["'=1+1", "'@SUM(A1)", "'-A1", "'+x", "-3.5"]
    assert rows[0][1] == "'=v"
    assert read_table(Path("out.csv")).text("id") == ids


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("notes", [{3: '"'}, {3: '"', 4: '"'}, {3: '"big tree', 7: '12" wide'}])
def test_an_open_quotation_mark_swallows_no_rows(notes, delimiter):
    rows = [f"P{row},{row},{notes.get(row, 'ok')}" for row in range(2, 10)]
    with pytest.raises(BioError, match="row 3 opens a quotation mark"):
        table("\n".join(["id,v,notes", *rows]).replace(",", delimiter))


def test_a_note_of_several_lines_is_one_cell():
    read = table('id,v,notes\na,1,"steep\nand wet, too"\nb,2,ok\n')
    assert read.text("notes") == ["steep\nand wet, too", "ok"]


def test_a_joined_cell_is_placed_in_its_own_file():
    Path("field.csv").write_text("plot,biomass\nc,3\nb,lost\n")
    joined = (
        table("id,v\na,1\nb,2\nc,3\n").join("id", read_table("field.csv"), "plot").select([1, 0])
    )
    assert joined.text("biomass") == ["lost", ""]
    places = [joined.place(0, "biomass"), joined.place(1, "biomass"), joined.place(0, "v")]
    assert places == ["field.csv, row 3", "field.csv", "table.csv, row 3"]


def test_a_second_sheet_of_plots_does_not_vanish():
    book = openpyxl.Workbook()
    book.active.append(["id", "v"])
    book.active.append(["a", 1])
    book.create_sheet("notes").append(["Measured in June"])
    book.save("plots.xlsx")
    assert read_table("plots.xlsx").text("id") == ["a"]
    book.copy_worksheet(book.active).title = "July"
    book.save("plots.xlsx")
    with pytest.raises(BioError, match="Sheet, July have the same columns"):
        read_table("plots.xlsx")
