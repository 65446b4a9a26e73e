"""The content of printed summaries."""

from support import load_table, simulate_data

from ridgeformula import load, ridge

TALL_DATA = load_table("tall")


def to_normalized_text(printable):
    return " ".join(str(printable).split())


def test_summary_reports_formula_rows_lambda_and_seed():
    data = load_table("hitters")
    text = to_normalized_text(ridge("Salary ~ .", data).cv(r_seed=1).summary())
    textbook_lambda = 25.52821 * 263 / data["Salary"].std(ddof=0)
    for expected_text in (
        "Salary ~ .",
        "263 used, 59 left out for missing values in 'Salary'",
        "25.53 in the glmnet",
        f"{textbook_lambda:.4g} in the textbook",
        "set.seed(1)",
    ):
        assert expected_text in text


def test_summary_of_wide_data_is_truncated():
    cv = ridge("y ~ .", simulate_data(20, 20_000)).cv(3)
    assert all(len(repr(printable).splitlines()) < 45 for printable in (cv, cv.path, cv.at()))
    assert "100 largest of 20,001" in str(cv.summary())


def test_summary_names_columns_with_dropped_or_imputed_values():
    data = TALL_DATA.assign(
        x1=TALL_DATA["x1"].mask(TALL_DATA.index < 7), g=TALL_DATA["g"].mask(TALL_DATA.index > 146)
    )
    path = ridge("y ~ x1 + x2 + g", data)
    for printable in (path, path.cv(), path.at(1), load(path.at(1).save("f.json"))):
        assert "10 left out for missing values in 'x1' (7), 'g' (3)" in to_normalized_text(
            printable
        )
    assert "Filled in: 10 values in 'x1' (7), 'g' (3)" in to_normalized_text(
        ridge(path.formula, data, missing="impute")
    )


def test_fit_summary_includes_held_out_loss():
    cv = ridge("y ~ x1 + g", TALL_DATA).cv()
    expected_line = f"Held out: mean squared error {cv.cvm.min():.4g}"
    for summary in (cv.summary(), cv.at().summary(), cv.at(cv.lambda_min), load(cv.save("f.json"))):
        assert expected_line in to_normalized_text(summary)


def test_summary_notes_lambda_at_grid_boundary():
    path = ridge("Salary ~ .", load_table("hitters"))
    boundary_cv = path.cv(r_seed=1)
    assert boundary_cv.lambda_min == path.lambdas[-1]
    assert "lambda.min is the smallest that was tried" in to_normalized_text(boundary_cv)
    assert "is the smallest that was tried" in to_normalized_text(boundary_cv.summary())
    assert "that was tried" not in to_normalized_text(path.cv().summary()) + to_normalized_text(
        boundary_cv.summary("lambda.1se")
    )


def test_a_long_formula_is_wrapped():
    data = simulate_data(60, 30)
    formula = "y ~ " + " + ".join(data.columns[:-1])
    path = ridge(formula, data)
    assert max(map(len, repr(path).splitlines())) <= 92 and formula in to_normalized_text(path)


def test_summary_suggests_pooled_coding_for_rare_levels():
    data = TALL_DATA.assign(g=[*"abc", *["z"] * 147])
    assert 'coding="pooled"' in to_normalized_text(ridge("y ~ x1 + g", data).at(1))
    assert "pooled" not in to_normalized_text(ridge("y ~ x1 + g", data, coding="pooled").at(1))
