"""Codes that differ stay apart, text stays text, and labels keep their order."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pyreadstat
import pytest

import workbench as wb
from workbench.data import as_table
from workbench.formula.plan import Request, plan

Y = [1.0, 2.0, 6.0, 11.0, 12.0, 16.0, 5.0, 6.0, 10.0]  # three groups, whose means are 3, 13 and 7
LONG = [2**59 + 1, 2**59 + 2, 2**59 + 3]


def table_of(codes, dtype=object):
    return pd.DataFrame({"x": pd.Series([code for code in codes for _ in range(3)], dtype=dtype), "y": Y})


def saved(frame, path):
    if path.suffix == ".parquet":  # as other programs write it, with no word of pandas's types
        pyarrow.parquet.write_table(pyarrow.table({name: frame[name].tolist() for name in frame}), path)
    else:
        (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, index=False)
    return path


def regression(data, formula):
    return plan(as_table(data), Request([formula])).declarations[0].regression


def coefficients(data, formula):
    built = regression(data, formula)
    return dict(zip(built.coefficients, np.linalg.lstsq(built.design.narrow, built.response.values)[0], strict=True))


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet", None])
@pytest.mark.parametrize(
    "codes",
    [["1.1", "1.10", "1.2"], ["007", "07", "8"], [str(code) for code in LONG], [f"{10**24 + i}" for i in range(3)]],
)
def test_codes_that_differ_are_never_merged(tmp_path, name, codes):
    frame = pd.concat([table_of(codes), pd.DataFrame({"x": [None], "y": [4.0]})])
    data = saved(frame, tmp_path / name) if name else frame
    found = coefficients(data, "y ~ factor(x) - 1")
    assert found == pytest.approx({f"factor(x)[{code}]": mean for code, mean in zip(codes, (3, 13, 7), strict=True)})
    assert sorted(regression(data, "y ~ (1 | x)").groupings[0].factor.levels) == codes
    assert coefficients(data, f"y ~ relevel(x, {codes[1]})")["Intercept"] == pytest.approx(13)


@pytest.mark.parametrize("name", ["t.parquet", None])
def test_long_integers_keep_their_digits_beside_an_empty_cell(tmp_path, name):
    frame = pd.DataFrame({"x": pd.Series([*table_of(LONG)["x"], None], dtype=object), "y": [*Y, 4.0]})
    found = coefficients(saved(frame, tmp_path / name) if name else frame, "y ~ factor(x)")
    assert found[f"factor(x)[T.{LONG[1]}]"] == pytest.approx(10)


def test_ordinary_codes_are_named_as_numbers_and_amounts_are_amounts(tmp_path):
    path = saved(table_of(["1.0", "2.0", "10.50"]), tmp_path / "t.csv")
    assert list(coefficients(path, "y ~ factor(x)")) == ["Intercept", "factor(x)[T.2]", "factor(x)[T.10.5]"]
    path = saved(table_of(["1.1", "1.10", "2.1"]), tmp_path / "t.csv")
    assert coefficients(path, "y ~ x")["x"] == pytest.approx(7 - 8)
    with pytest.raises(wb.InputError, match=r"both as numbers and as labels, and has both 1.1 and 1.10"):
        regression(path, "y ~ x + (1 | x)")


def predicted(run, tmp_path, *codes):
    (tmp_path / "new.csv").write_text("\n".join(["x", *codes]))
    return run.predict(tmp_path / "new.csv")


def test_new_rows_mean_what_the_fitted_rows_did(tmp_path):
    run = wb.regress(saved(table_of(["1.1", "1.10", "2"]), tmp_path / "t.csv"), "y ~ factor(x)", sample=False)
    assert predicted(run, tmp_path, "1.10")[["x", "mean"]].values.tolist() == [["1.10", pytest.approx(13)]]
    assert predicted(run, tmp_path, "1.1", "2.0")["mean"].tolist() == pytest.approx([3, 7])

    run = wb.regress(saved(table_of(["007", "008", "009"]), tmp_path / "t.csv"), "y ~ factor(x)", sample=False)
    assert predicted(run, tmp_path, "008")["mean"].tolist() == pytest.approx([13])
    assert run.predict(pd.DataFrame({"x": [8]}))["mean"].tolist() == pytest.approx([13])
    with pytest.raises(wb.InputError, match="x is 08 in row 2, where the fit has 008"):
        predicted(run, tmp_path, "08")

    run = wb.regress(table_of(["01", "02", "03"]), "y ~ x", sample=False)
    assert predicted(run, tmp_path, "02")["mean"].tolist() == pytest.approx([13])
    run = wb.regress(table_of(LONG, "int64"), "y ~ factor(x)", sample=False)
    assert predicted(run, tmp_path, str(LONG[2]))["mean"].tolist() == pytest.approx([7])


def test_a_label_na_is_kept_by_listing_it(tmp_path):
    path, formula = saved(table_of(["EU", "NA", "AS"]), tmp_path / "t.csv"), 'factor(x, levels=c("EU", "NA", "AS"))'
    assert 'factor(x, levels = c("AS", "EU", "NA"))' in as_table(path).notes_for_terminal()[0]
    run = wb.regress(path, f"y ~ {formula}", sample=False)
    assert run.mle.parameters[f"{formula}[T.NA]"].estimate == pytest.approx(10)
    assert not any("missing" in note for note in run.results.data.notes)
    assert predicted(run, tmp_path, "NA")["mean"].tolist() == pytest.approx([13])
    assert coefficients(table_of(["EU", "NA", "AS"]), "y ~ x")["x[T.NA]"] == pytest.approx(6)
    with pytest.raises(wb.InputError, match=r"x is AS in row 8, which .* does not list"):
        regression(path, 'y ~ factor(x, levels = c("EU", "NA"))')


def test_text_stays_text():
    assert list(coefficients(table_of(["1", "2", "3"]), "y ~ x")) == ["Intercept", "x[T.2]", "x[T.3]"]
    many = pd.DataFrame({"x": [str(i) for i in range(30)], "y": 2.0 * np.arange(30) + 1})
    for formula in ("y ~ x", "x ~ y"):
        with pytest.raises(wb.InputError, match=r"numbers as text.*as.numeric\(x\)"):
            regression(many, formula)
    with pytest.raises(wb.InputError, match="outcome x holds numbers as text"):
        regression(table_of(["0", "1", "1"]), "x ~ y")
    assert coefficients(many, "y ~ as.numeric(x)")["as.numeric(x)"] == pytest.approx(2)


@pytest.mark.parametrize("name", ["t.parquet", None])
def test_a_decimal_is_its_value(tmp_path, name):
    frame = table_of([Decimal("1.250"), Decimal("2.500"), Decimal("3.125")])
    table = as_table(saved(frame, tmp_path / name) if name else frame)
    assert table.frame["x"].unique().tolist() == [1.25, 2.5, 3.125]


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (["(0.5)", "(1.5)", "1.0"], "negative"),
        (["0.5-", "1.5-", "2.5-"], "negative"),
        (["NULL", "NULL", "3.5"], "'NULL'"),
        (["-", "-", "3.5"], "'-'"),
        (["<0.5", "<0.5", "3.5"], "'<0.5'"),
        (pd.to_timedelta([1, 2, 3.5], "D"), "durations"),
    ],
)
def test_numbers_never_become_a_factor_unasked(tmp_path, codes, message):
    frame = table_of(codes, None)
    for data in (frame, saved(frame, tmp_path / "t.csv")):
        with pytest.raises(wb.InputError, match=message):
            regression(data, "y ~ x")
        assert "Intercept" in coefficients(data, "y ~ factor(x)")


WRITERS = {"t.dta": pyreadstat.write_dta, "t.sav": pyreadstat.write_sav}


@pytest.mark.parametrize("name", WRITERS)
def test_value_labels(tmp_path, name):
    def labelled(labels):
        WRITERS[name](table_of([1, 2, 3], "int32"), tmp_path / name, variable_value_labels={"x": labels})
        return tmp_path / name

    found = coefficients(labelled({1: "Placebo", 2: "Low", 3: "High"}), "y ~ x")
    assert list(found.items()) == [
        ("Intercept", pytest.approx(3)),
        ("x[T.Low]", pytest.approx(10)),
        ("x[T.High]", pytest.approx(4)),
    ]
    found = coefficients(labelled({1: "None", 2: "Other", 3: "Other"}), "y ~ x")
    assert list(found) == ["Intercept", "x[T.Other (2)]", "x[T.Other (3)]"]
    partly = labelled({1: "No pain", 3: "Worst"})
    with pytest.raises(wb.InputError, match="only some of its values: 1 is 'No pain'"):
        regression(partly, "y ~ x")
    assert coefficients(partly, "y ~ as.numeric(x)")["as.numeric(x)"] == pytest.approx(2)
    assert list(coefficients(partly, "y ~ factor(x)"))[1:] == ["factor(x)[T.2]", "factor(x)[T.Worst]"]


def test_declared_missing_values(tmp_path):
    labels = {"x": {99: "Refused"}}
    pyreadstat.write_sav(
        table_of([30, 99, 50], float), tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"x": [99]}
    )
    assert coefficients(tmp_path / "t.sav", "y ~ x")["x"] == pytest.approx(4 / 20)
    assert as_table(tmp_path / "t.sav").notes_for_terminal() == ["x: 99 read as missing, as the file declares."]
    pyreadstat.write_dta(table_of([30, "a", 50]), tmp_path / "t.dta", missing_user_values={"x": ["a"]})
    assert coefficients(tmp_path / "t.dta", "y ~ x")["x"] == pytest.approx(4 / 20)


def test_a_parquet_categorical_keeps_its_order(tmp_path):
    table_of(["Placebo", "Low", "High"], pd.CategoricalDtype(["Placebo", "Low", "High"])).to_parquet(
        tmp_path / "t.parquet"
    )
    assert list(coefficients(tmp_path / "t.parquet", "y ~ x")) == ["Intercept", "x[T.Low]", "x[T.High]"]
