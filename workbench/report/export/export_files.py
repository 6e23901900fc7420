"""Write an export and its figures. No file is replaced but an earlier export that nobody has edited."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from workbench.common.errors import InputError
from workbench.report.export.latex import as_latex
from workbench.report.export.markdown import as_markdown
from workbench.report.export.paper import Picture, paper
from workbench.report.export.pictures import MAKER, rendered
from workbench.report.figures.canvas import house_style
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Results
from workbench.results.store.swap import scratch_folder

_FIGURES = {".docx": None, ".tex": "pdf", ".md": "png"}
_BLANK = f"{MAKER} {'0' * 64}"  # a file ends with this, and the zeros give way to its hash


def export(results: Results, exhibits: Callable[[], ReportData], file: Path) -> list[Path]:
    if (suffix := file.suffix.lower()) not in _FIGURES:
        raise InputError(f"{file} must end in .docx for Word, .tex for LaTeX or .md for Markdown.")
    try:
        earlier = file.read_bytes() if file.is_file() else b""
        if os.path.lexists(file) and not _is_unedited(earlier):
            raise InputError(
                f"{file} is not an export as it was written, and would be overwritten. Move it, or name another."
            )
        files = _contents(results, exhibits(), file, suffix)
        for path in (path for path in files.keys() - {file} if os.path.lexists(path)):
            there = path.read_bytes() if path.is_file() else b""
            if there != files[path] and _fingerprint(there).encode() not in earlier:
                raise InputError(
                    f"{path} is not a figure of {file.name} as it was written, and would be overwritten. Move it, or "
                    "name another file."
                )
        file.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(file.parent, ".export-") as scratch:
            for path, content in files.items():
                (scratch / path.name).write_bytes(content)
            for path in files:
                (scratch / path.name).replace(path)
    except OSError as error:
        raise InputError(
            f"{file} could not be written: {error.strerror}. Close it if it is open, or name another."
        ) from None
    return list(files)


def _contents(results: Results, exhibits: ReportData, file: Path, suffix: str) -> dict[Path, bytes]:
    figures: dict[Path, bytes] = {}

    def file_of(picture: Picture) -> str:
        # LaTeX cannot name every file that a folder can hold.
        stem, kind = re.sub(r"[^A-Za-z0-9-]+", "-", file.stem), _FIGURES[suffix] or ""
        mark = "" if stem == file.stem else f"-{hashlib.sha256(os.fsencode(file.stem)).hexdigest()[:4]}"
        name = f"{(stem + mark).strip('-')}-figure-{len(figures) + 1}.{kind}"
        figures[file.with_name(name)] = rendered(picture, kind)
        return name

    with house_style():
        blocks = paper(results, exhibits)
        if suffix == ".docx":
            from workbench.report.export.word import as_word

            content = as_word(blocks, _BLANK)
        else:
            body, comment = (as_latex, "% {}\n") if suffix == ".tex" else (as_markdown, "<!-- {} -->\n")
            text = body(blocks, file_of)
            seal = " ".join([*map(_fingerprint, figures.values()), _BLANK])
            content = f"{text}\n\n{comment.format(seal)}".encode()
    return {file: _sealed(content)} | figures


def _fingerprint(figure: bytes) -> str:
    return hashlib.sha256(figure).hexdigest()[:16]


def _sealed(content: bytes) -> bytes:
    before, _, after = content.rpartition(_BLANK.encode())
    return before + f"{MAKER} {hashlib.sha256(content).hexdigest()}".encode() + after


def _is_unedited(content: bytes) -> bool:
    start = content.rfind(MAKER.encode())
    return start >= 0 and _sealed(content[:start] + _BLANK.encode() + content[start + len(_BLANK) :]) == content
