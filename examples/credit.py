"""Credit's standardised coefficients, against lambda and against their relative norm."""

import matplotlib.pyplot as plt
import numpy as np

from ridgeformula import datasets, ridge

lambdas = np.geomspace(1e-2, 1e5, 100)
fit = ridge("Balance ~ .", datasets.load("Credit"), lambdas, convention="textbook")

figure, axes = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
for xvar, ax in zip(["lambda", "shrinkage"], axes, strict=True):
    fit.plot(xvar, label=["Income", "Limit", "Rating", "Student"], standardized=True, ax=ax)
figure.savefig("credit.png", dpi=130)
print("Wrote credit.png")
