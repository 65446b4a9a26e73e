"""Write the example files of format version 2: ``python tests/saved/make_v2.py``.

They show that old files still open, so they must never be written again once that version has
been released.
"""

from pathlib import Path

import pandas as pd

from ridgeformula import ridge

SAVED_DIRECTORY = Path(__file__).parent
STATEFUL_FORMULA = (
    "amount ~ twice(exposure) + scale(x1) * g + poly(x2, 3) + bs(x3, df = 5) + cut(x5, 3) + day + l"
    " + ns(x4, knots = knots) + o + I((w - mean(w)) / sd(w)) + C(class, contr.sum)"
)
IMPUTED_FORMULA = "y ~ x1 + g + C(class, contr.sum) + C(fold, contr.helmert)"


def write_example_files(output_directory):
    data = pd.read_csv(SAVED_DIRECTORY.parent / "reference" / "tall.csv")

    weighted_path = ridge(
        "y ~ x1 + x2 + x3 + x4 + x5 + g", data, 7, convention="textbook", weights="w"
    )
    weighted_path.at().save(output_directory / "sensitive.json", sensitive=True)
    ridge("y ~ ns(x1, 3) + x2 * g + poly(x3, 2)", data, 0).at().save(
        output_directory / "terms.json"
    )
    ridge("event ~ x1 + x5", data[:100], family="binomial").cv().save(
        output_directory / "validated.json"
    )

    ridge("y ~ x1 + x2 + x5", data, 0, lower_limits=0).at().save(output_directory / "limits.json")
    cox_path = ridge("Surv(amount, event == 'yes') ~ x1 + x2 + strata(g)", data, 0)
    cox_path.at().save(output_directory / "cox.json", sensitive=True)

    ridge("class ~ x1 + x2", data, 0, family="multinomial").at().save(
        output_directory / "classes.json"
    )
    pooled_path = ridge("y ~ x1 + g", data, 7, convention="textbook", coding="pooled")
    pooled_path.at().save(output_directory / "pooled.json")

    wide_data = pd.read_csv(SAVED_DIRECTORY.parent / "reference" / "wide.csv")
    matrix_data = {"y": wide_data["y"], "G": wide_data.filter(regex=r"^x\d+$")}
    wide_path = ridge("y ~ G", matrix_data, 7, convention="textbook", standardize=False)
    wide_path.at().save(output_directory / "matrix.json", sensitive=True)

    incomplete_data = data.assign(
        o=pd.Categorical(data["fold"], [4, 1, 3, 2], ordered=True),
        day=pd.date_range("2020-01-01", periods=150),
        l=data["x3"] > 0,
        x1=data["x1"].mask(data.index % 9 == 0),
        g=data["g"].mask(data.index % 7 == 0),
    )
    ridge(IMPUTED_FORMULA, incomplete_data, 0, missing="impute").at().save(
        output_directory / "imputed.json"
    )
    context = {"twice": lambda x: 2 * x, "knots": [-1, 1.5]}
    options = {"family": "gamma", "missing": "impute", "coding": "pooled", "context": context}
    ridge(STATEFUL_FORMULA, incomplete_data, 0.1, **options).at().save(
        output_directory / "stateful.json"
    )


if __name__ == "__main__":
    write_example_files(SAVED_DIRECTORY / "v2")
