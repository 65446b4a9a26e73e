"""Labels in a margin beside a path's curves, positioned at draw time so that none overlap."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.optimize import isotonic_regression

from ridgeformula.arrays import FloatArray
from ridgeformula.plots.axes import LITERAL_TEXT_KWARGS
from ridgeformula.text.truncation import truncate_label

LABEL_FONT_SIZE_POINTS = 8
LABEL_LINE_SPACING = 1.4
# Fractions of the curves' x range: the leader line to a label, and the opposite side's padding.
LEADER_LINE_FRACTION = 0.05
AXIS_PADDING_FRACTION = 0.03
MAX_MARGIN_FRACTION = 0.6  # A fraction of the panel's width.


class CurveLabels(Artist):
    """Labels for curves that end at the last ``x``, with the y coordinates ``end_values``.

    If the labels do not all fit, the last ones are hidden.
    """

    zorder = 0  # This artist is drawn first, so that it can position the labels.

    def __init__(
        self,
        ax: Axes,
        x: FloatArray,
        end_values: FloatArray,
        names: Sequence[str],
        colors: Sequence[str],
        is_on_left: bool,
    ) -> None:
        super().__init__()
        self.ax = ax
        self.end_values = end_values
        self.text_artists = []
        self.leader_lines = []
        x_range = float(np.ptp(x)) or 1.0
        label_x = (
            x.min() - LEADER_LINE_FRACTION * x_range
            if is_on_left
            else x.max() + LEADER_LINE_FRACTION * x_range
        )
        text_kwargs: dict[str, Any] = {
            "size": LABEL_FONT_SIZE_POINTS,
            "ha": "right" if is_on_left else "left",
            "va": "center",
        } | LITERAL_TEXT_KWARGS
        for end_value, name, color in zip(end_values, names, colors, strict=True):
            leader_lines = ax.plot(
                [x[-1], label_x], [end_value, end_value], color=color, linewidth=0.5, scalex=False
            )
            self.leader_lines += leader_lines
            self.text_artists.append(
                ax.text(label_x, end_value, truncate_label(name), color=color, **text_kwargs)
            )
            self.text_artists[-1].set_in_layout(False)
        self._add_label_margin(x, x_range, is_on_left)
        ax.add_artist(self).set_in_layout(False)

    def _add_label_margin(self, x: FloatArray, x_range: float, is_on_left: bool) -> None:
        """Extend the x axis by a margin, without ticks, that fits the widest label."""
        ax = self.ax
        max_label_width = max(text.get_window_extent().width for text in self.text_artists)
        # The layout engine has not yet narrowed the panel, so 20% is added to the label width.
        margin_fraction = min(
            1.2 * max_label_width / ax.get_window_extent().width, MAX_MARGIN_FRACTION
        )
        margin = x_range * (
            LEADER_LINE_FRACTION
            + (1 + LEADER_LINE_FRACTION + AXIS_PADDING_FRACTION)
            * margin_fraction
            / (1 - margin_fraction)
        )
        x_min, x_max = (
            x.min() - AXIS_PADDING_FRACTION * x_range,
            x.max() + AXIS_PADDING_FRACTION * x_range,
        )
        ticks = [tick for tick in ax.get_xticks() if x_min <= tick <= x_max]
        x_limits = (x.min() - margin, x_max) if is_on_left else (x_min, x.max() + margin)
        ax.set(xlim=x_limits, ylim=ax.get_ylim(), xticks=ticks)

    def draw(self, renderer: Any) -> None:
        """Separate the labels with the least total squared displacement.

        Positions h₀ ≤ h₁ ≤ … are at least ``line_height`` apart if hᵢ − i·line_height is
        nondecreasing, so the nearest such positions are an isotonic regression.
        """
        line_height = renderer.points_to_pixels(LABEL_LINE_SPACING * LABEL_FONT_SIZE_POINTS)
        axes_bbox, data_to_pixels = self.ax.bbox, self.ax.transData
        edge_padding = 0.6 * line_height  # From a label's center to the panel's edge.
        visible_end_values = self.end_values[
            : max(1, 1 + int((axes_bbox.height - 2 * edge_padding) / line_height))
        ]
        target_pixels = data_to_pixels.transform(
            np.column_stack([visible_end_values, visible_end_values])
        )[:, 1]
        sort_order = np.argsort(target_pixels, kind="stable")
        line_offsets = line_height * np.arange(len(visible_end_values))
        isotonic_fit = isotonic_regression(target_pixels[sort_order] - line_offsets).x
        label_pixels = (
            isotonic_fit.clip(
                axes_bbox.y0 + edge_padding, axes_bbox.y1 - edge_padding - line_offsets[-1]
            )
            + line_offsets
        )
        y_positions = data_to_pixels.inverted().transform(
            np.column_stack([label_pixels, label_pixels])
        )[:, 1]
        for i, y_position in zip(sort_order, y_positions, strict=True):
            self.text_artists[i].set_y(y_position)
            self.leader_lines[i].set_ydata([visible_end_values[i], y_position])
        for i, (text, leader_line) in enumerate(
            zip(self.text_artists, self.leader_lines, strict=True)
        ):
            text.set_visible(i < len(visible_end_values))
            leader_line.set_visible(i < len(visible_end_values))
