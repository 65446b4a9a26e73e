"""Detection of complete rows, and errors for non-finite values."""

import numpy as np
import pandas as pd
import pytest
from support import build_model_matrix, load_table

from ridgeformula import RidgeError, RidgeWarning, ridge
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.passthrough import PassthroughColumns

DATA = load_table("train")


@pytest.mark.parametrize(
    "term", ["I(m > 2)", "scale(m)", "poly(m, 2)", "I(m^0)", "I(!m)", "factor(m > 0)"]
)
def test_missing_value_drops_only_its_row(term):
    assert build_model_matrix(f"y ~ x + {term}").index.equals(DATA.dropna().index)


def test_infinite_value_raises_and_introduced_missing_value_warns():
    data = DATA.set_axis([f"r{i}" for i in range(70)])
    data.loc["r5", ["x", "z"]] = np.inf, 0
    for term in ("x", "log(z)"):
        with pytest.raises(RidgeError) as exception_info:
            build_model_matrix(f"y ~ {term}", data)
        assert f"{term} is infinite in row 'r5'" in str(exception_info.value)
    with pytest.warns(RidgeWarning, match=rf"sqrt\(m\) made {(DATA['m'] < 0).sum()} present"):
        assert len(build_model_matrix("y ~ sqrt(m)")) == (DATA["m"] >= 0).sum()


def test_zero_exposure_predicts_zero_but_raises_in_training():
    formula = "i ~ x + offset(log(z))"
    fit = ridge(formula, DATA, 0.1, family="poisson").at()
    assert fit.predict({"x": 1, "z": [2, 0]}).tolist() == pytest.approx(
        [2 * np.exp(fit.params.sum()), 0]
    )
    with pytest.raises(RidgeError, match=r"offset\(log\(z\)\) is infinite in row 0"):
        fit.predict({"x": 1, "z": np.inf})
    with pytest.raises(RidgeError, match=r"offset\(log\(z\)\) is infinite in row 0"):
        ridge(formula, DATA.assign(z=[0, *DATA["z"][1:]]), family="poisson")


@pytest.mark.parametrize(
    ("entries", "has_missing", "has_infinite"),
    [([1e308, 1e308], False, False), ([np.inf, -np.inf], False, True), ([np.nan, 0], True, False)],
)
def test_row_with_non_finite_sum_is_checked_elementwise(entries, has_missing, has_infinite):
    frame = FrameAdapter(pd.DataFrame([[1.0, 2.0], entries], columns=["a", "b"]))
    non_finite_scan = PassthroughColumns.from_frame(frame, ["a", "b"]).scan_non_finite(
        [slice(0, 2)], np.ones(2, dtype=bool)
    )
    assert non_finite_scan.missing_mask.tolist() == [False, has_missing]
    assert non_finite_scan.infinite_mask.tolist() == [False, has_infinite]
