"""No statistic in a default file or report determines a value in a small cell's row."""

import base64
import hashlib
import html
import json
import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import PROJECT_ROOT, assert_close

from ridgeformula import RidgeError, load, ridge
from ridgeformula.model import fitted_model
from ridgeformula.plots import axes, fit_plots, path_plots
from ridgeformula.report import page

ROW_COUNT = 120
JOBS = ["clerk", "driver", "nurse"]


def make_data(cell_size, level="mayor", seed=0):
    """Return data whose first rows have a rare job, and whose last rows have a bonus."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": rng.uniform(20, 60, ROW_COUNT),
            "job": [level] * cell_size + [*np.resize(JOBS, ROW_COUNT - cell_size)],
            "sex": np.resize(["f", "m"], ROW_COUNT),
            "bonus": np.append(np.zeros(ROW_COUNT - cell_size), rng.uniform(3, 9, cell_size)),
            "w": rng.uniform(0.5, 2, ROW_COUNT),
        }
    )
    noise = rng.normal(size=ROW_COUNT)
    return data.assign(y=data["age"] / 9 + (data["job"] == "nurse") + data["bonus"] + noise)


def read_record(path):
    def decode_array(node):
        if "array" not in node:
            return node
        return np.frombuffer(base64.b64decode(node["array"]), node["dtype"]).reshape(node["shape"])

    return json.loads(path.read_text(), object_hook=decode_array)["fit"]


def collect_numbers(node):
    if isinstance(node, dict):
        return collect_numbers([*node.values()])
    if isinstance(node, list | np.ndarray):
        return [number for child in node for number in collect_numbers(child)]
    return [float(node)] if isinstance(node, float) else []


def list_hidden_slopes(fit):
    """Return the names of the slopes that have no standard error in a default file."""
    std_errors = load(fit.save("f.json")).bse.drop("(Intercept)")
    return std_errors.index[std_errors.isna()].tolist()


def read_report_text(path):
    body = path.read_text("utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


@pytest.fixture
def plot_calls(monkeypatch):
    """Record the arguments of the report's plotting functions by name, and skip rendering."""
    calls = {}

    def record_calls(module, name):
        original_function = getattr(module, name)

        def record_call(ax, *args):
            calls.setdefault(name, []).append(args)
            return original_function(ax, *args)

        monkeypatch.setattr(module, name, record_call)

    def draw_without_rendering(panel):
        from matplotlib.figure import Figure

        panel.draw_func(Figure().add_subplot())
        return ""

    record_calls(axes, "draw_scatter")
    record_calls(fit_plots, "draw_effect_points")
    record_calls(path_plots, "draw_coefficient_path")
    monkeypatch.setattr(page, "_render_svg", draw_without_rendering)
    return calls


def list_disclosures(path, data, cell_size, is_weighted):
    """Return the names of the formulas that recover a small cell's statistic from the file."""
    record = read_record(path)
    weights = data["w"].to_numpy() if is_weighted else np.ones(ROW_COUNT)
    bonus = data["bonus"].to_numpy()
    bonus_mean = np.average(bonus, weights=weights)
    bonus_sd = np.sqrt(np.average((bonus - bonus_mean) ** 2, weights=weights))
    intercept, *slopes = record["coefficients"][0]
    bonus_index = record["columns"].index("bonus")
    slope = slopes[bonus_index]
    confidential_statistics = {
        "mean": bonus_mean,
        "sd": bonus_sd,
        "centre": slope * bonus.mean(),
        "importance": abs(slope) * bonus_sd,
    }
    if is_weighted:
        confidential_statistics["weight"] = weights[:cell_size].sum()
        confidential_statistics["weight fraction"] = weights[:cell_size].sum() / weights.sum()
    saved_numbers = np.array(collect_numbers(record))
    disclosure_names = [
        name
        for name, statistic in confidential_statistics.items()
        if np.isclose(saved_numbers, statistic, 1e-9, 0).any()
    ]

    # The mean response is the intercept plus each slope times its column's mean. The reader is
    # given the means of all the other columns.
    x = ridge(record["formula"], data, 1, coding=record["design"]["coding"]).model_matrix()
    column_means = np.average(x[record["columns"]], axis=0, weights=weights)
    remainder = (
        record["terms"]["baseline"][0]
        - intercept
        - np.delete(column_means * slopes, bonus_index).sum()
    )
    if np.isclose(remainder / slope, bonus_mean, 1e-6):
        disclosure_names.append("subtraction")

    # Least squares fits a level's mean response exactly, at its mean predictors.
    cell_slice = slice(cell_size)
    cell_means = np.average(x[record["columns"]][cell_slice], axis=0, weights=weights[cell_slice])
    nonzero_mask = np.append(1, cell_means) != 0
    fitted_mean = (
        record["unpenalized"]["estimates"][0][nonzero_mask] @ np.append(1, cell_means)[nonzero_mask]
    )
    if np.isclose(
        fitted_mean, np.average(data["y"][cell_slice], weights=weights[cell_slice]), 1e-8
    ):
        disclosure_names.append("unpenalized")
    return disclosure_names


@pytest.mark.parametrize("seed", range(16))
def test_default_file_discloses_no_statistic_of_a_small_cell(seed):
    rng = np.random.default_rng(seed)
    cell_size, is_weighted = 1 + seed % 4, seed >= 8
    data = make_data(cell_size, rng.choice(["abbot", "mayor", "zoologist"]), seed)
    term = rng.choice(["job", "C(job, contr.sum)", "C(job, contr.helmert)", "ordered(job)"])
    options = {"weights": "w" if is_weighted else None, "standardize": bool(rng.integers(2))}
    fit = ridge(f"y ~ age + {term} + bonus", data, 10 ** rng.uniform(-2, 0), **options).at()

    expected = ["mean", "sd", "centre", "importance", "subtraction", "unpenalized"]
    sensitive_path = fit.save("sensitive.json", sensitive=True)
    assert {*list_disclosures(sensitive_path, data, cell_size, is_weighted)} >= {*expected}
    for path in (fit.save("f.json"), load(sensitive_path).save("again.json")):
        assert list_disclosures(path, data, cell_size, is_weighted) == []

    loaded_fit = load(load("f.json").save("twice.json"))
    assert loaded_fit.predict(data).equals(fit.predict(data))
    unseen_data = data.assign(job="pilot")
    if term == "job":
        assert_close(
            loaded_fit.predict(unseen_data, unseen="average"),
            fit.predict(unseen_data, unseen="average"),
        )
    terms = loaded_fit.predict(data, type="terms")
    assert_close(terms.sum(axis=1) + terms.attrs["constant"], fit.predict(data))
    assert "bonus" in str(loaded_fit.summary()) and not fit.tidy()["std_error"].isna().any()


@pytest.mark.parametrize("seed", range(8))
def test_default_report_discloses_no_number_of_a_small_cell(seed, plot_calls):
    cell_size, level = 1 + seed % 4, ["mayor", "abbot"][seed // 4]
    data = make_data(cell_size, level, seed)
    formula = ["y ~ age + job + bonus", "y ~ age * job + bonus"][seed % 3 == 0]
    cv = ridge(formula, data, nlambda=8).cv(3)
    report_text = read_report_text(cv.report("r.html"))
    assert "leaves out 2 small cells" in report_text

    coefficients = cv.coef()
    hidden_pattern = "mayor|bonus" if level == "mayor" else "job|bonus|Int"
    is_refused = "*" in formula
    is_hidden = coefficients.index.str.contains(hidden_pattern) | is_refused
    table_text = report_text.partition("Each is the change")[2].partition("The penalty")[0]
    printed_numbers = [
        float(number_text.replace("−", "-"))
        for number_text in re.findall(r"−?\d+\.\d+", table_text)
    ]
    assert not any(
        float(f"{coefficient:.3g}") in printed_numbers for coefficient in coefficients[is_hidden]
    )
    assert "bonus" not in table_text and "mayor" not in table_text
    if is_refused:
        assert not printed_numbers and not plot_calls
        return
    if level == "mayor":
        assert all(
            float(f"{coefficient:.3g}") in printed_numbers
            for coefficient in coefficients[~is_hidden]
        )
        assert plot_calls["draw_effect_points"][0][0] == JOBS
    assert all(
        level not in level_names for level_names, _ in plot_calls.get("draw_effect_points", [])
    )
    for _, curves, labels in plot_calls.get("draw_coefficient_path", []):
        assert not curves[:, is_hidden[1:]].any() and not is_hidden[1:][[*labels]].any()
    observed = plot_calls["draw_scatter"][0][1]
    assert {*observed} <= {*data["y"][cell_size:-cell_size]}
    assert len(observed) == ROW_COUNT - max(2 * cell_size, 5)


def test_unpenalized_estimate_is_not_recoverable_from_mean_response():
    data = make_data(1)
    fit = ridge("y ~ age + I(job == 'mayor')", data, 0.1).at()

    def solve_for_row(record):
        """Solve for the row's age and response from its residuals at lambda = 0 and 0.1."""
        intercept, age_slope, _ = record["unpenalized"]["estimates"][0]
        mean_fit = intercept + age_slope * record["model"]["centre"][0]
        unpenalized_level = intercept + ROW_COUNT * (record["terms"]["baseline"][0] - mean_fit)
        ridge_intercept, ridge_slope, effect = record["coefficients"][0]
        penalty = 0.1 * record["model"]["units"]["glmnet"] * (ROW_COUNT - 1) / ROW_COUNT**2
        ridge_level = ridge_intercept + effect * (1 + penalty)
        age = (ridge_level - unpenalized_level) / (age_slope - ridge_slope)
        return [age, ridge_level + ridge_slope * age]

    assert_close(
        solve_for_row(read_record(fit.save("f.json", sensitive=True))),
        data.loc[0, ["age", "y"]],
        1e-6,
    )
    assert np.isnan(solve_for_row(read_record(fit.save("f.json")))).all()


def test_sensitive_report_shows_everything(plot_calls):
    data = make_data(1)
    fit = ridge("y ~ age + job + bonus", data, 0.1).at()
    report_text = read_report_text(fit.report("r.html", sensitive=True))
    assert f"mayor {fit.params['jobmayor']:.3g}".replace("-", "−") in report_text
    assert "small cell" not in report_text and "mayor" in plot_calls["draw_effect_points"][0][0]
    fit.report("r.html")
    residuals = [arguments[1] for arguments in plot_calls["draw_scatter"]]
    assert_close(residuals[0], fit.resid)
    assert np.isnan(residuals[1][[0, -1]]).all() and np.isnan(residuals[1]).sum() == 5


@pytest.mark.parametrize("sensitive", [False, True])
def test_loaded_fit_reports_without_small_cells(sensitive, plot_calls):
    loaded_fit = load(
        ridge("y ~ age + job + bonus", make_data(2), 0.1).at().save("f.json", sensitive=sensitive)
    )
    report_text = read_report_text(loaded_fit.report("r.html"))
    assert (
        "2 small cells" in report_text and "mayor" not in report_text and "nan" not in report_text
    )
    assert "mayor" in read_report_text(loaded_fit.report("r.html", sensitive=True))
    for kind in ("coef", "columns", "importance"):
        assert loaded_fit.plot(kind).has_data()


def test_importance_of_a_factor_covers_its_large_levels():
    data = make_data(2)
    fit = ridge("y ~ age + job", data, 0.1, weights="w").at()
    effects = data["job"].map(lambda job: fit.params.get(f"job{job}", 0.0))[2:]
    expected = np.sqrt(np.cov(effects, aweights=data["w"][2:], ddof=0))
    assert load(fit.save("f.json")).importance()["job"] == pytest.approx(expected)


@pytest.mark.parametrize(("cell_size", "expected"), [(4, ["jobmayor", "bonus"]), (5, [])])
def test_threshold_is_five_rows(cell_size, expected):
    assert (
        list_hidden_slopes(ridge("y ~ age + job + bonus", make_data(cell_size), 0.1).at())
        == expected
    )


def test_rows_of_zero_weight_do_not_count():
    data = make_data(5)
    data.loc[[0, ROW_COUNT - 1], "w"] = 0
    fit = ridge("y ~ age + job + bonus", data, 0.1, weights="w").at()
    assert list_hidden_slopes(fit) == ["jobmayor", "bonus"]


def test_column_that_is_constant_outside_a_few_rows_is_small():
    fit = ridge("y ~ age + I(7 - bonus)", make_data(2), 0.1).at()
    assert list_hidden_slopes(fit) == ["I(7 - bonus)"]
    assert read_record(Path("f.json"))["small_cells"]["hidden"].tolist() == [True, False, True]


def test_pooled_level_is_not_recoverable_by_subtraction():
    fit = ridge("y ~ age + job", make_data(1), 0.1, coding="pooled").at()
    assert fit.params.filter(like="job").sum() == pytest.approx(0, abs=1e-9)
    assert list_hidden_slopes(fit) == ["jobmayor", "jobnurse"]


@pytest.mark.parametrize(
    ("job", "sex", "hidden_count"),
    [("nurse", "m", 1), ("nurse", "f", 2), ("clerk", "m", 3), ("clerk", "f", 5)],
)
def test_small_interaction_cell_is_hidden(job, sex, hidden_count, plot_calls):
    data = make_data(0)
    data = data.drop(data.index[(data["job"] == job) & (data["sex"] == sex)][2:])
    fit = ridge("y ~ age + job * sex", data, 0.1).at()
    hidden = list_hidden_slopes(fit)
    assert len(hidden) == hidden_count and "jobnurse:sexm" in hidden and "age" not in hidden
    assert (
        "1 small cell:" in read_report_text(fit.report("r.html"))
        and "draw_effect_points" not in plot_calls
    )


@pytest.mark.parametrize(
    ("terms", "cell_size", "level", "reason"),
    [
        ("age * job", 2, "mayor", "age:job"),
        ("age * job", 4, "abbot", "age:job"),
        ("age * C(job, contr.sum)", 1, "mayor", "interaction"),
        ("sex * job", 1, "mayor", "same 1 row"),
        ("age * bonus", 3, "mayor", "same 3 row"),
        ("age * I(1 - (bonus > 0))", 1, "mayor", "gives a small cell"),
        ("age + bonus + I(bonus^2)", 2, "mayor", "same 2 row"),
        ("age + job + I(job == 'abbot')", 1, "abbot", "same 1 row"),
        ("age + scale(bonus)", 1, "mayor", "stores statistics"),
        ("job", 1, "mayor", "only term"),
    ],
)
def test_models_that_disclose_a_cell_are_refused(terms, cell_size, level, reason):
    fit = ridge(f"y ~ {terms}", make_data(cell_size, level), 0.1).at()
    for candidate_fit in (fit, load(fit.save("f.json", sensitive=True))):
        with pytest.raises(RidgeError, match=f"{reason}.*sensitive=True"):
            candidate_fit.save("f.json")


@pytest.mark.parametrize("observed_count", [1, 3, 100])
def test_imputed_mean_of_a_small_cell_is_refused(observed_count):
    data = make_data(3)
    data.loc[: ROW_COUNT - observed_count - 1, "bonus"] = np.nan
    with pytest.raises(RidgeError, match="imputed mean of bonus"):
        ridge("y ~ age + bonus", data, 0.1, missing="impute").at().save("f.json")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_singleton_columns_are_refused_only_if_they_share_a_row(container):
    rng = np.random.default_rng(0)
    word_indicators = np.hstack([rng.random((40, 3)) < 0.5, np.eye(40)[:, :6]])
    y = rng.normal(size=40)
    fit = ridge("y ~ X", {"y": y, "X": container(word_indicators)}, 1).at()
    assert len(list_hidden_slopes(fit)) == 6
    word_indicators = np.column_stack([word_indicators, word_indicators[:, -1]])
    with pytest.raises(RidgeError, match="same 1 row"):
        ridge("y ~ X", {"y": y, "X": container(word_indicators)}, 1).at().save("f.json")


def test_mean_of_a_small_matrix_column_is_not_saved():
    data = make_data(1)
    fit = ridge("y ~ X", {"y": data["y"], "X": data[["age", "bonus"]].to_numpy()}, 0.1).at()
    numbers = collect_numbers(read_record(fit.save("f.json")))
    assert np.isclose(numbers, data["age"].mean(), 1e-9).any()
    assert not np.isclose(numbers, data["bonus"].mean(), 1e-9).any()


def test_cells_are_counted_across_chunks_and_partitions(monkeypatch):
    monkeypatch.setattr(fitted_model.FittedModel, "sum_over_chunks", reduce_in_small_chunks)
    data = make_data(4).assign(common=lambda frame: 1.0 * (frame.index % 24 == 0))
    data = data.sample(frac=1, random_state=0).reset_index(drop=True)
    for frame in (data, dd.from_pandas(data, 3)):
        fit = ridge("y ~ age + job + bonus + common", frame, 0.1).at()
        assert list_hidden_slopes(fit) == ["jobmayor", "bonus"]
    with pytest.raises(RidgeError, match="same 4 row"):
        ridge("y ~ job + I(age * (job == 'mayor'))", data, 0.1).at().save("f.json")


def reduce_in_small_chunks(self, summarize, chunk_rows=None):
    return self.data_source.chunked_data.reduce_chunks(
        summarize, lambda left_summary, right_summary: left_summary + right_summary, 16
    )


@pytest.mark.filterwarnings("ignore:The best of the lambdas")
@pytest.mark.parametrize(("weights", "is_masked"), [(None, False), ("w", True)])
def test_confusion_table_hides_the_weight_of_a_few_rows(weights, is_masked, plot_calls):
    data = make_data(0)
    data["group"] = pd.cut(data["age"], 3, labels=["a", "b", "c"])
    data.loc[data["age"].idxmin(), "group"] = "c"
    cv = ridge("group ~ age", data, [1, 0.01], family="multinomial", weights=weights).cv(3)
    assert ("under 5 rows" in read_report_text(cv.report("r.html"))) == is_masked
    assert "under 5 rows" not in read_report_text(
        cv.at("lambda.min").report("r.html", sensitive=True)
    )


def test_small_cells_of_an_old_file_are_inferred():
    document = json.loads((PROJECT_ROOT / "tests" / "saved" / "v2" / "pooled.json").read_text())
    variable = dict(document["fit"]["design"]["variables"])["g"]
    variable["rows"][1] = 2
    record_json = json.dumps(document["fit"], sort_keys=True)
    document["sha256"] = hashlib.sha256(record_json.encode()).hexdigest()
    Path("old.json").write_text(json.dumps(document))
    assert "g" + variable["levels"][1] in list_hidden_slopes(load("old.json"))


@pytest.mark.parametrize(("family", "level"), [("poisson", "mayor"), ("binomial", "abbot")])
def test_notes_do_not_name_a_separating_small_level(family, level, plot_calls):
    data = make_data(2, level)
    data["y"] = np.append([0, 0], np.random.default_rng(0).integers(2, size=ROW_COUNT - 2))
    fit = ridge("y ~ age + job", data, 0.1, family=family).at()
    assert "separated by 'job" in str(fit.summary())
    for candidate_fit in (fit, load(fit.save("sensitive.json", sensitive=True))):
        assert "separated" not in candidate_fit.save("f.json").read_text()
        report_text = read_report_text(candidate_fit.report("r.html"))
        assert "separated" not in report_text and "no intervals" in report_text


@pytest.mark.filterwarnings("ignore:The best of the lambdas")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "terms", ["job", "job + year", "job + I(year / 7)", "job + I(job == 'mayor')", "sex * job"]
)
def test_report_of_refused_discrete_model_has_no_estimate_or_row(terms, weights, plot_calls):
    data = make_data(1).assign(year=2024.1)
    cv = ridge(f"y ~ {terms}", data, nlambda=5, weights=weights).cv(3)
    for result in (cv, ridge(f"y ~ {terms}", data, 0.1, weights=weights).at()):
        with pytest.raises(RidgeError, match=r"only term that varies|same 1 row"):
            result.save("f.json")
        report_text = read_report_text(result.report("r.html"))
        assert not re.search("Intercept|nurse|What matters", report_text) and not plot_calls
        assert "omit all the rows" in report_text


def test_matrix_with_one_varying_singleton_column_is_refused():
    data = make_data(1)
    matrix = np.column_stack([data["bonus"], np.ones(ROW_COUNT)])
    with pytest.raises(RidgeError, match="only term that varies"):
        ridge("y ~ X", {"y": data["y"], "X": matrix}, 0.1).at().save("f.json")


@pytest.mark.parametrize("class_size", [4, 5])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("job", "multinomial"),
        ("I(bonus > 0)", "binomial"),
        ("I(bonus == 0)", "binomial"),
        ("cbind(visits, 9 - visits)", "binomial"),
        ("visits", "poisson"),
        ("visits", "gaussian"),
        ("Surv(w, bonus > 0)", "cox"),
    ],
)
def test_small_response_class_is_refused_and_not_reported(response, family, class_size, plot_calls):
    data = make_data(class_size + 1)
    data = data.assign(visits=data["bonus"].astype(int), is_used=1.0)
    data.loc[[0, ROW_COUNT - 1], "is_used"] = 0
    fit = ridge(f"{response} ~ age + sex", data, 0.1, family=family, weights="is_used").at()
    report_text = read_report_text(fit.report("r.html"))
    if class_size == 5:
        assert "small cell" not in report_text and load(fit.save("f.json")).nobs == fit.nobs
        return
    assert "No coefficient is shown for age and sex" in report_text
    assert "Coefficients" not in report_text and not plot_calls
    for candidate_fit in (fit, load(fit.save("sensitive.json", sensitive=True))):
        with pytest.raises(RidgeError, match=r"the response .* so few"):
            candidate_fit.save("f.json")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("term", ["job", "ordered(job)"])
def test_default_file_preserves_relative_risks_of_a_small_factor(term, weights):
    data = make_data(2)
    fit = ridge(f"Surv(exp(y), age > 25) ~ age + {term}", data, 0.1, weights=weights).at()
    loaded_fit = load(load(fit.save("f.json")).save("again.json"))
    assert_close(loaded_fit.predict(data), fit.predict(data), 1e-10)
    if weights:
        means = np.average(
            ridge(fit.formula, data, 1).model_matrix().filter(like="job"), axis=0, weights=data["w"]
        )
        risk_reference = read_record(Path("f.json"))["model"]["risk_reference"]
        assert not np.isclose(risk_reference[:, None], means, 1e-9, 0).any()


def test_default_file_preserves_relative_risks_of_a_small_interaction_cell():
    data = make_data(0)
    data = data.drop(data.index[(data["job"] == "nurse") & (data["sex"] == "m")][2:])
    fit = ridge("Surv(exp(y), age > 25) ~ age + ordered(job) * ordered(sex)", data, 0.1).at()
    assert_close(load(fit.save("f.json")).predict(data), fit.predict(data), 1e-10)


@pytest.mark.parametrize("terms", ["job * sex", "sex * job", "job * male", "job * sex * shift"])
@pytest.mark.parametrize("seed", range(4))
def test_hidden_coefficients_are_those_that_depend_on_the_small_cell(terms, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"job": rng.choice(JOBS, 400), "sex": rng.choice(["f", "m"], 400)})
    data = data.assign(male=1 * (data["sex"] == "m"), shift=rng.choice(["a", "b"], 400))
    variables = terms.split(" * ")
    cell_indices = data.index[(data[variables] == data.loc[0, variables]).all(axis=1)]
    data = data.drop(cell_indices[2:]).assign(y=lambda frame: rng.normal(size=len(frame)))
    fit = ridge(f"y ~ {terms}", data, 0.1).at()
    model_matrix = ridge(fit.formula, data, 1).model_matrix()
    x = np.column_stack([np.ones(len(data)), model_matrix[fit.params.index[1:]]])
    expected = abs(np.linalg.pinv(x)[:, 0]) > 1e-9  # The derivatives with respect to y[0].
    assert read_record(fit.save("f.json"))["small_cells"]["hidden"].tolist() == expected.tolist()


def test_report_names_omitted_terms_and_the_sensitive_option(plot_calls):
    data = make_data(0)
    data = data.drop(data.index[(data["job"] == "clerk") & (data["sex"] == "f")][2:])
    report_text = read_report_text(ridge("y ~ job * sex + age", data, 0.1).at().report("r.html"))
    assert "No coefficient is shown for job, sex and job × sex." in report_text
    assert "sensitive=True" in report_text and "largest of" not in report_text


def test_report_does_not_name_a_small_column_of_the_dot(plot_calls):
    fit = ridge("y ~ .", make_data(2)[["y", "age", "w", "bonus"]], 0.1).at()
    report_text = read_report_text(fit.report("r.html"))
    assert "1 unnamed term" in report_text and "bonus" not in report_text
