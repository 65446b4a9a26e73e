"""The public ``compare`` function."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ridgeformula.errors import RidgeError
from ridgeformula.inference import comparison
from ridgeformula.results.cross_validation import CrossValidation


def compare(models: Mapping[str, CrossValidation[Any]]) -> pd.DataFrame:
    """Compare models that were validated on the same folds, each at its ``lambda.min``.

    Parameters
    ----------
    models : dict
        Results of ``cv`` or ``loo``, by name. They must have the same rows, response, weights,
        folds and measure.

    Returns
    -------
    DataFrame
        By name, from the best: ``cvm``, its ``difference`` from the best, and the ``std_error``
        of that difference. The folds are paired, so this is often far smaller than ``cvsd``.

    Examples
    --------
    >>> from ridgeformula import compare, datasets, ridge
    >>> hitters = datasets.load("Hitters")
    >>> straight = ridge("log(Salary) ~ Hits + Years", hitters).cv()
    >>> curved = ridge("log(Salary) ~ Hits + ns(Years, 3)", hitters).cv()
    >>> table = compare({"straight": straight, "curved": curved})
    >>> table.index.tolist(), list(table)
    (['curved', 'straight'], ['cvm', 'difference', 'std_error'])
    """
    is_nonempty_mapping = isinstance(models, Mapping) and len(models) > 0
    if not (is_nonempty_mapping and all(isinstance(cv, CrossValidation) for cv in models.values())):
        raise RidgeError(
            'compare() takes a dict of results of cv() or loo(), such as {"a": cv1, "b": cv2}, '
            f"not models={models!r:.60}."
        )
    differences = comparison.compare_validations(
        {name: cv._validation for name, cv in models.items()}
    )
    return pd.DataFrame(
        [*differences.values()], pd.Index([*differences], name="model", tupleize_cols=False)
    )
