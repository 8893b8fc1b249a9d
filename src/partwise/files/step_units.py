"""The unit of length of a STEP file's geometry."""

import re
from collections import Counter

from partwise.errors import PartwiseError

_STRING_OR_COMMENT = r"'[^']*+'?|/\*.*?(?:\*/|\Z)"
_STATEMENT = re.compile(rf"(?:[^;'/]++|{_STRING_OR_COMMENT}|/)*+;?", re.DOTALL)
_NO_SYNTAX = re.compile(rf"\s+|{_STRING_OR_COMMENT}", re.DOTALL)
_CONTEXT_OF = re.compile(r"(BREP_|SURFACE_|TESSELLATED_)?SHAPE_REPRESENTATION\(.*\),(#\d+)\)")
_ASSIGNED = re.compile(r"GLOBAL_UNIT_ASSIGNED_CONTEXT\([^(]*\(([^)]*)")
_METRIC = re.compile(r"SI_UNIT\((?:\*,)?(?:\.(\w+)\.|\$),\.METRE\.")
_CONVERTED = re.compile(r"CONVERSION_BASED_UNIT\([^)]*(#\d+)\)")
_MEASURE = re.compile(r"\((\+?\d+\.?\d*(?:[eE][-+]?\d+)?)\)?,(#\d+)\)")
_POWERS = {None: 0, "KILO": 3, "HECTO": 2, "DECA": 1, "DECI": -1, "CENTI": -2, "MILLI": -3, "MICRO": -6, "NANO": -9}
_MOST_CONVERSIONS = 8


def with_plain_units(text: str) -> tuple[str, float]:
    """The text for OpenCASCADE, and the metres in the unit of most of the contexts that hold solids or surfaces.

    OpenCASCADE takes a unit for millimetres unless it is a plain multiple of a metric one, which a foot of twelve
    inches is not. So each conversion is written again in that way.
    """
    statements = _STATEMENT.findall(text)
    entities: dict[str, str] = {}
    places: dict[str, int] = {}
    for place, statement in enumerate(statements):
        if "UNIT" in statement or "SHAPE_REPRESENTATION" in statement:
            name, _, body = _NO_SYNTAX.sub("", statement).partition("=")
            entities[name], places[name] = body, place

    metres: dict[str, float] = {}
    for name, body in entities.items():
        factor, base = _in_base_unit(name, entities)
        if (metric := _METRIC.search(entities.get(base, ""))) and metric[1] in _POWERS:
            metres[name] = float(f"{factor * 10.0 ** _POWERS[metric[1]]:.12g}")
            if converted := _CONVERTED.search(body):
                measure = f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE({factor:.15E}),{base})"
                statements[places[converted[1]]] = f"\n{converted[1]}={measure};"
    return "".join(statements), _unit_of_geometry(entities, metres)


def _in_base_unit(unit: str, entities: dict[str, str]) -> tuple[float, str]:
    """A factor, and the unit that is left once conversions are followed."""
    factor = 1.0
    for _ in range(_MOST_CONVERSIONS):
        converted = _CONVERTED.search(entities.get(unit, ""))
        if not (measure := converted and _MEASURE.search(entities.get(converted[1], ""))):
            break
        factor, unit = factor * float(measure[1]), measure[2]
    return factor, unit


def _unit_of_geometry(entities: dict[str, str], metres: dict[str, float]) -> float:
    """A plain SHAPE_REPRESENTATION mostly holds only placements, so it counts only where there is no other kind."""
    representations = [found for body in entities.values() if (found := _CONTEXT_OF.search(body))]
    units = Counter[float]()
    for representation in [each for each in representations if each[1]] or representations:
        if assigned := _ASSIGNED.search(entities.get(representation[2], "")):
            # There should be one length. Of several, OpenCASCADE takes the last, and with none, millimetres.
            units.update([metres[unit] for unit in assigned[1].split(",") if unit in metres][-1:])
    if not 1e-12 < (unit := max(units, key=units.__getitem__, default=0.001)) < 1e12:
        raise PartwiseError(f"has a unit of length of {unit:g} metres")
    return unit
