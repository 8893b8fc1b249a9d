"""A search as a picture: every round's gains, and the final choice."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from partwise.autogpart.search import ScoredCandidate, SearchResult
from partwise.export.png import choose_font, ellipsise

_SUPERSAMPLING = 2
"""Drawn this much too large and then shrunk, which smooths the edges."""
_WIDTH, _LEFT, _RIGHT, _TOP, _CHART_HEIGHT, _LINE_HEIGHT = 900, 60, 30, 50, 240, 17  # pixels
_TEXT_COLOUR, _GRID_COLOUR, _DOT_COLOUR, _HIGHLIGHT_COLOUR = "#222222", "#dddddd", "#8fb3d9", "#1f5fa8"


class _Canvas:
    def __init__(self, height: int) -> None:
        self.image = Image.new("RGB", (_WIDTH * _SUPERSAMPLING, height * _SUPERSAMPLING), "white")
        self._draw = ImageDraw.Draw(self.image)

    def text(self, x: float, y: float, text: str, anchor: str = "lm", size: int = 12, room: float = _WIDTH) -> None:
        text, font = choose_font(text, size * _SUPERSAMPLING)
        self._draw.text(
            (x * _SUPERSAMPLING, y * _SUPERSAMPLING),
            ellipsise(text, font, room * _SUPERSAMPLING),
            _TEXT_COLOUR,
            font,
            anchor,
        )

    def line(self, corners: list[tuple[float, float]], colour: str, width: int = 1) -> None:
        self._draw.line([(x * _SUPERSAMPLING, y * _SUPERSAMPLING) for x, y in corners], colour, width * _SUPERSAMPLING)

    def dot(self, x: float, y: float, colour: str) -> None:
        self._draw.ellipse(
            [(x - 3) * _SUPERSAMPLING, (y - 3) * _SUPERSAMPLING, (x + 3) * _SUPERSAMPLING, (y + 3) * _SUPERSAMPLING],
            colour,
        )


def encode_search_plot(findings: SearchResult) -> bytes:
    """A PNG file. Gains are in points of soft IoU."""
    top = _TOP + _CHART_HEIGHT + 90
    canvas = _Canvas(top + sum(_LINE_HEIGHT * len(tried.trees) + 8 for tried in findings.finalists) + 20)
    _draw_rounds(canvas, 100 * np.array([[tried.gain for tried in own] for own in findings.rounds]))
    _draw_finalists(canvas, findings.finalists, top)
    file = BytesIO()
    canvas.image.reduce(_SUPERSAMPLING).save(file, "PNG")
    return file.getvalue()


def _draw_rounds(canvas: _Canvas, gains: np.ndarray) -> None:
    canvas.text(_LEFT, _TOP - 25, "Each tree's gain over no side loss, in points, and the mean of its round", size=15)
    low, high = min(gains.min(), -0.01), max(gains.max(), 0.01)
    step = min(own * 10.0**power for power in range(-2, 3) for own in (1, 2, 5) if own * 10.0**power * 6 > high - low)
    ticks = step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)

    def height(gain: float) -> float:
        return _TOP + _CHART_HEIGHT * (ticks[-1] - gain) / np.ptp(ticks)

    for tick in ticks:
        canvas.line([(_LEFT, height(tick)), (_WIDTH - _RIGHT, height(tick))], _GRID_COLOUR if tick else _TEXT_COLOUR)
        canvas.text(_LEFT - 8, height(tick), f"{tick:+g}" if tick else "0", "rm")
    places = _LEFT + (_WIDTH - _LEFT - _RIGHT) * (np.arange(len(gains)) + 0.5) / len(gains)
    for index, (x, own) in enumerate(zip(places, gains, strict=True)):
        for gain in own:
            canvas.dot(x, height(gain), _DOT_COLOUR)
        if index % (len(gains) // 31 + 1) == 0:
            canvas.text(x, _TOP + _CHART_HEIGHT + 14, str(index + 1), "mm")
    canvas.line([(x, height(own.mean())) for x, own in zip(places, gains, strict=True)], _HIGHLIGHT_COLOUR, 2)
    canvas.text(_WIDTH / 2, _TOP + _CHART_HEIGHT + 32, "round", "mm")


def _draw_finalists(canvas: _Canvas, finalists: list[ScoredCandidate], top: float) -> None:
    canvas.text(_LEFT, top - 20, "The final choice: gains after a longer training from fresh weights", size=15)
    zero, longest = _LEFT + 140, max(1e-9, *(abs(tried.gain) for tried in finalists))
    for rank, (trees, gain) in enumerate(finalists):
        canvas.line([(zero, top), (zero, top + _LINE_HEIGHT * len(trees) + 8)], _TEXT_COLOUR)
        canvas.line(
            [(zero, top + 12), (zero + 85 * gain / longest, top + 12)], _DOT_COLOUR if rank else _HIGHLIGHT_COLOUR, 10
        )
        canvas.text(_LEFT + 40, top + 12, f"{100 * gain:+.2f}", "rm")
        for row, tree in enumerate(trees):
            canvas.text(zero + 100, top + 12 + _LINE_HEIGHT * row, str(tree), room=_WIDTH - _RIGHT - zero - 100)
        top += _LINE_HEIGHT * len(trees) + 8
