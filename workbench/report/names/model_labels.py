"""This module gives short labels to the models of formulas, and says what each adds to another."""

from typing import NamedTuple

from workbench.common.words import counted, is_numbered, listing, quoted
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.terms import Formula, RandomTerm
from workbench.report.names.formula_words import FormulaWords, formula_words
from workbench.results.records.base import extended, updated
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import LrTest, Results

MOST_DESCRIBED = 4  # models that the findings describe, beside the main ones
_MOST_PARAMETERS = 4  # that introduce a hand-written model by name
_INTERCEPT = "the intercept"
_LINKS = {"logit": "logistic", "cloglog": "complementary log-log"}


class Outline(NamedTuple):
    """A formula's model in words, in parts that can be compared with another's."""

    model_type: str  # such as "logistic"
    outcome: str
    features: tuple[str, ...]  # the intercept, terms, offsets, strata and random effects
    further: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each further formula's parameter, and its features

    @classmethod
    def of(cls, regression: RegressionResult) -> "Outline":
        """Return the outline of a fitted regression."""
        return cls.of_formula(formula_words(regression), regression.family, regression.link)

    @classmethod
    def of_formula(cls, words: FormulaWords, family: str, link: str) -> "Outline":
        """Return the outline of any formula, under a family and a link."""
        features = _features(words.formula, words)
        # A family with no intercept has thresholds or a baseline in its place, so nothing is said to be lacking.
        if () in words.formula.terms or not FAMILIES[family].has_intercept:
            features.insert(0, _INTERCEPT)
        further = tuple((part.outcome.text, tuple(_features(part, words))) for part in words.formula.further)
        features += [_in_part(feature, part) for part, of_part in further for feature in of_part]
        return cls(_model_type(family, link), words.outcome, tuple(features), further)

    def words(self, most_features: int = 8) -> str:
        """Return a description such as "a logistic regression of died with age and sex"."""
        article = "an" if self.model_type[0].lower() in "aeiou" else "a"
        elsewhere = {_INTERCEPT, *(_in_part(feature, part) for part, of_part in self.further for feature in of_part)}
        predictors = [feature for feature in self.features if feature not in elsewhere]
        contents = listing(predictors, most_features) or "no predictor"
        if _INTERCEPT not in self.features:
            contents += ", and no intercept"
        for part, of_part in self.further:
            if of_part:
                contents += f", and with {part} depending on {listing(of_part, most_features)}"
        return f"{article} {self.model_type} regression of {self.outcome} with {contents}"

    def change_to(self, other: "Outline") -> str:
        """Return what makes this model into the other, such as "adding age", or nothing if they read the same."""
        added = [feature for feature in other.features if feature not in self.features]
        dropped = [feature for feature in self.features if feature not in other.features]
        changes = []
        if added and dropped:
            changes.append(f"replacing {listing(dropped, 4)} by {listing(added, 4)}")
        elif added:
            changes.append(f"adding {listing(added, 4)}")
        elif dropped:
            changes.append(f"dropping {listing(dropped, 4)}")
        if self.model_type != other.model_type:
            changes.append(f"going from {self.model_type} to {other.model_type}")
        return listing(changes)

    def extends(self, other: "Outline") -> bool:
        """Return whether this model is the other with more features."""
        is_alike = self.model_type == other.model_type and self.outcome == other.outcome
        return is_alike and set(other.features) < set(self.features)


def _model_type(family_name: str, link: str) -> str:
    """Return the words for a model's family and link, which go before "regression"."""
    family = FAMILIES[family_name]
    if link in family.titles_by_link:
        return family.titles_by_link[link]
    if link == family.links[0]:
        return family.title
    return f"{family.title} ({_LINKS.get(link, link)} link)"


def _features(formula: Formula, words: FormulaWords) -> list[str]:
    features = [words.in_full(term) for term in formula.terms if term]
    features += [f"an offset of {words.of(node)}" for node in formula.offsets]
    features += [f"strata of {words.of(node)}" for node in formula.strata]
    features += [text for term in formula.random for text in _random_words(term, words)]
    return features


def _in_part(feature: str, part: str) -> str:
    return f"{feature} (for {part})"


def _random_words(term: RandomTerm, words: FormulaWords) -> list[str]:
    effects = (f"slope of {words.product(effect)}" if effect else "intercept" for effect in term.effects)
    return [f"a random {effect} by {words.product(term.group)}" for effect in effects]


def labelled(results: Results) -> Results:
    """Return the results with a label and a description for each formula's model, and the change that each test makes.

    Where the models differ only in family or link, that is their label. Otherwise they are numbered.
    """
    outlines = {model.name: Outline.of(model.regression) for model in results.models if model.regression}
    if not outlines:
        return results
    is_by_type = _differ_only_in_type(list(outlines.values()), len(results.models))
    if is_by_type:
        labels = {name: outline.model_type for name, outline in outlines.items()}
    else:
        labels = {model.name: f"Model {number}" for number, model in enumerate(results.models, 1)}

    def change(test: LrTest) -> str | None:
        if is_by_type or test.null not in outlines or test.alternative not in outlines:
            return None
        return outlines[test.null].change_to(outlines[test.alternative]) or None

    models = tuple(
        extended(model, label=labels[model.name], description=_description(model.name, outlines, labels))
        for model in results.models
    )
    lr_tests = tuple(extended(test, change=change(test)) for test in results.lr_tests)
    return updated(results, models=models, lr_tests=lr_tests)


def _differ_only_in_type(outlines: list[Outline], model_count: int) -> bool:
    formulas = {(outline.outcome, outline.features) for outline in outlines}
    model_types = {outline.model_type for outline in outlines}
    return model_count > 1 and len(formulas) == 1 and len(model_types) == model_count


def _description(name: str, outlines: dict[str, Outline], labels: dict[str, str]) -> str | None:
    """Return a model as a change to the largest earlier one that it extends, if that is described, or else in full."""
    outline = outlines.get(name)
    if outline is None:
        return None
    names = list(outlines)
    smaller = [earlier for earlier in names[: names.index(name)] if outline.extends(outlines[earlier])]
    base = max(smaller, key=lambda earlier: len(outlines[earlier].features), default=None)
    if base is None or names.index(base) >= MOST_DESCRIBED:
        return outline.words(most_features=12)
    return f"{quoted(labels[base])}, {outlines[base].change_to(outline)}"


def introduced(model: ModelResult) -> str:
    """Return a model's name with what it is, for the first sentence that speaks of it."""
    if model.regression is None:
        return f"the model {quoted(model.name)}{_what_it_estimates(model)}"
    outline = Outline.of(model.regression)
    return f"{model.name} ({outline.words(6)})" if is_numbered(model.name) else f"the {outline.model_type} model"


def _what_it_estimates(model: ModelResult) -> str:
    if model.k is None:
        return ""
    if not model.k:
        return " (which has nothing to estimate)"
    names = list(model.mle.parameters)
    what = listing(names) if 0 < len(names) <= _MOST_PARAMETERS else counted(model.k, "parameter")
    return f" (which estimates {what})"


def model_key(results: Results) -> list[str]:
    """Return a sentence to say what each numbered model is. One that is labelled by its type needs none."""
    numbered = [model for model in results.models if is_numbered(model.name)]
    return [f"{model.name} is {model.description}." for model in numbered if model.description]


def prefixed(results: Results, name: str, text: str) -> str:
    """Return a text about a model, with the model's name before it if the run has several."""
    return f"{name}: {text}" if len(results.models) > 1 else text


def as_subject(results: Results, model: ModelResult) -> str:
    """Return the words with which a sentence about a model begins."""
    return quoted(model.name) if len(results.models) > 1 else "The model"
