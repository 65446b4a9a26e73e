"""Least squares against ridge in 50 samples of y = x1 - x2 + noise: more bias, less variance."""

import matplotlib.pyplot as plt
import numpy as np

from ridgeformula import ridge

rng = np.random.default_rng(1)


def simulate_coefficients(row_count, is_collinear):
    x1 = rng.normal(size=row_count)
    x2 = (
        0.9 * x1 + rng.normal(scale=0.2, size=row_count)
        if is_collinear
        else rng.normal(size=row_count)
    )
    data = {"x1": x1, "x2": x2, "y": x1 - x2 + rng.normal(size=row_count)}
    return ridge("y ~ x1 + x2 - 1", data, [0.3, 0], convention="textbook", standardize=False).coef()


figure, axes = plt.subplots(1, 2, figsize=(10, 4.8), layout="constrained")
settings = {"n = 10, collinear": (10, True), "n = 3, independent": (3, False)}
for ax, (title, setting) in zip(axes, settings.items(), strict=True):
    estimates = [simulate_coefficients(*setting) for _ in range(50)]
    for name, penalty in {"least squares": 0, "ridge, λ = 0.3": 0.3}.items():
        slopes = np.array([coefficients[penalty] for coefficients in estimates])
        mean_squared_error = ((slopes - [1, -1]) ** 2).sum(axis=1).mean()
        ax.scatter(*slopes.T, s=16, alpha=0.7, label=f"{name} (MSE {mean_squared_error:.2f})")
    ax.plot(1, -1, "k+", markersize=14, label="truth")
    ax.set(title=title, xlabel="β₁", ylabel="β₂")
    ax.legend()
figure.savefig("stability.png", dpi=130)
print("Wrote stability.png")
