"""Tables and plots name the level that a coefficient belongs to."""

import numpy as np
import pandas as pd
import pytest

from ridgeformula import ridge

LEVEL_MEANS = np.array([7.0, -2.0, 16.0])


def create_frame(levels):
    level_codes = np.arange(60) % 3
    noise = np.repeat(np.tile([-1, 1], 10), 3)  # It sums to zero in each level.
    return pd.DataFrame(
        {"g": np.array(levels, dtype=object)[level_codes], "y": LEVEL_MEANS[level_codes] + noise}
    )


def get_tick_labels(ax):
    return {text.get_text() for text in [*ax.get_xticklabels(), *ax.get_yticklabels()]}


@pytest.mark.parametrize(
    ("contrast", "expected"),
    [
        ("contr.sum", {"0 vs mean": 7 - 7, "1 vs mean": -2 - 7}),
        ("contr.helmert", {"(1 vs previous) / 2": -9 / 2, "(2 vs previous) / 3": (16 - 2.5) / 3}),
        ("contr.treatment(3)", {"1": -2 - 7, "2": 16 - 7}),
        ("contr.treatment(3, base = 2)", {"0": 7 + 2, "2": 16 + 2}),
        ("contr.SAS(3)", {"0": 7 - 16, "1": -2 - 16}),
    ],
)
def test_contrast_columns_are_labeled_by_their_levels(contrast, expected):
    fit = ridge(f"y ~ C(g, {contrast})", create_frame([0, 1, 2]), 0).at()
    lines = [" ".join(line.split()) for line in fit.summary(digits=3).as_text().splitlines()]
    default_lines = [line.strip() for line in fit.summary().as_text().splitlines()]
    report = fit.report("report.html").read_text("utf-8")
    for label, estimate in expected.items():
        assert any(line.startswith(f"{label} {estimate:.3f}") for line in lines)
        assert any(line.startswith(f"{label}  ") for line in default_lines)
        assert f">{label}<" in report
        assert f"g: {label}" in get_tick_labels(fit.plot(labels={}))
        assert any(text.endswith(label[-15:]) for text in get_tick_labels(fit.plot()))


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["", "male", "male "], ['""', "male", "male␣"]),
        ([" ", "a  b", "a b"], ["␣", "a␣␣b", "a b"]),
        (["a\tb", "a\xa0b", "c"], [r"a\tb", r"a\xa0b", "c"]),
    ],
)
@pytest.mark.filterwarnings("ignore::ridgeformula.RidgeWarning")  # Such levels also warn.
def test_blank_and_whitespace_levels_are_visible(levels, expected):
    frame = create_frame(levels)
    fit = ridge("y ~ 0 + g", frame, 0).at()
    lines = [" ".join(line.split()) for line in fit.summary(digits=1).as_text().splitlines()]
    for label, mean in zip(expected, LEVEL_MEANS, strict=True):
        assert any(line.startswith(f"{label} {mean:.1f}") for line in lines)
    assert set(expected) <= get_tick_labels(fit.plot("effects"))
    assert {f"g: {label}" for label in expected} <= get_tick_labels(fit.plot())
    classifier = ridge("g ~ y", frame, 1, family="multinomial").at()
    assert {ax.get_title("left") for ax in classifier.plot()} == set(expected)


@pytest.mark.filterwarnings("ignore::ridgeformula.RidgeWarning")  # Such levels also warn.
def test_empty_reference_level_is_visible():
    assert '"" (reference)' in str(ridge("y ~ g", create_frame(["", "a", "b"]), 0).at().summary())
