"""Synthetic data in the shapes that the documented benchmarks use."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class Shape(NamedTuple):
    row_count: int
    numeric_count: int
    level_counts: tuple[int, ...] = ()
    family: str = "gaussian"
    target_speedup: int = 10  # The speedup is relative to cv.glmnet.
    lower_limits: float | None = None

    @property
    def formula(self) -> str:
        return "Surv(y, event) ~ ." if self.family == "cox" else "y ~ ."


SHAPES = {
    "small": Shape(263, 16, (2, 2, 2), target_speedup=5),
    "tall": Shape(1_000_000, 20, (5, 12), target_speedup=150),
    "medium": Shape(50_000, 400, target_speedup=70),
    "wide": Shape(500, 20_000, target_speedup=50),
    "factors": Shape(200_000, 10, (2_000, 50), target_speedup=80),
    "square": Shape(2_000, 2_000, target_speedup=15),
    "big_wide": Shape(2_000, 10_000, target_speedup=25),
    "identifier": Shape(3_000, 5, (3_000,), target_speedup=3),
    "bounded": Shape(50_000, 100, target_speedup=15, lower_limits=0),
    "logistic_small": Shape(500, 10, family="binomial", target_speedup=3),
    "logistic": Shape(50_000, 100, family="binomial", target_speedup=35),
    "logistic_wide": Shape(200, 5_000, family="binomial", target_speedup=20),
    "logistic_big_wide": Shape(1_000, 3_000, family="binomial", target_speedup=12),
    "logistic_factors": Shape(100_000, 5, (1_000,), family="binomial", target_speedup=15),
    "poisson": Shape(100_000, 20, (30,), family="poisson", target_speedup=30),
    "poisson_levels": Shape(300_000, 5, (20_000, 200), family="poisson", target_speedup=8),
    "multinomial": Shape(5_000, 100, family="multinomial", target_speedup=20),
    "cox": Shape(20_000, 50, family="cox", target_speedup=30),
    "cox_wide": Shape(300, 5_000, family="cox", target_speedup=15),
}


def simulate_frame(shape: Shape, seed: int = 0) -> pd.DataFrame:
    """Simulate columns of varied scale with five latent factors, and a response using them all."""
    rng = np.random.default_rng(seed)
    row_count, column_count = shape.row_count, shape.numeric_count
    latent_factors, loadings = (
        rng.normal(size=(row_count, 5)),
        rng.normal(size=(5, column_count)) / np.sqrt(5),
    )
    unscaled_x = latent_factors @ loadings + 0.6 * rng.normal(size=(row_count, column_count))
    eta = unscaled_x @ rng.normal(size=column_count)
    eta /= eta.std()
    scales, offsets = rng.lognormal(size=column_count), 10 * rng.normal(size=column_count)
    numeric_columns = pd.DataFrame(unscaled_x * scales + offsets).add_prefix("x")

    other_columns = {}
    for j, level_count in enumerate(shape.level_counts):
        codes = (
            rng.integers(level_count, size=row_count)
            if level_count < row_count
            else rng.permutation(row_count)
        )
        eta += 0.3 * rng.normal(size=level_count)[codes]
        other_columns[f"f{j}"] = pd.Categorical.from_codes(
            codes, [f"l{i:05d}" for i in range(level_count)]
        )
    if shape.family == "cox":  # Times are whole days, so that many are tied.
        event_times, censoring_times = (
            rng.exponential(np.exp(-eta)),
            rng.exponential(2, size=row_count),
        )
        other_columns["event"] = (event_times < censoring_times).astype(int)
    other_columns["y"] = {
        "cox": lambda: np.ceil(365 * np.minimum(event_times, censoring_times)),
        "gaussian": lambda: 100 + 20 * (eta + rng.normal(size=row_count)),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-1.5 * eta))),
        "poisson": lambda: rng.poisson(np.exp(eta / 2)),
        "multinomial": lambda: np.digitize(eta + rng.normal(size=row_count), [-1, 0, 1]),
    }[shape.family]()
    return pd.concat([numeric_columns, pd.DataFrame(other_columns)], axis=1)


def simulate_sparse(row_count: int, column_count: int, entries_per_row: int, seed: int = 0) -> dict:
    """Simulate a sparse matrix ``x`` with entries in random columns, and a response ``y``."""
    rng = np.random.default_rng(seed)
    coordinates = (
        np.repeat(np.arange(row_count), entries_per_row),
        rng.integers(column_count, size=row_count * entries_per_row),
    )
    x = sparse.csr_array(
        (rng.normal(size=row_count * entries_per_row), coordinates), shape=(row_count, column_count)
    )
    eta = x @ rng.normal(size=column_count)
    return {"x": x, "y": eta / eta.std() + rng.normal(size=row_count)}
