"""Short labels for the models of formulas, and what each adds to another."""

from typing import NamedTuple

from workbench.common.words import listing, quoted
from workbench.formula.families.catalogue import FAMILIES, MATCHED
from workbench.formula.language.terms import Formula, RandomTerm
from workbench.report.names.formula_words import formula_words, full_words, term_words, words_of
from workbench.results.records.base import extended, updated
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import ModelResult, Results

_FAMILIES = {
    "gaussian": "normal",
    "poisson": "Poisson",
    "negativebinomial": "negative binomial",
    "zero_inflated_poisson": "zero-inflated Poisson",
    "zero_inflated_negativebinomial": "zero-inflated negative binomial",
    "hurdle_poisson": "Poisson hurdle",
    "hurdle_negativebinomial": "negative binomial hurdle",
    "betabinomial": "beta-binomial",
    "studentt": "Student t",
    "categorical": "multinomial logistic",
    "cox": "Cox",
    "weibull": "Weibull",
    "loglogistic": "log-logistic",
    "lognormal": "log-normal",
    MATCHED: "conditional logistic",
}
MOST_DESCRIBED = 4  # in the findings, beside those that answer
_INTERCEPT = "the intercept"
_LINKS = {"logit": "logistic", "cloglog": "complementary log-log"}


class Outline(NamedTuple):
    kind: str
    outcome: str
    features: tuple[str, ...]

    @classmethod
    def of(cls, regression: RegressionResult) -> "Outline":
        words = formula_words(regression)
        features = _features(words.formula)
        if () in words.formula.terms or not FAMILIES[regression.family].has_intercept:
            features.insert(0, _INTERCEPT)
        return cls(_kind(regression), words.outcome, tuple(features))

    def words(self, most: int = 8) -> str:
        article, features = "an" if self.kind[0] in "aeiou" else "a", [f for f in self.features if f != _INTERCEPT]
        held = (listing(features, most) or "no predictor") + ", and no intercept" * (_INTERCEPT not in self.features)
        return f"{article} {self.kind} regression of {self.outcome} with {held}"

    def change_to(self, other: "Outline") -> str:
        added, dropped = ([f for f in a.features if f not in b.features] for a, b in ((other, self), (self, other)))
        changes = [f"replacing {listing(dropped, 4)} by {listing(added, 4)}"] * bool(added and dropped)
        changes = changes or [
            f"{verb} {listing(own, 4)}" for verb, own in (("adding", added), ("dropping", dropped)) if own
        ]
        return listing([*changes, *[f"going from {self.kind} to {other.kind}"] * (self.kind != other.kind)])


def _kind(regression: RegressionResult) -> str:
    family, link = FAMILIES[regression.family], _LINKS.get(regression.link, regression.link)
    if family.is_binary or regression.family == "cumulative":
        return link if family.is_binary else f"ordinal {link}"
    if (regression.family, link) == ("gaussian", "identity"):
        return "linear"
    name = _FAMILIES.get(regression.family, regression.family)
    return name if regression.link == family.links[0] else f"{name} ({link} link)"


def _features(formula: Formula) -> list[str]:
    found = [full_words(term) for term in formula.terms if term]
    found += [f"an offset of {words_of(node)}" for node in formula.offsets]
    found += [f"strata of {words_of(node)}" for node in formula.strata]
    found += [words for term in formula.random for words in _random_words(term)]
    return found + [f"{words} (for {part.outcome.text})" for part in formula.further for words in _features(part)]


def _random_words(term: RandomTerm) -> list[str]:
    effects = (f"slope of {term_words(effect)}" if effect else "intercept" for effect in term.effects)
    return [f"a random {effect} by {term_words(term.group)}" for effect in effects]


def labelled(results: Results) -> Results:
    """Where the models differ only in kind, that is their label. Otherwise they are numbered."""
    outlines = {model.name: Outline.of(model.regression) for model in results.models if model.regression}
    if not outlines:
        return results
    is_by_kind = (
        len({own[1:] for own in outlines.values()})
        == 1
        < len(results.models)
        == len({o.kind for o in outlines.values()})
    )
    labels = {m.name: outlines[m.name].kind if is_by_kind else f"Model {i}" for i, m in enumerate(results.models, 1)}

    def description(name: str) -> str | None:
        if (own := outlines.get(name)) is None:
            return None
        earlier = list(outlines.items())[: list(outlines).index(name)]
        within = [(n, o) for n, o in earlier if o[:2] == own[:2] and set(o.features) < set(own.features)]
        base = max(within, key=lambda item: len(item[1].features), default=None)
        is_at_hand = base and list(outlines).index(base[0]) < MOST_DESCRIBED
        return f"{quoted(labels[base[0]])}, {base[1].change_to(own)}" if base and is_at_hand else own.words(12)

    def change(null: str, alternative: str) -> str | None:
        if is_by_kind:
            return None
        return (outlines[null].change_to(outlines[alternative]) or None) if {null, alternative} <= {*outlines} else None

    return updated(
        results,
        models=tuple(extended(m, label=labels[m.name], description=description(m.name)) for m in results.models),
        lr_tests=tuple(extended(test, change=change(test.null, test.alternative)) for test in results.lr_tests),
    )


def model_key(results: Results) -> list[str]:
    return [f"{m.name} is {m.description}." for m in results.models if m.description and quoted(m.name) == m.name]


def prefixed(results: Results, name: str, text: str) -> str:
    """Return a text about a model, with the model's name before it if the run has several."""
    return f"{name}: {text}" if len(results.models) > 1 else text


def as_subject(results: Results, model: ModelResult) -> str:
    """Return the words with which a sentence about a model begins."""
    return quoted(model.name) if len(results.models) > 1 else "The model"
