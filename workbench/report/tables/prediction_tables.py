"""Tables and sentences on how well a model predicts, and on what simulation showed."""

from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.names.numbers import ABSENT, brief, fixed, level_text, p_phrase, percent
from workbench.report.names.quantity_names import prose_name, short_name
from workbench.report.tables.model_tables import TextTable, marked, table
from workbench.results.records.regression_results import Score
from workbench.results.records.run_results import ModelResult, Results

_SCORES = {
    "auc": ("AUC", 3),
    "brier": ("Brier score", 4),
    "calibration_slope": ("Calibration slope", 2),
    "concordance": ("Concordance", 3),
    "log_score": ("Log score per row", 3),
}


def validation_table(results: Results) -> TextTable:
    rows = []
    for model in results.models:
        if (validation := model.validation) and validation.resamples:
            rows += [[model.name]] * (len(results.models) > 1)
            for key, apparent in validation.apparent.items():
                (title, decimals), corrected = _SCORES.get(key, (key, 3)), getattr(validation, key, None)
                title = title.replace("row", model.unit)
                optimism = None if corrected is None or apparent is None else apparent - corrected
                cells = [fixed(value, decimals) for value in (apparent, optimism, corrected)]
                cells.append(fixed(validation.errors.get(key), decimals + 1))
                rows += [[title, *cells]] * (apparent is not None)
    return table(["Score", "Apparent", "Optimism", "Corrected", "MC error"], rows)


def coverage_table(results: Results, most: int) -> TextTable:
    def share(value: float | None, error: float | None) -> str:
        return ABSENT if value is None else f"{percent(value, 1)} ± {fixed(100 * (error or 0), 1)}"

    rows = []
    for model in results.models:
        if model.simulation and model.simulation.coverage:
            rows += [[model.name]] * (len(results.models) > 1)
            coverage = list(model.simulation.coverage.items())[:most]
            rows += [
                [short_name(model, label), share(c.wald, c.wald_error), share(c.profile, c.profile_error)]
                for label, c in coverage
            ]
    return marked(table(["Parameter", "Wald covers", "Profile covers"], rows), results, "Wald", "Profile")


def refit_notes(results: Results) -> list[str]:
    """Every refit is accounted for."""
    notes = []
    for model in results.models:
        prefix = f"{model.name}: " * (len(results.models) > 1)
        if (v := model.validation) and v.resamples:
            left_out = " A separated one counts for AUC and Brier score only, and a failed one for nothing." * bool(
                v.separated or v.failed
            )
            lead = model.mle.sandwich
            unit = f" of whole {'clusters' if lead and lead.cluster else 'groups'}" * bool(v.groups)
            notes.append(
                f"{prefix}Of {counted(v.resamples, 'resample')}{unit}, "
                f"{v.separated:,} separated and {v.failed:,} failed.{left_out}"
            )
        if (s := model.simulation) and s.failed:
            notes.append(
                f"{prefix}{s.failed:,} of {counted(s.data_sets, 'simulated data set')} could not be fitted, "
                f"and count as misses."
            )
        notes += [prefix + block.message for block in (model.validation, model.simulation) if block and block.message]
    for test in results.lr_tests:
        if test.failed_simulations:
            failures = counted(test.failed_simulations, "simulated data set")
            notes.append(
                f"{test.null} in {test.alternative}: {failures} could not be fitted, and count as at least as extreme."
            )
    return notes


def points_table(score: Score) -> TextTable:
    rows = [
        [item.predictor if not i else "", band, str(points)]
        for item in score.items
        if any(item.points.values())
        for i, (band, points) in enumerate(item.points.items())
    ]
    return table(["Predictor", "Value", "Points"], rows, 2)


def risk_by_points_table(score: Score) -> TextTable:
    """In columns of at most sixteen totals. A total beyond those seen is an extrapolation, and is starred."""
    low, high = score.totals_seen or (0, 0)
    cells = [
        [f"{total}{'' if low <= total <= high else '*'}", percent(risk, 2 if risk < 0.01 else 1)]
        for total, risk in enumerate(score.risks)
    ]
    height = max(16, -(-len(cells) // 4))
    columns = [cells[start : start + height] for start in range(0, len(cells), height)]
    rows = [
        [cell for column in columns for cell in (column[i] if i < len(column) else ["", ""])]
        for i in range(min(height, len(cells)))
    ]
    return TextTable(["Total", "Risk"] * len(columns), rows, 0)


def generalisation(results: Results, model: ModelResult | None) -> str | None:
    validation = model.validation if model else None
    if not model or not validation:
        return None
    subject, apparent = quoted(model.name) if len(results.models) > 1 else "The model", validation.apparent
    if validation.auc is not None:
        sentence = (
            f"{subject} has an AUC of {fixed(apparent['auc'])} on the rows that it was fitted to, but expect about "
            f"{fixed(validation.auc)} on new ones like them ({counted(validation.resamples, 'bootstrap refit')})."
        )
        if (slope := validation.calibration_slope) is not None:
            meaning = (
                "its high risks are too high and its low risks too low"
                if slope < 0.9
                else "its risks are not spread out enough"
                if slope > 1.1
                else "its risks are about as spread out as they should be"
            )
            sentence += f" The corrected calibration slope is {fixed(slope)}: {meaning}."
        return sentence
    if validation.concordance is not None:
        return (
            f"{subject} has a concordance of {fixed(apparent['concordance'])} on "
            "the rows that it was fitted to, but expect "
            f"about {fixed(validation.concordance)} on new ones like them "
            f"({counted(validation.resamples, 'bootstrap refit')})."
        )
    if validation.log_score is None:
        return None
    return (
        f"{subject} has a log score of {brief(apparent['log_score'])} a {model.unit} as fitted; "
        f"expect about {brief(validation.log_score)} on new {model.unit}s."
    )


def simulation_findings(results: Results) -> Iterator[str]:
    """Where large-sample theory is out by more than the simulation's own error, and by enough to matter."""
    for test in results.lr_tests:
        simulated, error = test.p_simulated, test.p_simulated_error or 0.0
        if (
            simulated is not None
            and test.p is not None
            and not test.leading
            and abs(simulated - test.p) > max(3 * error, 0.01, 0.15 * simulated)
        ):
            yield (
                f"For {quoted(test.alternative)} against {quoted(test.null)}, "
                f"the χ² gives {p_phrase(test.p)} but simulation "
                f"gives {p_phrase(simulated)} ± {fixed(error, 3)}. Quote the simulated value."
            )
    for model in results.models:
        coverage = model.simulation.coverage if model.simulation else {}
        short = [
            f"the {kind} interval of {prose_name(model, label)} covers {percent(share, 1)}"
            for label, c in coverage.items()
            for kind, share, error in (("Wald", c.wald, c.wald_error), ("profile", c.profile, c.profile_error))
            if share is not None
            and getattr(model.mle.parameters[label], kind.lower())
            and share < results.level - max(3 * (error or 0), 0.015)
        ]
        if short:
            yield (
                f"{f'{model.name}: ' * (len(results.models) > 1)}In simulation, {listing(short, 4)}, "
                f"not {level_text(results.level)}."
            )
