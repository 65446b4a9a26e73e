"""The fits along a path of lambdas."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, check_choice, check_flag, check_keywords
from ridgeformula.inference.estimate import FittedEstimate
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.split_config import SplitConfig
from ridgeformula.model.validation import (
    LambdaGrid,
    ValidationResult,
    cross_validate_kfold,
    cross_validate_loo,
)
from ridgeformula.plots import panel_builders
from ridgeformula.plots.path_plots import X_AXIS_LABELS
from ridgeformula.progress import configure_progress
from ridgeformula.report.document import PathContext
from ridgeformula.results import labels, result_frames
from ridgeformula.results.cross_validation import CrossValidation
from ridgeformula.results.fit import RidgeFit
from ridgeformula.selection.selected_lambda import LambdaSelection, LambdaSpec, SelectedLambda
from ridgeformula.solvers.info import SolverInfo
from ridgeformula.text import summary_builders
from ridgeformula.text.display_labels import DisplayLabels
from ridgeformula.text.summary import Summary, SummaryReprMixin

MAX_REPR_LAMBDAS = 6


class RidgePath(SummaryReprMixin):
    """Ridge fits along a decreasing path of lambdas, as returned by `ridge`.

    Wherever a method takes ``s``, it is a lambda, a rule (``"gcv"``, ``"reml"``, ``"aic"``,
    ``"bic"``, ``"hkb"``, ``"lw"``), or a sequence of these. The result is exact at any lambda,
    on the grid or off it. One ``s`` gives a Series; a sequence gives a frame with a column for
    each, and None one for the whole path. Several responses or classes add an outer level.

    Attributes
    ----------
    lambdas : ndarray
        The grid, decreasing.
    formula : str
        As it was given.
    nobs, n_dropped : int
        The rows of positive weight that were used, and those left out for missing values.
    null_deviance : float
        The deviance of the intercept and offset alone.

    Examples
    --------
    >>> from ridgeformula import datasets, ridge
    >>> fit = ridge("Salary ~ .", datasets.load("Hitters"))
    >>> print(fit.df[-1].round(2), fit.dev_ratio[-1].round(3))
    12.86 0.516
    """

    def __init__(
        self, fitted_model: FittedModel, lambdas: FloatArray, is_user_supplied: bool
    ) -> None:
        self._fitted_model = fitted_model
        self._model_info = model_info = fitted_model.model_info
        self._grid = LambdaGrid(lambdas, is_user_supplied)
        self.lambdas = labels.as_read_only(lambdas)
        self.formula = model_info.schema.formula.text
        self.nobs = model_info.nobs
        self.n_dropped = model_info.n_dropped
        self.null_deviance = model_info.null_deviance

    @cached_property
    def df(self) -> FloatArray:
        """The effective degrees of freedom along the path, without the intercept."""
        return labels.as_read_only(self._fitted_model.compute_df(self.lambdas))

    @cached_property
    def dev_ratio(self) -> FloatArray:
        """The fraction of the null deviance explained along the path, which is R² if Gaussian."""
        return labels.as_read_only(self._fitted_model.compute_deviance_ratio(self.lambdas))

    @cached_property
    def solver_info(self) -> SolverInfo:
        """The method that solves the path, its iteration count, and whether it converged.

        The logger ``ridgeformula.solvers`` reports the same for every solve, including those of
        the folds, at level DEBUG.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).solver_info
        SolverInfo(method='eigendecomposition of the Gram matrix', iterations=0, converged=True)
        """
        return self._fitted_model.describe_method(self.lambdas)

    def _parse_lambda_spec(self, s: LambdaSpec) -> LambdaSelection:
        return LambdaSelection.from_spec(
            self.lambdas if s is None else s, self._fitted_model.select_by_rule
        )

    @check_keywords()
    def coef(self, s: LambdaSpec = None, *, standardized: bool = False) -> Any:
        """The coefficients, under R's names for the columns.

        Parameters
        ----------
        s : float, str or sequence, optional
            By default, the whole path.
        standardized : bool, default False
            Give each slope per standard deviation, and the intercept at the means.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Salary ~ Hits + Division", datasets.load("Hitters"))
        >>> fit.coef([100, 0]).round(2)
        lambda        100.0   0.0
        (Intercept)  220.16  149.23
        Hits           3.50    4.25
        DivisionW   -120.41 -141.48
        """
        selection = self._parse_lambda_spec(s)
        coefficients = self._fitted_model.compute_coefficients(selection.lambdas)
        return labels.label_coefficients(self._model_info, coefficients, selection, standardized)

    @check_keywords(newx="New rows go in newdata=, as a data frame.")
    def predict(
        self,
        newdata: Any = None,
        s: LambdaSpec = None,
        *,
        type: str = "response",
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, with NaN where a predictor is missing.

        Parameters
        ----------
        newdata : data frame or dict of columns, optional
            By default, the rows that were fitted. A Dask frame gives a lazy result.
        s : float, str or sequence, optional
            By default, the whole path.
        type : {"response", "link", "class", "terms"}
            The mean or probability, the linear predictor, or the likeliest label. Or, at one
            lambda, each term's centred part of the linear predictor, as in R; what is left,
            but for any offset, is in the frame's ``attrs["constant"]``.
        unseen : {"raise", "average", "nan"}
            What a new level of a factor gets: an error, the weighted average of the known
            levels, or NaN.

        Returns
        -------
        Series or DataFrame
            With the index of ``newdata``.

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> fit = ridge("Salary ~ Hits + Division", datasets.load("Hitters"))
        >>> fit.predict({"Hits": [100, 150], "Division": ["E", "W"]}, s=0).round(1).tolist()
        [574.7, 646.0]
        """
        selection = self._parse_lambda_spec(s)
        if type == "terms" and selection.is_scalar:
            return self._create_fit(selection.get_single_lambda()).predict(
                newdata, type=type, unseen=unseen
            )
        coefficients = self._fitted_model.compute_coefficients(selection.lambdas)
        build_result = result_frames.make_prediction_function(
            self._model_info, coefficients, selection, type
        )
        return self._fitted_model.apply_to_rows(build_result, newdata, unseen)

    @check_keywords()
    def score(
        self,
        newdata: Any,
        s: LambdaSpec = None,
        *,
        measure: str | None = None,
        unseen: str = "raise",
    ) -> Any:
        """One measure of the predictions for new rows, leaving out incomplete ones.

        Parameters
        ----------
        newdata : data frame or dict of columns
            It needs the response. If it has the fit's column of weights, they are used.
        s : float, str or sequence, optional
            By default, the whole path.
        measure : str, optional
            As in `cv`.
        unseen : {"raise", "average", "nan"}
            As in `predict`.

        Returns
        -------
        float or Series

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> credit = datasets.load("Credit")
        >>> round(ridge("Balance ~ .", credit[:300]).score(credit[300:], s=1, measure="mae"))
        73
        """
        selection = self._parse_lambda_spec(s)
        coefficients = self._fitted_model.compute_coefficients(selection.lambdas)
        return result_frames.compute_labeled_scores(
            self._model_info, coefficients, selection, newdata, measure, unseen
        )

    @check_keywords()
    def model_matrix(self, newdata: Any = None) -> Any:
        """The design, like R's ``model.matrix(...)[, -1]``.

        Parameters
        ----------
        newdata : data frame or dict of columns, optional
            By default, the rows that were fitted. An incomplete row is all NaN.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ Hits * League", datasets.load("Hitters")).model_matrix().head(2)
            Hits  LeagueN  Hits:LeagueN
        1   81.0      1.0          81.0
        2  130.0      0.0           0.0
        """
        build_result = functools.partial(
            result_frames.build_design_frame, self._model_info.schema.column_names
        )
        return self._fitted_model.apply_to_rows(build_result, newdata, "raise")

    @check_keywords()
    def plot(
        self,
        xvar: str = "lambda",
        *,
        label: bool | Sequence[str] = True,
        standardized: bool = False,
        labels: Mapping[str, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw each coefficient along the path, with the effective df along the top.

        Parameters
        ----------
        xvar : {"lambda", "norm", "shrinkage", "dev", "df"}
            log λ; the L1 norm of the coefficients drawn; their ‖β(λ)‖₂/‖β(0)‖₂; the share of
            deviance explained; or the effective degrees of freedom.
        label : bool or sequence of str, default True
            Name the largest curves, none, or these terms and columns.
        standardized : bool, default False
            Draw coefficients per standard deviation.
        labels : dict, optional
            The words that readers see, by variable or term.
        ax : matplotlib Axes, optional
            Where to draw; one for each, if there are several responses or classes.

        Returns
        -------
        Axes, or an array of them

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ax = ridge("Salary ~ .", datasets.load("Hitters")).plot(xvar="lambda")
        >>> ax.get_xlabel()
        'log λ'
        """
        check_choice("xvar", xvar, X_AXIS_LABELS)
        check_flag("standardized", standardized)
        display_labels = DisplayLabels(self._model_info, labels)
        labeled_columns = self._resolve_label_columns(label)
        panels = panel_builders.build_path_panels(
            self._fitted_model, self.lambdas, display_labels, xvar, labeled_columns, standardized
        )
        return panel_builders.draw_panels(panels, ax)

    def _resolve_label_columns(self, label: Any) -> bool | list[int]:
        if isinstance(label, bool | np.bool_):
            return bool(label)
        names = label if pd.api.types.is_list_like(label) else [label]
        return [
            j
            for name in names
            for j in self._model_info.schema.layout.resolve_column_indices("label", name)
        ]

    @check_keywords(type_measure="It is called measure here.")
    def cv(
        self,
        nfolds: int = 10,
        *,
        foldid: Any = None,
        groups: Any = None,
        time: Any = None,
        initial: float = 0.5,
        splits: Any = None,
        repeats: int = 1,
        measure: str | None = None,
        seed: int | None = 0,
        r_seed: int | None = None,
        extend: bool | None = None,
        progress: bool | None = None,
    ) -> CrossValidation[RidgePath]:
        """Cross-validate the path. Each fold is a complete fit, with its own scaling.

        ``foldid``, ``groups`` and ``time`` name a column, or have an entry for each row of the
        data. ``foldid`` may instead have one for each row that was kept.

        Parameters
        ----------
        nfolds : int, default 10
            Folds drawn at random are stratified by class, or for Cox regression by status.
        foldid : str or sequence, optional
            Each row's fold.
        groups : str or sequence, optional
            Rows of one group stay in one fold.
        time : str or sequence, optional
            Validate forward in time. After the first rows, cut the rest into ``nfolds`` periods,
            keeping ties together, and predict each from all that came before it.
        initial : float, default 0.5
            With ``time``, the share of the rows that is only trained on.
        splits : scikit-learn splitter or iterable of (train, test), optional
            Positions in the data. Rows that are never tested are not scored.
        repeats : int, default 1
            Draw the folds this many times, and average ``cvm`` and ``cvsd``.
        measure : {"mse", "mae", "deviance", "class", "auc", "C"}, optional
            By default ``"mse"`` for the Gaussian family, and otherwise ``"deviance"``.
        seed : int or None, default 0
            For the folds. None draws a seed, which the summary gives.
        r_seed : int, optional
            Draw the folds that ``set.seed(r_seed); cv.glmnet(...)`` draws in R.
        extend : bool, optional
            Continue an automatic grid while the best lambda is at its end. True by default,
            unless ``r_seed`` is given.
        progress : bool, optional
            Force the progress bar on or off.

        Returns
        -------
        CrossValidation

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> cv = ridge("Salary ~ .", datasets.load("Hitters")).cv(r_seed=1)
        >>> round(cv.lambda_min, 5), round(cv.lambda_1se, 3)
        (25.52821, 1843.343)
        """
        split_config = SplitConfig.from_arguments(
            nfolds,
            repeats,
            seed,
            initial,
            foldid=foldid,
            groups=groups,
            time=time,
            splits=splits,
            r_seed=r_seed,
        )
        resolved_measure = self._model_info.get_measure(measure)
        extend = r_seed is None if extend is None else extend
        with configure_progress("Cross-validating", progress):
            return self._wrap_validation(
                cross_validate_kfold(
                    self._fitted_model, self._grid, split_config, resolved_measure, extend
                )
            )

    @check_keywords()
    def loo(
        self, *, measure: str | None = None, extend: bool = True, progress: bool | None = None
    ) -> CrossValidation[RidgePath]:
        """Leave-one-out validation from the leverages, without refitting.

        The scaling and the penalty are held at those of the whole data. It is exact for the
        Gaussian family, and a one-step approximation for the others. Cox regression has none.

        Parameters
        ----------
        measure, extend, progress
            As in `cv`. The AUC is not available.

        Returns
        -------
        CrossValidation

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> round(ridge("Salary ~ .", datasets.load("Hitters")).loo().lambda_min, 1)
        5.8
        """
        resolved_measure = self._model_info.get_measure(measure)
        with configure_progress("Leaving one out", progress):
            return self._wrap_validation(
                cross_validate_loo(self._fitted_model, self._grid, resolved_measure, extend)
            )

    def _wrap_validation(self, validation: ValidationResult) -> CrossValidation[RidgePath]:
        path = RidgePath(self._fitted_model, validation.curve.lambdas, self._grid.is_user_supplied)
        return CrossValidation(path, validation)

    @check_keywords()
    def at(self, s: float | str | None = None, *, df: float | None = None) -> RidgeFit:
        """The fit at one lambda, with its standard errors, intervals and diagnostics.

        Parameters
        ----------
        s : float or str, optional
            A lambda or a rule. It may be left out if the path has only one lambda.
        df : float, optional
            In place of ``s``: the effective degrees of freedom that the fit is to have.

        Returns
        -------
        RidgeFit

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> round(ridge("Salary ~ .", datasets.load("Hitters")).at(df=5).df, 6)
        5.0
        """
        if df is None and (s is not None or len(self.lambdas) == 1):
            return self._create_fit(self._parse_lambda_spec(s).get_single_lambda())
        if df is None or s is not None:
            raise RidgeError('at() needs either s, such as 10 or "gcv", or a number for df.')
        return self._create_fit(self._fitted_model.select_by_df(df))

    def _create_fit(self, selected_lambda: SelectedLambda) -> RidgeFit:
        estimate = FittedEstimate.from_fitted_model(self._fitted_model, selected_lambda)
        return RidgeFit(estimate, PathContext(self._fitted_model, self.lambdas))

    def summary(self) -> Summary:
        """The path as a table of lambda, effective df and deviance explained.

        Returns
        -------
        Summary

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> print(ridge("Salary ~ .", datasets.load("Hitters"), [1000, 0]).summary())
        Ridge path (gaussian family)
        ...
        Step  Lambda  Effective df  Deviance explained
        1       1000         3.72              42.48%
        2          0         19.00              54.61%
        """
        return summary_builders.build_path_summary(
            self._fitted_model, self.lambdas, len(self.lambdas)
        )

    def _build_brief_summary(self) -> Summary:
        return summary_builders.build_path_summary(
            self._fitted_model, self.lambdas, MAX_REPR_LAMBDAS
        )

    def tidy(self) -> pd.DataFrame:
        """The path in long form: ``term``, ``step``, ``estimate``, ``lambda``, ``dev_ratio``.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).tidy().shape
        (2000, 5)
        """
        coefficients = self._model_info.drop_absent_intercept(
            self._fitted_model.compute_coefficients(self.lambdas)
        ).transpose(1, 2, 0)
        step_indices = np.broadcast_to(np.arange(len(self.lambdas)), coefficients.shape).ravel()
        columns = {
            "step": step_indices + 1,
            "estimate": coefficients.flatten(),
            "lambda": self.lambdas[step_indices],
            "dev_ratio": self.dev_ratio[step_indices],
        }
        return pd.DataFrame(
            labels.build_coefficient_keys(self._model_info, len(self.lambdas)) | columns
        )

    def glance(self) -> pd.DataFrame:
        """One row: ``nulldev``, ``nlambda``, ``nobs``, ``n_dropped``.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from ridgeformula import datasets, ridge
        >>> ridge("Salary ~ .", datasets.load("Hitters")).glance()
                nulldev  nlambda  nobs  n_dropped
        0  5.331911e+07      100   263         59
        """
        row = {"nulldev": self.null_deviance, "nlambda": len(self.lambdas), "nobs": self.nobs}
        return pd.DataFrame([row | {"n_dropped": self.n_dropped}])
