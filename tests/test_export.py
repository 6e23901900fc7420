"""`workbench export`, from a saved run alone."""

import re
import shutil
import subprocess
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt
from pytest import approx
from scipy.special import expit

import workbench as wb

ODD = r"<b>x</b> $1_{a}^% \input{no} & #~|*[l](u) 薬 µ"
rng = np.random.default_rng(4)
TRIAL = pd.DataFrame({"arm": rng.choice(["control", ODD], 400), "dose": rng.choice(["0-39", "40-79", "120+"], 400)})
TRIAL["age"] = (rng.normal(60, 10, 400) + 5 * (TRIAL.arm == ODD)).round()
TRIAL["died"] = rng.binomial(1, expit((TRIAL.age - 60) / 10))
TRIAL.loc[:11, "age"] = np.nan
USED = TRIAL.dropna()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    formulas = 'died ~ relevel(arm, "control") + age + dose', "died ~ dose"
    return wb.regress(TRIAL, *formulas, effect="arm").save(tmp_path_factory.mktemp("run")).parent


@pytest.fixture(scope="module")
def document(folder, tmp_path_factory):
    return docx.Document(wb.load(folder).export(tmp_path_factory.mktemp("word") / "paper.docx")[0])


def rows_of(table):
    return {row.cells[0].text: [cell.text for cell in row.cells[1:]] for row in table.rows}


def numbers(text):
    return [float(found.replace("−", "-")) for found in re.findall(r"−?[\d.]+", text)]


def test_characteristics_by_the_effects_column(document):
    rows, control = rows_of(document.tables[0]), USED[USED.arm == "control"]
    own = next(i for i, heading in enumerate(rows["Characteristic"]) if heading.startswith("control"))
    assert numbers(rows["Characteristic"][own]) == [len(control)]
    assert numbers(rows["age, mean (SD)"][own]) == approx([control.age.mean(), control.age.std()], abs=0.051)
    assert numbers(rows["dose 120+, n (%)"][own])[0] == (control.dose == "120+").sum()
    assert [rows["age, missing, and left out"][i] for i in (0, own)] == ["12", str((TRIAL.arm[:12] == "control").sum())]
    assert [label.split()[1] for label in rows if label.startswith("dose")] == ["0-39,", "40-79,", "120+,"]


def test_crude_beside_adjusted(document):
    table = USED.assign(odd=1 * (USED.arm == ODD))
    counts, crude, adjusted, _ = rows_of(document.tables[2])[f"arm {ODD} vs control"]
    assert counts == f"{table.died @ table.odd}/{table.odd.sum()}"
    for cell, formula in ((crude, "died ~ odd"), (adjusted, "died ~ odd + age + dose")):
        fit = smf.logit(formula, table).fit(disp=False)
        assert numbers(cell) == approx(np.exp([fit.params["odd"], *fit.conf_int().loc["odd"]]), rel=0.015)


def test_methods_say_what_was_done_and_no_more(document, tmp_path):
    methods, _ = " ".join(paragraph.text for paragraph in document.paragraphs).split(" Results ", 1)
    assert all(words in methods for words in ("held 400", "388 rows", "logistic", "profile", "Normal(0, 2.5)"))
    assert len(document.inline_shapes) == 2
    run = wb.regress(TRIAL, "age ~ arm", sample=False, cluster="dose")
    methods = run.export(tmp_path / "paper.md")[0].read_text(encoding="utf-8").split("## Results")[0]
    assert "clustered by dose (3 clusters)" in methods
    assert not re.search("profile|prior|posterior|AIC", methods)


def test_markdown_keeps_text_as_text(folder, command, tmp_path):
    assert command("export", folder, "paper.md").returncode == 0
    page = MarkdownIt("commonmark").enable("table").render((tmp_path / "paper.md").read_text(encoding="utf-8"))
    assert ODD.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") + " vs control</td>" in page
    assert not re.search("<b>|<a |<em>", page)
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in re.findall(r'src="(.*?)"', page))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(folder, tmp_path):
    file = wb.load(folder).export(tmp_path / "my paper.tex")[0]
    done = subprocess.run(["pdflatex", "-halt-on-error", file.name], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-600:]


def test_latex_keeps_text_as_text(folder, tmp_path):
    text = wb.load(folder).export(tmp_path / "paper.tex")[0].read_text(encoding="utf-8")
    assert r"\textbackslash{}input\{no\} \& \#" in text
    assert r"\input" not in text


@pytest.mark.parametrize("name", ["paper.docx", "paper.md"])
def test_only_an_unedited_export_is_replaced(name, tmp_path):
    run, file = wb.load(Path(__file__).parent / "saved" / "format-1"), tmp_path / name
    assert run.export(file) == run.export(file)
    file.write_bytes(edited := b"my words" + file.read_bytes())
    with pytest.raises(wb.InputError, match="would be overwritten"):
        run.export(file)
    assert file.read_bytes() == edited
    with pytest.raises(wb.InputError, match=r"must end in \.docx"):
        run.export(tmp_path / "paper.pdf")


def exported(tmp_path, table, formula, **options):
    run = wb.regress(table, formula, **{"sample": False} | options)
    return run.export(tmp_path / "paper.md")[0].read_text(encoding="utf-8").replace("\\", "")


def test_crude_intervals_are_the_same_for_counts_as_for_their_rows(tmp_path):
    counts = pd.DataFrame(
        {"arm": list("ab") * 6, "age": np.repeat(range(6), 2), "died": [1, 2, 4, 9, 12, 20, 30, 41, 44, 52, 55, 58]}
    )
    text = exported(tmp_path, counts, "cbind(died, 60 - died) ~ arm + age", effect="arm")
    (a, b), (line,) = (
        counts.groupby("arm").died.sum(),
        (own for own in text.splitlines() if "| arm b vs a | 182/" in own),
    )
    log_ratio, se = np.log(b / (360 - b) / a * (360 - a)), np.sqrt(1 / a + 1 / b + 1 / (360 - a) + 1 / (360 - b))
    assert numbers(line.split("|")[3]) == approx(np.exp(log_ratio + np.array([0, -1.96, 1.96]) * se), rel=0.01)
    assert "12 rows, which stood for 720 observations, with 328 events" in text


def test_a_rate_has_its_events_and_exposure(tmp_path):
    table = pd.DataFrame({"arm": list("aabb"), "cases": [3, 4, 10, 12], "years": [100, 150, 120, 140]})
    assert "| arm b vs a | 22/260 |" in exported(tmp_path, table, "cases ~ arm + offset(log(years))", family="poisson")


def test_methods_tell_a_chosen_prior_from_a_default_and_name_a_spline(tmp_path):
    text = exported(tmp_path, USED, "died ~ dose + ns(age, 3)", priors={"dose": "Normal(0, 0.4)"}, sample=True)
    chosen, default = text.split("We chose the priors")[1].split("The other priors were weakly informative")
    assert ("Normal(0, 0.4) for dose" in chosen, "Normal(0, 0.4)" in default) == (True, False)
    assert "a natural cubic spline in age (3 df)" in text


def test_an_edited_figure_is_not_replaced(tmp_path):
    run = wb.load(Path(__file__).parent / "saved" / "format-1")
    file, figure = run.export(tmp_path / "paper.md")[:2]
    figure.write_bytes(edited := figure.read_bytes() + b"retouched")
    with pytest.raises(wb.InputError, match="would be overwritten"):
        run.export(file)
    assert figure.read_bytes() == edited
