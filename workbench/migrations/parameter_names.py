"""What each parameter of a formula is, read back from its name. Only runs of format 3 and earlier need this."""

import re
from collections.abc import Iterator

from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.scales import further_scale
from workbench.formula.language.terms import Formula
from workbench.results.records.descriptions import Component, ParameterDescription, Term
from workbench.results.records.regression_results import RegressionResult

_RANDOM = re.compile(r"(?P<terms>.+)\|(?P<grouping>.+)_(?P<kind>sigma|corr)(?P<given> given .+)?", re.DOTALL)
_THRESHOLD = re.compile(r"threshold\[(.*)\|(.*)\]", re.DOTALL)
_AFTER_VARIABLE = re.compile(r"[\[:]")
_END_OF_INDEX = re.compile(r"\](?=:|$)")
_BASES = ("poly(", "bs(", "ns(", "rcs(")


class NameReader:
    """Reads names against their formula, since a column's name or a level may hold any sign."""

    def __init__(self, regression: RegressionResult, formula: Formula) -> None:
        self._regression = regression
        self._variables = {node.label for node in formula.predictors}
        if formula.strata:
            self._variables.add(f"strata({', '.join(map(str, formula.strata))})")
        self._outcome_levels = regression.levels if regression.family == "categorical" else ()

    def parameter(self, label: str) -> ParameterDescription:
        """Return the description of the parameter with this label. One that cannot be read is a constant."""
        if label in FAMILIES[self._regression.family].further:
            return ParameterDescription(role="constant", part=label)
        if coefficient := self._coefficient(label.strip("`")):
            return coefficient
        if match := _THRESHOLD.fullmatch(label):
            return ParameterDescription(role="threshold", outcome_levels=match.groups())
        match = _RANDOM.fullmatch(label)
        if match is None:
            return ParameterDescription(role="constant")
        if match["kind"] == "sigma":
            return ParameterDescription(role="spread", term=self._varying(match["terms"]), grouping=match["grouping"])
        term, _, other = match["terms"].partition(",")
        return ParameterDescription(
            role="correlation",
            grouping=match["grouping"],
            is_partial=bool(match["given"]),
            term=self._varying(term),
            other_term=self._varying(other),
        )

    def _varying(self, text: str) -> Term:
        """Return the term of a random effect."""
        return () if text == "1" else next(self._readings(text), (Component(variable=text),))

    def _coefficient(self, label: str) -> ParameterDescription | None:
        """Return a coefficient's description. Its name may start with a level of the outcome, or a part such as psi."""
        regression = self._regression
        for owner in (*self._outcome_levels, "", *regression.meanings):
            prefix = f"{owner}_" if owner else ""
            if not label.startswith(prefix):
                continue
            text = label.removeprefix(prefix)
            term = () if text == "Intercept" else next(self._readings(text), None)
            if term is None:
                continue
            if owner in regression.meanings:
                scale = further_scale(regression.family, owner)
                return ParameterDescription(role="coefficient", term=term, part=owner, scale=scale)
            return ParameterDescription(
                role="coefficient",
                term=term,
                scale=regression.described_outcome.link_scale,
                outcome_levels=(owner,) if owner else (),
            )
        return None

    def _readings(self, text: str) -> Iterator[Term]:
        """Yield every way to read the text as variables joined by colons, each with or without an [index]."""
        if text in self._variables:
            yield (Component(variable=text),)
        for sign in _AFTER_VARIABLE.finditer(text):
            variable, after = text[: sign.start()], text[sign.end() :]
            if variable not in self._variables:
                continue
            if sign[0] == ":":
                yield from ((Component(variable=variable), *rest) for rest in self._readings(after))
            else:
                yield from self._indexed_readings(variable, after)

    def _indexed_readings(self, variable: str, text: str) -> Iterator[Term]:
        """Yield the readings of a variable whose opening bracket is followed by this text."""
        for bracket in _END_OF_INDEX.finditer(text):
            component = self._component(variable, text[: bracket.start()])
            after = text[bracket.end() :]
            if after:
                yield from ((component, *rest) for rest in self._readings(after.removeprefix(":")))
            else:
                yield (component,)

    def _component(self, variable: str, index: str) -> Component:
        if index.startswith("T."):
            reference = self._regression.references.get(variable)
            return Component(variable=variable, level=index.removeprefix("T."), reference=reference)
        if variable.startswith(_BASES) and index.isdecimal():
            return Component(variable=variable, basis=int(index))
        return Component(variable=variable, level=index)
