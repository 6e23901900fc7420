"""A model's graph as equations: its stochastic part, its systematic part and its priors."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pytensor.graph.traversal import ancestors

from workbench.graph.affine import PASSES_THROUGH, Inspector, op_name
from workbench.graph.observed_variables import arguments, count_mean, family_of, mixture_components, unexpanded
from workbench.graph.pytensor_modes import Tensor
from workbench.results.records.equations import Equation, Math, call, name, number, operation

_INFIX = {"Add": "+", "Sub": "−", "Mul": "·", "Dot": "·", "TrueDiv": "/", "Pow": "^"}
_INFIX |= {"LT": "<", "LE": "≤", "GT": ">", "GE": "≥", "EQ": "="}
_FUNCTIONS = {"Sigmoid": "logit⁻¹", "Switch": "if", "GammaLn": "log Γ"}
_SILENT = {"DimShuffle", "Cast", "Alloc", "Reshape", "CheckParameterValue", "Assert", "CheckAndRaise", *PASSES_THROUGH}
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
_DEEPEST = 12


class Typesetter:
    def __init__(self, model: Any, predictions: Sequence[Tensor] = ()) -> None:
        self.model, self.predictions = model, predictions
        self.named = {variable: key for key, variable in model.named_vars.items()}
        self.data_names: dict[Any, str] = {}

    def equations(self, latents: list[Tensor]) -> list[Equation]:
        stochastic, systematic = [], []
        taken = set(self.named.values())
        for rv in self.model.observed_RVs:
            law = self.distribution(rv)
            symbols = _ARGUMENT_NAMES.get(family_of(rv).removeprefix("zero_inflated_"), [])
            shown = list(law.args)
            for i, symbol in enumerate(symbols, len(shown) - len(symbols)):
                if shown[i].args and symbol not in taken:
                    systematic.append(Equation(part="systematic", left=name(symbol), relation="=", right=shown[i]))
                    shown[i] = name(symbol)
                    taken.add(symbol)
            stochastic.append(
                Equation(part="stochastic", left=name(rv.name), relation="~", right=call(law.text, *shown))
            )
        fitted = [rv for rv in self.model.basic_RVs if rv not in self.predictions]
        feeding = set(ancestors([*fitted, *self.model.potentials]))
        covariances = (rv.name for rv in self.model.free_RVs if op_name(rv) == "_LKJCholeskyCovRV")
        summaries = {f"{covariance}_{part}" for covariance in covariances for part in ("stds", "corr")}
        definitions = [
            Equation(part=part, left=name(v.name), relation="=", right=self._operation(v, 0))
            for part, variables in (
                ("potential", self.model.potentials),
                ("systematic", [v for v in self.model.deterministics if v in feeding]),
                ("derived", [v for v in self.model.deterministics if v not in feeding and v.name not in summaries]),
            )
            for v in variables
        ]
        laws = [
            Equation(
                part=self._part_of(rv, latents),
                left=name(rv.name),
                relation="~",
                right=self.distribution(rv),
            )
            for rv in self.model.free_RVs
        ]
        return [*stochastic, *systematic, *definitions, *laws]

    def _part_of(self, rv: Tensor, latents: list[Tensor]) -> Literal["derived", "latent", "prior"]:
        if rv in self.predictions:
            return "derived"
        return "latent" if rv in latents else "prior"

    def distribution(self, rv: Tensor, depth: int = 0) -> Math:
        family, inputs = family_of(rv), arguments(rv)
        if family.startswith("zero_inflated_"):
            counts, weights = self.distribution(mixture_components(rv)[1]), unexpanded(rv.owner.inputs[1])
            share = weights.owner.inputs[-1] if op_name(weights) in ("MakeVector", "Join") else weights[..., 1]
            return call(f"ZeroInflated{counts.text}", self.expression(share), *counts.args)
        # PyMC stores some distributions in other terms than those in which people write them.
        if family == "negbinomial":
            inputs = [count_mean(*inputs), inputs[0]]
        elif family in ("gamma", "exponential"):
            scale = unexpanded(inputs[-1])
            inputs[-1] = scale.owner.inputs[0] if op_name(scale) == "Reciprocal" else 1 / scale
        elif family == "halfnormal":
            inputs = inputs[-1:]
        title = _TITLES.get(family, op_name(rv).strip("_").removesuffix("RV"))
        return call(title, *(self.expression(v, depth + 1) for v in inputs))

    def expression(self, variable: Tensor, depth: int = 0) -> Math:
        if variable in self.named:
            return name(self.named[variable])
        if op_name(variable).endswith("RV"):
            return self.distribution(variable, depth)
        if op_name(variable) in _SILENT:
            return self.expression(variable.owner.inputs[0], depth)
        if not any(v in self.named or op_name(v).endswith("RV") for v in ancestors([variable])):
            return self._data(variable)
        return name("…") if depth > _DEEPEST else self._operation(variable, depth)

    def _data(self, variable: Tensor) -> Math:
        values = np.asarray(Inspector({}, {}).value(variable))
        if values.dtype.kind not in "fiub" or not values.size:
            return name("·")
        if values.size < 100_000 and (values == values.flat[0]).all():
            return number(values.flat[0])
        if values.size <= 4:
            return operation("list", *map(number, values.flat))
        letter = "X" if values.ndim > 1 else "x"
        key = (values.shape, values.flat[:1000].tobytes())
        used = [*self.data_names.values(), *self.named.values()]
        fresh = next(n for n in (letter, *(f"{letter}{i}" for i in range(2, len(used) + 3))) if n not in used)
        return name(self.data_names.setdefault(key, fresh))

    def _operation(self, variable: Tensor, depth: int) -> Math:
        kind = op_name(variable)
        if variable.owner is None:
            return self._data(variable)
        if kind in _SILENT or kind == "Second":
            return self.expression(variable.owner.inputs[kind == "Second"], depth)
        if (probit := _probit_argument(variable)) is not None:
            return call("Φ", self.expression(probit, depth + 1))
        if kind == "AdvancedIncSubtensor" and op_name(packed := variable.owner.inputs[1]) == "_LKJCholeskyCovRV":
            return call("triangle", self.expression(packed))
        if kind == "Scan":  # its inputs are buffers and counts, so only the variables that enter are shown
            above = ancestors(variable.owner.inputs, blockers=self.named)
            return call("recursion", *map(name, sorted(self.named[v] for v in above if v in self.named)))
        # A long sum is wide, not deep.
        args = [self.expression(v, depth + (kind != "Add")) for v in variable.owner.inputs]
        if kind in _INFIX:
            return operation(_INFIX[kind], *args)
        if kind in ("Neg", "Sqr"):
            return operation("neg", *args) if kind == "Neg" else operation("^", args[0], number(2))
        if kind in ("Subtensor", "AdvancedSubtensor"):
            indices = [_index(i, args[1:]) for i in variable.owner.op.idx_list]
            return operation("index", args[0], *indices)
        if kind in ("MakeVector", "Join"):
            return operation("list", *args)
        return call(_FUNCTIONS.get(kind, kind.lower()), *args)


def _index(entry: int | slice, values: list[Math]) -> Math:
    if isinstance(entry, int):
        return values[entry]
    return name(":".join("" if end is None else str(values[end]) for end in (entry.start, entry.stop)))


def _probit_argument(variable: Tensor) -> Tensor | None:
    """x, where the variable is pm.math.invprobit(x) = ½·erfc(−x/√2)."""
    steps = [variable]
    for kind, position, factor in (("Mul", 1, 0.5), ("Erfc", 0, None), ("TrueDiv", 0, 2**0.5), ("Neg", 0, None)):
        if op_name(steps[-1]) != kind:
            return None
        inputs = steps[-1].owner.inputs
        if factor is not None:
            other = inputs[1 - position]
            if any(op_name(v).endswith("RV") for v in ancestors([other])):
                return None
            if not np.allclose(Inspector({}, {}).value(other), factor):
                return None
        steps.append(inputs[position])
    return steps[-1]
