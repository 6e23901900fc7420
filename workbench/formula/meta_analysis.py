"""What --se asks of a request: the options that it cannot go with, and what the user should know of its models."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.common.errors import InputError
from workbench.formula.families.catalogue import FAMILIES, KNOWN_SE
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.formula.learning.model_frame import ModelFrame
from workbench.options import Request

_NAME_OF_VARIANCES = re.compile(r"vi?|(.*[ _.])?(vi|var|variances?)([ _.].*)?", re.IGNORECASE)
_NAME_OF_RATIOS = re.compile(r"rr|or|hr|irr|(risk|odds|hazard|rate)[ _.]?ratio", re.IGNORECASE)


def check_request_with_errors(request: Request, families: Sequence[str], links: Sequence[str]) -> None:
    """Refuse the options that have no meaning for estimates with known standard errors."""
    for family in families:
        if not FAMILIES[family].has_normal_errors:
            raise InputError(
                f"--se gives the standard errors of a gaussian outcome, so it cannot go with --family {family}. "
                "Leave out one of them."
            )
    for link in links:
        if link not in FAMILIES[KNOWN_SE].links:
            raise InputError(
                f"--se cannot go with --link {link}. For ratios, make the outcome their log, as in log(rr) ~ ..., and "
                "give the standard errors of that log."
            )
    if request.weights:
        raise InputError(
            "--se cannot go with --weights, which would count a study several times. Each study's weight follows from "
            "its standard error, so leave --weights out."
        )


def with_standard_errors(formula: Formula, column: str) -> Formula:
    """Return the formula with the column of its outcome's standard errors, or refuse one that cannot have any."""
    if formula.outcome.is_call("cbind", "Surv", "ordered"):
        raise InputError(
            f"With --se, the outcome is each study's estimate, such as a log odds ratio, and {formula.outcome} is "
            "none. To fit it as it is, leave --se out."
        )
    if any(node.is_call("scale") for node in formula.outcome.walk()):
        raise InputError(
            f"{formula.outcome} would rescale the estimates, but not their standard errors in {column}. With --se, "
            "give the estimates as they are."
        )
    if formula.further:
        raise InputError(f"With --se there is no sigma to take a formula. End “{formula.text}” at its semicolon.")
    if column in formula.outcome.columns:
        raise InputError(f"{column} is in the outcome, so it cannot be its standard error. Give --se another column.")
    return replace(formula, standard_errors=Node("column", column))


def meta_analysis_notes(frames: Sequence[ModelFrame], column: str) -> Iterator[str]:
    """Yield what may be a mistake in these models, whose standard errors are in that column."""
    if _NAME_OF_VARIANCES.fullmatch(column):
        yield (
            f"{column} is taken for standard errors, though its name suggests variances. If it holds variances, every "
            "result is wrong: give --se a column of their square roots."
        )
    for frame in frames:
        outcome = frame.formula.outcome
        if outcome.kind == "column" and _NAME_OF_RATIOS.fullmatch(outcome.text) and (frame.response.values > 0).all():
            yield (
                f"{outcome} is pooled as it stands, though its name suggests ratios. Those are pooled as logs: write "
                f"log({outcome}) ~ ..., with the standard errors of that log."
            )
