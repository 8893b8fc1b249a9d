"""What PrusaSlicer, Bambu Studio and their forks add to a 3MF: the names of objects, and the volumes in each."""

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from partwise.errors import blaming
from partwise.files.indices import as_count
from partwise.files.three_mf_package import Package
from partwise.files.xml_parsing import parse_xml

_CONFIGS = "Metadata/Slic3r_PE_model.config", "Metadata/model_settings.config"
_NOT_SOLID = {
    **dict.fromkeys(("ParameterModifier", "modifier_part"), "modifier volumes"),
    **dict.fromkeys(("NegativeVolume", "negative_part"), "negative volumes, which are not subtracted"),
    **dict.fromkeys(("SupportBlocker", "support_blocker"), "support blockers"),
    **dict.fromkeys(("SupportEnforcer", "support_enforcer"), "support enforcers"),
}
_MESH_SUFFIX = re.compile(r"\.(stl|obj|3mf|ste?p|amf)$", re.IGNORECASE)


class Volume(NamedTuple):
    """`left_out_as` names its kind if it is not solid."""

    name: str = ""
    left_out_as: str | None = None


class SlicerObject(NamedTuple):
    """PrusaSlicer's volumes are ranges of the object's triangles, and Bambu Studio's are its components.

    Attributes:
        ranges: each volume's first triangle, and the one after its last.
        components: the volumes by object id, in the order of the components. Copies of a mesh have one id.
    """

    name: str
    ranges: list[tuple[int, int, Volume]]
    components: dict[str, list[Volume]]


def read_slicer_objects(package: Package) -> dict[str, SlicerObject]:
    """By their ids in the root model."""
    objects: dict[str, SlicerObject] = {}
    for config in _CONFIGS:
        if data := package.optional(config):
            with blaming(config):
                objects |= {each.get("id", ""): _object(each) for each in parse_xml(data).iterfind("object")}
    return objects


def _object(element: Element) -> SlicerObject:
    found = SlicerObject(_volume(element).name, [], {})
    for each in element:
        if "firstid" in each.attrib:
            first, last = (as_count(each.get(key, ""), key) for key in ("firstid", "lastid"))
            found.ranges.append((first, last + 1, _volume(each)))
        elif each.tag == "part":
            found.components.setdefault(each.get("id", ""), []).append(_volume(each))
    return found


def _volume(element: Element) -> Volume:
    settings = {each.get("key"): each.get("value", "") for each in element.iterfind("metadata")}
    # Slic3r PE had only the `modifier` flag. PrusaSlicer still sets it, beside the type.
    flagged = "ParameterModifier" if settings.get("modifier") == "1" else ""
    kind = element.get("subtype") or settings.get("volume_type") or flagged
    return Volume(_MESH_SUFFIX.sub("", settings.get("name", "")), _NOT_SOLID.get(kind))
