"""A validation curve, and the fits at the lambdas that it chooses."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from ridgeformula.errors import RidgeError, check_choice, check_keywords
from ridgeformula.inference.assessment import HeldOutPredictions
from ridgeformula.inference.estimate import FittedEstimate
from ridgeformula.model import prediction
from ridgeformula.model.validation import ValidationResult
from ridgeformula.plots import panel_builders
from ridgeformula.report.document import PathContext, check_report_suffix
from ridgeformula.results import labels, result_frames
from ridgeformula.results.fit import FIT_PLOT_KINDS, RidgeFit
from ridgeformula.selection.selected_lambda import (
    CURVE_RULES,
    LambdaSelection,
    LambdaSpec,
    SelectedLambda,
)
from ridgeformula.text import summary_builders
from ridgeformula.text.display_labels import DisplayLabels
from ridgeformula.text.summary import Summary, SummaryReprMixin

# A RidgePath. That class makes this one, which only hands it back.
PathT = TypeVar("PathT")


class CrossValidation(SummaryReprMixin, Generic[PathT]):
    """Held-out performance along the path, as returned by `RidgePath.cv` and `RidgePath.loo`.

    Here ``s`` may also be ``"lambda.min"``, which is the default, or ``"lambda.1se"``.

    Attributes
    ----------
    lambdas, cvm, cvsd : ndarray
        The grid, the measure's mean over the folds, and its standard error.
    lambda_min, lambda_1se : float
        The largest lambda with the best ``cvm``, and the largest within one standard error.
    foldid : ndarray or None
        The fold of each row kept, from 1, with a column for each repeat if there are several.
        Under ``time``, the first period is 0, and a ``foldid`` that was given keeps its values.
        None for ``splits`` and for a Dask frame.
    measure : str
        What ``cvm`` measures.
    path : RidgePath
        The fit on the grid as extended.

    Examples
    --------
    >>> from ridgeformula import datasets, ridge
    >>> cv = ridge("Salary ~ .", datasets.load("Hitters")).cv(r_seed=1)
    >>> cv.foldid[:6].tolist()
    [7, 9, 7, 5, 9, 3]
    """

    def __init__(self, path: PathT, validation: ValidationResult) -> None:
        self._validation = validation
        self._fitted_model = validation.fitted_model
        self._model_info = validation.fitted_model.model_info
        self._fit_cache: dict[SelectedLambda, RidgeFit] = {}
        curve = validation.curve
        self.path = path
        self.measure = validation.measure.name
        self.foldid = validation.foldid
        self.lambdas = labels.as_read_only(curve.lambdas)
        self.cvm = curve.cvm.copy()
        self.cvsd = curve.cvsd.copy()
        self.lambda_min = float(curve.lambdas[curve.best_index])
        self.lambda_1se = float(curve.lambdas[curve.one_se_index])

    def _parse_lambda_spec(self, s: LambdaSpec) -> LambdaSelection:
        return LambdaSelection.from_spec(
            self.lambdas if s is None else s, self._validation.select_by_rule
        )

    @check_keywords()
    def at(self, s: float | str = "lambda.min", *, df: float | None = None) -> RidgeFit:
        """The fit at one lambda; see `RidgePath.at`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> round(ridge("Salary ~ .", datasets.load("Hitters")).cv(r_seed=1).at().lambda_, 5)
        25.52821
        """
        if df is not None and s != "lambda.min":
            raise RidgeError("at() takes s or df, not both.")
        selected_lambda = (
            self._parse_lambda_spec(s).get_single_lambda()
            if df is None
            else self._fitted_model.select_by_df(df)
        )
        # The curve's two fits are cached, so that a summary and a report share their inference.
        if selected_lambda in self._fit_cache:
            return self._fit_cache[selected_lambda]
        estimate = FittedEstimate.from_fitted_model(
            self._fitted_model, self._validation.attach_curve_point(selected_lambda)
        )
        fit = RidgeFit(estimate, PathContext(self._fitted_model, self.lambdas, self._validation))
        return (
            self._fit_cache.setdefault(selected_lambda, fit)
            if selected_lambda.rule in CURVE_RULES
            else fit
        )

    @check_keywords()
    def coef(self, s: LambdaSpec = "lambda.min", *, standardized: bool = False) -> Any:
        """The coefficients; see `RidgePath.coef`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).cv(r_seed=1).coef().head(2).round(2)
        (Intercept)    80.60
        AtBat          -0.68
        Name: lambda.min = 25.52821, dtype: float64
        """
        selection = self._parse_lambda_spec(s)
        coefficients = self._fitted_model.compute_coefficients(selection.lambdas)
        return labels.label_coefficients(self._model_info, coefficients, selection, standardized)

    @check_keywords(newx="New rows go in newdata=, as a data frame.")
    def predict(
        self,
        newdata: Any = None,
        s: LambdaSpec = "lambda.min",
        *,
        interval: str | None = None,
        alpha: float = 0.05,
        kind: str | None = None,
        weights: Any = None,
        type: str = "response",
        unseen: str = "raise",
    ) -> Any:
        """Predict each row; see `RidgePath.predict`, and for intervals `RidgeFit.predict`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> hitters = datasets.load("Hitters")
        >>> ridge("Salary ~ .", hitters).cv().predict(hitters.head(), s="lambda.1se").shape
        (5,)
        """
        selection = self._parse_lambda_spec(s)
        if interval is None and type != "terms":
            coefficients = self._fitted_model.compute_coefficients(selection.lambdas)
            build_result = result_frames.make_prediction_function(
                self._model_info, coefficients, selection, type
            )
            return self._fitted_model.apply_to_rows(build_result, newdata, unseen)
        selected_lambda = selection.get_single_lambda()
        return self.at(selected_lambda.rule or selected_lambda.lambda_).predict(
            newdata,
            interval=interval,
            alpha=alpha,
            kind=kind,
            weights=weights,
            type=type,
            unseen=unseen,
        )

    @check_keywords()
    def score(
        self,
        newdata: Any,
        s: LambdaSpec = "lambda.min",
        *,
        measure: str | None = None,
        unseen: str = "raise",
    ) -> Any:
        """A measure of new rows, by default this curve's own; see `RidgePath.score`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> credit = datasets.load("Credit")
        >>> ridge("Balance ~ .", credit[:300]).cv(measure="mae").score(credit[300:]) < 100
        True
        """
        selection = self._parse_lambda_spec(s)
        coefficients = self._fitted_model.compute_coefficients(selection.lambdas)
        measure = self.measure if measure is None else measure
        return result_frames.compute_labeled_scores(
            self._model_info, coefficients, selection, newdata, measure, unseen
        )

    @check_keywords()
    def survival(
        self,
        newdata: Any,
        times: Any = None,
        s: float | str = "lambda.min",
        *,
        unseen: str = "raise",
    ) -> Any:
        """Each row's survival probability at each time; see `RidgeFit.survival`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> patients = datasets.load("BrainCancer")
        >>> ridge("Surv(time, status) ~ .", patients).cv().survival(patients[:3], [12, 36]).shape
        (3, 2)
        """
        return self.at(s).survival(newdata, times, unseen=unseen)

    @check_keywords()
    def held_out(self, s: LambdaSpec = "lambda.min", *, type: str = "response") -> Any:
        """Each fitted row's prediction from the fit that did not see it: glmnet's ``keep = TRUE``.

        They are made on demand, from the same folds. Repeats are averaged, and a row that was
        never tested gets NaN.

        Parameters
        ----------
        s : float, str or sequence, default "lambda.min"
            None gives the whole path.
        type : {"response", "link", "class"}
            As in `RidgePath.predict`.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> hitters = datasets.load("Hitters")
        >>> cv = ridge("Salary ~ .", hitters).cv()
        >>> errors = hitters["Salary"] - cv.held_out()
        >>> round(float((errors**2).mean() / cv.cvm.min()), 6)
        1.0
        """
        selection = self._parse_lambda_spec(s)
        if type == "response":
            eta = self._validation.compute_centered_held_out(selection.lambdas)
        else:
            eta = self._validation.predict_held_out(selection.lambdas)
        predictions = prediction.average_predictions(self._model_info, eta, type)
        index = self._fitted_model.data_source.get_fitted_index()
        return result_frames.label_predictions(
            self._model_info, predictions, index, selection, type
        )

    @check_keywords()
    def assess(
        self, newdata: Any = None, s: float | str = "lambda.min", *, unseen: str = "raise"
    ) -> pd.DataFrame:
        """How well the fit predicts, beside a baseline; see `RidgeFit.assess`.

        Without ``newdata`` it is from the `held_out` predictions. At a lambda that those same
        rows chose, it is then slightly optimistic.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Balance ~ .", datasets.load("Credit")).cv().assess().round(1).loc["r2"].tolist()
        [1.0, -0.0]
        """
        return self.at(s).assess(newdata, unseen=unseen)

    @check_keywords()
    def importance(self, s: float | str = "lambda.min") -> Any:
        """How far each term moves the predictions; see `RidgeFit.importance`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Balance ~ Age + Limit", datasets.load("Credit")).cv().importance().index[0]
        'Limit'
        """
        return self.at(s).importance()

    @check_keywords()
    def effect(
        self,
        variable: str,
        by: str | None = None,
        interval: str | None = None,
        *,
        s: float | str = "lambda.min",
    ) -> pd.DataFrame:
        """Predictions along one variable; see `RidgeFit.effect`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> list(ridge("Balance ~ .", datasets.load("Credit")).cv().effect("Age", by="Student"))
        ['Age', 'Student', 'fit']
        """
        return self.at(s).effect(variable, by, interval)

    @check_keywords()
    def summary(
        self,
        s: float | str = "lambda.min",
        *,
        kind: str = "unpenalized",
        exponentiate: bool = False,
        labels: Mapping[str, str] | None = None,
        digits: int | None = None,
    ) -> Summary:
        """The summary of the fit at one lambda; see `RidgeFit.summary`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> print(ridge("Salary ~ .", datasets.load("Hitters")).cv().summary())
        Ridge regression (gaussian family)
        ...
        """
        return self.at(s).summary(kind, exponentiate=exponentiate, labels=labels, digits=digits)

    @check_keywords()
    def report(
        self,
        path: str | os.PathLike[str],
        s: float | str = "lambda.min",
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        test: Any = None,
        interval: str | None = None,
        sensitive: bool = False,
    ) -> Path:
        """Write one self-contained HTML file; see `RidgeFit.report`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).cv().report("salary.html").name
        'salary.html'
        """
        check_report_suffix(path)
        return self.at(s).report(
            path, title=title, labels=labels, test=test, interval=interval, sensitive=sensitive
        )

    @check_keywords()
    def save(
        self,
        path: str | os.PathLike[str],
        s: float | str = "lambda.min",
        *,
        sensitive: bool = False,
    ) -> Path:
        """Write the fit at one lambda, for `load`; see `RidgeFit.save`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).cv().save("salary.json").name
        'salary.json'
        """
        return self.at(s).save(path, sensitive=sensitive)

    @check_keywords()
    def plot(
        self,
        kind: str = "curve",
        s: Any = "lambda.min",
        *,
        variables: Any = None,
        newdata: Any = None,
        interval: str | None = None,
        labels: Mapping[str, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the validation curve, or the held-out predictions.

        Parameters
        ----------
        kind : {"curve", "predicted", "errors", "calibration", "roc", "risk_groups"}
            The curve, in a ribbon of one standard error. Or the held-out rows: observed against
            predicted, in groups for counts and classes; the errors against the predictions;
            groups' means with 95% intervals; the ROC curve, for classes; or, for Cox regression,
            the Kaplan-Meier curve of each third by predicted risk. The kinds of `RidgeFit.plot`
            are passed on to it.
        s : float or str, default "lambda.min"
            The lambda of the held-out predictions, or of the fit.
        variables, newdata, interval, labels
            As in `RidgeFit.plot`.
        ax : matplotlib Axes, optional
            Where to draw; for the held-out rows, one for each response or class.

        Returns
        -------
        Axes, or an array of them

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> cv = ridge("Salary ~ .", datasets.load("Hitters")).cv()
        >>> cv.plot().get_ylabel(), cv.plot("predicted").get_ylabel()
        ('Mean squared error', 'Observed')
        """
        if kind == "survival" and newdata is None and not np.isscalar(s):
            newdata, s = s, "lambda.min"  # This is its position in RidgeFit.plot.
        check_choice(
            "kind", kind, ("curve", *panel_builders.DIAGNOSTIC_PLOT_TITLES, *FIT_PLOT_KINDS)
        )
        if kind in FIT_PLOT_KINDS:
            fit = self.at(s)
            return fit.plot(
                kind, variables, newdata=newdata, interval=interval, labels=labels, ax=ax
            )
        if any(option is not None for option in (variables, newdata, interval)):
            raise RidgeError(f'kind="{kind}" takes no variables, newdata or interval.')
        validation = self._validation
        if kind == "curve":
            marked_lambdas = dict(zip(CURVE_RULES, (self.lambda_min, self.lambda_1se), strict=True))
            return panel_builders.draw_panels(
                [panel_builders.build_validation_panel(validation, marked_lambdas)], ax
            )
        predictions = HeldOutPredictions.from_validation(
            validation, self._parse_lambda_spec(s).get_single_lambda().lambda_
        )
        return panel_builders.draw_panels(
            panel_builders.build_held_out_panels(
                self._model_info, DisplayLabels(self._model_info, labels), predictions, kind
            ),
            ax,
        )

    def _build_brief_summary(self) -> Summary:
        return summary_builders.build_validation_summary(self._validation)

    @check_keywords(exponentiate="This is the curve. The coefficients are in at().tidy().")
    def tidy(self) -> pd.DataFrame:
        """The curve: ``lambda``, ``estimate``, ``std_error``, and one error either side of it.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> list(ridge("Salary ~ .", datasets.load("Hitters")).cv().tidy())
        ['lambda', 'estimate', 'std_error', 'conf_low', 'conf_high']
        """
        columns = {"lambda": self.lambdas, "estimate": self.cvm, "std_error": self.cvsd}
        error_bars = {"conf_low": self.cvm - self.cvsd, "conf_high": self.cvm + self.cvsd}
        return pd.DataFrame(columns | error_bars)

    def glance(self) -> pd.DataFrame:
        """One row: ``lambda_min``, ``lambda_1se``, ``measure``, ``nobs``.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).cv(r_seed=1).glance().round(2)
           lambda_min  lambda_1se measure  nobs
        0       25.53     1843.34     mse   263
        """
        selected_lambdas = {"lambda_min": self.lambda_min, "lambda_1se": self.lambda_1se}
        return pd.DataFrame(
            [selected_lambdas | {"measure": self.measure, "nobs": self._model_info.nobs}]
        )
