"""Four rows and five predictors, where least squares has no unique answer and ridge does."""

import numpy as np
import pandas as pd

from ridgeformula import ridge

data = pd.DataFrame(
    [
        [0.8, 1.2, 0.5, -0.7, 1.0, 3.2],
        [1.0, 0.8, -0.4, 0.5, -1.2, 2.5],
        [-0.5, 0.3, 1.2, 0.9, -0.1, 1.8],
        [0.2, -0.9, -0.7, 1.1, 0.5, 2.9],
    ],
    columns=[*"ABCDE", "Trait"],
)
fit = ridge("Trait ~ .", data, lambdas=2, convention="textbook").at()
print(data.assign(fitted=fit.fittedvalues), end="\n\n")

# Compute the same coefficients directly: standardise, then solve (Z'Z + 2I) b = Z'y.
x = data.drop(columns="Trait")
z = (x - x.mean()) / x.std(ddof=0)
slopes = np.linalg.solve(z.T @ z + 2 * np.eye(5), z.T @ data["Trait"])
print(
    pd.DataFrame({"ridge": fit.coef(standardized=True), "by hand": [data["Trait"].mean(), *slopes]})
)
