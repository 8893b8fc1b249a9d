"""The plot of a search: every round's gains, and the finalists."""

from collections import defaultdict
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from partwise.autogpart.search import SearchResult

_WIDTH, _CHART_HEIGHT, _LINE_HEIGHT, _GAP = 8.0, 2.4, 0.17, 0.9  # inches
_LINEAR_GAIN = 2
_COLOUR, _HIGHLIGHT = "#8fb3d9", "#1f5fa8"


def encode_search_plot(result: SearchResult) -> bytes:
    """A PNG file. Gains are in points of the reward."""
    row_heights = _LINE_HEIGHT * np.array([len(finalist.setup.items) + 0.5 for finalist in result.finalists])
    heights = [_CHART_HEIGHT, _GAP, row_heights.sum()]
    figure = Figure((_WIDTH, sum(heights)))
    grid = figure.add_gridspec(3, 4, height_ratios=heights, left=0, right=1, bottom=0, top=1, hspace=0)

    chart = figure.add_subplot(grid[0, :], xlabel="Round")
    chart.set_title("Each candidate's gain over the control, in points", loc="left")
    histories = defaultdict(list)
    for number, candidates in enumerate(result.rounds, 1):
        for scored in candidates:
            histories[scored.setup].append((number, 100 * scored.gain))
    chart.set_yscale("symlog", linthresh=_LINEAR_GAIN)  # One bad setting can lose tens of points.
    chart.yaxis.set_major_locator(FixedLocator([-50, -20, -5, -2, -1, 0, 1, 2, 5, 20, 50]))
    chart.yaxis.set_major_formatter("{x:g}")
    chart.axhline(0, color="black", linewidth=0.8)
    for setup, history in histories.items():
        colour = _HIGHLIGHT if setup == result.finalists[0].setup else _COLOUR
        chart.plot(*np.transpose(history), "o-", color=colour, markersize=4)
    chart.locator_params("x", integer=True, min_n_ticks=1)

    table = figure.add_subplot(grid[2, 0], xticks=[], ylim=(row_heights.sum(), 0), frame_on=False)
    table.set_title(result.verdict, size=10, loc="left")
    rows, colours = row_heights.cumsum() - row_heights / 2, [_HIGHLIGHT] + [_COLOUR] * (len(row_heights) - 1)
    table.axvline(0, color="black", linewidth=0.8)
    table.barh(rows, [finalist.gain for finalist in result.finalists], 0.6 * _LINE_HEIGHT, color=colours)
    table.set_yticks(rows, [f"{100 * finalist.gain:+.2f}" for finalist in result.finalists])
    for row, finalist in zip(rows, result.finalists, strict=True):
        table.text(
            1.05, row, "\n".join(finalist.setup.items), size=9, va="center", transform=table.get_yaxis_transform()
        )

    file = BytesIO()
    figure.savefig(file, format="png", dpi=100, bbox_inches="tight")  # The picture grows to hold long trees.
    return file.getvalue()
