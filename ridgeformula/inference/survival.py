"""Survival curves: the predictions of a Cox model, and Kaplan-Meier curves of risk groups."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray, IntArray, compute_linear_predictor, select_evenly_spaced
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.tied_times import compute_float_spacing, compute_tolerances
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.families.cox.baseline_hazard import BaselineHazard, compute_kaplan_meier
from ridgeformula.families.cox.event_times import STOP_TIME_INDEX, STRATUM_INDEX
from ridgeformula.families.cox.family import Cox, as_cox
from ridgeformula.inference.wald import DEFAULT_ALPHA, compute_critical_value
from ridgeformula.memory import check_memory
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.model.prediction import PredictionData
from ridgeformula.model.retained_columns import RetainedColumns

RISK_GROUP_LABELS = {
    1: ["All rows"],
    2: ["Lower risk", "Higher risk"],
    3: ["Low", "Middle", "High"],
}
MAX_SURVIVAL_CURVE_POINTS = 400  # More would exceed a plot's resolution.


class SurvivalCurve(NamedTuple):
    """A step function of survival probability, with confidence limits (NaN if there are none)."""

    name: str
    times: FloatArray
    survival_probabilities: FloatArray
    conf_low: FloatArray
    conf_high: FloatArray


def require_cox_family(model_info: ModelInfo) -> Cox:
    """Return the model's Cox family. Raise ``RidgeError`` for any other family."""
    if not model_info.family.has_risk_sets:
        raise RidgeError("Survival curves need Cox regression: write Surv(time, status) ~ ...")
    return as_cox(model_info.family)


def estimate_baseline_hazard(
    model_info: ModelInfo, coefficients: FloatArray, retained_columns: RetainedColumns
) -> BaselineHazard:
    model_data = retained_columns.model_data.drop_zero_weight_rows()
    time_errors = model_info.schema.estimate_time_errors(
        FrameAdapter(retained_columns.get_fitted_rows())
    )
    tolerances = compute_tolerances(
        model_data.y[STOP_TIME_INDEX:STRATUM_INDEX],
        time_errors[:, retained_columns.model_data.weights > 0],
    )
    stratum_count = max(len(model_info.schema.strata_levels), 1)
    eta = compute_linear_predictor(model_data.x, model_data.offset, coefficients)
    return BaselineHazard.from_linear_predictor(
        require_cox_family(model_info),
        model_data.y,
        model_data.weights,
        eta,
        stratum_count,
        tolerances[0],
    )


def parse_times(times: Any, baseline_hazard: BaselineHazard) -> tuple[pd.Index[Any], FloatArray]:
    """Return ``times`` as labels and as floats. They default to the event times."""
    if times is None:
        times = np.unique(np.concatenate(baseline_hazard.event_times))
    time_labels: pd.Index[Any] = pd.Index(np.ravel(times).tolist(), name="time")
    if isinstance(times, pd.Series | pd.Index | np.ndarray) and times.dtype.kind in "mM":
        time_labels = pd.Index(times, name="time")
    days: Any = time_labels
    if isinstance(days, pd.DatetimeIndex):
        days = days - pd.Timestamp(0, tz=days.tz)
    if isinstance(days, pd.TimedeltaIndex):
        days = days / pd.Timedelta(days=1)
    if days.dtype.kind not in "iuf" or not np.isfinite(days).all():
        raise RidgeError(f"times must be one or more finite times, not {times!r:.60}.")
    numeric_times = days.to_numpy(dtype=float)
    # A float32 time may have been rounded to just below the event time that it represents.
    return time_labels, numeric_times + compute_float_spacing(
        numeric_times, np.ravel(times).dtype
    ) / 2


def compute_survival_probabilities(
    model_info: ModelInfo,
    coefficients: FloatArray,
    baseline_hazard: BaselineHazard,
    times: FloatArray,
    prediction_data: PredictionData,
) -> FloatArray:
    """Return each complete row's survival probability at ``times``, with shape (times, rows)."""
    probability_count = len(times) * len(prediction_data.index)
    check_memory(
        4 * probability_count,
        f"A table of {probability_count:,} survival probabilities",
        "Pass fewer times.",
    )
    eta = compute_linear_predictor(prediction_data.x, prediction_data.offset, coefficients)[0]
    return baseline_hazard.compute_survival(
        eta, _resolve_stratum_ids(model_info, prediction_data), times
    )


def _resolve_stratum_ids(model_info: ModelInfo, prediction_data: PredictionData) -> IntArray:
    """Return the stratum ID of each complete row."""
    schema = model_info.schema
    strata_node = schema.formula.strata
    assert prediction_data.model_frame is not None
    if strata_node and strata_node.text not in prediction_data.model_frame.variable_values:
        raise RidgeError(
            f"Each stratum has its own curve, so newdata needs "
            f"{format_values(schema.scope.get_source_columns(strata_node))}."
        )
    stratum_ids = schema.compute_stratum_ids(prediction_data.model_frame)
    if strata_node and np.any(stratum_ids >= len(schema.strata_levels)):
        raise RidgeError(
            f"{strata_node.text} has an unseen stratum, for which the fit has no baseline hazard. "
            'To get NaN for such rows, pass unseen="nan".'
        )
    return stratum_ids


def predict_survival_curves(
    model_info: ModelInfo,
    coefficients: FloatArray,
    baseline_hazard: BaselineHazard,
    prediction_data: PredictionData,
) -> list[SurvivalCurve]:
    """Return a curve for each complete row, up to the end of its stratum's follow-up."""
    eta = compute_linear_predictor(prediction_data.x, prediction_data.offset, coefficients)[0]
    row_labels = prediction_data.index[prediction_data.complete_mask]
    survival_curves = []
    for i, stratum in enumerate(_resolve_stratum_ids(model_info, prediction_data)):
        times = np.append(
            baseline_hazard.event_times[stratum], baseline_hazard.follow_up_end[stratum]
        )
        probabilities = baseline_hazard.compute_survival(eta[[i]], np.array([stratum]), times)[:, 0]
        survival_curves.append(
            _build_survival_curve(
                str(row_labels[i]), times, probabilities, np.full(len(times), np.nan)
            )
        )
    return survival_curves


def compute_risk_group_curves(
    y: FloatArray, weights: FloatArray, eta: FloatArray
) -> list[SurvivalCurve]:
    """Return the Kaplan-Meier curve of each tertile of η. Ties in η may give fewer groups."""
    tertiles = np.quantile(eta, [1 / 3, 2 / 3])
    group_ids = np.unique(np.searchsorted(tertiles, eta), return_inverse=True)[1]
    curves = []
    for group_id, name in enumerate(RISK_GROUP_LABELS[group_ids.max() + 1]):
        group_mask = group_ids == group_id
        times, probabilities, log_std_errors = compute_kaplan_meier(
            y[:, group_mask], weights[group_mask]
        )
        times = np.append(times, y[STOP_TIME_INDEX, group_mask].max())
        probabilities = np.append(probabilities, probabilities[-1] if len(probabilities) else 1)
        log_std_errors = np.append(log_std_errors, log_std_errors[-1] if len(log_std_errors) else 0)
        curves.append(_build_survival_curve(name, times, probabilities, log_std_errors))
    return curves


def _build_survival_curve(
    name: str, times: FloatArray, probabilities: FloatArray, log_std_errors: FloatArray
) -> SurvivalCurve:
    """Return a curve that starts at 1, with ``survfit``'s interval, symmetric on the log scale."""
    point_indices = select_evenly_spaced(len(times), MAX_SURVIVAL_CURVE_POINTS)
    times = np.append(min(times[0], 0), times[point_indices])
    probabilities = np.append(1, probabilities[point_indices])
    log_std_errors = np.append(
        0 if np.isfinite(log_std_errors[0]) else np.nan, log_std_errors[point_indices]
    )
    with np.errstate(all="ignore"):  # A probability of 0 has no interval.
        margin_factors = np.exp(compute_critical_value(np.inf, DEFAULT_ALPHA) * log_std_errors)
        return SurvivalCurve(
            name,
            times,
            probabilities,
            probabilities / margin_factors,
            np.minimum(probabilities * margin_factors, 1),
        )
