"""The report, in real Chromium."""

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.report.figures.canvas import WIDTH

HOSTILE = "<img src=x onerror=alert(1)></svg></math></title><script>alert(2)</script>[bold red]$\\oops$\x1b[31m"


@pytest.mark.parametrize("width", [1100, 360])
def test_the_page_opens_with_its_findings_and_fits_the_screen(open_page, measles_folder, width):
    page = open_page(measles_folder / "report.html", width)
    assert page.locator("h2").first.inner_text() == "Findings"
    assert "rate is 0.500 (95% CI 0.179 to 1.07) by maximum likelihood" in page.locator("#findings").inner_text()
    assert "do not choose between “fixed” and “poisson”" in page.locator("section:has(> #comparison)").text_content()
    assert page.locator("figure svg").count() > 15
    page.get_by_role("link", name="The models", exact=True).click()
    assert page.locator("math").first.bounding_box()["width"] > 10
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_and_docstrings_stay_text(open_page, command, tmp_path):
    name = HOSTILE.replace("/", "|")  # PyMC allows no slash in a variable's name
    (tmp_path / "hostile.py").write_text(
        f"{HOSTILE + chr(10) * 2 + HOSTILE!r}\nimport pymc as pm\ndef models():\n"
        f"    with pm.Model(coords={{'d': [{HOSTILE!r}, 'b']}}) as m:\n"
        f"        pm.Poisson({name + 'y'!r}, pm.Gamma({name!r}, 2, 1, dims='d')[[0, 1, 0, 1]], observed=[1, 2, 3, 4])\n"
        f"    return {{{HOSTILE!r}: m, 'b': m}}\n"
    )
    done = command("run", "hostile.py")
    assert done.returncode == 0, done.stderr
    assert "[bold red]" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    page = open_page(tmp_path / "reports" / "hostile" / "report.html")
    assert page.locator("img, script:not([type]) + script").count() == 0
    assert page.locator("#prior option").first.inner_text().startswith("<img src=x")
    assert page.locator("h1").inner_text().startswith("<img src=x onerror=alert(1)></svg>")


UNFOLD = "document.querySelectorAll('details').forEach((section) => (section.open = true))"
OVERLAPS = """[...document.querySelectorAll("figure svg")].flatMap((svg) => {
  const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent.trim());
  const boxes = texts.map((text) => text.getBoundingClientRect());
  const meet = (a, b) => a.left + 2 < b.right && b.left + 2 < a.right && a.top + 6 < b.bottom && b.top + 6 < a.bottom;
  const frame = svg.getBoundingClientRect();
  const isCut = (box) => box.left < frame.left - 3 || box.right > frame.right + 3;
  const wrong = texts.filter((_, i) => isCut(boxes[i]) || boxes.slice(0, i).some((other) => meet(boxes[i], other)));
  return wrong.map((text) => text.textContent);
})"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """With long names, large numbers and many parameters."""
    rng = np.random.default_rng(0)
    periods = [f"the {name} quarter of the calendar year" for name in ("first", "second", "third", "fourth", "odd")]
    table = pd.DataFrame({"period_of_admission": rng.choice(periods, 200), "income": rng.normal(250_000, 9000, 200)})
    table["cost"] = 40_000 + table.income / 10 + rng.normal(0, 3000, 200)
    return wb.regress(table, "cost ~ factor(period_of_admission) + income").save(tmp_path_factory.mktemp("awkward"))


def test_on_a_phone_nothing_is_hidden_unannounced(open_page, awkward):
    page = open_page(awkward, 390)
    page.evaluate(UNFOLD)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("[...document.querySelectorAll('dd p')].every((p) => p.scrollWidth <= p.clientWidth + 1)")
    assert page.evaluate(OVERLAPS) == []
    wide = page.locator("#estimates .table")
    wide.locator(".more").wait_for()
    wide.locator(".scroll").evaluate("(box) => (box.scrollLeft = box.scrollWidth)")
    assert 0 <= wide.locator("td").first.bounding_box()["x"] < 30
    assert page.locator(".answer .more").is_hidden()
    assert page.locator("svg[aria-label='Traces of the chains'] text", has_text="period_of_admission").count() == 4


def test_tables_are_numbered_and_a_legend_names_only_what_is_drawn(open_page, tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2, 1, 4, 3, 7, 5]})
    page = open_page(wb.regress(table, "y ~ x", sample=False, profile=False).save(tmp_path))
    page.evaluate(UNFOLD)
    numbers = page.locator("caption b").all_inner_texts()
    assert numbers == [f"Table {i + 1}." for i in range(page.locator("table").count())]
    assert page.locator("#curves .legend span").all_inner_texts() == ["Quadratic approximation", "Prior"]


def test_print_keeps_labels_legible(open_page, measles_folder):
    page = open_page(measles_folder / "report.html", 673)  # A4, within its margins
    page.emulate_media(media="print")
    widths = page.evaluate(
        "[...document.querySelectorAll('.panels svg')].map((svg) => svg.getBoundingClientRect().width)"
    )
    assert min(widths) / 96 / WIDTH * 8 > 7  # points


COPY = """(table) => {
  getSelection().selectAllChildren(table);
  const event = new ClipboardEvent("copy", { clipboardData: new DataTransfer(), bubbles: true, cancelable: true });
  table.dispatchEvent(event);
  return ["text/plain", "text/html"].map((kind) => event.clipboardData.getData(kind));
}"""


def test_a_copied_table_pastes_as_cells_and_numbers_and_never_as_a_formula(open_page, tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 2, 1, 0], "y": [-2, -1, -4, -3, -7, -5]})
    named = table.rename(columns={"x": "=1+1", "z": "-2+<b>"})
    page = open_page(wb.regress(named, "y ~ .", sample=False).save(tmp_path), 360)
    page.evaluate(UNFOLD)
    element = page.locator("#estimates table").first
    text, markup = element.evaluate(COPY)
    _, header, *rows = (line.split("\t") for line in text.split("\n"))
    assert len(rows) == element.locator("tbody tr").count()
    assert {len(row) for row in rows} == {len(header)}
    assert [row[0] for row in rows[1:3]] == ["'=1+1", "'-2+<b>"]
    slope = np.linalg.lstsq(np.c_[np.ones(6), table.x, table.z], table.y)[0][1]
    assert float(rows[1][1]) == pytest.approx(slope, abs=0.01)
    assert "<td>'=1+1</td>" in markup
    assert "<b>" not in markup
    one_cell = element.locator("tbody tr").nth(1).locator("td").nth(1)
    assert one_cell.evaluate(COPY) == [rows[1][1], ""]


def test_each_log_follows_its_probability(open_page, measles_folder):
    page = open_page(measles_folder / "report.html")
    table = page.locator("table", has=page.locator("th", has_text="Its log")).first
    position = table.locator("th").all_text_contents().index("Its log")
    cells = table.locator("tbody tr").nth(3).locator("td").all_text_contents()
    assert float(cells[position].replace("−", "-")) == pytest.approx(np.log(float(cells[position - 1])), abs=0.01)
