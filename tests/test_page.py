"""The report, in real Chromium."""

import pytest

HOSTILE = "<img src=x onerror=alert(1)></svg></math></title><script>alert(2)</script>[bold red]$\\oops$\x1b[31m"


@pytest.mark.parametrize("width", [1100, 360])
def test_the_page_opens_with_its_findings_and_fits_the_screen(open_page, measles_folder, width):
    page = open_page(measles_folder / "report.html", width)
    assert page.locator("h2").first.inner_text() == "Findings"
    assert "do not choose between “fixed” and “poisson”" in page.locator("#findings").inner_text()
    assert page.locator("figure svg").count() > 15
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
    assert page.locator("img, script").count() == 0
    assert page.locator("h1").inner_text().startswith("<img src=x onerror=alert(1)></svg>")
