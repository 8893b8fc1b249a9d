"""The plot of a search: every round's gains, and the final selection."""

from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

from partwise.autogpart.search import SearchResult

_WIDTH, _CHART_HEIGHT, _LINE_HEIGHT, _GAP = 8.0, 2.4, 0.17, 0.9  # inches
_COLOUR, _HIGHLIGHT = "#8fb3d9", "#1f5fa8"


def encode_search_plot(result: SearchResult) -> bytes:
    """A PNG file. Gains are in points of soft IoU."""
    row_heights = _LINE_HEIGHT * np.array([len(finalist.trees) + 0.5 for finalist in result.finalists])
    heights = [_CHART_HEIGHT, _GAP, row_heights.sum()]
    figure = Figure((_WIDTH, sum(heights)))
    grid = figure.add_gridspec(3, 4, height_ratios=heights, left=0, right=1, bottom=0, top=1, hspace=0)

    chart = figure.add_subplot(grid[0, :], xlabel="Round")
    chart.set_title("Each tree's gain over no auxiliary loss, in points, and the mean of its round", loc="left")
    gains = 100 * np.array([[scored.gain for scored in candidates] for candidates in result.rounds])
    numbers = np.arange(len(gains)) + 1
    chart.axhline(0, color="black", linewidth=0.8)
    chart.plot(numbers, gains, "o", color=_COLOUR, markersize=4)
    chart.plot(numbers, gains.mean(axis=1), color=_HIGHLIGHT)
    chart.locator_params("x", integer=True, min_n_ticks=1)

    table = figure.add_subplot(grid[2, 0], xticks=[], ylim=(row_heights.sum(), 0), frame_on=False)
    table.set_title("The final selection: gains after a longer training from fresh weights", loc="left")
    rows, colours = row_heights.cumsum() - row_heights / 2, [_HIGHLIGHT] + [_COLOUR] * (len(row_heights) - 1)
    table.axvline(0, color="black", linewidth=0.8)
    table.barh(rows, [finalist.gain for finalist in result.finalists], 0.6 * _LINE_HEIGHT, color=colours)
    table.set_yticks(rows, [f"{100 * finalist.gain:+.2f}" for finalist in result.finalists])
    for row, (trees, _) in zip(rows, result.finalists, strict=True):
        table.text(1.05, row, "\n".join(map(str, trees)), size=9, va="center", transform=table.get_yaxis_transform())

    file = BytesIO()
    figure.savefig(file, format="png", dpi=100, bbox_inches="tight")  # The picture grows to hold long trees.
    return file.getvalue()
