"""The coefficient table as a DataFrame with broom's column names."""

from __future__ import annotations

import pandas as pd

from ridgeformula.inference.estimate import Estimate
from ridgeformula.results import labels
from ridgeformula.text.coefficient_table import compute_tidy_columns


def build_tidy_frame(estimate: Estimate, kind: str, exponentiate: bool) -> pd.DataFrame:
    model_info = estimate.model_info
    columns = compute_tidy_columns(estimate, kind, exponentiate)
    flat_columns = {
        name: model_info.drop_absent_intercept(column).flatten() for name, column in columns.items()
    }
    return pd.DataFrame(labels.build_coefficient_keys(model_info) | flat_columns)
