"""What the names in a table's header mean: which columns are x, y and z, a normal and a colour, and in what unit."""

import re
import unicodedata
from typing import NamedTuple

from partwise.files.crs import US_SURVEY_FOOT, Units
from partwise.files.text_table import cells_of
from partwise.physics import METRES

# A vector's columns are a stem and an axis, as in `Points:0`, `pos_x`, `NormalX` or `x_coord`. Earlier stems win.
_POSITION_STEMS = (
    "", "points?|xyz", "pos|positions?|posicion|posizione", "[ck]oord[a-z]*", "loc|location|vertex|vertices|pt|p",
    "world|global|map|utm|local|cartesian|scan|cent(?:er|re|roid)|field|axis|achse|wert|value|val|actual|measured",
)  # fmt: skip
_NORMAL_STEMS = ("n|norm|normal(?:e|en|es|s)?",)
_COLOUR_STEMS = ("rgba?|colou?rs?",)
_COLOUR_WORDS = "red green blue", "r g b", "rf gf bf", "rot grun blau", "rouge vert bleu", "rojo verde azul"
_SURVEY_WORDS = (
    "easting|eastings|east|e|rechtswert|rechts|ost|ostwert|este|est|leste|oost|东坐标",
    "northing|northings|north|n|hochwert|hoch|nord|nordwert|norte|noord|北坐标",
    "elevation|elev|el|height|h|altitude|alt|level|rl|depth|hohe|hoehe|cota|altura|altitud|elevacion|quota|hauteur|"
    "hoogte|高程|標高",
)
_DEGREE_WORDS = "longitude|long?|lng|longitud|langengrad", "latitude|lat|latitud|breitengrad"
_OTHER_WORDS = re.compile(r"(?:.*_)?(?:time|timestamp|t|id|index|intensity|label|class|n?[xyz]|red|green|blue)")
_NUMBERED = re.compile(r"(?:col|column|field|unnamed|v|var|spalte)?_?\d+")
_PROSE = {"is", "are", "and", "the", "of", "with", "then", "each"}

_METRES = METRES | {"um": 1e-6, "\u03bcm": 1e-6, "micron": 1e-6, "nm": 1e-9, "dm": 0.1, "km": 1000.0}
_METRES |= {
    f"{prefix}{word}": METRES[f"{prefix[:1]}m"] for prefix in ("", "centi", "milli") for word in ("meter", "metre")
}
_METRES |= {"inch": METRES["in"], "inche": METRES["in"], "feet": METRES["ft"], "foot": METRES["ft"]}
_METRES |= dict.fromkeys(("usft", "ftu", "sft", "ussurveyfeet", "ussurveyfoot"), US_SURVEY_FOOT)
_DEGREES = "deg", "degree", "°"
_BRACKETS = re.compile(r"\s*[(\[]([^)\]]*)[)\]]")


class Header(NamedTuple):
    """`names` as the file spells them, `keys` in lower case with `_` between words, and the `units` that they state."""

    names: list[str]
    keys: list[str]
    units: list[str]

    @property
    def position(self) -> list[int]:
        """The columns of x, y and z, or none."""
        words = [self._first(axis) or self._first(words) for axis, words in zip("xyz", _SURVEY_WORDS, strict=True)]
        return self._vector(_POSITION_STEMS) or ([found[0] for found in words] if all(words) else [])

    @property
    def normal(self) -> list[int]:
        return self._vector(_NORMAL_STEMS)

    @property
    def colour(self) -> list[int]:
        choices = ([self._first(f"(?:diffuse_|colou?r_?)?{word}") for word in words.split()] for words in _COLOUR_WORDS)
        return next(([found[0] for found in each] for each in choices if all(each)), []) or self._vector(_COLOUR_STEMS)

    @property
    def has_degrees(self) -> bool:
        return all(self._first(f"(?:.*_)?(?:{words})") for words in _DEGREE_WORDS)

    @property
    def is_prose(self) -> bool:
        return not _PROSE.isdisjoint(self.keys)

    def is_numbered(self, column: int) -> bool:
        """Whether its name says nothing, like `V1` or `Column 2`."""
        return not self.keys[column] or bool(_NUMBERED.fullmatch(self.keys[column]))

    def is_something_else(self, column: int) -> bool:
        """Whether its name rules out that it is one of three coordinates that the header fails to name."""
        return bool(_OTHER_WORDS.fullmatch(self.keys[column]))

    def units_of(self, position: list[int]) -> Units:
        x, y, z = (self.units[column] for column in position)
        return Units(_METRES.get(x) if x == y else None, _METRES.get(z), x in _DEGREES)

    def with_units(self, line: "Header") -> "Header":
        """With those of a line under it, such as `m,m,m`, if that is what it is."""
        units = [unit or _as_unit(name) for name, unit in zip(line.names, line.units, strict=True)]
        is_units = len(units) == len(self.names) and all(units[column] for column in self.position)
        return self._replace(units=units) if is_units else self

    def _first(self, pattern: str) -> list[int]:
        return [column for column, key in enumerate(self.keys) if re.fullmatch(pattern, key)][:1]

    def _vector(self, stems: tuple[str, ...]) -> list[int]:
        """The three columns of the first stem that has them. ROS puts a path before it, and VeloView a unit after."""
        for stem in stems:
            for axes in ("xyz", "123", "012") if stem else ("xyz",):
                path = "(?:.*_)?" if len(stem) > 1 else ""
                found = [self._first(f"{path}(?:{stem})_?{axis}|{axis}_?(?:{stem})") for axis in axes]
                if all(found) and not (axes == "123" and self._first(f"{path}(?:{stem})_?0")):
                    return [column for (column,) in found]
        return []


def parse_header(line: str) -> Header:
    """Of a line that may be a comment, and may start with a label such as `Columns:`."""
    line = re.sub(r"^[#/%\s]*(?:\w+:\s+(?=\D))?", "", line) if line.lstrip()[:1].strip("\t,;") else line
    separator = next((each for each in ";,|\t" if each in _BRACKETS.sub("", line)), None)
    names = cells_of(line if separator else _BRACKETS.sub(lambda found: re.sub(r"\s", "", found[0]), line), separator)
    while names and not names[-1]:
        names.pop()
    meanings = [_key_and_unit(name) for name in names]
    return Header(names, [key for key, _ in meanings], [unit for _, unit in meanings])


def _key_and_unit(name: str) -> tuple[str, str]:
    """`X [mm]`, `x_mm` and `x/mm` are `x` in `mm`. `Points[0]` is `points_0`, and `Höhe` is `hohe`."""
    name = "".join(each for each in unicodedata.normalize("NFKD", name.lower()) if not unicodedata.combining(each))
    name = re.sub(r"^([xyz])([mc]?m|ft)$", r"\1_\2", re.sub(r"[(\[](\d|[xyz])[)\]]", r"_\1", name))
    first, *others = re.findall(r"[^\W_]+", _BRACKETS.sub(" ", name)) or [""]
    units = [unit for word in (*_BRACKETS.findall(name), *reversed(others)) if (unit := _as_unit(word))]
    return "_".join([first, *(word for word in others if not _as_unit(word))]), units[0] if units else ""


def _as_unit(word: str) -> str:
    word = re.sub(r"[\s._-]", "", word.lower()).removesuffix("s")
    return word if word in _METRES or word in _DEGREES else ""
