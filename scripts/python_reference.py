"""Write docs/python.md from the docstrings of the Python interface. Run it after changing one, or an option."""

import doctest
import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import workbench as wb
from workbench.options import Options, declared_options
from workbench.scored_cohort import ScoredCohort

PAGE = Path(__file__).parents[1] / "docs" / "python.md"

OPENING = """\
# The Python interface

This page is made from the docstrings by `scripts/python_reference.py`, so `help(wb.fit)` says the same. The examples
run in order, and each may use the variables of those before it. [Commands and options](commands.md) gives each option's
flag, and [results.md](results.md) says what the records hold."""

SHARED_KEYWORDS = {declared.keyword for declared in declared_options(Options)}


def sections_of(documented: object) -> tuple[str, dict[str, str]]:
    """Return a NumPy-style docstring's opening text, and its sections by their titles."""
    opening, *rest = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(documented) or "", flags=re.MULTILINE)
    return opening.strip(), dict(zip(rest[::2], rest[1::2], strict=True))


def entries_of(section: str) -> list[tuple[str, str, str]]:
    """Return the name, the type and the description of each entry in a section."""
    entries = []
    for heading, description in re.findall(r"^(\S.*)\n((?: +.*\n?)+)", section, flags=re.MULTILINE):
        name, _, value_type = heading.partition(" : ")
        entries.append((name, value_type, " ".join(description.split())))
    return entries


def table(title: str, entries: list[tuple[str, str, str]]) -> str:
    rows = [f"| `{name}` | {value_type} | {description} |" for name, value_type, description in entries]
    return "\n".join([f"| {title} | Type | Meaning |", "|---|---|---|", *rows])


def example(section: str) -> str:
    """Return a docstring's example as the blocks of code and of output that tests/test_docs.py runs."""
    statements = doctest.DocTestParser().get_examples(section)
    code = "".join(statement.source for statement in statements)
    code = re.sub(r"\A(?:(?:import|from) .*\n)+", r"\g<0>\n", code)  # ruff wants a blank line after the imports
    output = "".join(statement.want for statement in statements)
    return f"```python\n{code}```\n\n```text output\n{output}```"


def call(name: str, function: object) -> str:
    """Return a function's signature without its annotations, and with its options gathered as they are written."""
    assert callable(function)
    code = inspect.unwrap(function).__code__
    written = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and (parameter.name in written or parameter.kind is parameter.VAR_POSITIONAL)
    ]
    if code.co_flags & inspect.CO_VARKEYWORDS:
        parameters.append(inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD))
    return f"```text\n{name}{inspect.Signature(parameters)}\n```"


def described(heading: str, name: str, documented: object) -> list[str]:
    """Return the paragraphs on one function, class or property."""
    opening, sections = sections_of(documented)
    paragraphs = [f"{heading} {name}"]
    if inspect.isfunction(documented):
        paragraphs.append(call(name, documented))
    paragraphs.append(opening)
    for title, section in sections.items():
        entries = entries_of(section)
        if title == "Examples":
            paragraphs.append(example(section))
        elif title in ("Returns", "Raises"):
            sentences = (f"**{title}** `{value_type}`. {description}" for value_type, _, description in entries)
            paragraphs += [textwrap.fill(sentence, 120) for sentence in sentences]
        elif documented in (wb.compare, wb.regress):
            paragraphs.append(table("Parameter", [entry for entry in entries if entry[0] not in SHARED_KEYWORDS]))
            paragraphs.append("It also takes the options of [`wb.fit`](#wbfit), from `sample` on.")
        else:
            paragraphs.append(table(title.removesuffix("s"), entries))
    return paragraphs


def described_class(cls: type, instance: str) -> list[str]:
    """Return the paragraphs on a class and on each of its public members."""
    paragraphs = described("##", cls.__name__, cls)
    for name, member in vars(cls).items():
        if not name.startswith("_") and (callable(member) or isinstance(member, property | cached_property)):
            paragraphs += described("###", f"{instance}.{name}", member)
    return paragraphs


def reference() -> str:
    """Return the text of the page."""
    paragraphs = [OPENING]
    for function in (wb.fit, wb.compare, wb.regress):
        paragraphs += described("##", f"wb.{function.__name__}", function)
    paragraphs += described_class(wb.Run, "run")
    paragraphs += described("##", "wb.load", wb.load)
    paragraphs += described_class(ScoredCohort, "cohort")
    paragraphs += described("##", "wb.InputError", wb.InputError)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
