"""Gather many small things into a few hundred even ones, along the links between them."""

import numpy as np

from partwise.geometry.grouping import after_joins, cheapest_joins, gather_links, mean_by, sum_by
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints


def ward(traits: Floats, areas: Floats, first: Ints, second: Ints, borders: Floats, wanted: int) -> Ints:
    """Ward's clustering along the links, many joins a round, until about `wanted` are left or no link is.

    `traits` is (n, k), and `borders` is (links, 2): a length, and that times the cost of crossing it.
    """
    rounds, rng = [], np.random.default_rng(0)
    first, second, borders = gather_links(first, second, borders, len(areas))
    while len(areas) > 1.03 * wanted and len(first):
        apart, length = traits[first] - traits[second], borders[:, 0] + np.float32(1e-12)
        size = areas[first] / (areas[first] + areas[second]) * areas[second]
        costs = size / np.sqrt(length) * (dot(apart, apart) + borders[:, 1] / length)
        # On a regular grid the costs tie or rise in one direction, and few joins could be made at once.
        costs = (costs + np.float32(1e-30)) * (1 + rng.random(len(costs), np.float32) / 5)
        pace = 0.25 if len(areas) < 10 * wanted else 0.4 if len(areas) < 200 * wanted else 0.8
        most = min(len(areas) - wanted, int(pace * len(areas)) + 1)
        _, smaller, larger = cheapest_joins(first, second, costs, areas, most)
        number, count = after_joins(smaller, larger, len(areas)), len(areas) - len(smaller)
        traits, areas = mean_by(number, traits, areas, count), sum_by(number, areas, count)
        first, second, borders = gather_links(number[first], number[second], borders, count)
        rounds.append(number)
    patch = np.arange(len(areas))
    for number in reversed(rounds):
        patch = patch[number]
    return patch
