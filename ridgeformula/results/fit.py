"""The fit at one lambda."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, check_choice, check_flag, check_keywords
from ridgeformula.inference.assessment import HeldOutPredictions
from ridgeformula.inference.diagnostics import TrainingDiagnostics, compute_vif
from ridgeformula.inference.effects import PartialEffect
from ridgeformula.inference.estimate import INTERVAL_KINDS, Estimate
from ridgeformula.inference.intervals import IntervalCalculator
from ridgeformula.model import prediction
from ridgeformula.model.capabilities import Feature
from ridgeformula.model.prediction import PredictionData
from ridgeformula.persistence import fit_record, redaction
from ridgeformula.persistence.atomic_write import write_file_atomically
from ridgeformula.persistence.small_cells import SmallCells, find_small_cells
from ridgeformula.plots import effect_panels, panel_builders
from ridgeformula.report.document import PathContext, Report, check_report_suffix
from ridgeformula.results import labels, result_frames
from ridgeformula.results.tidy import build_tidy_frame
from ridgeformula.selection.selected_lambda import LambdaSelection
from ridgeformula.text import coefficient_table, summary_builders
from ridgeformula.text.display_labels import DisplayLabels
from ridgeformula.text.summary import Summary, SummaryReprMixin

MAX_SUMMARY_ROWS = 100
MAX_REPR_ROWS = 25
FIT_PLOT_KINDS = ("coef", "columns", "importance", "effects", "residuals", "survival")

_LEVEL_KEYWORD_HINT = "Give alpha, which is 0.05 for 95% intervals."


class RidgeFit(SummaryReprMixin):
    """The fit at one lambda, as returned by ``at`` and `load`. Names follow statsmodels.

    Estimates and predictions are the ridge fit's. Whatever tests or bounds a true coefficient
    comes by default from the same model at λ = 0, since shrinkage would bias it.

    Attributes
    ----------
    lambda_ : float
        In the path's convention.
    formula : str
        As it was given.
    nobs, n_dropped : int
        The rows of positive weight that were used, and those left out for missing values.
    deviance : float
        The weighted RSS, for the Gaussian family.
    rsquared : float
        The fraction of the null deviance that is explained.
    classes : list
        The response's labels, if it is a class. For the binomial family the event is last.

    Examples
    --------
    >>> from ridgeformula import datasets, ridge
    >>> fit = ridge("Salary ~ .", datasets.load("Hitters")).at(0)
    >>> round(fit.rsquared, 4), round(float(fit.pvalues["Hits"]), 4)
    (0.5461, 0.0018)
    """

    def __init__(
        self,
        estimate: Estimate,
        path_context: PathContext | None = None,
        small_cells: SmallCells | None = None,
    ) -> None:
        self._estimate = estimate
        self._path_context = path_context
        self._saved_small_cells = small_cells
        self._model_info = model_info = estimate.model_info
        self._selection = LambdaSelection([estimate.selected_lambda], is_scalar=True)
        self.lambda_ = estimate.selected_lambda.lambda_
        self.formula = model_info.schema.formula.text
        self.nobs = model_info.nobs
        self.n_dropped = model_info.n_dropped
        self.deviance = estimate.deviance
        self.rsquared = estimate.deviance_ratio
        self.classes = [*model_info.schema.response.classes]

    # Coefficients

    def _label_coefficients(self, values: FloatArray, standardized: bool = False) -> Any:
        return labels.label_coefficients(
            self._model_info, values[None], self._selection, standardized
        )

    @check_keywords()
    def coef(self, *, standardized: bool = False) -> Any:
        """The coefficients; see `RidgePath.coef`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ Hits", datasets.load("Hitters")).at(0).coef().round(3).tolist()
        [63.049, 4.385]
        """
        return self._label_coefficients(self._estimate.coefficients, standardized)

    @property
    def params(self) -> Any:
        """The coefficients."""
        return self.coef()

    @property
    def df(self) -> float:
        """The effective degrees of freedom, without the intercept."""
        return self._estimate.inference.df

    @property
    def df_resid(self) -> float:
        """The rows, less the intercept and the effective degrees of freedom."""
        return self._estimate.inference.df_resid

    @property
    def bse(self) -> Any:
        """The ridge estimates' standard errors, from the Bayes covariance."""
        return self._label_coefficients(self._estimate.inference.get_std_errors("bayes"))

    @property
    def tvalues(self) -> Any:
        """The unpenalised estimates over their standard errors; NaN where there are none."""
        return self._label_coefficients(self._estimate.unpenalized.wald_test.test_statistics)

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values, from the unpenalised fit; NaN where it gives none."""
        return self._label_coefficients(self._estimate.unpenalized.wald_test.p_values)

    @property
    def model(self) -> SimpleNamespace:
        """The names that statsmodels' ``summary_col`` reads, spelled to line up with its own."""
        schema = self._model_info.schema
        names = schema.layout.build_patsy_names()
        names = ["Intercept", *names] if self._model_info.has_intercept else names
        return SimpleNamespace(endog_names=schema.response.text, exog_names=names)

    @check_keywords()
    def cov_params(self, kind: str = "bayes") -> pd.DataFrame:
        """The covariance of the ridge estimates, on the original scale.

        Parameters
        ----------
        kind : {"bayes", "sampling"}
            The first treats the penalty as a prior (mgcv's ``Vp``). The second is the
            estimator's variance alone (``Ve``).

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ Hits", datasets.load("Hitters")).at(0).cov_params().round(2)
                     (Intercept)   Hits
        (Intercept)      4222.69 -33.34
        Hits              -33.34   0.31
        """
        index = labels.build_coefficient_index(self._model_info)
        first_index = 0 if self._model_info.has_intercept else 1
        covariance = self._estimate.inference.compute_covariance(kind)[
            :, first_index:, :, first_index:
        ]
        return pd.DataFrame(covariance.reshape(len(index), -1), index, index)

    @check_keywords(level=_LEVEL_KEYWORD_HINT)
    def conf_int(self, alpha: float = 0.05, *, kind: str = "unpenalized") -> pd.DataFrame:
        """Intervals for the true coefficients, in columns 0 and 1 as in statsmodels.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the level.
        kind : {"unpenalized", "bayes", "sampling"}
            Confidence intervals from the same model at λ = 0, which are NaN where it gives
            none. The others lie about the ridge estimates, with that kind of `cov_params`;
            ``"bayes"`` gives credible intervals.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Salary ~ Hits", datasets.load("Hitters")).at("gcv")
        >>> fit.conf_int().loc["Hits"].round(2).tolist()
        [3.29, 5.48]
        """
        endpoints = self._model_info.drop_absent_intercept(
            np.array(self._estimate.get_wald_test(kind).compute_interval(alpha))
        )
        return pd.DataFrame(
            endpoints.reshape(2, -1).T, labels.build_coefficient_index(self._model_info)
        )

    def vif(self) -> Any:
        """Ridge variance inflation factors. At λ = 0 they are the usual ones.

        Each is a slope's sampling variance over what least squares would give it if its column
        were uncorrelated with the others.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> path = ridge("Balance ~ Limit + Rating + Age", datasets.load("Credit"))
        >>> path.at(0).vif().round(1).tolist(), path.at(10).vif().round(1).tolist()
        ([160.6, 160.7, 1.0], [2.8, 2.8, 1.0])
        """
        return self._label_by_output(
            compute_vif(self._estimate), pd.Index(self._model_info.schema.column_names)
        )

    def _label_by_output(self, values: FloatArray, index: pd.Index[Any]) -> Any:
        return labels.label_by_output(
            self._model_info, values, index, self._estimate.selected_lambda.label
        )

    # The training rows

    @cached_property
    def _diagnostics(self) -> TrainingDiagnostics:
        return TrainingDiagnostics.from_estimate(self._estimate)

    @property
    def fittedvalues(self) -> Any:
        """The fitted means of the rows used."""
        return self._label_by_output(self._diagnostics.fitted_means, self._diagnostics.index)

    @property
    def resid(self) -> Any:
        """The responses less the fitted means, or for Cox regression the martingale residuals."""
        return self._label_by_output(self._diagnostics.residuals, self._diagnostics.index)

    @property
    def leverage(self) -> pd.Series[float]:
        """The diagonal of the hat matrix, with the intercept."""
        return pd.Series(
            self._diagnostics.compute_leverages(), self._diagnostics.index, name="leverage"
        )

    def augment(self) -> pd.DataFrame:
        """The rows used, with ``.fitted``, ``.resid`` and ``.hat`` added.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> list(ridge("Salary ~ .", datasets.load("Hitters")).at("gcv").augment())[-4:]
        ['NewLeague', '.fitted', '.resid', '.hat']
        """
        diagnostics, output_labels = self._diagnostics, self._model_info.output_labels
        suffixes = [""] if len(output_labels) == 1 else [f"_{output}" for output in output_labels]
        names = [prefix + suffix for prefix in (".fitted", ".resid") for suffix in suffixes]
        added_columns = dict(
            zip(names, [*diagnostics.fitted_means, *diagnostics.residuals], strict=True)
        )
        if self._estimate.require_fitted_model("augment()").is_supported(Feature.LEVERAGE):
            added_columns[".hat"] = diagnostics.compute_leverages()
        return pd.concat(
            [diagnostics.get_training_frame(), pd.DataFrame(added_columns, diagnostics.index)],
            axis=1,
        )

    # New rows

    @check_keywords(level=_LEVEL_KEYWORD_HINT)
    def predict(
        self,
        newdata: Any = None,
        *,
        interval: str | None = None,
        alpha: float = 0.05,
        kind: str | None = None,
        weights: Any = None,
        type: str = "response",
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, with an interval if asked.

        Parameters
        ----------
        newdata, type, unseen
            As in `RidgePath.predict`.
        interval : {"confidence", "credible", "prediction"}, optional
            Gives the columns ``fit``, ``lwr`` and ``upr``. The first two are for the mean:
            from the unpenalised fit, and from the ridge fit's Bayes covariance. The last is for
            a new Gaussian response. Each allows for the variance between levels, if a row's is new.
            ``"confidence"`` is refused where the unpenalised fit gives no intervals.
        alpha : float, default 0.05
            One less the level.
        kind : {"unpenalized", "bayes", "sampling"}, optional
            Make the interval of this kind instead; see `conf_int`.
        weights : str or sequence, optional
            The precisions of the new responses, for a prediction interval. As in R's ``lm``
            they are 1 by default; the rows that were fitted have their own.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Salary ~ Hits", datasets.load("Hitters")).at(0)
        >>> fit.predict({"Hits": [100]}, interval="confidence").round(1)
             fit    lwr    upr
        0  501.6  451.5  551.6
        """
        estimate, model_info = self._estimate, self._model_info
        build_result: Callable[[PredictionData], Any]
        if interval is not None:
            build_result = functools.partial(
                result_frames.build_interval_frame,
                IntervalCalculator.from_estimate(estimate, interval, kind, alpha, type),
            )
        elif type == "terms":
            build_result = result_frames.make_terms_function(estimate)
        else:
            build_result = result_frames.make_prediction_function(
                model_info, estimate.coefficients[None], self._selection, type
            )
        if newdata is not None:
            return prediction.apply_to_new_data(model_info, build_result, newdata, unseen, weights)
        if weights is not None:
            raise RidgeError("weights are for newdata. The rows that were fitted have their own.")
        return estimate.require_fitted_model("predict() without newdata").apply_to_rows(
            build_result, None, unseen
        )

    @check_keywords()
    def survival(self, newdata: Any, times: Any = None, *, unseen: str = "raise") -> Any:
        """Each row's survival probability at each time, in a Cox model.

        It equals R's ``survfit``. A row's variables are taken to hold throughout, and beyond the
        last event in its stratum the curve stays level.

        Parameters
        ----------
        newdata : data frame or dict of columns
            With the predictors and any strata.
        times : float or sequence of float, optional
            By default, each time at which a training row had an event.
        unseen : {"raise", "average", "nan"}
            As in `RidgePath.predict`. A new stratum has no average.

        Returns
        -------
        DataFrame
            A row for each of ``newdata``, and a column for each time.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Surv(time, status) ~ ki", datasets.load("BrainCancer")).at(0)
        >>> fit.survival({"ki": [60, 90]}, [12, 36]).round(2)
        time    12    36
        0     0.53  0.23
        1     0.87  0.72
        """
        build_result = result_frames.make_survival_function(self._estimate, times)
        return prediction.apply_to_new_data(self._model_info, build_result, newdata, unseen)

    @check_keywords()
    def score(self, newdata: Any, *, measure: str | None = None, unseen: str = "raise") -> float:
        """One measure of the predictions for new rows; see `RidgePath.score`.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> credit = datasets.load("Credit")
        >>> round(ridge("Balance ~ .", credit[:300]).at(1).score(credit[300:], measure="mae"))
        73
        """
        coefficients = self._estimate.coefficients[None]
        return float(
            prediction.score_new_data(self._model_info, coefficients, newdata, measure, unseen)[0]
        )

    @check_keywords()
    def assess(self, newdata: Any = None, *, unseen: str = "raise") -> pd.DataFrame:
        """How well the fit predicts rows that it did not see, beside a baseline.

        Parameters
        ----------
        newdata : data frame or dict of columns, optional
            With the response; incomplete rows are left out. A fit from `CrossValidation.at` can
            do without it, and then uses the held-out predictions.
        unseen : {"raise", "average", "nan"}
            As in `RidgePath.predict`.

        Returns
        -------
        DataFrame
            A row for each measure that suits the family, and the columns ``model`` and
            ``baseline``, which is the intercept and offset alone.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> credit = datasets.load("Credit")
        >>> ridge("Balance ~ .", credit[:300]).at(1).assess(credit[300:]).index.tolist()
        ['rmse', 'mae', 'r2']
        """
        if newdata is not None:
            predictions = HeldOutPredictions.from_new_data(self._estimate, newdata, unseen)
        elif self._path_context and self._path_context.validation:
            predictions = HeldOutPredictions.from_validation(
                self._path_context.validation, self.lambda_
            )
        else:
            raise RidgeError(
                "assess() needs rows that the fit did not see. Give newdata, or call it on the "
                "result of cv() or loo()."
            )
        return result_frames.build_assessment_frame(self._model_info, predictions)

    # Importance and effects

    def importance(self) -> Any:
        """How far each term moves the predictions, from the largest.

        It is the weighted standard deviation of the term's part of the linear predictor, over
        the training rows. A factor or a spline is one term.

        Returns
        -------
        Series, or a DataFrame with a column for each response or class

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Balance ~ ns(Income, 3) + Limit + Student", datasets.load("Credit")).at(1)
        >>> fit.importance().index.tolist()
        ['Limit', 'ns(Income, 3)', 'Student']
        """
        statistics, terms = self._estimate.term_statistics, self._model_info.terms
        index = pd.Index([terms[i].label for i in statistics.importance_order], name="term")
        values = statistics.importance[statistics.importance_order].T
        return labels.label_by_output(self._model_info, values, index, "importance")

    @check_keywords()
    def effect(
        self, variable: str, by: str | None = None, interval: str | None = None
    ) -> pd.DataFrame:
        """Predictions along one variable of the data, through its splines and interactions.

        The other variables are held at their median or their commonest level. The frame's
        ``attrs["held_at"]`` gives those values. A Cox model's predictions are hazard ratios,
        against a row that has them all.

        Parameters
        ----------
        variable : str
            A column of the data. A factor gets each level, and a number up to 50 values from
            its 1st percentile to its 99th, with at least five rows beyond each end.
        by : str, optional
            Repeat them at each level of this column, or at its 10th, 50th and 90th percentiles.
        interval : {"credible"}, optional
            Add ``lwr`` and ``upr``, the ends of a 95% credible band.

        Returns
        -------
        DataFrame
            The values, and ``fit``. Several responses or classes add a column that names them.
            If a variable has the name of such a column, the column gets a dot, as in ``.class``.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Balance ~ Limit + Student", datasets.load("Credit")).at(0)
        >>> effect = fit.effect("Student")
        >>> effect["Student"].tolist(), list(effect.attrs["held_at"])
        (['No', 'Yes'], ['Limit'])
        """
        return result_frames.build_effect_frame(
            self._model_info, PartialEffect.from_estimate(self._estimate, variable, by, interval)
        )

    # Tables

    @check_keywords()
    def tidy(self, kind: str = "unpenalized", *, exponentiate: bool = False) -> pd.DataFrame:
        """The coefficient table, with broom's names and 95% intervals.

        ``estimate`` and ``std_estimate`` are the ridge fit's. By default the columns from
        ``unpenalized`` on are those of the same model at λ = 0, and NaN where it gives none.

        Parameters
        ----------
        kind : {"unpenalized", "bayes", "sampling"}
            Where the errors, tests and intervals come from; see `conf_int`.
        exponentiate : bool, default False
            Give the estimates and intervals as odds, rate or other ratios. As in broom,
            ``std_error`` stays on the scale of the linear predictor.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> list(ridge("Salary ~ .", datasets.load("Hitters")).at("gcv").tidy())
        ['term', 'estimate', 'std_estimate', 'unpenalized', 'std_error', 'statistic', 'p_value',
         'conf_low', 'conf_high']
        """
        return build_tidy_frame(self._estimate, kind, exponentiate)

    def glance(self) -> pd.DataFrame:
        """One row of statistics of the fit, with broom's names.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> row = ridge("Salary ~ .", datasets.load("Hitters")).at(0).glance()
        >>> row[["r_squared", "sigma", "df", "aic"]].round(2)
           r_squared   sigma    df      aic
        0       0.55  315.58  19.0  3794.38
        """
        return pd.DataFrame([self._estimate.compute_fit_statistics()])

    @check_keywords()
    def summary(
        self,
        kind: str = "unpenalized",
        *,
        exponentiate: bool = False,
        labels: Mapping[str, str] | None = None,
        digits: int | None = None,
    ) -> Summary:
        """The fit and its coefficients by term, as text, HTML, LaTeX or Markdown.

        Any of the last three options makes it a table for a paper, without formula syntax,
        standardised estimates or advice.

        Parameters
        ----------
        kind, exponentiate
            As in `tidy`.
        labels : dict, optional
            The words that readers see, by variable or term.
        digits : int, optional
            The number of decimals. By default each number has three or four significant digits.

        Returns
        -------
        Summary
            Of more than 100 coefficients it has the largest; `tidy` has them all.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Salary ~ Hits + League", datasets.load("Hitters")).at(10)
        >>> print(fit.summary(labels={"Hits": "Hits in 1986"}, digits=1))
        Ridge regression (gaussian family)
        ...
        Hits in 1986 ...
        League
          A (reference)
          N ...
        """
        style = coefficient_table.TableStyle.from_arguments(
            self._model_info, kind, exponentiate, labels, digits
        )
        return summary_builders.build_fit_summary(self._estimate, style, MAX_SUMMARY_ROWS)

    def _build_brief_summary(self) -> Summary:
        return summary_builders.build_fit_summary(
            self._estimate,
            coefficient_table.TableStyle(DisplayLabels(self._model_info)),
            MAX_REPR_ROWS,
        )

    # Plots and files

    @cached_property
    def _small_cells(self) -> SmallCells:
        return self._saved_small_cells or find_small_cells(
            self._estimate.require_fitted_model("save()")
        )

    @check_keywords()
    def plot(
        self,
        kind: str = "coef",
        variables: Any = None,
        *,
        newdata: Any = None,
        interval: str | None = None,
        labels: Mapping[str, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the coefficients, the terms' importance or effects, or the residuals.

        Parameters
        ----------
        kind : {"coef", "columns", "importance", "effects", "residuals", "survival"}
            The 25 largest standardised coefficients, beside the unpenalised ones; all of them,
            in the order of their columns; the terms' `importance`; each variable's `effect`;
            residuals against fitted values (deviance residuals, unless Gaussian); or, in a Cox
            model, the `survival` of each row of ``newdata``.
        variables : str or sequence of str, optional
            For ``"effects"``. By default, the six that matter most.
        newdata : data frame or dict of columns, optional
            For ``"survival"``, where it may also be the second argument.
        interval : {"unpenalized", "bayes", "sampling", "credible"}, optional
            For ``"coef"``, the kind of interval. For ``"effects"``, ``"credible"`` adds bands.
        labels : dict, optional
            As in `summary`.
        ax : matplotlib Axes, optional
            Where to draw; one for each panel, if there are several.

        Returns
        -------
        Axes, or an array of them

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Salary ~ .", datasets.load("Hitters")).at("gcv")
        >>> fit.plot().get_xlabel(), len(fit.plot("effects"))
        ('Standardised coefficient', 6)
        """
        check_choice("kind", kind, FIT_PLOT_KINDS)
        if kind == "survival" and newdata is None:
            newdata, variables = variables, None
        if newdata is not None and kind != "survival":
            raise RidgeError('newdata is for kind="survival".')
        if variables is not None and kind != "effects":
            raise RidgeError('variables is for kind="effects".')
        if interval is not None and kind not in ("coef", "effects"):
            raise RidgeError('interval is for kind="coef" and kind="effects".')
        estimate = self._estimate
        display_labels = DisplayLabels(self._model_info, labels)
        if kind == "coef":
            panels = panel_builders.build_coefficient_panels(
                estimate, display_labels, _resolve_interval_kind(interval)
            )
        elif kind == "columns":
            panels = panel_builders.build_column_order_panels(estimate, display_labels)
        elif kind == "importance":
            panels = panel_builders.build_importance_panels(estimate, display_labels)
        elif kind == "survival":
            panels = panel_builders.build_survival_panels(estimate, display_labels, newdata)
        elif kind == "effects":
            return effect_panels.draw_effects(estimate, display_labels, variables, interval, ax)
        else:
            panels = panel_builders.build_residual_panels(self._diagnostics, display_labels)
        return panel_builders.draw_panels(panels, ax)

    @check_keywords()
    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        test: Any = None,
        interval: str | None = None,
        sensitive: bool = False,
    ) -> Path:
        """Write one self-contained HTML file, for a reader who did not fit the model.

        It says what is predicted, how well, and what matters most, and then gives the effects,
        diagnostics, coefficients and methods.

        Parameters
        ----------
        path : str or path
            The file to write, ending in ``.html`` or ``.htm``. The same fit always gives the same
            bytes.
        title : str, optional
            By default, "Predicting" and the response.
        labels : dict, optional
            As in `summary`.
        test : data frame or dict of columns, optional
            Rows to `assess` the fit on. A new level is predicted as the average of the known.
        interval : {"unpenalized", "bayes", "sampling"}, optional
            The kind of interval; see `conf_int`. ``"bayes"`` also gives the effects bands.
        sensitive : bool, default False
            Show the coefficients, effects and rows of small cells: levels and columns that are
            nonzero in fewer than five rows. Keep such a report as safe as the data.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).at("reml").report("salary.html").name
        'salary.html'
        """
        check_report_suffix(path)
        check_flag("sensitive", sensitive)
        if not isinstance(title, str | None):
            raise RidgeError(f"title must be text, not {title!r:.60}.")
        display_labels = DisplayLabels(self._model_info, {} if labels is None else labels)
        test_predictions = (
            None
            if test is None
            else HeldOutPredictions.from_new_data(self._estimate, test, "average")
        )
        kind = _resolve_interval_kind(interval)
        small_cells = None if sensitive or not self._small_cells.cell_count else self._small_cells
        estimate = self._estimate.limit_cost(kind)
        report = Report(
            estimate,
            self._path_context,
            display_labels,
            kind,
            test_predictions,
            sensitive,
            small_cells,
        )
        return write_file_atomically(path, report.as_html(title))

    @check_keywords()
    def save(self, path: str | os.PathLike[str], *, sensitive: bool = False) -> Path:
        """Write the fit as JSON, without its training rows, for `load`.

        Parameters
        ----------
        path : str or path
            The file to write. If writing fails, a file that was there stays whole.
        sensitive : bool, default False
            Keep the covariance, which `cov_params` and intervals of predictions need, a Cox
            model's baseline hazard, and the statistics of small cells: levels and columns that
            are nonzero in fewer than five rows. Rows can be worked out from them, so keep such a
            file as safe as the data. A model in which several coefficients describe one small
            cell can be saved only in this way.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).at("gcv").save("salary.json").name
        'salary.json'
        """
        check_flag("sensitive", sensitive)
        small_cells = self._small_cells
        estimate = self._estimate if sensitive else self._estimate.limit_cost()
        saved_estimate = redaction.prepare_for_saving(estimate, small_cells, sensitive)
        if not sensitive:
            small_cells = replace(small_cells, is_redacted=True)
        return write_file_atomically(path, fit_record.serialize_fit(saved_estimate, small_cells))


def _resolve_interval_kind(interval: str | None) -> str:
    """Return the kind of interval that the ``interval`` argument requests."""
    if interval is None:
        return "unpenalized"
    check_choice("interval", interval, (*INTERVAL_KINDS, "credible"))
    return "bayes" if interval == "credible" else interval


def load(path: str | os.PathLike[str], context: Mapping[str, Any] | None = None) -> RidgeFit:
    """Read a fit that `RidgeFit.save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
        The file.
    context : dict, optional
        Your own functions that the formula calls, by name.

    Returns
    -------
    RidgeFit
        It predicts and summarises as before, but has no training rows.

    Examples
    --------
    >>> from ridgeformula import datasets, load, ridge
    >>> fit = ridge("Salary ~ .", datasets.load("Hitters")).at("gcv")
    >>> load(fit.save("salary.json")).coef().equals(fit.coef())
    True
    """
    content = Path(path).expanduser().read_bytes()
    estimate, small_cells = fit_record.deserialize_fit(content, os.fspath(path), context or {})
    return RidgeFit(estimate, small_cells=small_cells)
