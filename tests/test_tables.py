"""A file as people save it gives the clean file's table, or a message that names the cause."""

import gzip
from functools import partial

import pandas as pd
import pyreadstat
import pytest

import workbench as wb
from workbench.data import read_table
from workbench.data.readers import delimited

CLEAN = pd.DataFrame(
    {
        "âge": [31, 45, 52, 60],
        "weight": [61.5, 1200.25, 70.0, 88.125],
        "town": pd.array(["Zürich", "Bern", "None", "Bern"], dtype="str"),
        "died": pd.array(["no", "yes", "no", "no"], dtype="str"),
    }
)
CSV = CLEAN.to_csv(index=False)

FORMS = {
    "clean": CSV.encode(),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=",").encode(),
    "thousands": CSV.replace("1200.25", '"1,200.25"').encode(),
    "European thousands": CLEAN.to_csv(index=False, sep=";", decimal=",").replace("1200", "1.200").encode(),
    "title": f"Deaths, 2020\nexported,2021\n\n{CSV}".encode(),
    "title as wide as the table": f"Deaths, by town, all ages, final\n\n{CSV}".encode(),
    "empty rows": CSV.replace("\n45", "\n\n,,,\n45").encode(),
    "footnote and total": f"{CSV}Total,1419.875,,\n\nSource: the registry\n".encode(),
    "row names": CLEAN.to_csv().encode(),
    "write.table": CLEAN.to_csv(sep=" ", index_label=False).encode(),
    "aligned": CLEAN.to_string(index=False).encode(),
    "gzipped": gzip.compress(CSV.encode(), mtime=0),
    "typed by hand": CSV.replace("Bern,no", " bern , NO").replace("Bern,yes", "Bern ,yes").encode(),
}


def read(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name)


@pytest.mark.parametrize("form", FORMS)
def test_text_gives_the_clean_table(tmp_path, form):
    table = read(tmp_path, FORMS[form])
    pd.testing.assert_frame_equal(table.frame, CLEAN)
    assert table.doubts == {}
    assert bool(table.notes) == (form not in ("clean", "byte-order mark", "gzipped"))


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.dta"])
def test_other_formats_give_the_clean_table(tmp_path, name):
    path, labelled = tmp_path / name, CLEAN.astype({"town": "category"})
    if path.suffix == ".xlsx":
        labelled.to_excel(path, index=False, startrow=2, startcol=1)
    elif path.suffix == ".parquet":
        labelled.to_parquet(path)
    else:
        labelled.to_stata(path, write_index=False, version=118)
    pd.testing.assert_frame_equal(read_table(path).frame.astype({"town": "str"}), CLEAN)


WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "por": pyreadstat.write_por,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("ending", WRITERS)
def test_spss_and_sas_give_the_clean_table(tmp_path, ending):
    frame = CLEAN.set_axis(["AGE", "WEIGHT", "TOWN", "DIED"], axis=1).replace("Zürich", "Basel")
    WRITERS[ending](frame, tmp_path / f"t.{ending}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"t.{ending}").frame, frame, check_dtype=False)


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    CLEAN.to_parquet(tmp_path / "parts", partition_cols=["âge", "died"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    pd.testing.assert_frame_equal(read_table(tmp_path / "parts").frame, CLEAN, check_like=True)
    CLEAN[["town"]].to_parquet(tmp_path / "parts" / "other.parquet")
    with pytest.raises(wb.InputError, match="has other columns"):
        read_table(tmp_path / "parts")


@pytest.mark.parametrize("label", ["≥65", "−", "✓", "µg", "Łódź", "女"])
@pytest.mark.parametrize("rows_before", [1, 60_000])
def test_valid_utf8_is_read_as_utf8(tmp_path, label, rows_before):
    assert read(tmp_path, "x,y\n" + "no,1\n" * rows_before + f"{label},2\n").frame["x"].iloc[-1] == label


@pytest.mark.parametrize(
    ("encoding", "towns"), [("mac_roman", ["Sète", "Sçte", "Åre"]), ("cp1250", ["Šťáhlavy", "Źary", "Łódź"])]
)
def test_another_code_page_keeps_its_numbers_and_its_levels(tmp_path, encoding, towns):
    frame = read(tmp_path, pd.DataFrame({"town": towns, "y": [1.5, 2, 7]}).to_csv(index=False).encode(encoding)).frame
    assert frame["y"].tolist() == [1.5, 2, 7]
    assert frame["town"].nunique() == 3


def test_a_small_file_cannot_inflate_without_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_UNZIPPED_BYTES", 1000)
    with pytest.raises(wb.InputError, match="limit for a gzipped file"):
        read(tmp_path, gzip.compress(b"x,y\n" + b"1,2\n" * 1000), "t.csv.gz")


def test_a_sheet_is_chosen_by_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        CLEAN.head(2).to_excel(book, sheet_name="Pilot", index=False)
        CLEAN.to_excel(book, sheet_name="Main", index=False)
    assert "--sheet chooses another: Main" in read_table(tmp_path / "book.xlsx").notes_for_terminal()[0]
    assert len(read_table(tmp_path / "book.xlsx", "Main").frame) == 4
    with pytest.raises(wb.InputError, match="Did you mean Main"):
        read_table(tmp_path / "book.xlsx", "main")


def test_the_usual_spellings_of_a_missing_value(tmp_path):
    frame = read(tmp_path, "x,y\n1,a\nNA,N/A\n#N/A,None\nNaN,Na\n.,\n,b\n").frame
    assert frame["x"].isna().tolist() == [False, True, True, True, True, True]
    assert frame["y"].dropna().tolist() == ["a", "None", "Na", "b"]


def test_one_column_of_decimal_commas_is_not_two_columns(tmp_path):
    assert read(tmp_path, "x\n1,5\n2,25\n3,5\n").frame["x"].tolist() == [1.5, 2.25, 3.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,1\n<40,2\n3,3\n", r"x holds numbers, but row 3 has '<40'.*factor\(x\)"),
        ('x,y\n12,1\n"1,234",2\n', "1,234 in row 3, which could be 1234 or 1.234"),
        ("x;y\n12;1\n1.234;2\n", "1.234 in row 3, which could be 1234 or 1.234"),
        ("x;y\n1.5;1\n2,5;2\n", "1.5 in row 2 but 2,5 in row 3"),
        ("x,y\nAA,1\nAA,2\nAa,3\n", r"both AA and Aa \(row 4\)"),
        ("x,y\nsouth,1\nsouth.,2\n", r"'south.' \(row 3\)"),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", "dates"),
        ("x,y\n12%,1\n15%,2\n", "percentages"),
    ],
)
def test_a_column_in_doubt_stops_only_what_uses_it(tmp_path, content, message):
    table = read(tmp_path, content)
    table.require("y")
    table.require("x", as_labels=True)
    with pytest.raises(wb.InputError, match=message):
        table.require("x")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "x,y\n", "no rows"),
        ("t.csv", "1,2\n3,4\n", "where the column names belong"),
        ("t.xpt", "**COMPRESSED** " * 9, "no table in SAS's XPORT format"),
        ("t.csv", "x,y\n1,a\n2,b,c\n3,d\n", "Row 3 .* has 3 cells"),
        ("t.csv", 'x,y\n1,"a\n2,b\n', "Row 2 .* quotation mark"),
        ("t.csv", b"PK\x03\x04\x00\x00", "a zip archive"),
        ("t.csv", b"\x00\x01\x02\x03" * 9, "not text"),
        ("t.csv", CSV * 9 + "1,2,a\0,no\n", "Line 46 .* null character"),
        ("t.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "cannot be read"),
        ("t.json", CLEAN.to_json(orient="records"), "is JSON.* CSV"),
        ("t.txt", CLEAN.to_json(orient="records", lines=True), "is JSON"),
        ("t.xml", '<?xml version="1.0"?>\n<rows/>', "is XML"),
        ("t.xls", CLEAN.to_html(), "is an HTML page"),
        ("t.pdf", "%PDF-1.7\n", "is a PDF"),
        ("t.docx", b"PK\x03\x04\x14\x00word/document.xml", "is a Word document"),
        ("t.dat", gzip.compress(b"RDX3\nX\n", mtime=0), "is an RData file.*write.csv"),
        ("t.rds", b"\xfd7zXZ\x00", "is an RDS file"),
        ("t.feather", b"ARROW1\x00\x00", "is a Feather"),
        ("t.db", b"SQLite format 3\x00", "is an SQLite database"),
        ("t.sav", "x,y\n1,2\n", "cannot be read"),
        ("t.xlsx", "x,y\n1,2\n", "cannot be read"),
        ("t.parquet", "x,y\n1,2\n", "cannot be read"),
        ("t.dta", "x,y\n1,2\n", "cannot be read"),
    ],
)
def test_a_file_that_is_no_table_is_refused(tmp_path, name, content, message):
    with pytest.raises(wb.InputError, match=message):
        read(tmp_path, content, name)
