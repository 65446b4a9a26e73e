"""Logistic ridge: which of Credit's customers are students?"""

import pandas as pd

from ridgeformula import datasets, ridge

credit = datasets.load("Credit")
train, test = credit[:300], credit[300:]

cv = ridge("Student ~ .", train, family="binomial").cv()
print(cv.summary(), end="\n\n")
print(pd.crosstab(test["Student"], cv.predict(test, type="class").rename("predicted")))
print(f"\nAUC on the last 100 customers: {cv.score(test, measure='auc'):.3f}")
