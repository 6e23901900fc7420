"""This module writes an export and its figures. No file is replaced but an earlier export that nobody has edited.

To tell that, a document ends with a seal: the hash of the document as it was with zeros in the hash's place. A LaTeX
or Markdown document also holds a fingerprint of each of its figures' files.
"""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from workbench.common.errors import InputError
from workbench.report.export.blocks import MAKER, Block, Picture, picture_file
from workbench.report.export.latex import as_latex
from workbench.report.export.markdown import as_markdown
from workbench.report.export.paper import Validations, paper
from workbench.report.figures.canvas import house_style
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Results
from workbench.results.store.swap import scratch_folder

_SUFFIXES = (".docx", ".tex", ".md")
_BLANK_SEAL = f"{MAKER} {'0' * 64}"


def export(results: Results, report_data: Callable[[], ReportData], file: Path, validations: Validations) -> list[Path]:
    """Write a run as a document, and return the document's path followed by those of its figures.

    Parameters
    ----------
    results
        The run's results.
    report_data
        A function that gives the run's report data. It is not called if `file` is refused.
    file
        Where to write. Its suffix chooses the format.
    validations
        The run's scores on other rows.

    Raises
    ------
    InputError
        If the suffix is unknown, if a file that is not an unedited export would be replaced, or if writing fails.
    """
    if file.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{file} must end in .docx for Word, .tex for LaTeX or .md for Markdown.")
    try:
        earlier_document = _bytes_at(file)
        if os.path.lexists(file) and not _is_unedited(earlier_document):
            raise InputError(
                f"{file} is not an export as it was written, and would be overwritten. Move it, or name another."
            )
        contents = _contents(results, report_data(), validations, file)
        _check_figures_may_be_replaced(contents, file, earlier_document)
        _write(contents, file.parent)
        _remove_spare_figures(contents, file, earlier_document)
    except OSError as error:
        raise InputError(
            f"{file} could not be written: {error.strerror}. Close it if it is open, or name another."
        ) from None
    return list(contents)


def _bytes_at(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _check_figures_may_be_replaced(contents: dict[Path, bytes], document: Path, earlier_document: bytes) -> None:
    for path, content in contents.items():
        if path == document or not os.path.lexists(path):
            continue
        existing = _bytes_at(path)
        if existing != content and _fingerprint(existing).encode() not in earlier_document:
            raise InputError(
                f"{path} is not a figure of {document.name} as it was written, and would be overwritten. Move it, or "
                "name another file."
            )


def _remove_spare_figures(contents: dict[Path, bytes], document: Path, earlier_document: bytes) -> None:
    """Delete the earlier export's unedited figures that this one lacks, which no later one could tell from a user's."""
    for path in document.parent.glob(f"{_figure_stem(document)}-figure-*"):
        is_spare = path not in contents and path.is_file()
        if is_spare and _fingerprint(path.read_bytes()).encode() in earlier_document:
            path.unlink()


def _write(contents: dict[Path, bytes], folder: Path) -> None:
    """Write every file in full before any takes its place, so that a full disk leaves the earlier export whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder, ".export-") as scratch:
        for path, content in contents.items():
            (scratch / path.name).write_bytes(content)
        for path in contents:
            (scratch / path.name).replace(path)


def _contents(results: Results, report_data: ReportData, validations: Validations, file: Path) -> dict[Path, bytes]:
    """Return the bytes of every file of an export, with the document first."""
    with house_style():
        blocks = paper(results, report_data, validations)
        if file.suffix.lower() != ".docx":
            return _text_and_figures(blocks, file)
        from workbench.report.export.word import as_word  # python-docx is slow to import

        return {file: _sealed(as_word(blocks, _BLANK_SEAL))}


def _text_and_figures(blocks: list[Block], file: Path) -> dict[Path, bytes]:
    """Return a LaTeX or Markdown document, and its figures as files beside it."""
    is_latex = file.suffix.lower() == ".tex"
    figure_format = "pdf" if is_latex else "png"
    figures: dict[Path, bytes] = {}

    def add_figure(picture: Picture) -> str:
        name = f"{_figure_stem(file)}-figure-{len(figures) + 1}.{figure_format}"
        figures[file.with_name(name)] = picture_file(picture, figure_format)
        return name

    text = as_latex(blocks, add_figure) if is_latex else as_markdown(blocks, add_figure)
    seal = " ".join([*map(_fingerprint, figures.values()), _BLANK_SEAL])
    comment = f"% {seal}" if is_latex else f"<!-- {seal} -->"
    return {file: _sealed(f"{text}\n\n{comment}\n".encode())} | figures


def _figure_stem(document: Path) -> str:
    """Return how the names of a document's figures begin.

    LaTeX cannot name every file that a folder can hold. Where characters are replaced, a hash keeps the figures of
    two documents apart.
    """
    stem = re.sub(r"[^A-Za-z0-9-]+", "-", document.stem)
    if stem != document.stem:
        stem += f"-{hashlib.sha256(os.fsencode(document.stem)).hexdigest()[:4]}"
    return stem.strip("-")


def _fingerprint(figure: bytes) -> str:
    return hashlib.sha256(figure).hexdigest()[:16]


def _sealed(content: bytes) -> bytes:
    """Return a document with its hash in place of the blank seal's zeros."""
    before, _, after = content.rpartition(_BLANK_SEAL.encode())
    return before + f"{MAKER} {hashlib.sha256(content).hexdigest()}".encode() + after


def _is_unedited(content: bytes) -> bool:
    start = content.rfind(MAKER.encode())
    if start < 0:
        return False
    unsealed = content[:start] + _BLANK_SEAL.encode() + content[start + len(_BLANK_SEAL) :]
    return _sealed(unsealed) == content
