"""Sign constraints: non-negative coefficients for collinear batting statistics."""

import pandas as pd

from ridgeformula import compare, datasets, ridge

hitters = datasets.load("Hitters")
formula = "Salary ~ AtBat + Hits + HmRun + Runs + RBI + Walks + CAtBat + CHits + CRuns + CRBI"

models = {
    "any sign": ridge(formula, hitters).cv(),
    "not negative": ridge(formula, hitters, lower_limits=0).cv(),
}
print(pd.DataFrame({name: cv.coef() for name, cv in models.items()}).round(2), end="\n\n")
print(compare(models), end="\n\n")
print(models["not negative"].summary())
