"""Dates in a formula."""

import pandas as pd
import pytest

from ridgeformula import RidgeError, ridge


def test_ambiguous_date_string_raises():
    data = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=60), "y": range(60)})
    for term in ('t >= "01/02/2024"', 't %in% c("2024-01-05", "3.1.2024")'):
        with pytest.raises(RidgeError, match="day or the month first"):
            ridge(f"y ~ I({term})", data)
    assert ridge('y ~ I(t >= "1/31/2024")', data).model_matrix().sum().item() == 30


@pytest.mark.parametrize(
    ("time_zone", "date"),
    [
        ("Africa/Cairo", "2023-04-28"),  # midnight is skipped
        ("America/Sao_Paulo", "2018-11-04"),
        ("America/Havana", "2023-11-05"),  # midnight is repeated
    ],
)
def test_date_starts_at_first_instant_despite_daylight_saving(time_zone, date):
    start = pd.Timestamp(date, tz="UTC") - pd.Timedelta(days=1)
    times = pd.date_range(start, periods=96, freq="30min").tz_convert(time_zone)
    formula = f'y ~ I(t >= "{date}") + I(t >= as.Date("{date}"))'
    actual = ridge(formula, {"t": times, "y": range(96)}, 1).model_matrix()
    assert actual.T.to_numpy().tolist() == [(times.strftime("%Y-%m-%d") >= date).tolist()] * 2
