"""The report's sections are declared once, and the page and the terminal both follow the declarations."""

import re
from dataclasses import replace

import pymc as pm
import pytest
from helpers import COUNTS, model_of

import workbench as wb
from workbench.report import sections
from workbench.report.html import page
from workbench.report.section_parts import Passage, Printed, SideBySide, Table
from workbench.report.tables.text_table import TextTable, compact_table
from workbench.report.terminal import as_text
from workbench.report.text_layout import table_lines

TABLES = [table for section in sections.SECTIONS for table in section.tables]


def test_keys_and_anchors_are_distinct():
    assert len({table.key for table in TABLES}) == len(TABLES)
    assert len({section.anchor for section in sections.SECTIONS}) == len(sections.SECTIONS)


@pytest.mark.parametrize("section", sections.SECTIONS, ids=lambda section: section.anchor)
def test_a_template_has_just_the_macros_that_its_section_names(section):
    parts = [inner for part in section.parts for inner in (part.parts if isinstance(part, SideBySide) else [part])]
    named = {part.macro for part in parts if isinstance(part, Passage)}
    named |= {macro for table in section.tables for macro in (table.before, table.after) if macro}
    environment = page.templates()
    source, _, _ = environment.loader.get_source(environment, f"sections/{section.anchor}.html")
    assert set(re.findall(r"{% macro (\w+)", source)) == named


def test_no_printed_table_is_lost_by_following_one_that_is_not_printed():
    for details, when in ((True, "details"), (False, "summary")):
        declared = [table.key for table in TABLES if table.printed and table.printed.when in (when, "always")]
        assert sorted(table.key for table, _ in sections.printed_tables(details)) == sorted(declared)


def test_one_declaration_adds_a_table_to_the_page_and_the_terminal(monkeypatch):
    def sizes(report):
        return TextTable(["Model", "Rows seen"], [[model.name, str(model.n)] for model in report.results.models])

    added = Table("sizes", sizes, caption="How many rows", printed=Printed("Sizes of the models"))
    detail_sections = tuple(
        replace(section, parts=(*section.parts, added)) if section.anchor == "groups" else section
        for section in sections.DETAIL_SECTIONS
    )
    monkeypatch.setattr(sections, "SECTIONS", (*sections.OPENING_SECTIONS, *detail_sections))
    monkeypatch.setattr(page, "DETAIL_SECTIONS", detail_sections)
    run = wb.fit(model_of(lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=COUNTS)), sample=False)

    # This model has no groups, so the new table alone brings that section onto the page.
    assert '<a href="#groups">The groups</a>' in run.html
    assert "How many rows" in run.html.partition('<section id="groups">')[2].partition("</section>")[0]
    assert "Sizes of the models" in as_text(run.results, details=True)
    assert "Sizes of the models" not in as_text(run.results, details=False)


def test_a_column_that_is_empty_throughout_is_dropped():
    table = compact_table(["Name", "Empty", "Value"], [["A heading"], ["a", "–", "1"], ["b", "", "–"]], text_columns=2)
    assert table == TextTable(["Name", "Value"], [["A heading"], ["a", "1"], ["b", "–"]], text_columns=1)
    assert not compact_table(["Name", "Value"], [["Only a heading"]])


def test_a_narrow_terminal_cuts_names_in_the_middle_and_never_a_number():
    table = TextTable(["Name", "First", "Second"], [["abcdefghijklmnopqrstuvwxyz", "1,234,567", "7,654,321"]])
    assert [line.text for line in table_lines(table, 31)] == [
        "Name                      First",
        "─" * 31,
        "abcdefghij…rstuvwxyz  1,234,567",
        "Name                     Second",
        "─" * 31,
        "abcdefghij…rstuvwxyz  7,654,321",
    ]
