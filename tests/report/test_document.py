"""The content of the HTML report."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import load_table, simulate_data

from ridgeformula import RidgeError, load, ridge

TALL_DATA = load_table("tall")


def read_report_text(path):
    body = path.read_text("utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


@pytest.mark.parametrize(
    ("response", "family", "expected_phrase"),
    [
        ("y", "gaussian", "Root mean squared error"),
        ("cbind(y, y2)", "gaussian", "predicts y and y2"),
        ("event", "binomial", "Odds ratio"),
        ("count", "poisson", "Rate ratio"),
        ("amount", "gamma", "Ratio of means"),
        ("class", "multinomial", "Wrongly classified"),
    ],
)
def test_report_is_self_contained_and_deterministic(response, family, expected_phrase):
    def write_report(file_name):
        return (
            ridge(f"{response} ~ x1 + g", TALL_DATA, family=family, nlambda=20)
            .cv(seed=7)
            .report(file_name)
        )

    report_html, report_text = (
        write_report("a.html").read_text("utf-8"),
        read_report_text(Path("a.html")),
    )
    assert not re.search(r"https?:|<script|<link", report_html)
    assert re.findall("<h2>(.*)</h2>", report_html) == [
        *("What matters most", "How well it predicts", "Coefficients", "The penalty", "Methods")
    ]
    assert all(
        phrase in report_text
        for phrase in ("seed 7", "ridgeformula 0.", "150 rows", expected_phrase)
    )
    assert not re.search(r"\bnan\b|\w\(\)|\w=\S|lambda\.|_", report_text)
    if family == "binomial":
        with matplotlib.rc_context({"lines.linewidth": 9, "font.size": 20}):
            assert write_report("b.html").read_text("utf-8") == report_html


def test_overview_states_performance_and_top_variables():
    train_data, test_data = TALL_DATA[:100], TALL_DATA[100:]
    cv = ridge("y ~ ns(x5, 3) + x1 + g", train_data).cv()
    labels = {"y": "Yield", "x5": "Rain"}
    report_text = read_report_text(
        cv.report("r.html", title="Crops", labels=labels, test=test_data)
    )
    r2 = metrics.r2_score(test_data["y"], cv.predict(test_data))
    assert report_text.startswith("Crops") and "predicts Yield from 3 variables" in report_text
    assert f"On 50 test rows, it explains {r2:.1%} of the variation" in report_text
    assert "What matters most is Rain, followed by x1 and g" in report_text
    assert "slightly optimistic" in report_text and report_text.count("ns(") == 1


def test_report_states_absence_of_held_out_rows():
    fit = ridge("event ~ x1 + g", TALL_DATA, family="binomial").at("aic")
    for candidate_fit in (fit, load(fit.save("f.json"))):
        report_text = read_report_text(candidate_fit.report("r.html"))
        assert (
            "None were held out" in report_text
            and "How well" not in report_text
            and "x1" in report_text
        )


@pytest.mark.parametrize("file_name", ["r.pdf", "r.docx", "r.md", "r.html.txt"])
def test_other_suffixes_are_refused_before_any_work(file_name):
    fit = ridge("y ~ x1", TALL_DATA, 1).at()
    with pytest.raises(RidgeError, match=r"must end in \.html"):
        fit.report(file_name, test="not a data frame")
    assert not Path(file_name).exists()


def test_html_suffix_is_case_insensitive():
    assert "Coefficients" in read_report_text(ridge("y ~ x1", TALL_DATA, 1).at().report("r.HTM"))


def test_model_no_better_than_baseline_lists_no_top_variables():
    noise_data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 9))).add_prefix("x")
    report_text = read_report_text(ridge("x0 ~ .", noise_data).cv().report("r.html", s=0.01))
    assert "no better than the baseline" in report_text and "followed by" not in report_text


def test_long_factors_are_collapsed_and_truncation_is_stated():
    data = simulate_data(3000, 1).assign(g=[f"level{i % 40}" for i in range(3000)])
    path = ridge("y ~ .", data).at(1).report("r.html")
    assert all(f"level{i} " in read_report_text(path) for i in range(40))
    assert path.read_text("utf-8").count('type="checkbox"') == 1
    report_text = read_report_text(ridge("y ~ .", simulate_data(20, 1200)).at(1).report("r.html"))
    assert "the 30 largest of 1,201 coefficients" in report_text


def test_concurrent_reports_preserve_rc_params():
    fit = ridge("y ~ x1", TALL_DATA, 1).at()
    with matplotlib.rc_context({"font.size": 22}), ThreadPoolExecutor(4) as pool:
        original_rc_params = dict(matplotlib.rcParams)
        distinct_reports = set(pool.map(lambda i: fit.report(f"{i}.html").read_bytes(), range(6)))
        assert len(distinct_reports) == 1 and dict(matplotlib.rcParams) == original_rc_params


def test_matrix_term_is_reported_by_column():
    data = simulate_data(40, 150)
    cv = ridge("y ~ G", {"y": data["y"], "G": data.drop(columns="y")}).cv(4)
    top_column_name = cv.coef(standardized=True)[1:].abs().idxmax().removeprefix("G")
    report_text = read_report_text(cv.report("r.html"))
    assert (
        "from 150 variables" in report_text and f"and most on G: {top_column_name}," in report_text
    )


def test_multinomial_report_has_held_out_confusion_matrix():
    cv = ridge("class ~ x1 + x5", TALL_DATA, family="multinomial", nlambda=10).cv()
    confusion_matrix = metrics.confusion_matrix(TALL_DATA["class"], cv.held_out(type="class"))
    expected_rows = " ".join(
        f"{name} {row[0]} {row[1]} {row[2]}"
        for name, row in zip("abc", confusion_matrix, strict=True)
    )
    assert f"True class a b c {expected_rows}" in read_report_text(cv.report("r.html"))


def test_terms_with_equal_labels_have_separate_bars():
    path = (
        ridge("y ~ x1 + x2 + x5", TALL_DATA).at(1).report("r.html", labels={"x1": "A", "x2": "A"})
    )
    assert path.read_text("utf-8").count("<tr><th>A</th>") == 2


@pytest.mark.filterwarnings("ignore:The best of the lambdas")
def test_report_formats_perfectly_separated_classes():
    data = simulate_data(40, 150).drop(columns="y")
    y = np.arange(40) % 2
    path = ridge("y ~ G", {"y": y, "G": data.add(3 * y, axis=0)}, [1e-5, 1e-6], family="binomial")
    report_path = path.cv(4).report("r.html")
    report_text = read_report_text(report_path)
    assert (
        "×10⁻" in report_text
        and not re.search(r"\de-\d", report_text)
        and "Calibration slope" not in report_text
    )
    assert (
        "the 30 largest of 150 coefficients" in report_text
        and "the largest 30 of 150" in report_text
    )
    assert 'type="checkbox"' not in report_path.read_text("utf-8")


def test_report_states_log_scale_and_non_treatment_coding():
    report_text = read_report_text(
        ridge("log(amount) ~ x1 + g", TALL_DATA, coding="pooled").cv().report("r.html")
    )
    assert report_text.count("on the log scale") == 2 and "shows no reference" in report_text
    report_text = read_report_text(ridge("amount ~ x1 + g", TALL_DATA).cv().report("r.html"))
    assert "on the log scale" not in report_text and "shows no reference" not in report_text
