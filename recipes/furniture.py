"""The category of an `artist` model, read from its title by the model-labelled table below."""

import re

from open_data import Model

OTHER, UNCLEAR = "other", "unclear"
_TITLES = {
    OTHER: r"table fan|tennis bat|table[tw]|^stable|vegetable|convertible|flashlight|clamp|eggplant|power ?plant"
    r"|(stop|tea|tree) ?light|light(bulb|er|ning| switch)|desk calendar|bracket|key hole|freezer|knife (stand|block)",
    UNCLEAR: r"bench$|bank$|ottoman|puff|wheelchair|(high|beach|deck|folded) chair|lounge|class seat|vanity|stepstool"
    r"|island.*(?<!bath)$|sink( cabinet)?$|football table|table tennis|changing table|bedside|(tv|night) stand|locker"
    r"|chest|contemporary|lantern|fluorescent|lights|camping lamp|artwork|^bowl|basin$(?<!washbasin)|old jar|\bpot\b"
    r"|flower(s|$)|bamboo|ficus|cactus|tulips|lily|orchids|yucca|spathiphyllum|bonsai|^tool$|drawer( table)?$|props"
    r"|^plant (large|small)|planter|^shelf|sword|dagger|street|post|\burn\b|organizer",
    "chair": r"chair|stool",
    "lamp": r"lamp|light|chandelier",
    "table": r"table|desk",
    "storage": r"cabinet|book(case|shelf)|shelv(es|ing)|wardrobe|cupboard|dresser|closet",
    "vase": r"vase|pottery|plant|flower box",
    "knife": r"knife",
}
"""The first match wins. Unclear titles, which people would sort either way, are neither learnt from nor checked."""


def category_of(model: Model) -> str:
    title = re.sub(r"[\d_ -]+$", "", model.title.lower())
    return next((category for category, words in _TITLES.items() if re.search(words, title)), OTHER)
