"""A formula resolves the caller's names as Python would."""

import weakref

import numpy as np
from support import load_table

from ridgeformula import ridge

DATA = load_table("train")
FORMULA = "y ~ poly(x, degree)"
degree = 1


def count_columns(path):
    return path.model_matrix().shape[1]


def test_enclosing_local_shadows_global():
    degree = 3  # noqa: F841

    def consume_generator(paths):
        degree = 5  # noqa: F841  (a consumer of the generator does not enclose it)
        return list(paths)

    def fit_nested():
        return ridge(FORMULA, DATA, 1)

    paths = [
        *[ridge(FORMULA, DATA, 1) for _ in range(1)],
        *[[ridge(FORMULA, DATA, 1) for _ in range(1)] for _ in range(1)][0],  # noqa: RUF015
        *consume_generator(ridge(FORMULA, DATA, 1) for _ in range(1)),
        (lambda: ridge(FORMULA, DATA, 1))(),
        fit_nested(),
    ]
    assert [*map(count_columns, paths)] == [3] * 5


def test_loop_variable_shadows_enclosing_local():
    degree = 3  # noqa: F841
    assert [count_columns(ridge(FORMULA, DATA, 1)) for degree in (2, 4)] == [2, 4]


def fit_at_module_level():
    return ridge(FORMULA, DATA, 1)


def test_local_of_calling_function_is_not_visible():
    degree = 3  # noqa: F841
    assert count_columns(fit_at_module_level()) == 1


def test_unused_locals_are_not_kept_alive():
    x = np.zeros(3)  # The column of the same name takes precedence.
    weak_reference = weakref.ref(x)
    ridge("y ~ poly(x, degree) + log(z)", DATA, 1)
    del x
    assert weak_reference() is None
