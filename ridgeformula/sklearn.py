"""A scikit-learn estimator that takes a formula. It needs the ``sklearn`` extra."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from ridgeformula.data.containers import detect_library, to_series
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.data.tables import is_structured
from ridgeformula.design import target
from ridgeformula.errors import RidgeError
from ridgeformula.families.classifier import predict_class_indices
from ridgeformula.families.registry import resolve_family
from ridgeformula.fitting import ridge
from ridgeformula.formula.parser import SyntaxNode, parse_formula, quote_name
from ridgeformula.model import prediction
from ridgeformula.model.input_coefficients import compute_input_coefficients
from ridgeformula.selection.selected_lambda import CURVE_RULES

__all__ = ["FormulaRidge"]

COX_Y_GIVEN_MESSAGE = (
    "Surv() reads the times and the status from columns of X, or from the fields of a structured "
    "y. Leave y out, or pass a structured array."
)


class FormulaRidge(BaseEstimator):  # type: ignore[misc]
    """Ridge regression on a data frame, with lambda selected inside ``fit``.

    Under ``cross_val_score`` that makes a nested cross-validation. It is a classifier for the
    binomial and multinomial families, and otherwise a regressor. With ``Surv()`` on the left, or
    a structured ``y`` of events and times as in scikit-survival, it is a Cox model, which predicts
    the relative risk and scores by concordance.

    Parameters
    ----------
    formula : str
        ``y`` is the value of its left side, and may be left out if ``X`` has the columns for that.
        The columns of an array are called x0, x1, ..., and a sparse matrix is the variable X.
    s : float or str, default "lambda.min"
        A lambda, or the rule that chooses it.
    family : str or statsmodels family, optional
        As in ``ridge``.
    unseen : {"average", "raise", "nan"}
        What ``predict`` does with a new level. A rare one is often new to a training fold.
    ridge_options, cv_options : dict, optional
        Further arguments for ``ridge`` and ``cv``. Pass user functions in
        ``ridge_options["context"]``.

    Attributes
    ----------
    fit_ : RidgeFit
        The fit at the chosen lambda.
    coef_, intercept_ : ndarray
        The coefficients for the columns of ``X``, such that ``X @ coef_.T + intercept_`` is the
        linear predictor. They exist only if every term is an untransformed numeric or logical
        column and there is no offset. ``fit_.coef()`` has the coefficients of any formula.
    classes_ : ndarray
        A classifier's labels, sorted.
    n_features_in_, feature_names_in_
        The number of columns of ``X``, and their names if they were all text.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from ridgeformula import datasets
    >>> from ridgeformula.sklearn import FormulaRidge
    >>> credit = datasets.load("Credit")
    >>> scores = cross_val_score(FormulaRidge("Balance ~ ."), credit, credit["Balance"])
    >>> print(scores.mean().round(2))
    0.95
    """

    def __init__(
        self,
        formula: str,
        s: float | str = "lambda.min",
        family: Any = None,
        unseen: str = "average",
        ridge_options: dict[str, Any] | None = None,
        cv_options: dict[str, Any] | None = None,
    ) -> None:
        self.formula = formula
        self.s = s
        self.family = family
        self.unseen = unseen
        self.ridge_options = ridge_options
        self.cv_options = cv_options

    def _is_classifier(self) -> bool:
        return resolve_family(self.family).is_classifier

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        if self._is_classifier():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=self.family == "multinomial")
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
            tags.target_tags.multi_output = resolve_family(self.family).is_least_squares
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> FormulaRidge:
        """Fit to a frame or an array. ``y``, if given, is the value of the formula's left side."""
        if not isinstance(self.s, str | numbers.Real):
            raise RidgeError(f"s must be one lambda or rule, not {self.s!r:.60}.")
        ridge_options: dict[str, Any] = {"context": {}} | (self.ridge_options or {})
        if sample_weight is not None:
            if ridge_options.get("weights") is not None:
                raise RidgeError(
                    'sample_weight and ridge_options["weights"] each give the weights. Pass only '
                    "one, which may be their product."
                )
            ridge_options["weights"] = np.asarray(sample_weight)
        self._record_features(X)
        data = features = self._to_frame(X)
        formula = self.formula
        left_side, right_side = parse_formula(formula)
        is_computed_from_x = False
        if is_structured(y):
            formula = f"{target.format_survival_response(left_side, y)} ~ {right_side.text}"
            data = target.add_fields(data, y)
        elif y is not None:
            if left_side.is_call("Surv"):
                raise RidgeError(COX_Y_GIVEN_MESSAGE)
            y = self._validate_target(y, len(data))
            has_class_labels = y.ndim == 1 and self._is_classifier()
            response_name = target.choose_response_name(left_side, data, y, has_class_labels)
            is_computed_from_x = response_name is None
            if response_name is not None:
                data = data.assign_column(
                    response_name, pd.Categorical(y) if has_class_labels else y
                )
                if response_name not in left_side.collect_names():
                    formula = f"{quote_name(response_name)} ~ {right_side.text}"

        if not isinstance(self.s, str):
            ridge_options.setdefault("lambdas", self.s)
        path = ridge(formula, data, family=self.family, **ridge_options)
        lambda_selector = path.cv(**(self.cv_options or {})) if self.s in CURVE_RULES else path
        self.fit_ = lambda_selector.at(self.s)
        if is_computed_from_x:
            self._check_y_equals_left_side(y, data, left_side)
        self._record_coefficients(features)
        return self

    def _record_features(self, X: Any) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self._is_sparse_input = sparse.issparse(X)
        if _is_tabular_input(X):
            column_keys = FrameAdapter(X).column_keys
            self._feature_keys = [*column_keys]
            if all(isinstance(key, str) for key in column_keys):
                self.feature_names_in_ = np.array(column_keys, dtype=object)
        else:
            self._feature_keys = [f"x{j}" for j in range(_validate_feature_array(X).shape[1])]
        self.n_features_in_ = len(self._feature_keys)

    def _to_frame(self, X: Any) -> FrameAdapter:
        """Return ``X`` as a frame. Columns match by name for a table, by position for an array."""
        if isinstance(X, pd.DataFrame) and isinstance(X.columns, pd.MultiIndex):
            # With several levels, pandas would label an added response column ("y", "").
            return FrameAdapter(X.set_axis(X.columns.to_flat_index(), axis=1))
        if _is_tabular_input(X):
            return FrameAdapter(X)
        array = _validate_feature_array(X)
        if array.shape[1] != self.n_features_in_:
            raise RidgeError(
                f"X has {array.shape[1]} features, but FormulaRidge is expecting "
                f"{self.n_features_in_} features as input."
            )
        if self._is_sparse_input:
            return FrameAdapter({"X": array})
        dense_array = array.toarray() if sparse.issparse(array) else array
        columns = pd.Index(self._feature_keys, tupleize_cols=False)
        return FrameAdapter(pd.DataFrame(dense_array, columns=columns).infer_objects())

    def _validate_target(self, y: Any, row_count: int) -> Any:
        """Return ``y`` as a 1-D or 2-D array. A Series keeps its dtype."""
        if isinstance(y, pd.Series) or (detect_library(y) and np.ndim(y) == 1):
            y = to_series(y).array
        else:
            y = np.asarray(y)
            if y.shape[1:] == (1,):
                y = column_or_1d(y, warn=not resolve_family(self.family).is_least_squares)
        if len(y) != row_count:
            raise RidgeError(f"y has {len(y):,} entries, but X has {row_count:,} rows.")
        if y.ndim == 1 and self._is_classifier():
            check_classification_targets(pd.Series(y).dropna().tolist())
        return y

    def _evaluate_left_side(self, data: FrameAdapter) -> tuple[Any, Any]:
        """Return the complete rows' left side in the form of ``y``, and the complete-row mask."""
        model_info = self.fit_._model_info
        responses, complete_mask = prediction.read_responses(model_info, data)
        if self._is_classifier():
            classes = np.array(self.fit_.classes, dtype=object)
            return classes[predict_class_indices(responses)], complete_mask
        return responses[0] if len(responses) == 1 else responses.T, complete_mask

    def _check_y_equals_left_side(self, y: Any, data: FrameAdapter, left_side: SyntaxNode) -> None:
        expected_y, complete_mask = self._evaluate_left_side(data)
        actual_y = np.asarray(y)[complete_mask]
        is_equal = np.array_equal if self._is_classifier() else np.allclose
        # Counts of successes and failures are not one class for each row.
        has_count_response = self._is_classifier() and actual_y.ndim == 2
        if not (
            has_count_response
            or (actual_y.shape == expected_y.shape and is_equal(actual_y, expected_y))
        ):
            raise RidgeError(
                f"y must equal the left side, {left_side.text}, which is what is predicted."
            )

    def _compute_class_order(self) -> Any:
        """Return the index in ``fit_.classes`` of each of scikit-learn's sorted classes."""
        return np.argsort(np.array(self.fit_.classes))

    def _record_coefficients(self, features: FrameAdapter) -> None:
        coefficients = self.fit_._estimate.coefficients
        if self._is_classifier():
            class_order = self._compute_class_order()
            self.classes_ = np.array(self.fit_.classes)[class_order]
            if len(coefficients) > 1:
                coefficients = coefficients[class_order]
            elif class_order[-1] == 0:  # scikit-learn's positive class is the last in sorted order.
                coefficients = -coefficients
        model_info = self.fit_._model_info
        if self._is_sparse_input:
            is_linear = (
                model_info.terms == model_info.matrix_terms
                and not model_info.schema.formula.offsets
            )
            self._coefficients = coefficients.copy() if is_linear else None
        else:
            self._coefficients = compute_input_coefficients(
                model_info.schema, coefficients, features
            )

    def _get_coefficients(self) -> Any:
        """Return the intercept and slopes along the last axis, in scikit-learn's shape."""
        check_is_fitted(self, "fit_")
        if self._coefficients is None:
            raise AttributeError(
                f"FormulaRidge has no coef_ or intercept_ for {self.formula!r:.100}, which has an "
                "offset or a term that is not a numeric or logical column of X. Use fit_.coef()."
            )
        is_single_response = len(self._coefficients) == 1 and not self._is_classifier()
        return self._coefficients[0] if is_single_response else self._coefficients

    @property
    def coef_(self) -> Any:
        """The slope for each column of ``X``, which is 0 if the column is not a predictor."""
        return self._get_coefficients()[..., 1:]

    @property
    def intercept_(self) -> Any:
        """The linear predictor where every column of ``X`` is 0."""
        return np.take(self._get_coefficients(), 0, axis=-1)

    def predict(self, X: Any) -> Any:
        """Return a classifier's predicted labels, or a regressor's predicted means."""
        check_is_fitted(self, "fit_")
        prediction_type = "class" if self._is_classifier() else "response"
        predictions = self.fit_.predict(self._to_frame(X), type=prediction_type, unseen=self.unseen)
        return predictions.infer_objects().to_numpy(copy=True)

    @available_if(_is_classifier)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, in the order of ``classes_``."""
        check_is_fitted(self, "fit_")
        probabilities = self.fit_.predict(self._to_frame(X), unseen=self.unseen).to_numpy()
        if probabilities.ndim == 1:
            probabilities = np.column_stack([1 - probabilities, probabilities])
        return probabilities[:, self._compute_class_order()]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy, R² or concordance on the complete rows. ``y`` is as in `fit`."""
        check_is_fitted(self, "fit_")
        if self.fit_._model_info.event_count:
            data = self._to_frame(X)
            if is_structured(y):
                data = target.add_fields(data, y)
            elif y is not None:
                raise RidgeError(COX_Y_GIVEN_MESSAGE)
            if sample_weight is not None:
                raise RidgeError("For weighted concordance, name a column of X in ridge_options.")
            return self.fit_.score(data, measure="C", unseen=self.unseen)
        predictions = self.predict(X)
        weights = np.ones(len(predictions)) if sample_weight is None else np.asarray(sample_weight)
        if y is None:
            y, complete_mask = self._evaluate_left_side(self._to_frame(X))
            predictions, weights = predictions[complete_mask], weights[complete_mask]
        y = np.asarray(y)
        scored_mask = ~pd.isna(np.column_stack([y.astype(object), predictions])).any(axis=1)
        metric = accuracy_score if self._is_classifier() else r2_score
        return float(
            metric(
                y[scored_mask].tolist(),
                predictions[scored_mask].tolist(),
                sample_weight=weights[scored_mask],
            )
        )


def _is_tabular_input(X: Any) -> bool:
    is_dict = isinstance(X, dict) and not sparse.issparse(X)  # SciPy's DOK format is a dict.
    return is_dict or isinstance(X, pd.DataFrame) or bool(detect_library(X))


def _validate_feature_array(X: Any) -> Any:
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
