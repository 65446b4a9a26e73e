"""What a path, a validation and a fit print: facts, a table, and notes."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import FloatArray, select_evenly_spaced
from ridgeformula.data.missing_values import format_column_counts
from ridgeformula.errors import format_values
from ridgeformula.inference.estimate import Estimate
from ridgeformula.model.capabilities import Feature
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.model.validation import ValidationResult
from ridgeformula.selection.selected_lambda import CURVE_RULES, SelectedLambda
from ridgeformula.text import coefficient_table
from ridgeformula.text.coefficient_table import TableStyle
from ridgeformula.text.display_labels import DisplayLabels, join_words
from ridgeformula.text.number_format import format_number, format_significant, typeset_exponent
from ridgeformula.text.summary import Summary, SummaryFields
from ridgeformula.text.table import TextTable

MAX_FORMULA_CHARS = 600  # characters; a longer one was written by a program
SKIPPED_DF = "The effective df are left out, because they are slow to compute. {} computes them."

_KIND_NOTES = {
    "bayes": (
        "Credible intervals treat the penalty as a normal prior, and lambda as known. They are "
        "about right on average over the coefficients, and miss the largest ones most often."
    ),
    "sampling": (
        "Sampling errors describe only the scatter of the ridge estimates about their own biased "
        "centre. These intervals and p-values do not hold their level for the true coefficients."
    ),
}


def build_path_summary(training: FittedModel, lambdas: FloatArray, most: int) -> Summary:
    model = training.model_info
    steps = select_evenly_spaced(len(lambdas), most)
    cells = {"Lambda": [*map(format_significant, lambdas[steps])]}
    if (df := training.try_compute_df(lambdas[steps])) is not None:
        cells["Effective df"] = [f"{value:.2f}" for value in df]
    explained = training.compute_deviance_ratio(lambdas[steps])
    cells["Deviance explained"] = [f"{share:z.2%}" for share in explained]
    table = TextTable.from_columns([str(step + 1) for step in steps], cells, stub_heading="Step")
    facts = [*build_model_fields(model, DisplayLabels(model)), _grid_fact(model, lambdas)]
    notes = _describe_skipped_df(training, df, "The df attribute")
    return Summary(f"Ridge path ({model.family.title})", facts, table, notes)


def build_validation_summary(validation: ValidationResult) -> Summary:
    training, curve = validation.fitted_model, validation.curve
    model = training.model_info
    steps = [curve.best_index, curve.one_se_index]
    df = training.try_compute_df(curve.lambdas[steps])
    columns = {
        "Lambda": curve.lambdas[steps],
        validation.measure.name: curve.cvm[steps],
        "Std. error": curve.cvsd[steps],
        "Effective df": df,
    }
    cells = {name: [*map(format_significant, v)] for name, v in columns.items() if v is not None}
    facts = [
        *build_model_fields(model, DisplayLabels(model)),
        ("Method", validation.description),
        ("Measure", validation.measure.title),
        _grid_fact(model, curve.lambdas),
    ]
    notes = [
        note
        for rule in CURVE_RULES
        for note in get_boundary_notes(validation.select_by_rule(rule), rule)
    ]
    notes += _date_notes(model, validation.is_shuffled)
    notes += _describe_skipped_df(training, df, "at().df")
    title = f"Ridge validation ({model.family.title})"
    return Summary(title, facts, TextTable.from_columns(CURVE_RULES, cells), notes)


def build_fit_summary(estimate: Estimate, style: TableStyle, most: int) -> Summary:
    estimate = estimate.limit_cost(style.interval_kind)
    model, choice = estimate.model_info, estimate.selected_lambda
    table = coefficient_table.build_coefficient_table(estimate, style, most)
    chosen = (
        f"{choice.rule}, {choice.description}" if choice.rule in CURVE_RULES else choice.description
    )
    df = format_number(estimate.inference.df) if estimate.has_inference else None
    facts = [
        *build_model_fields(model, style.display_labels, with_formula=not style.is_publication),
        ("Lambda", format_lambda_conventions(model, choice.lambda_)),
        ("Chosen", chosen),
        ("Effective df", df or "not computed, with so many columns"),
    ]
    if point := choice.curve_point:
        error = f" (standard error {format_number(point.cvsd)})" if np.isfinite(point.cvsd) else ""
        facts.append(("Held out", f"{point.measure_title} {format_number(point.cvm)}{error}"))

    notes = [_goodness(estimate), *get_interval_notes(estimate, style.interval_kind)]
    shown, count = coefficient_table.count_displayed_coefficients(model, style, most)
    if shown < count:
        rest = "" if style.is_publication else "; tidy() has them all"
        notes.append(f"The {shown:,} largest of {count:,} coefficients{rest}.")
    notes += get_boundary_notes(choice, "The lambda chosen")
    if not style.is_publication:
        notes += _hints(estimate, style.interval_kind)
    return Summary(f"Ridge regression ({model.family.title})", facts, table, notes)


def build_model_fields(
    model: ModelInfo, wording: DisplayLabels, with_formula: bool = True
) -> SummaryFields:
    facts = [("Formula", _formula(model)) if with_formula else ("Response", wording.response_label)]
    rows = f"{model.nobs:,} used"
    if model.n_dropped:
        rows += f", {model.n_dropped:,} left out for missing values"
        rows += describe_missing_columns(model.schema.dropped_by_column, wording)
    facts.append(("Rows", rows))
    if model.event_count:
        facts.append(("Events", f"{model.event_count:,}"))
    if strata := model.schema.formula.strata:
        by = join_words([wording.format_expression(arg) for arg in strata.args])
        facts.append(("Strata", f"{len(model.schema.strata_levels):,}, by {by}"))
    if filled := model.schema.imputed_by_column:
        facts.append(
            (
                "Filled in",
                f"{sum(filled.values()):,} values{describe_missing_columns(filled, wording)}",
            )
        )
    if model.is_weighted:
        facts.append(("Weights", wording.format_name(model.weights_column or "as given")))
    classes = model.schema.response.classes
    if wording.event_label:
        facts.append(("Event", f"{classes[1]} (against {classes[0]})"))
    elif classes:
        facts.append(("Classes", format_values(classes, 10)))
    return [*facts, ("Columns", f"{len(model.column_sds):,}, {describe_penalty(model)}")]


def describe_missing_columns(counts: dict[str, int], wording: DisplayLabels) -> str:
    """The columns that a count of missing values is from, as an ending for it."""
    if len(counts) == 1:  # its count would only repeat the total
        return f" in {wording.format_name(*counts)!r}"
    named = format_column_counts(
        {wording.format_name(name): count for name, count in counts.items()}
    )
    return f" in {named}" if named else ""


def _formula(model: ModelInfo) -> str:
    text = " ".join(line.strip() for line in model.schema.formula.text.strip().splitlines())
    return text if len(text) <= MAX_FORMULA_CHARS else text[:MAX_FORMULA_CHARS] + " ..."


def describe_penalty(model: ModelInfo) -> str:
    phrases = ["standardised" if model.standardize else "not standardised"]
    if free := int(np.sum(model.penalty_factors == 0)):
        phrases.append(f"{free:,} unpenalised")
    if np.ptp(model.penalty_factors[model.penalty_factors > 0]):
        phrases.append("unequal penalty factors")
    if model.bounds:
        limited = np.isfinite(model.bounds.lower) | np.isfinite(model.bounds.upper)
        phrases.append(f"{limited.sum():,} with limits")
    return "; ".join(phrases)


def format_lambda_conventions(
    model: ModelInfo, lambda_: float, use_superscripts: bool = False
) -> str:
    own = model.convention
    (other,) = model.penalty_units.keys() - {own}
    here = format_number(lambda_)
    there = format_number(lambda_ * model.penalty_units[own] / model.penalty_units[other])
    if use_superscripts:
        here, there = typeset_exponent(here), typeset_exponent(there)
    return f"{here} in the {own} convention ({there} in the {other} one)"


def get_interval_notes(estimate: Estimate, kind: str) -> list[str]:
    """What the intervals are, or why there are none."""
    if kind == "unpenalized":
        return estimate.unpenalized.notes
    return [_KIND_NOTES[kind]] if estimate.selected_lambda.lambda_ else []


def get_boundary_notes(choice: SelectedLambda, subject: str) -> list[str]:
    if choice.grid_boundary is None:
        return []
    return [
        f"{subject} is the {choice.grid_boundary} that was tried, so a better one may lie beyond it."
    ]


def _describe_skipped_df(training: FittedModel, df: FloatArray | None, accessor: str) -> list[str]:
    """A note that names the ``accessor`` of the df, if they were left out only for their cost."""
    return [SKIPPED_DF.format(accessor)] if df is None and training.is_supported(Feature.DF) else []


def _grid_fact(model: ModelInfo, lambdas: FloatArray) -> tuple[str, str]:
    return "Lambdas", f"{len(lambdas):,}, in the {model.convention} convention"


def _goodness(estimate: Estimate) -> str:
    """A sentence on how closely the fit follows the rows that it was fitted to."""
    family = estimate.model_info.family
    if family.has_risk_sets:  # its deviance has no degrees of freedom, and never nears 0
        gain = format_number(estimate.model_info.null_deviance - estimate.deviance)
        return (
            f"Deviance {format_number(estimate.deviance)}, which is {gain} below the null model's."
        )
    explained = format_number(estimate.deviance_ratio, 3)
    on_df = ""
    dispersions = np.empty(0)
    if estimate.has_inference:
        inference = estimate.inference
        on_df = f" on {format_number(inference.df_resid)} degrees of freedom"
        if family.has_dispersion and inference.df_resid:
            dispersions = inference.dispersion.diagonal()
    if not family.is_least_squares:
        words = f"Residual deviance {format_number(estimate.deviance)}{on_df}; share explained {explained}."
        return f"{words} Dispersion {format_number(dispersions[0])}." if len(dispersions) else words
    if not len(dispersions):
        return f"R-squared {explained}."
    sigmas = ", ".join(map(format_number, np.sqrt(dispersions)))
    return f"Residual standard error {sigmas}{on_df}; R-squared {explained}."


def _hints(estimate: Estimate, kind: str) -> list[str]:
    """What the analyst might try next. A table for a paper leaves these out."""
    model = estimate.model_info
    hints = [SKIPPED_DF.format("The fit's df attribute")] if estimate.is_df_skipped else []
    if kind == "unpenalized" and estimate.unpenalized.notes and estimate.has_covariances:
        if estimate.selected_lambda.lambda_:
            hints.append('kind="bayes" gives credible intervals for the ridge estimates.')
        elif not model.family.is_least_squares:
            hints.append('kind="sampling" gives the usual errors.')
    if rare := model.schema.layout.find_rare_level_factors():
        hints.append(
            f'There are rare levels in {format_values(rare)}. coding="pooled" would shrink each level '
            "by how few rows it has."
        )
    return hints + _date_notes(model, estimate.selected_lambda.has_shuffled_folds)


def _date_notes(model: ModelInfo, shuffled: bool) -> list[str]:
    if not (shuffled and model.date_location):
        return []
    return [
        f"The data has dates in {model.date_location}, and the folds were shuffled. If the aim is to "
        "forecast, validate forward in time with cv(time=...)."
    ]
