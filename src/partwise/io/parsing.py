"""How large an input may be, in any format."""

import io
import json
import re
import stat
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import chardet
import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.ragged import concatenate_ranges, sizes_to_starts
from partwise.shape import Ints

MAX_ELEMENTS = 20_000_000
"""Faces or points, counting every instance."""

MAX_BYTES = 4_000_000_000
"""Of a file, and of what it unpacks to. Ten million triangles of text STL, the wordiest format, take 2.7 GB."""


def check_element_limit(count: int, elements: str) -> None:
    if count > MAX_ELEMENTS:
        raise PartwiseError(f"has more than {MAX_ELEMENTS:,} {elements}, which is the limit")


def check_line_limit(data: bytes, opening: bytes, elements: str) -> None:
    """For a format that declares no count, before it is parsed. The pattern `opening` starts each element's line."""
    if data.count(b"\n") > MAX_ELEMENTS and any(islice(re.finditer(b"\n" + opening, data), MAX_ELEMENTS, None)):
        check_element_limit(MAX_ELEMENTS + 1, elements)


def check_byte_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise PartwiseError(f"holds {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB")


def check_input_file(path: Path) -> None:
    """Before it is opened: a pipe would wait for ever, and a device may never end."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise PartwiseError("is a folder, not a file")
    if not stat.S_ISREG(status.st_mode):
        raise PartwiseError("is a pipe or a device; save what it gives as a file first")
    check_byte_limit(status.st_size)


# MERGED: Bytes to text, for every text format, and the ways in which one name may be spelt.

_UNICODE_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"
_CODE_PAGES = (
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "iso8859-1", "iso8859-2", "iso8859-15"),
)
"""Windows's, and those that XML often declares. None changes the meaning of ASCII text."""
_ASCII_WORDS = re.compile(rb"[ \n](?!version=|encoding=)[\t-~]*[ \n]")  # But for those of an XML declaration.


def decode_text(data: bytes) -> str:
    """Text with no byte order mark, whose lines end in \\n. Stray bytes become escapes, so names stay apart."""
    # chardet scores only the first 16 KB, and the few names in a mesh may come after any amount of numbers.
    sample = _ASCII_WORDS.sub(b" ", data)
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=("ascii", *_UNICODE_ENCODINGS, *_CODE_PAGES)
    )
    return io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8", errors="backslashreplace").read()


def encode_in_code_pages(name: str) -> set[bytes]:
    """The bytes of a name in UTF-8 and in each code page that can hold it.

    A short name does not always show its code page, so `decode` may read it differently in two files, or differently
    from the name on the disk. Two names whose spellings overlap are then the same.
    """
    name = unicodedata.normalize("NFC", name)
    encoded = {page: name.encode(page, "ignore") for page in ("utf-8", *_CODE_PAGES)}
    return {spelled for page, spelled in encoded.items() if spelled.decode(page, "ignore") == name}


def casefold_filename(name: str) -> str:
    """The same for names that a file system may take for the same."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


# MERGED: The text formats' common ground: lines of numbers, parsed without a Python loop.

# Microsoft's C library prints 1.#INF, -1.#IND and 1.#QNAN, and rounds their letters as if they were digits: 1.#J.
_MSVC_INFINITY = re.compile(r"1[.,]#INF\S*", re.IGNORECASE)
_MSVC_NAN = re.compile(r"1[.,]#[IJQRS]\S*", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!(?<=1[.,]#)[IJQRS]).*")
_ONLY_DECIMAL_COMMA = re.compile(r",(?:(?!\d{3}(?!\S))|(?<=\d{4},)|(?<!\d\d,)(?<![1-9],))")
_WHOLE_NUMBER = re.compile(r"(?<!\S)[-+]?\d+(?!\S)")


class RaggedRows(NamedTuple):
    """Rows of any lengths. Row i is `values[starts[i] :][: sizes[i]]`."""

    values: NDArray[Any]
    starts: Ints
    sizes: Ints

    def section(self, first: int, end: int) -> "RaggedRows":
        return RaggedRows(self.values, self.starts[first:end], self.sizes[first:end])

    def leading(self, count: int, what: str) -> NDArray[Any]:
        """(R, count) the first numbers of each row. `what` names a row, should one be too short."""
        if (short := np.flatnonzero(self.sizes < count)).size:
            raise PartwiseError(f"{what} {short[0] + 1} has fewer than {count} numbers")
        return self.values[self.starts[:, None] + np.arange(count)]

    def column_or_zero(self, index: int) -> NDArray[Any]:
        """(R,) one number of each row, and 0 for rows that end before it."""
        return np.where(self.sizes > index, self.values.take(self.starts + index, mode="clip"), 0)


def strip_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def parse_rows(text: str, kind: type[float] | type[int] = float) -> RaggedRows:
    """One row for each line that is not blank. Floats may have decimal commas, and Windows's spellings of NaN."""
    if kind is float and "#" in text:
        text = _MSVC_NAN.sub("nan", _MSVC_INFINITY.sub("inf", text))
    sizes = words_per_line(text)
    values = np.empty(0, kind)
    if sizes.size:
        with suppress(ValueError):
            values = np.fromstring(_replace_decimal_commas(text) if kind is float else text, kind, sep=" ")
    if len(values) != sizes.sum():
        raise PartwiseError(_bad_number_message(text, kind))
    return RaggedRows(values, sizes_to_starts(sizes)[:-1], sizes)


def words_per_line(text: str) -> Ints:
    """(R,) for the lines that are not blank."""
    characters = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
    in_word = characters > ord(" ")
    word_starts = np.flatnonzero(in_word[1:] > in_word[:-1])
    counts = np.diff(np.searchsorted(word_starts, np.flatnonzero(characters == ord("\n"))))
    return counts[counts > 0]


def _replace_decimal_commas(text: str) -> str:
    if "," not in text:
        return text
    comma = text.index(",")
    word = text[max(0, comma - 12) : comma + 1].split()[-1] + text[comma : comma + 12].split()[0][1:]
    if "." in text:
        raise PartwiseError(f"has both decimal points and commas in its numbers, as in {word!r}; write only points")
    if not _ONLY_DECIMAL_COMMA.search(text) and _WHOLE_NUMBER.search(text):
        raise PartwiseError(f"the comma in {word!r} could be decimal or mark thousands; write decimal points")
    return text.replace(",", ".")


def _bad_number_message(text: str, kind: type[float] | type[int]) -> str:
    expected = "a whole number" if kind is int else "a number"
    for word in re.finditer(r"\S+", text, re.ASCII):
        try:
            kind(word[0].replace(",", ".").partition("(")[0])
        except ValueError:
            return f"has {word[0][:24]!r} where {expected} should be"
    return f"has something else where {expected} should be"


# MERGED: Counts and indices as files hold them, which may be as floats.


def as_indices(values: NDArray[Any]) -> Ints:
    """Numbers of any type to int64, refusing fractions."""
    indices = values.astype(np.int64)
    if (wrong := np.flatnonzero(indices != values)).size:
        raise PartwiseError(f"has {values[wrong[0]]:g} where a count or an index should be")
    return indices


def parse_count(text: str, name: str) -> int:
    """A header's or an attribute's whole number, from 0 up."""
    if not re.fullmatch(r"\s*\d{1,18}\s*", text, re.ASCII):
        raise PartwiseError(f"has {text[:24]!r} where its {name} should be")
    return int(text)


def check_point_count(held: int, declared: int) -> None:
    if held != declared:
        fault = "is cut short" if held < declared else "has a false count"
        raise PartwiseError(f"{fault}: it declares {declared} points, but holds {held}")


def pad_degenerate_faces(corners: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Corners and (F + 1,) starts. A face of one or two corners keeps its place, with its last corner repeated."""
    starts, padded = sizes_to_starts(sizes), np.where((sizes == 1) | (sizes == 2), 3, sizes)
    if np.array_equal(padded, sizes) or sizes.max() < 3:  # Edges alone are no mesh.
        return corners, starts
    return corners[
        np.minimum(concatenate_ranges(starts[:-1], padded), np.repeat(starts[1:] - 1, padded))
    ], sizes_to_starts(padded)


def take_rows(table: NDArray[Any], index: Ints, missing: float) -> NDArray[Any]:
    """`table[index]`, with `missing` where an index points nowhere: a fault in the look is no error."""
    found = (index >= 0) & (index < len(table))
    if found.all():
        return table[index]
    rows = np.full((len(index), table.shape[1]), missing, table.dtype)
    rows[found] = table[index[found]]
    return rows


# MERGED: XML that is not trusted. Namespaces are not resolved, since exporters often use prefixes that nothing declares.


@contextmanager
def safe_xml_parser() -> Iterator[expat.XMLParserType]:
    """A parser that expands nothing, and whose complaints become one line."""
    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.AttlistDeclHandler = _refuse_entity, _refuse_attribute_defaults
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
    with safe_xml_parser() as parser:
        parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
        parser.CharacterDataHandler = builder.data
        parser.Parse(decode_text(data).lstrip(), True)  # Given text, expat ignores the declared encoding.
    root = builder.close()
    if prefix := root.tag[: root.tag.find(":") + 1]:
        for element in root.iter():
            element.tag = element.tag.removeprefix(prefix)
    return root


def _refuse_entity(name: str, *_: object) -> None:
    """Entities can name other files, or grow without bound."""
    raise PartwiseError(f"declares the XML entity {name[:40]!r}, and partwise expands none")


def _refuse_attribute_defaults(tag: str, *_: object) -> None:
    """A default is copied into every such element, so it grows as an entity does."""
    raise PartwiseError(f"declares XML attributes for {tag[:40]!r}, and partwise expands none")


Json: TypeAlias = dict[str, Any]


# MERGED: Checked values out of JSON that a person may have typed.

_SHAPE_DESCRIPTIONS = {
    (): "a finite number",
    (2,): "two numbers",
    (3,): "three numbers",
    (2, 2): "two ranges",
    (4, 4): "4 rows of 4",
}


def read_json(path: Path) -> Any:
    check_input_file(path)
    if not (text := decode_text(path.read_bytes())).strip():
        raise PartwiseError("is empty")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PartwiseError(f"is cut short or is not valid JSON: {error}") from error


def json_numbers(entry: dict[str, Any], owner: str, sizes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """For each key, a float or nested tuples of them."""

    def read(value: Any, key: str, size: tuple[int, ...]) -> Any:
        if not size and type(value) in (int, float) and abs(value) <= sys.float_info.max:
            return float(value)
        if not size or not isinstance(value, list) or len(value) != size[0]:
            wanted = _SHAPE_DESCRIPTIONS.get(sizes[key], "numbers")
            raise PartwiseError(f'a {owner}\'s "{key}" must be {wanted}, and not hold {json_excerpt(value)}')
        return tuple(read(own, key, size[1:]) for own in value)

    return {key: read(entry.get(key), key, size) for key, size in sizes.items()}


def json_indices(entries: list[Any], key: str, thing: str) -> Ints:
    """The list under `key`, each entry of which is the index of a `thing`."""
    if set(map(type, entries)) - {int}:  # NumPy would quietly take 1.5, true or "1".
        place = next(place for place, entry in enumerate(entries) if type(entry) is not int)
        raise PartwiseError(f"{key}[{place}] must be a whole number, not {json_excerpt(entries[place])}")
    try:
        return np.array(entries, np.int64)
    except OverflowError as error:
        raise PartwiseError(f"{key} names a {thing} that does not exist") from error


def json_string(entry: dict[str, Any], key: str) -> str | None:
    """An optional string. A blank one is none."""
    value = entry.get(key)
    if value is not None and not isinstance(value, str):
        raise PartwiseError(f'"{key}" must be text in quotes, not {json_excerpt(value)}')
    return (value or "").strip() or None


def json_excerpt(value: object) -> str:
    return json.dumps(value)[:40]
