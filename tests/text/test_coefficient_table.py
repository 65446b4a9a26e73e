"""Tidy coefficient frames and formatted coefficient tables."""

import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from great_tables import GT
from statsmodels.iolib.summary2 import summary_col
from support import assert_close, load_reference, load_table, simulate_data

from ridgeformula import RidgeError, ridge

TALL_DATA = load_table("tall")


def test_tidy_has_the_same_columns_however_lambda_was_chosen():
    cv = ridge("y ~ .", simulate_data(60, 3), penalty_factor={"x0": 0}).cv()
    wide_fit = ridge("y ~ .", simulate_data(10, 30)).at(1)
    expected = (
        "term estimate std_estimate unpenalized std_error statistic p_value conf_low conf_high"
    )
    for fit in (
        wide_fit,
        *(cv.at(lambda_spec) for lambda_spec in ("lambda.min", "lambda.1se", "gcv", 2.0, 0)),
    ):
        for kind in ("unpenalized", "bayes", "sampling"):
            assert list(fit.tidy(kind)) == expected.split()


def test_headings_name_the_interval_kind():
    fit = ridge("y ~ .", simulate_data(60, 3)).at(1)
    assert "Unpenalised fit" in str(fit.summary()) and "credible" not in str(fit.summary())
    bayes_text = str(fit.summary("bayes"))
    assert "credible" in bayes_text and "Unpenalised" not in bayes_text


def test_odds_ratios_match_r():
    reference = load_reference("assessment")["binomial"]
    path = ridge("event ~ x1 + x5", TALL_DATA[:100], family="binomial")
    tidy = path.at(0.3).tidy(exponentiate=True)
    assert_close(tidy[["unpenalized", "conf_low", "conf_high"]], reference["odds"], 1e-7)
    assert_close(
        tidy[["std_error", "statistic", "p_value"]], np.array(reference["table"])[:, 1:], 1e-6
    )
    assert_close(np.log(tidy["estimate"]), path.coef(0.3))


def test_only_ratios_are_exponentiated():
    assert_close(
        np.log(ridge("log(amount) ~ x1", TALL_DATA).at(0).tidy(exponentiate=True)["estimate"]),
        smf.ols("np.log(amount) ~ x1", TALL_DATA).fit().params,
    )
    with pytest.raises(RidgeError, match="is not a ratio"):
        ridge("y ~ x1", TALL_DATA).at(1).summary(exponentiate=True)


def test_publication_table_matches_statsmodels():
    fit = ridge("event ~ log(amount) + relevel(factor(g), 'q')", TALL_DATA, family="binomial").at(0)
    labels = {"amount": "Dose", "g": "Site", "event": "Relapse"}
    text = str(fit.summary(exponentiate=True, labels=labels, digits=2))
    statsmodels_fit = smf.logit(
        "I(1 * (event == 'yes')) ~ np.log(amount) + C(g, Treatment('q'))", TALL_DATA
    )
    statsmodels_fit = statsmodels_fit.fit(disp=0)
    (name,) = [name for name in statsmodels_fit.params.index if name.endswith("[T.r]")]
    expected_ratios = np.exp([statsmodels_fit.params[name], *statsmodels_fit.conf_int().loc[name]])
    lines = [" ".join(line.split()) for line in text.splitlines()]
    header_index = lines.index("Site")
    assert (
        lines[header_index - 1].startswith("log(Dose) ")
        and lines[header_index + 1] == "q (reference)"
    )
    assert lines[header_index + 3] == "r {:.2f} {:.2f} {:.2f} {:.3f}".format(
        *expected_ratios, statsmodels_fit.pvalues[name]
    )
    assert "Odds ratio Lower 95% Upper 95% p-value" in lines and "Response: Relapse" in lines


@pytest.mark.parametrize("options", [{"labels": ["a"]}, {"digits": -1}, {"exponentiate": "no"}])
def test_invalid_summary_options_raise(options):
    with pytest.raises(RidgeError, match=f"{next(iter(options))} must be"):
        ridge("count ~ x1", TALL_DATA, family="poisson").at(1).summary(**options)


def test_summary_col_matches_ols():
    data, formula = load_table("hitters"), "Salary ~ Hits * Division"
    fits = [smf.ols(formula, data).fit(), ridge(formula, data).at(0)]
    (comparison_table,) = summary_col(fits, stars=True, include_r2=False).tables
    assert (
        len(comparison_table) == 8
        and comparison_table.iloc[:, 0].tolist() == comparison_table.iloc[:, 1].tolist()
    )


def test_summary_col_uses_unpenalized_significance_stars():
    data, formula = load_table("hitters"), "Salary ~ Hits + Walks + Errors + Runs"
    fits = [smf.ols(formula, data).fit(), ridge(formula, data).at(1e4)]
    (comparison_table,) = summary_col(fits, stars=True, include_r2=False).tables
    star_counts = comparison_table.map(lambda cell: cell.count("*"))
    assert star_counts.iloc[:, 0].tolist() == star_counts.iloc[:, 1].tolist() and star_counts.any(
        axis=None
    )
    (wide_table,) = summary_col([ridge("y ~ .", simulate_data(5, 9)).at(1)], stars=True).tables
    assert "*" not in wide_table.to_string()


def test_great_tables_renders_tidy_output():
    cv = ridge("Salary ~ .", load_table("hitters"), nlambda=5).cv()
    for tidy_source, expected_text in (
        (cv.at(), "DivisionW"),
        (cv.path, "DivisionW"),
        (cv, "std_error"),
    ):
        assert expected_text in GT(tidy_source.tidy()).as_raw_html()


def test_label_lookup_ignores_whitespace():
    fit = ridge("y ~ log2(amount / 100) * g", TALL_DATA).at(1)
    text = str(fit.summary(labels={"log2(amount / 100)": "Dose", "g:log2(amount/100)": "Both"}))
    assert "\nDose " in text and "\nBoth\n" in text and "amount" not in text


def test_a_table_of_ratios_has_no_intercept_and_no_ratio_of_zero():
    fit = ridge("event ~ I(-x5 / 100)", TALL_DATA, family="binomial").at(0)
    text = str(fit.summary(exponentiate=True, digits=2))
    assert "Intercept" not in text and "<0.01" in text and "0.00 " not in text


def test_largest_coefficients_are_selected_per_class():
    fit = ridge(
        "class ~ .", load_table("wide").filter(regex="^(x|class)"), 1, family="multinomial"
    ).at()
    sections = str(fit.summary()).split("== ")[1:]
    for label, section in zip("abc", sections, strict=True):
        largest_names = fit.coef(standardized=True)[label][1:].abs().nlargest(32).index
        assert set(re.findall(r"^x\d+", section, re.MULTILINE)) == set(largest_names)
    assert "The 99 largest of 183" in sections[-1]
