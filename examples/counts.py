"""Poisson ridge with an exposure: home runs per time at bat."""

from ridgeformula import datasets, ridge

hitters = datasets.load("Hitters")
formula = (
    "HmRun ~ I(CHmRun / CAtBat) + I(CWalks / CAtBat) + log(Years) + League + offset(log(AtBat))"
)

fit = ridge(formula, hitters, family="poisson").cv().at()
print(fit.summary(), end="\n\n")
print("Expected home runs in 500 times at bat:")
print(fit.predict(hitters.head().assign(AtBat=500), interval="confidence").round(1))
