"""Default outputs skip slow statistics and say so. Explicit requests still compute them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import linalg
from threadpoolctl import threadpool_limits

from ridgeformula import RidgeError, load, ridge
from ridgeformula.model import cost_model
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.solvers import covariance

FAMILIES = ["gaussian", "binomial", "poisson", "multinomial", "cox"]


def simulate_data(family, row_count, level_count, class_count=3):
    rng = np.random.default_rng(0)
    responses = {
        "gaussian": rng.normal(size=row_count),
        "binomial": rng.integers(2, size=row_count),
        "poisson": rng.poisson(2, row_count),
        "multinomial": rng.integers(class_count, size=row_count),
        "cox": rng.exponential(size=row_count),
    }
    levels = pd.Categorical(np.arange(row_count) % level_count)
    columns = {"x": rng.normal(size=row_count), "g": levels, "y": responses[family]}
    return pd.DataFrame(columns).assign(status=1)


def fit_path(family, row_count, level_count, class_count=3, **options):
    formula = "Surv(y, status) ~ x + g" if family == "cox" else "y ~ x + g"
    data = simulate_data(family, row_count, level_count, class_count)
    return ridge(formula, data, [1.0], family=family, **options)


def render_text(output):
    return " ".join(str(output).split())


def measure_peak_bytes(func):
    tracemalloc.start()
    try:
        func()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def decomposed_sizes(monkeypatch):
    """Record the element count of each matrix that is passed to an eigensolver, a QR or an SVD."""
    element_counts = [0]

    def record_calls(module, name):
        func = getattr(module, name)

        def record_call(matrix, *args, **kwargs):
            element_counts.append(np.prod(matrix.shape[-2:]))
            return func(matrix, *args, **kwargs)

        monkeypatch.setattr(module, name, record_call)

    record_calls(linalg, "eigh")
    for name in ("eigh", "qr", "svd"):
        record_calls(np.linalg, name)
    return element_counts


@pytest.fixture
def exhausted_budget(monkeypatch):
    """Make every statistic exceed the budget, as it would for large data."""
    monkeypatch.setattr(cost_model, "BUDGET_SECONDS", -np.inf)


@pytest.mark.parametrize("family", FAMILIES)
def test_large_factor_prints_and_saves_without_a_dense_hessian(family, decomposed_sizes):
    level_count = 3_000
    path = fit_path(family, 5 * level_count, level_count)
    fit = path.at()

    def write_outputs():
        for output in (path, path.summary(), fit, fit.summary()):
            assert "df attribute computes them" in render_text(output)
        fit.save("fit.json")

    assert measure_peak_bytes(write_outputs) < 8 * level_count**2
    assert max(decomposed_sizes) < level_count
    pd.testing.assert_frame_equal(pd.DataFrame(load("fit.json").coef()), pd.DataFrame(fit.coef()))


def test_size_limit_counts_the_coefficients_of_every_class():
    path = fit_path("multinomial", 2_500, 500, class_count=25)
    fit = path.at()
    for compute_statistic in (lambda: path.df, lambda: fit.bse, path.loo):
        with pytest.raises(RidgeError, match="12,000 coefficients, which is over 10,000"):
            compute_statistic()
    assert "computes" not in render_text(path) + render_text(fit)
    assert "not computed" in render_text(fit.summary())
    assert load(fit.save("fit.json")).predict({"x": [0.0], "g": [1]}).shape == (1, 25)


def test_gaussian_responses_share_the_size_limit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 150))
    path = ridge("Y ~ X", {"Y": rng.normal(size=(200, 70)), "X": x}, [0.0])
    assert path.df == pytest.approx([np.linalg.matrix_rank(x)])


@pytest.mark.parametrize("family", FAMILIES)
def test_ordinary_size_keeps_df_intervals_and_errors(family):
    path = fit_path(family, 5_000, 40)
    fit = path.at()
    assert "Effective df" in repr(path) and "slow" not in render_text(fit)
    assert "Lower 95%" in repr(fit)
    loaded = load(fit.save("fit.json"))
    assert loaded.df == fit.df and loaded.bse.equals(fit.bse)
    assert loaded.pvalues.equals(fit.pvalues)


@pytest.mark.parametrize(("coding", "has_intervals"), [("treatment", True), ("full", False)])
def test_dependent_columns_skip_the_qr_of_a_tall_design(coding, has_intervals, decomposed_sizes):
    text = render_text(fit_path("gaussian", 100_000, 300, coding=coding).at())
    assert ("Lower 95%" in text) == has_intervals
    assert ("conf_int()" in text) != has_intervals
    assert max(decomposed_sizes) <= 301**2


def test_wide_data_is_saved_with_df_and_without_the_covariance(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 30_000))
    fit = ridge("y ~ X", {"X": x, "y": rng.normal(size=200)}, 5e4, convention="textbook").at()
    monkeypatch.delattr(FittedModel, "compute_factored_covariance")
    loaded = load(fit.save("fit.json"))
    standardized_x = (x - x.mean(axis=0)) / x.std(axis=0)
    eigenvalues = np.linalg.eigvalsh(standardized_x @ standardized_x.T)
    assert loaded.df == pytest.approx(np.sum(eigenvalues / (eigenvalues + 5e4)))
    with pytest.raises(RidgeError, match=r"slow to compute.*sensitive=True"):
        _ = loaded.bse


@pytest.mark.usefixtures("exhausted_budget")
def test_explicit_requests_compute_skipped_statistics():
    data = simulate_data("gaussian", 200, 4)
    expected = smf.ols("y ~ x + g", data).fit()
    path = ridge("y ~ x + g", data, 1.0)
    fit = path.at()
    assert "tidy(), conf_int() and save(sensitive=True) compute them" in render_text(fit)
    for output in (fit, load(fit.save("fit.json", sensitive=True))):
        assert output.tidy().set_index("term")["std_error"]["x"] == pytest.approx(expected.bse["x"])
        np.testing.assert_allclose(output.conf_int().loc["x"], expected.conf_int().loc["x"])
        assert output.df == path.df[0] and output.bse.notna().all()
    for output in (path.at(0), fit.summary(kind="bayes")):
        assert "Lower 95%" in str(output) and "not computed" not in str(output)


@pytest.mark.usefixtures("exhausted_budget")
def test_validation_and_default_file_report_skipped_statistics():
    cv = ridge("y ~ x + g", simulate_data("gaussian", 200, 4)).cv()
    assert "at().df computes them" in render_text(cv)
    loaded = load(cv.save("fit.json"))
    assert "save(sensitive=True)" in render_text(loaded) and loaded.pvalues.isna().all()
    with pytest.raises(RidgeError, match="sensitive=True"):
        _ = loaded.df


@pytest.mark.usefixtures("exhausted_budget")
@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_do_not_depend_on_earlier_calls(family):
    path = fit_path(family, 200, 4)
    fit = path.at()

    def collect_outputs():
        return repr(path), repr(fit), str(fit.summary()), fit.save("fit.json").read_bytes()

    expected = collect_outputs()
    assert fit.df == path.df[0] and fit.pvalues.notna().all(axis=None)
    assert collect_outputs() == expected


@pytest.mark.usefixtures("exhausted_budget")
def test_report_skips_slow_statistics(monkeypatch):
    fit = fit_path("poisson", 200, 4).at()
    monkeypatch.delattr(FittedModel, "compute_df")
    assert "would be slow" in fit.report("fit.html").read_text("utf-8")


def test_multinomial_diagnostics_use_bounded_memory():
    row_count, class_count, column_count = 2_000, 20, 10
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, column_count))
    data = {"y": rng.integers(class_count, size=row_count), "X": x}
    fit = ridge("y ~ X", data, 0.01, family="multinomial").at()
    unchunked_bytes = 8 * row_count * class_count * (class_count - 1) * (column_count + 1)
    with threadpool_limits(1):  # Each thread holds a chunk.
        assert measure_peak_bytes(fit.tidy) < unchunked_bytes / 2
    assert fit.pvalues.notna().all(axis=None)


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_chunk_size_does_not_change_the_intervals(family, monkeypatch):
    data = simulate_data(family, 120, 4)
    data["y"] **= 2  # Overdispersed counts use the robust errors too.
    expected = ridge("y ~ x + g", data, 1.0, family=family).at().conf_int()
    monkeypatch.setattr(covariance, "PREDICTION_CHUNK_CELLS", 1)
    actual = ridge("y ~ x + g", data, 1.0, family=family).at().conf_int()
    assert expected.notna().all(axis=None)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)
