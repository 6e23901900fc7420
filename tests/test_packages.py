"""Short numbers, and what the files of Stata, SPSS and SAS hold beside their cells."""

import struct
from datetime import date, datetime, time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pyreadstat
import pytest

import workbench as wb
from workbench.data import as_table, read_table
from workbench.data.readers.sas import restore_truncated

TYPED = [5.7, 6.1, -0.3, 12.0, np.nan, 0.0]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float16", "float32[pyarrow]", "Sparse[float32]"])
@pytest.mark.parametrize("new_rows", [False, True])
def test_a_short_float_is_the_decimal_that_was_typed(dtype, new_rows):
    frame = pd.DataFrame({"x": pd.Series(TYPED).astype(dtype)})
    np.testing.assert_array_equal(as_table(frame, new_rows).frame["x"], TYPED)


def test_short_floats_as_categories_and_objects():
    single = pd.Series(TYPED, dtype="float32")
    for values in (single.astype("category"), pd.Series(list(single.to_numpy()), dtype=object)):
        np.testing.assert_array_equal(as_table(values.to_frame("x")).frame["x"].astype(float), TYPED)


def test_every_32_bit_number_is_read_as_numpy_prints_it():
    numbers = np.random.default_rng(0).integers(0, 0x7F800000, 5000, dtype=np.uint32).view(np.float32)
    assert as_table(pd.DataFrame({"x": numbers}), True).frame["x"].tolist() == [float(str(x)) for x in numbers]


def test_short_floats_in_files(tmp_path):
    frame = pd.DataFrame({"x": np.float32(TYPED), "arm": np.float32([1, 2] * 3)})
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels={"arm": {1: "old", 2: "new"}})
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "parts").mkdir()
    frame[:2].to_parquet(tmp_path / "parts" / "a.parquet", index=False)
    frame.assign(x=TYPED)[2:].to_parquet(tmp_path / "parts" / "b.parquet", index=False)
    for name in ("t.dta", "t.parquet", "parts"):
        np.testing.assert_array_equal(read_table(tmp_path / name).frame["x"], TYPED)
    assert read_table(tmp_path / "t.dta").frame["arm"].tolist() == ["old", "new"] * 3


@pytest.mark.parametrize(("length", "digits"), [(3, 3), (4, 5), (6, 10)])
def test_a_double_that_sas_cut_short_is_the_decimal_that_was_typed(length, digits):
    rng = np.random.default_rng(0)
    typed = rng.integers(-(10**digits), 10**digits, 2000) / 10.0 ** rng.integers(0, 8, 2000)
    lost_bits = 8 * (8 - length)
    cut = (typed.view(np.uint64) >> lost_bits << lost_bits).view(float)
    np.testing.assert_array_equal(restore_truncated(cut, length), typed)


def test_a_short_numeric_in_a_transport_file(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"x": TYPED}), tmp_path / "t.xpt", file_format_version=5)
    data = (tmp_path / "t.xpt").read_bytes()
    header, rows = bytearray(data[:-80]), data[-80:]
    struct.pack_into(">h", header, 8 * 80 + 4, 4)  # the length of the first variable
    (tmp_path / "t.xpt").write_bytes(header + b"".join(rows[8 * i : 8 * i + 4] for i in range(6)).ljust(80))
    np.testing.assert_array_equal(read_table(tmp_path / "t.xpt").frame["x"], TYPED)


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("skipped", [0, 240])  # with the second file's own header, and without
def test_each_table_of_a_transport_file_is_read_alone(tmp_path, version, skipped):
    path, files = tmp_path / "t.xpt", []
    tables = {"DM": pd.DataFrame({"x": [1.0, 2, 7], "y": [4.0, 9, 6]}), "LB": pd.DataFrame({"z": [3.5, 8]})}
    for name, frame in tables.items():
        pyreadstat.write_xport(frame, path, table_name=name, file_format_version=version)
        files.append(path.read_bytes())
    path.write_bytes(files[0] + files[1][skipped:])
    pd.testing.assert_frame_equal(read_table(path).frame, tables["DM"])
    pd.testing.assert_frame_equal(read_table(path, "lb").frame, tables["LB"])
    assert read_table(path).notes_for_terminal() == ["Read the table DM. --sheet chooses another: LB."]
    with pytest.raises(wb.InputError, match="Its tables are DM and LB"):
        read_table(path, "AE")


@pytest.mark.parametrize("width", ["", ".", "6."])
def test_a_catalogue_labels_a_format_of_any_width(tmp_path, monkeypatch, width):
    frame = pd.DataFrame({"sex": [1.0, 2.0], "arm": ["a", "b"], "age": [40.0, 51.0]})
    formats = {"sex": f"SEXF{width}", "arm": f"$A{width}", "age": "8.1"}
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", variable_format=formats)
    (tmp_path / "formats.sas7bcat").touch()  # no library writes one
    catalogue = SimpleNamespace(value_labels={"SEXF": {1.0: "male", 2.0: "female"}, "$A": {"a": "old", "b": "new"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda _: (None, catalogue))
    table = read_table(tmp_path / "t.xpt")
    assert table.frame.to_dict("list") == {"sex": ["male", "female"], "arm": ["old", "new"], "age": [40, 51]}
    assert table.notes_for_terminal() == ["sex and arm: value labels were read from formats.sas7bcat."]
    assert table.notes_to_save(["age"]) == []


WRITERS = {"t.xpt": pyreadstat.write_xport, "t.dta": pyreadstat.write_dta, "t.sav": pyreadstat.write_sav}


@pytest.mark.parametrize("name", ["t.xpt", "t.dta"])
def test_text_in_two_encodings(tmp_path, name):
    frame = pd.DataFrame({"unit": ["QQ/L", "g"], "town": ["Łódź", "Zürich"]})
    WRITERS[name](frame, tmp_path / name, column_labels=["Lead (QQ/L)", "Größe"])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"QQ", "µg".encode("cp1252")))
    assert read_table(tmp_path / name).frame.to_dict("list") == {"unit": ["µg/L", "g"], "town": ["Łódź", "Zürich"]}


def test_stata_names_labels_and_long_strings_in_utf8(tmp_path):
    frame = pd.DataFrame({"âge": [1, 2], "notes": ["女", "ü"], "wide": ["ж" * 1022, "é"]})
    labels = {"âge": {1: "≥65", 2: "âgé"}}
    frame.to_stata(tmp_path / "t.dta", version=118, write_index=False, convert_strl=["notes"], value_labels=labels)
    assert read_table(tmp_path / "t.dta").frame.to_dict("list") == frame.to_dict("list") | {"âge": ["≥65", "âgé"]}


@pytest.mark.parametrize("name", WRITERS)
def test_dates_are_read_as_they_were_written(tmp_path, name):
    frame = pd.DataFrame({"day": [date(2020, 2, 29), None], "moment": [datetime(1955, 3, 1, 8, 30), None]})
    WRITERS[name](frame.assign(clock=[time(8, 30), None], y=[1, 2]), tmp_path / name)
    table = read_table(tmp_path / name)
    assert table.frame.iloc[0].tolist() == ["2020-02-29", "1955-03-01 08:30:00", "0 days 08:30:00", 1]
    assert table.frame.iloc[1].isna().tolist() == [True, True, True, False]
    assert set(table.doubts) == {"day", "moment", "clock"}


@pytest.mark.parametrize(("name", "form"), [("t.xpt", "DATE9."), ("t.dta", "%td"), ("t.sav", "DATE11"), ("t.pq", None)])
def test_a_date_out_of_range_stops_only_what_uses_it(tmp_path, name, form):
    if form:
        frame = pd.DataFrame({"seen": [2e4, 9e12, -1e30], "y": [1.0, 5, 2]})
        WRITERS[name](frame, tmp_path / name, variable_format={"seen": form})
    else:
        days = pyarrow.array([1, 10**8, 5], pyarrow.int32()).cast(pyarrow.date32())
        pyarrow.parquet.write_table(pyarrow.table({"seen": days, "y": [1.0, 5, 2]}), tmp_path / name)
    table = read_table(tmp_path / name)
    assert table.frame["y"].tolist() == [1, 5, 2]
    with pytest.raises(wb.InputError, match="it holds dates"):
        table.require("seen")
