"""A COLLADA file's XML: its elements by id, and the numbers in them."""

from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.indices import as_count
from partwise.files.text_rows import parse_rows
from partwise.files.xml_parsing import parse_xml
from partwise.shape import Floats


class Document:
    def __init__(self, data: bytes) -> None:
        self.root = parse_xml(data)
        if self.root.tag != "COLLADA":
            raise PartwiseError(f"is not COLLADA: its outer element is <{self.root.tag[:40]}>")
        # By tag too, since exporters give a node, its geometry and its material one id.
        self._by_id = {(each.tag, each.get("id")): each for each in self.root.iter() if "id" in each.attrib}

    def find(self, tag: str, url: str | None) -> Element | None:
        """The element that `#id`, or a bare id, names."""
        name = (url or "").strip().removeprefix("#")
        return self._by_id.get((tag, name), self._by_id.get((tag, unquote(name))))

    def needed(self, tag: str, url: str | None) -> Element:
        if (element := self.find(tag, url)) is None:
            raise PartwiseError(f"names the {tag} {(url or '')[:60]!r}, which is not in the file")
        return element

    def children_of(self, node: Element) -> list[Element]:
        """The nodes in a node, and those that it instances."""
        return [
            each if each.tag == "node" else self.needed("node", each.get("url"))
            for each in node
            if each.tag in ("node", "instance_node")
        ]

    def rows_of(self, source: Element, width: int) -> Floats:
        """(N, width or more) the numbers of a <source>, as its accessor lays them out. Sources may share one array."""
        accessor = next(source.iterfind("technique_common/accessor"), Element("accessor"))
        if (array := source.find("float_array")) is None:
            array = self.needed("float_array", accessor.get("source"))
        values = numbers_of(array)
        check_declared(array, len(values))
        values = values[as_count(accessor.get("offset", "0"), "offset") :]
        if not len(values):
            return np.zeros((0, width))
        params = accessor.findall("param")
        stride = as_count(accessor.get("stride", str(max(width, len(params)))), "stride")
        # A param with no name is skipped. Where too few have one, the exporter cannot have meant that.
        if len(columns := [place for place, each in enumerate(params[:stride]) if each.get("name")]) < width:
            columns = list(range(min(stride, width + 1)))
        if stride < width or len(values) <= columns[width - 1]:
            raise PartwiseError(f"has a <source> whose stride of {stride} does not fit its numbers")
        starts = np.arange(0, len(values) - columns[width - 1], stride)
        return values.take(starts[:, None] + columns[: width + 1], mode="clip")


def numbers_of(element: Element | None, kind: type[float] | type[int] = float) -> NDArray[Any]:
    """(N,) in an element's text. 3ds Max writes the decimal commas of the computer that it runs on."""
    text = "" if element is None else element.text or ""
    return parse_rows(text.replace(",", "."), kind).values


def exactly(count: int, element: Element) -> Floats:
    values = numbers_of(element)
    if len(values) != count or not np.isfinite(values).all():
        raise PartwiseError(f"<{element.tag}> must hold {count} finite numbers")
    return values


def check_declared(element: Element, held: int) -> None:
    if (declared := as_count(element.get("count", str(held)), "count")) != held:
        raise PartwiseError(f"has a false count: <{element.tag}> declares {declared}, but holds {held}")
