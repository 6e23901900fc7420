"""The outcome of a meta-analysis: an estimate in each row, which is normal with a known standard error."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.common.errors import InputError
from workbench.formula.families.family import Family, GraphLibrary, Observations
from workbench.formula.families.kinds.single_number import NumericOutcome
from workbench.formula.language.terms import Formula
from workbench.results.records.equations import Equation, Math, call, name

if TYPE_CHECKING:
    from workbench.formula.families.response import Response
    from workbench.formula.language.variables import Variables
    from workbench.graph.pytensor_modes import Tensor


class KnownErrors(NumericOutcome):
    """An estimate with a standard error of its own, so that the family has no spread to fit."""

    has_known_errors = True

    def read(self, family: Family, formula: Formula, variables: "Variables") -> "Response":
        column = formula.standard_errors
        assert column is not None
        errors = variables.vector(variables[column], column)
        if not (errors > 0).all():
            position = int((errors > 0).argmin())
            raise InputError(
                f"--se takes standard errors, which are above 0, but {column} is {errors[position]:g} in "
                f"{variables.where(position)}. Correct it or, if it is unknown, leave that cell empty."
            )
        # Estimates that happen to be all 0 or 1 are no events.
        return replace(super().read(family, formula, variables), event=None, standard_errors=errors)

    def distribution(
        self, family: Family, parameters: list[Any], response: "Response", library: GraphLibrary
    ) -> "Tensor":
        return super().distribution(family, [*parameters, response.standard_errors], response, library)

    def equation(self, family: Family, rows: Observations) -> Equation:
        assert rows.formula.standard_errors is not None
        errors = Math(kind="column", text=rows.formula.standard_errors.label)
        equation = super().equation(family, rows)
        return equation.model_copy(update={"right": call(family.distribution, name("mu"), errors)})


KNOWN_ERRORS = KnownErrors()
