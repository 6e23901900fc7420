"""Write a model's graph as equations: its stochastic part, its systematic part and its priors.

The result is a tree of `Math` records, which the report sets in type. A variable that the model names appears by its
name. Data without a name appear as x, x2 or X, and what only changes a shape or a type is left out.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pytensor.graph.traversal import ancestors

from workbench.graph.inspector import fixed_value
from workbench.graph.nodes import CHECKS, JOINS, PASSES_THROUGH, is_distribution, op_name
from workbench.graph.observed_variables import (
    arguments,
    family_of,
    mixture_components,
    negative_binomial_mean,
    unexpanded,
)
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.assignment import imputed_variables
from workbench.results.records.equations import Equation, Math, call, name, number, operation

_INFIX = {"Add": "+", "Sub": "−", "Mul": "·", "Dot": "·", "TrueDiv": "/", "Pow": "^"}
_INFIX |= {"LT": "<", "LE": "≤", "GT": ">", "GE": "≥", "EQ": "="}
_FUNCTIONS = {"Sigmoid": "logit⁻¹", "Switch": "if", "GammaLn": "log Γ"}
_NOT_WRITTEN = {"DimShuffle", "Cast", "Alloc", "Reshape", *CHECKS, *PASSES_THROUGH}
_TITLES = {"negbinomial": "NegativeBinomial", "weibullbeta": "Weibull", "invgamma": "InverseGamma"}
_ARGUMENT_NAMES = {
    "bernoulli": ["p"],
    "binomial": ["n", "p"],
    "categorical": ["p"],
    "poisson": ["mu"],
    "negbinomial": ["mu", "alpha"],
    "normal": ["mu", "sigma"],
    "lognormal": ["mu", "sigma"],
    "studentt": ["nu", "mu", "sigma"],
}
_DEEPEST = 12  # operations within each other, past which an ellipsis stands for the rest
_LONGEST_LIST = 4  # values of an array that is written out
_MOST_COMPARED = 100_000  # values of an array that is searched for being one number throughout
_FINGERPRINT_LENGTH = 1000  # values, by which two arrays are taken for the same data


class Typesetter:
    """Writes the equations of one model. It remembers the letters that it has given to unnamed data."""

    def __init__(self, model: Any, predictions: Sequence[Tensor] = ()) -> None:
        self._model = model
        self._predictions = predictions
        self._names = {variable: text for text, variable in model.named_vars.items()}
        self._data_names: dict[Any, str] = {}

    def equations(self, latents: list[Tensor]) -> list[Equation]:
        """Return all the equations: of the outcomes, then of the named expressions, and then of the free variables."""
        return [*self._of_outcomes(), *self._of_named_expressions(), *self._of_free_variables(latents)]

    def _of_outcomes(self) -> list[Equation]:
        """Return y ~ Poisson(mu) for each outcome, and then mu = … for each argument that is an expression."""
        stochastic = []
        systematic = []
        taken = set(self._names.values())
        for rv in self._model.observed_RVs:
            distribution = self.distribution(rv)
            args = list(distribution.args)
            symbols = _ARGUMENT_NAMES.get(family_of(rv).removeprefix("zero_inflated_"), [])
            # The symbols are those of the last arguments, since a zero-inflated family has its share first.
            for i, symbol in enumerate(symbols, len(args) - len(symbols)):
                if args[i].args and symbol not in taken:
                    systematic.append(Equation(part="systematic", left=name(symbol), relation="=", right=args[i]))
                    args[i] = name(symbol)
                    taken.add(symbol)
            right = call(distribution.text, *args)
            stochastic.append(Equation(part="stochastic", left=name(rv.name), relation="~", right=right))
        return [*stochastic, *systematic]

    def _of_named_expressions(self) -> list[Equation]:
        """Return the definitions of the Potentials, of the Deterministics that the fit uses, and of the others."""
        model = self._model
        fitted = [rv for rv in model.basic_RVs if rv not in self._predictions]
        used = set(ancestors([*fitted, *model.potentials]))
        # PyMC adds these to an LKJ prior by itself.
        covariances = [rv.name for rv in model.free_RVs if op_name(rv) == "_LKJCholeskyCovRV"]
        automatic = {f"{covariance}_{suffix}" for covariance in covariances for suffix in ("stds", "corr")}

        # And these join a variable's observed and missing values, each of which has its own equation.
        rejoined = {rv.name.removesuffix("_unobserved") for rv in imputed_variables(model)}

        def definition(part: Literal["potential", "systematic", "derived"], variable: Tensor) -> Equation:
            return Equation(part=part, left=name(variable.name), relation="=", right=self._operation(variable, 0))

        return [
            *(definition("potential", v) for v in model.potentials),
            *(definition("systematic", v) for v in model.deterministics if v in used and v.name not in rejoined),
            *(definition("derived", v) for v in model.deterministics if v not in used and v.name not in automatic),
        ]

    def _of_free_variables(self, latents: list[Tensor]) -> list[Equation]:
        return [
            Equation(part=self._part_of(rv, latents), left=name(rv.name), relation="~", right=self.distribution(rv))
            for rv in self._model.free_RVs
        ]

    def _part_of(self, rv: Tensor, latents: list[Tensor]) -> Literal["derived", "latent", "prior"]:
        if rv in self._predictions:
            return "derived"
        return "latent" if rv in latents else "prior"

    def distribution(self, rv: Tensor, depth: int = 0) -> Math:
        """Return a random variable's distribution, such as Normal(mu, 10). `depth` counts the operations around it."""
        family = family_of(rv)
        if family.startswith("zero_inflated_"):
            count_part = self.distribution(mixture_components(rv)[1])
            weights = unexpanded(rv.owner.inputs[1])
            share = weights.owner.inputs[-1] if op_name(weights) in JOINS else weights[..., 1]
            return call(f"ZeroInflated{count_part.text}", self._expression(share, 0), *count_part.args)
        title = _TITLES.get(family, op_name(rv).strip("_").removesuffix("RV"))
        return call(title, *(self._expression(v, depth + 1) for v in _arguments_as_written(rv)))

    def _expression(self, variable: Tensor, depth: int) -> Math:
        """Return a variable as it appears within another's equation: by its name, if it has one."""
        if variable in self._names:
            return name(self._names[variable])
        if is_distribution(variable):
            return self.distribution(variable, depth)
        if op_name(variable) in _NOT_WRITTEN:
            return self._expression(variable.owner.inputs[0], depth)
        if not any(v in self._names or is_distribution(v) for v in ancestors([variable])):
            return self._data(variable)
        if depth > _DEEPEST:
            return name("…")
        return self._operation(variable, depth)

    def _data(self, variable: Tensor) -> Math:
        """Return unnamed data as a number, a short list or a letter."""
        values = np.asarray(fixed_value(variable))
        if values.dtype.kind not in "fiub" or not values.size:
            return name("·")
        if values.size < _MOST_COMPARED and (values == values.flat[0]).all():
            return number(values.flat[0])
        if values.size <= _LONGEST_LIST:
            return operation("list", *map(number, values.flat))
        fingerprint = (values.shape, values.flat[:_FINGERPRINT_LENGTH].tobytes())
        if fingerprint not in self._data_names:
            self._data_names[fingerprint] = self._unused_name("X" if values.ndim > 1 else "x")
        return name(self._data_names[fingerprint])

    def _unused_name(self, letter: str) -> str:
        """Return the first of x, x2, x3 and so on that names nothing yet."""
        taken = {*self._data_names.values(), *self._names.values()}
        candidate, suffix = letter, 1
        while candidate in taken:
            suffix += 1
            candidate = f"{letter}{suffix}"
        return candidate

    def _operation(self, variable: Tensor, depth: int) -> Math:
        """Return the operation that makes a variable, applied to its inputs, whether or not the variable has a name."""
        if variable.owner is None:
            return self._data(variable)
        op, inputs = op_name(variable), variable.owner.inputs
        if op in _NOT_WRITTEN:
            return self._expression(inputs[0], depth)
        if op == "Second":
            return self._expression(inputs[1], depth)
        if (probit_argument := _probit_argument(variable)) is not None:
            return call("Φ", self._expression(probit_argument, depth + 1))
        if op == "AdvancedIncSubtensor" and op_name(inputs[1]) == "_LKJCholeskyCovRV":
            return call("triangle", self._expression(inputs[1], 0))
        if op == "Scan":  # Its inputs are buffers and counts, so only the named variables that enter it are shown.
            entering = [v for v in ancestors(inputs, blockers=self._names) if v in self._names]
            return call("recursion", *map(name, sorted(self._names[v] for v in entering)))
        inner_depth = depth if op == "Add" else depth + 1  # A long sum is wide, and not deep.
        return _applied(variable, [self._expression(v, inner_depth) for v in inputs])


def _arguments_as_written(rv: Tensor) -> list[Tensor]:
    """Return a distribution's arguments in the terms in which people write them. PyMC stores some in others."""
    family, stored = family_of(rv), arguments(rv)
    if family == "negbinomial":
        n, p = stored
        return [negative_binomial_mean(n, p), n]
    if family in ("gamma", "exponential"):
        scale = unexpanded(stored[-1])
        rate = scale.owner.inputs[0] if op_name(scale) == "Reciprocal" else 1 / scale
        return [*stored[:-1], rate]
    if family == "halfnormal":
        return stored[-1:]
    return stored


def _applied(variable: Tensor, args: list[Math]) -> Math:
    """Return the operation that makes a variable, in its usual notation, given its inputs as they are written."""
    op = op_name(variable)
    if op in _INFIX:
        return operation(_INFIX[op], *args)
    if op == "Neg":
        return operation("neg", *args)
    if op == "Sqr":
        return operation("^", args[0], number(2))
    if op in ("Subtensor", "AdvancedSubtensor"):
        array, *index_values = args
        return operation("index", array, *(_index(entry, index_values) for entry in variable.owner.op.idx_list))
    if op in JOINS:
        return operation("list", *args)
    return call(_FUNCTIONS.get(op, op.lower()), *args)


def _index(entry: int | slice, values: list[Math]) -> Math:
    """Return the index along one axis. The entry, or each end of its slice, is a position among the values."""
    if isinstance(entry, int):
        return values[entry]
    return name(":".join("" if end is None else str(values[end]) for end in (entry.start, entry.stop)))


def _probit_argument(variable: Tensor) -> Tensor | None:
    """Return x if the variable is pm.math.invprobit(x), which PyMC writes as ½·erfc(−x/√2), and otherwise None."""
    if op_name(variable) != "Mul" or not _is_near(variable.owner.inputs[0], 0.5):
        return None
    erfc = variable.owner.inputs[1]
    if op_name(erfc) != "Erfc" or op_name(erfc.owner.inputs[0]) != "TrueDiv":
        return None
    negated, divisor = erfc.owner.inputs[0].owner.inputs
    if not _is_near(divisor, 2**0.5) or op_name(negated) != "Neg":
        return None
    return negated.owner.inputs[0]


def _is_near(variable: Tensor, value: float) -> bool:
    """Return whether a variable depends on nothing random, and is this value to within rounding."""
    return not any(map(is_distribution, ancestors([variable]))) and np.allclose(fixed_value(variable), value)
