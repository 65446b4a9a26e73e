"""How well each coding recovers a factor's effects when many of its levels are rare.

Run it as ``python benchmarks/pooled.py``. It takes a few seconds.
"""

import numpy as np
import pandas as pd

from ridgeformula import ridge

ROW_COUNT = 2_000
LEVEL_COUNT = 300
RUN_COUNT = 50
CODINGS = ("treatment", "full", "pooled")


def compute_level_errors(seed: int) -> dict[str, float]:
    """Return the RMS error of the level effects under each coding, at ``lambda.min``.

    Level frequencies follow Zipf's law, as postcodes do. The effects have standard deviation 0.5,
    and the noise 1. Only differences between levels are identified, so the effects are centred.
    """
    rng = np.random.default_rng(seed)
    frequencies = 1 / np.arange(1, LEVEL_COUNT + 1)
    level_codes = rng.choice(LEVEL_COUNT, ROW_COUNT, p=frequencies / frequencies.sum())
    effects = rng.normal(0, 0.5, LEVEL_COUNT)
    data = pd.DataFrame(
        {"y": effects[level_codes] + rng.normal(size=ROW_COUNT), "g": pd.Categorical(level_codes)}
    )
    observed_levels = np.unique(level_codes)
    errors = {}
    for coding in CODINGS:
        predicted = (
            ridge("y ~ g", data, coding=coding).cv().predict({"g": observed_levels}, "lambda.min")
        )
        errors[coding] = float(np.std(predicted - effects[observed_levels]))
    return errors


if __name__ == "__main__":
    errors_by_run = pd.DataFrame([compute_level_errors(seed) for seed in range(RUN_COUNT)])
    table = pd.DataFrame({"error": errors_by_run.mean(), "standard error": errors_by_run.sem()})
    print(table.round(3))
    error_ratio = errors_by_run["pooled"].mean() / errors_by_run["treatment"].mean()
    print(f"Pooled against the default: {error_ratio - 1:.0%}")
