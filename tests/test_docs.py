"""The manual's examples run, the numbers that it quotes are right, and its links resolve.

A page's fenced blocks run in order, in a folder that holds a copy of `models`. The words after the fence say how:

    sh           Each line is a `workbench` command, which must succeed. It may end in `> FILE`.
    python       The code runs, and the page's blocks share their variables.
    csv NAME     The table is saved as NAME.
    text output  The example before it must have printed these lines.
    text         Nothing runs.
"""

import io
import json
import math
import re
import runpy
import shlex
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from workbench import size_limits
from workbench.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def run_command(line):
    """Run a command in this process, which saves loading the libraries again, and return what it printed."""
    program, *arguments = shlex.split(line, comments=True)
    assert program == "workbench", f"Only workbench commands are run, so fence this as text: {line}"
    destination = None
    if ">" in arguments:
        *arguments, _, destination = arguments
    # Standard error is left alone, since PyMC keeps for good whichever stream it finds there when it is imported.
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as stopped:
        app(arguments, prog_name="workbench")
    assert stopped.value.code == 0, line
    if destination:
        Path(destination).write_text(output.getvalue(), encoding="utf-8")
    return output.getvalue()


def run_python(block, page, variables):
    """Run a block of Python, and return what it printed."""
    lines_before = "\n" * (block.map[0] + 1)  # so that a traceback gives the page's line
    with redirect_stdout(io.StringIO()) as output:
        exec(compile(lines_before + block.content, page, "exec"), variables)
    return output.getvalue()


def saved_results(name):
    return json.loads(Path("reports", name, "results.json").read_text(encoding="utf-8"))


def numbers_of_the_walk_through():
    measles, districts, sceptic = map(saved_results, ["measles", "districts", "sceptic"])
    rate = measles["models"][1]["mle"]["derived"]["rate"]
    campaign = districts["models"][1]["mle"]["parameters"]["campaign[T.yes]"]
    test = districts["lr_tests"][0]
    median = sceptic["models"][0]["posterior"]["parameters"]["campaign[T.yes]"]["median"]
    return [
        f"rate is {rate['estimate']:.3f}",
        "{:.3f} to {:.2f}".format(*rate["profile"]),
        f"(p = {measles['lr_tests'][0]['p']:.2f})",
        f"rate ratio is {math.exp(campaign['estimate']):.3f}",
        "{:.3f} to {:.3f}".format(*map(math.exp, campaign["profile"])),
        f"G = {test['statistic']:.2f}, and p = {test['p']:.4f}",
        f"about {math.exp(median):.2f}",
    ]


def numbers_of_the_worked_model():
    checks = saved_results("rates")["models"][1]["checks"]
    return [
        f"dispersion is {checks['dispersion']:.2f}",
        f"expects {checks['zeros_expected']:.1f} zeros where there are {checks['zeros']:.0f}",
    ]


# Phrases that a page's prose must hold, made from the runs that its examples saved.
QUOTED_IN_PROSE = {
    "walk-through.md": numbers_of_the_walk_through,
    "from-model-to-report.md": numbers_of_the_worked_model,
}


@each_page
def test_the_examples_run_and_give_what_the_page_quotes(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    # With a second core, each command would start a process to draw its report, and load Matplotlib again.
    monkeypatch.setattr("workbench.cli.report_process.cores", lambda: 1)
    variables = {}
    printed = ""
    for block in tokens_of(page):
        if block.type != "fence":
            continue
        match block.info.split():
            case ["sh"]:
                printed = "".join(run_command(line) for line in block.content.splitlines())
            case ["python"]:
                printed = run_python(block, page, variables)
            case ["csv", name]:
                Path(name).write_text(block.content, encoding="utf-8")
            case ["text", "output"]:
                assert block.content in printed
            case _:
                assert block.info == "text", f"Line {block.map[0] + 1} has an unknown kind of block"

    if page.name in QUOTED_IN_PROSE:
        prose = " ".join(page.read_text(encoding="utf-8").split())
        assert [phrase for phrase in QUOTED_IN_PROSE[page.name]() if phrase not in prose] == []


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    tokens = tokens_of(page)
    headings = [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links_of(page):
    inline = [child for token in tokens_of(page) for child in token.children or []]
    links = [token.attrGet("href") or token.attrGet("src") for token in inline]
    return [link for link in links if link and "://" not in link]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@each_page
def test_every_link_resolves(page):
    assert [link for link in relative_links_of(page) if not resolves(link, page)] == []


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(relative_links_of(ROOT / "README.md"))


def test_the_python_reference_is_that_of_the_docstrings():
    script = runpy.run_path(ROOT / "scripts" / "python_reference.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "Run scripts/python_reference.py"


def test_the_page_of_limits_has_the_modules_figures_in_the_same_order():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    documented = [int(figure.replace(",", "")) for figure in re.findall(r"\| ([\d,]+) \|$", page, re.MULTILINE)]
    assert documented == [value for name, value in vars(size_limits).items() if name.isupper()]
