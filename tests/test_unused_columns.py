"""A run holds nothing of a column that no model uses."""

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.data import read_table
from workbench.data.codes import as_groups, with_cautions
from workbench.studies.loader import load_study

RNG = np.random.default_rng(3)
PATIENTS = pd.DataFrame(
    {
        "surname": np.repeat([f"Secret{letter}" for letter in "ABCDEFGHIJ"], 4),
        "patient": np.repeat([f"P{i}" for i in range(10)], 4),
        "record": np.arange(40) + 770001,
        "born": [f"19{50 + i}-03-17" for i in range(40)],
        "age": RNG.integers(30, 90, 40),
        "arm": RNG.choice(["drug", "placebo", "usual"], 40),
        "y": RNG.normal(size=40).round(3),
    }
)
STUDY = """
import numpy as np, pandas as pd, pymc as pm

def models(data):
    {first}
    with pm.Model() as model:
        terms = pm.Normal("b") * np.asarray({x}, float).reshape(len(data), -1)
        pm.Normal("outcome", terms.sum(1), observed=data["y"])
    return {{"model": model}}
"""


def study(tmp_path, x, first="pass"):
    (tmp_path / "study.py").write_text(STUDY.format(first=first, x=x))
    return tmp_path / "study.py"


@pytest.mark.parametrize(
    ("first", "x", "used"),
    [
        ("pass", "data.age - 60", ["age"]),
        ("pass", "np.log(data['age'])", ["age"]),
        ("pass", "data.iloc[:, 4]", ["age"]),
        ("pass", "data['arm'] == 'drug'", ["arm"]),
        ("pass", "np.column_stack([data['age'] / 10, pd.get_dummies(data['arm'])])", ["age", "arm"]),
        ("data = data.set_index('surname')", "pd.factorize(data['patient'])[0]", ["patient"]),
        ("gone = ['surname']; data = data.drop(columns=gone)", "pd.factorize(data['patient'])[0]", ["patient"]),
        ("data = data.set_index('record')", "np.arange(40)", []),
        ("data = data[['surname', 'record', 'born', 'age', 'y']]", "data['age']", ["age"]),
        ("data = data[data['arm'] == 'drug']", "data['age']", ["age"]),
        ("data = data.sort_values('age')", "data['age']", ["age"]),
    ],
)
def test_the_columns_that_a_study_uses(tmp_path, first, x, used):
    PATIENTS.to_csv(tmp_path / "data.csv", index=False)
    assert load_study("study", study(tmp_path, x, first), None).columns_used() == [*used, "y"]


@pytest.fixture
def untidy(tmp_path):
    """Its title, its notes on spelling, its total and its footnote all quote what no model uses."""
    frame = PATIENTS.assign(surname=["secreta", *PATIENTS["surname"][1:]])
    total = f"SecretTotal,,,,{frame['age'].sum()},,{frame['y'].sum():.3f}"
    (tmp_path / "data.csv").write_text(f"Kept by Dr Secret\n\n{frame.to_csv(index=False)}{total}\n\nSecretB has moved")
    return tmp_path / "data.csv"


def assert_holds_nothing(folder):
    for path in folder.iterdir():
        content = path.read_bytes().lower()
        assert [word for word in (b"secret", b"surname", b"770001", b"1950-03") if word in content] == [], path.name


def test_the_terminal_says_what_the_run_does_not_hold(tmp_path, untidy, command):
    for call in (("run", study(tmp_path, "data['age'] - 60")), ("fit", untidy, "y ~ age")):
        done = command(*call, "--no-sample", "--out", "out")
        assert "secreta as SecretA" in done.stderr
        assert "SecretTotal" in done.stderr
        assert_holds_nothing(tmp_path / "out")
        assert "Row 44 was left out as the sum of the other rows." in wb.load(tmp_path / "out").results.data.notes


def test_a_run_saved_from_python(tmp_path, untidy):
    wb.regress(untidy, "y ~ age", sample=False).save(tmp_path / "out")
    assert_holds_nothing(tmp_path / "out")


def test_a_repeated_name_stops_only_a_model_that_uses_it(tmp_path):
    path = tmp_path / "forms.csv"
    PATIENTS[["age", "arm", "y", "arm"]].to_csv(path, index=False)
    for data in (path, PATIENTS[["age", "arm", "y", "arm"]]):
        run = wb.regress(data, "y ~ age", sample=False)
        assert run.mle.parameters["age"].estimate == pytest.approx(np.polyfit(PATIENTS.age, PATIENTS.y, 1)[0])
        assert "arm" not in " ".join(run.results.data.notes)
        for formula in ("y ~ arm", "y ~ factor(Arm)", "y ~ age + (1 | arm)", "y ~ ."):
            with pytest.raises(wb.InputError, match="arm more than once, in columns 2 and 4"):
                wb.regress(data, formula, sample=False)
    with pytest.raises(wb.InputError, match=r"arm \(column 2\)"):
        load_study("study", study(tmp_path, "data['arm'] == 'drug'"), path)


@pytest.mark.parametrize(
    "codes",
    [
        ["007701", "007702"],
        ["7701", "07701"],
        ["MRN7701", "mrn7701"],
        ["A7701", "NA"],
        ["7 701", "7 702"],
        ["7701", "x"],
    ],
)
def test_saved_notes_quote_no_label_of_a_group(tmp_path, codes):
    pd.DataFrame({"mrn": codes * 2, "y": [1, 5, 2, 9]}).to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv")
    for used in (as_groups(table, "mrn"), with_cautions(table, ["mrn"])):
        saved = used.notes_to_save(["mrn"])
        assert len(saved) == len(used.notes_for_terminal())
        assert not any(text in " ".join([*saved, used.source]) for text in ("701", tmp_path.name))
    assert "701" in " ".join(with_cautions(table, ["mrn"]).notes_for_terminal()) or codes[1] == "x"
