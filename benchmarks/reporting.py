"""Markdown tables and plots of the benchmarks' figures."""

from itertools import chain

import numpy as np


def print_table(header, rows):
    for cells in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print()


def mean_and_spread(values):
    """With the standard deviation, if there is more than one value."""
    return f"{np.mean(values):.1f}" + (f" ±{np.std(values, ddof=1):.1f}" if len(values) > 1 else "")


def mean_and_error(gains):
    """With a sign, and the standard error if there is more than one."""
    return f"{np.mean(gains):+.1f}" + (f" ±{np.std(gains, ddof=1) / len(gains) ** 0.5:.1f}" if len(gains) > 1 else "")


def new_figure(panels, height, **options):
    """A figure, and its row of axes."""
    from matplotlib.figure import Figure  # Only the benchmarks that plot need it.

    figure = Figure(figsize=(3 + 3 * panels, height), layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False, **options)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_bars(path, panels, ours):
    """`panels` maps a title to each method's figures, one for each seed. The methods in `ours` stand out."""
    methods = list(dict.fromkeys(method for figures in panels.values() for method in figures))
    figure, axes = new_figure(len(panels), 0.9 + 0.3 * len(methods), sharey=True)
    for panel, (title, figures) in zip(axes, panels.items(), strict=True):
        means = [np.mean(values) for values in figures.values()]
        stds = [np.std(values, ddof=1) if len(values) > 1 else 0 for values in figures.values()]
        colours = ["#2a6fbb" if method in ours else "#b4bac2" for method in figures]
        bars = panel.barh([*map(methods.index, figures)], means, xerr=stds if any(stds) else None, color=colours)
        panel.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
        panel.set_title(title, fontsize=10)
        panel.margins(x=0.15)
    axes[0].set_yticks(range(len(methods)), methods)
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=100)
