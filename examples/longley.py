"""Longley's (1967) collinear economic series: lambda, df and VIF under each selection rule."""

import pandas as pd
from statsmodels.datasets import longley

from ridgeformula import ridge

path = ridge("TOTEMP ~ .", longley.load_pandas().data, convention="textbook")
fits = {rule: path.at(rule) for rule in ("gcv", "reml", "aic", "bic", "hkb", "lw")}
fits |= {"leave-one-out": path.loo().at(), "df = 4": path.at(df=4), "least squares": path.at(0)}

rows = {name: [fit.lambda_, fit.df, fit.vif().max()] for name, fit in fits.items()}
print(pd.DataFrame(rows, index=["lambda", "df", "largest VIF"]).T.round(4), end="\n\n")
print(fits["reml"].summary())
