"""XML that is not trusted. Namespaces are not resolved, since exporters often use prefixes that nothing declares."""

from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from partwise.errors import PartwiseError
from partwise.files.text import decode


@contextmanager
def xml_parser() -> Iterator[expat.XMLParserType]:
    """A parser that expands nothing, and whose complaints become one line."""
    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.AttlistDeclHandler = _refuse_entity, _refuse_defaults
    parser.buffer_text = True
    try:
        yield parser
    except expat.ExpatError as error:
        raise PartwiseError(f"is cut short or is not valid XML: {error}") from error
    except (LookupError, ValueError) as error:
        raise PartwiseError("is in an encoding that partwise cannot read; save it as UTF-8") from error


def parse_xml(data: bytes) -> Element:
    """The outer element. Its prefix, if it has one, is taken off every tag, and other prefixes stay."""
    builder = TreeBuilder()
    with xml_parser() as parser:
        parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
        parser.CharacterDataHandler = builder.data
        parser.Parse(decode(data).lstrip(), True)  # Given text, expat ignores the declared encoding.
    root = builder.close()
    if prefix := root.tag[: root.tag.find(":") + 1]:
        for element in root.iter():
            element.tag = element.tag.removeprefix(prefix)
    return root


def _refuse_entity(name: str, *_: object) -> None:
    """Entities can name other files, or grow without bound."""
    raise PartwiseError(f"declares the XML entity {name[:40]!r}, and partwise expands none")


def _refuse_defaults(tag: str, *_: object) -> None:
    """A default is copied into every such element, so it grows as an entity does."""
    raise PartwiseError(f"declares XML attributes for {tag[:40]!r}, and partwise expands none")
