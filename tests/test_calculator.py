"""The calculator's risk is that of the fields shown, however the browser came to the page."""

import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import workbench as wb

rng = np.random.default_rng(5)
PATIENTS = pd.DataFrame({"age": rng.integers(30, 90, 300), "ward": rng.choice(["east", "west"], 300)})
PATIENTS["died"] = (rng.random(300) < expit((PATIENTS.age - 70) / 10 + (PATIENTS.ward == "west"))).astype(int)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return wb.regress(PATIENTS, "died ~ age + ward", sample=False).save(tmp_path_factory.mktemp("run"))


def risk(age, ward):
    return (
        smf.logit("died ~ age + ward", PATIENTS)
        .fit(disp=False)
        .predict(pd.DataFrame({"age": [age], "ward": [ward]}))[0]
    )


def enter_a_patient(page):
    page.get_by_label("age", exact=True).fill("88")
    ward = page.locator("#calculator select")
    ward.select_option(index=1 - int(ward.input_value()))


def assert_risk_is_of_the_fields(page):
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 200))")  # fields are restored after the load
    age = float(page.get_by_label("age", exact=True).input_value())
    ward = page.locator("#calculator option:checked").inner_text()
    shown = float(page.locator("output [data-values]").first.get_attribute("data-values").split()[0])
    assert shown == pytest.approx(risk(age, ward), rel=1e-5)


@pytest.mark.parametrize("restores", [False, True], ids=["as written", "in a browser that restores all the same"])
def test_back_and_reload(open_page, report, tmp_path, restores):
    text = report.read_text(encoding="utf-8")
    (tmp_path / "page.html").write_text(text.replace(' autocomplete="off"', "") if restores else text, encoding="utf-8")
    page = open_page(tmp_path / "page.html")
    enter_a_patient(page)
    page.goto("about:blank")
    page.go_back()
    assert_risk_is_of_the_fields(page)
    enter_a_patient(page)
    page.reload()
    assert_risk_is_of_the_fields(page)


STATE = """window.wasCached && [
  document.querySelector("#calculator input").value,
  document.querySelector("#calculator option:checked").textContent,
  document.querySelector("output [data-values]").dataset.values,
]"""


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_back_through_the_back_forward_cache(report, open_page):
    """Chromium keeps only pages that came by HTTP, and Playwright turns that cache off."""
    with served(report.parent) as address:
        usual = open_page(report).context.browser.browser_type
        executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
        browser = usual.launch(
            executable_path=executable,
            args=["--disable-background-networking"],
            ignore_default_args=["--disable-back-forward-cache"],
        )
        page = browser.new_page()
        page.goto(f"{address}/report.html")
        enter_a_patient(page)
        page.evaluate("addEventListener('pageshow', (event) => (window.wasCached = event.persisted))")
        page.goto(f"{address}/fits.json")
        # Playwright loses sight of a page that comes back from the cache, and Chromium's own protocol does not.
        session = page.context.new_cdp_session(page)
        session.send("Runtime.evaluate", {"expression": "history.back()"})
        state = None
        for _ in range(100):
            page.wait_for_timeout(100)
            state = session.send("Runtime.evaluate", {"expression": STATE, "returnByValue": True})["result"].get(
                "value"
            )
            if state:
                break
        browser.close()
    age, ward, values = state
    assert age == "88"
    assert float(values.split()[0]) == pytest.approx(risk(88, ward), rel=1e-5)


@pytest.mark.parametrize(
    ("typed", "words"), [("", "Enter a number for age"), ("-60", "from 30 to 89"), ("600", "units")]
)
def test_a_slip_is_marked_and_gets_no_risk(open_page, report, typed, words):
    page = open_page(report)
    page.get_by_role("link", name="Calculator").click()
    assert page.locator("#calculator small").inner_text() == "30 to 89 in the data"
    (field := page.get_by_label("age", exact=True)).fill(typed)
    assert field.get_attribute("aria-invalid") == "true"
    assert words in (text := page.locator("#calculator output").inner_text())
    assert "%" not in text
    field.fill("95")
    assert "extrapolation" in page.locator("#calculator output").inner_text()
    assert_risk_is_of_the_fields(page)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """With a percentage that two rows have as 0, and a column of fractions."""
    table = PATIENTS.assign(ef=np.r_[0, 0, np.arange(298) % 31 + 40], share=np.arange(300) % 7 / 10 + 0.05)
    formula = 'died ~ age + ef + share + factor(ward, levels = c("east", "west"), labels = c("East wing", "West wing"))'
    labels = {"age": "Age, years", "ef": "Ejection fraction, %", "died": "death in hospital", "ward": "Wing"}
    return wb.regress(table, formula, label=labels, sample=False, profile=False).save(tmp_path_factory.mktemp("labels"))


def test_a_value_far_from_nearly_all_the_rows_is_doubted(open_page, labelled):
    page = open_page(labelled)
    field = page.get_by_label("Ejection fraction, %", exact=True)
    field.fill("0.55")
    words = page.locator("#calculator output").inner_text()
    assert "95% of the fitted rows have Ejection fraction, % from 40 to 70, and few are near 0.55" in words
    field.fill("38")
    assert "fitted rows" not in page.locator("#calculator output").inner_text()


def test_arrow_keys_step_by_what_suits_the_column(open_page, labelled):
    page = open_page(labelled)
    for name, typed, key, expected in [
        ("share", "0.3", "ArrowUp", "0.31"),
        ("Age, years", "50", "ArrowDown", "49"),
        ("Age, years", "89", "ArrowUp", "89"),
    ]:
        field = page.get_by_label(name, exact=True)
        field.fill(typed)
        field.press(key)
        assert field.input_value() == expected


def test_the_calculator_and_the_score_use_the_labels(open_page, labelled):
    page = open_page(labelled)
    assert page.locator("#calculator option").all_text_contents() == ["East wing", "West wing"]
    points = page.locator("table", has=page.locator("caption", has_text="Points")).first.text_content()
    assert "Age, years" in points
    assert "West wing" in points
