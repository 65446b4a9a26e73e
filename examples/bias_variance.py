"""Squared bias, variance and test error along the path, with 50 rows and 45 predictors."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from ridgeformula import ridge

rng = np.random.default_rng(1)
row_count, predictor_count, noise_sd = 50, 45, 4.0
train, test = (
    pd.DataFrame(rng.normal(size=(sample_size, predictor_count))).add_prefix("x")
    for sample_size in (row_count, 1000)
)
beta, lambdas = rng.normal(size=predictor_count), np.geomspace(1e4, 1e-2, 60)


def simulate_predictions():
    data = train.assign(y=train @ beta + rng.normal(scale=noise_sd, size=row_count))
    return ridge("y ~ .", data, lambdas, convention="textbook").predict(test)


predictions = np.array([simulate_predictions() for _ in range(100)])
squared_bias = ((predictions.mean(axis=0) - (test @ beta).to_numpy()[:, None]) ** 2).mean(axis=0)
variance = predictions.var(axis=0).mean(axis=0)
test_error = squared_bias + variance + noise_sd**2

figure, ax = plt.subplots(layout="constrained")
for name, curve in {
    "squared bias": squared_bias,
    "variance": variance,
    "test error": test_error,
}.items():
    ax.semilogx(lambdas, curve, label=name)
ax.axhline(noise_sd**2, color="0.5", linestyle="--", label="irreducible error")
best_lambda = lambdas[test_error.argmin()]
ax.plot(best_lambda, test_error.min(), "kx")
ax.set(xlabel="λ", ylabel="Mean squared error")
ax.legend()
figure.savefig("bias_variance.png", dpi=130)
print(f"The test error is least, {test_error.min():.1f}, at lambda = {best_lambda:.3g}")
print("Wrote bias_variance.png")
