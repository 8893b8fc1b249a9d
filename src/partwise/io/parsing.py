"""What the readers share: size limits, and checked parsing of text, rows of numbers, XML and JSON."""

import io
import json
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.grouping import concatenate_ranges, sizes_to_starts
from partwise.shape import Ints

MAX_ELEMENTS = 20_000_000  # Faces or points, counting every instance.
MAX_BYTES = 4_000_000_000  # Packed or unpacked. Ten million triangles of text STL, the wordiest format, take 2.7 GB.

_UNICODE_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"
# Windows's code pages, and those that XML often declares. None changes the meaning of ASCII text.
_CODE_PAGES = (
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "iso8859-1", "iso8859-2", "iso8859-15"),
)
_ASCII_WORDS = re.compile(rb"[ \n](?!version=|encoding=)[\t-~]*[ \n]")  # Except those of an XML declaration.

# Microsoft's C library prints 1.#INF, -1.#IND and 1.#QNAN, and rounds their letters as if they were digits: 1.#J.
_MSVC_INFINITY = re.compile(r"1[.,]#INF\S*", re.IGNORECASE)
_MSVC_NAN = re.compile(r"1[.,]#[IJQRS]\S*", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!(?<=1[.,]#)[IJQRS]).*")
_UNAMBIGUOUS_DECIMAL_COMMA = re.compile(r",(?:(?!\d{3}(?!\S))|(?<=\d{4},)|(?<!\d\d,)(?<![1-9],))")
_INTEGER = re.compile(r"(?<!\S)[-+]?\d+(?!\S)")

Json: TypeAlias = dict[str, Any]


class RaggedRows(NamedTuple):
    """R rows of numbers, of any lengths. Row i is `values[starts[i] :][: sizes[i]]`."""

    values: NDArray[Any]
    starts: Ints
    sizes: Ints

    def slice(self, first: int, end: int) -> "RaggedRows":
        return RaggedRows(self.values, self.starts[first:end], self.sizes[first:end])

    def first_columns(self, count: int, row_name: str) -> NDArray[Any]:
        """(R, count) the first numbers of each row. A shorter row is an error."""
        if (short := np.flatnonzero(self.sizes < count)).size:
            raise PartwiseError(f"{row_name} {short[0] + 1} has fewer than {count} numbers")
        return self.values[self.starts[:, None] + np.arange(count)]

    def column_or_zero(self, index: int) -> NDArray[Any]:
        """(R,) one number of each row, or 0 where the row ends before it."""
        return np.where(self.sizes > index, self.values.take(self.starts + index, mode="clip"), 0)


def check_input_file(path: Path) -> None:
    """Refuse all but a regular file within the limit, unopened: a pipe would block, and a device may never end."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise PartwiseError("is a folder, not a file")
    if not stat.S_ISREG(status.st_mode):
        raise PartwiseError("is a pipe or a device; save what it gives as a file first")
    check_byte_limit(status.st_size)


def check_byte_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise PartwiseError(f"holds {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB")


def check_element_limit(count: int, elements: str) -> None:
    if count > MAX_ELEMENTS:
        raise PartwiseError(f"has more than {MAX_ELEMENTS:,} {elements}, which is the limit")


def check_line_limit(data: bytes, opening: bytes, elements: str) -> None:
    """Apply the element limit to a format that declares no count. The pattern `opening` starts each element's line."""
    if data.count(b"\n") > MAX_ELEMENTS and any(islice(re.finditer(b"\n" + opening, data), MAX_ELEMENTS, None)):
        check_element_limit(MAX_ELEMENTS + 1, elements)


def check_point_count(actual: int, declared: int) -> None:
    if actual != declared:
        fault = "is cut short" if actual < declared else "has a false count"
        raise PartwiseError(f"{fault}: it declares {declared} points, but holds {actual}")


def decode_text(data: bytes) -> str:
    """Decode in the detected encoding, with \\n line ends. Invalid bytes become escapes, so names stay distinct."""
    encoding = "utf-8"
    if not data.isascii() or b"\0" in data:
        import chardet  # Slow to load, and most files are ASCII.

        # chardet scores only the first 16 KB, and the few names in a mesh may come after any amount of numbers.
        sample = _ASCII_WORDS.sub(b" ", data)
        detected = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_UNICODE_ENCODINGS + _CODE_PAGES)
        encoding = detected["encoding"] or encoding
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="backslashreplace").read()


def encode_in_code_pages(name: str) -> set[bytes]:
    """Encode a name in UTF-8 and in each code page that can hold it.

    A short name does not always show its code page, so `decode_text` may read it differently in two files, or
    differently from the name on the disk. Two names that have an encoding in common are then the same.
    """
    name = unicodedata.normalize("NFC", name)
    encodings = {page: name.encode(page, "ignore") for page in ("utf-8", *_CODE_PAGES)}
    return {encoded for page, encoded in encodings.items() if encoded.decode(page, "ignore") == name}


def casefold_filename(name: str) -> str:
    """A key that is equal for names that a file system may treat as equal."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def strip_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def parse_rows(text: str, dtype: type[float] | type[int] = float) -> RaggedRows:
    """Parse the non-blank lines with no Python loop. Floats may have decimal commas, and MSVC's spellings of NaN."""
    if dtype is float and "#" in text:
        text = _MSVC_NAN.sub("nan", _MSVC_INFINITY.sub("inf", text))
    sizes, values = words_per_line(text), np.empty(0, dtype)
    if sizes.size:
        with suppress(ValueError):
            values = np.fromstring(_replace_decimal_commas(text) if dtype is float else text, dtype, sep=" ")
    if len(values) == sizes.sum():
        return RaggedRows(values, sizes_to_starts(sizes)[:-1], sizes)
    expected = "a whole number" if dtype is int else "a number"
    for word in re.finditer(r"\S+", text, re.ASCII):
        try:
            dtype(word[0].replace(",", ".").partition("(")[0])
        except ValueError:
            raise PartwiseError(f"has {word[0][:24]!r} where {expected} should be") from None
    raise PartwiseError(f"has something else where {expected} should be")


def words_per_line(text: str) -> Ints:
    """(R,) the number of words in each non-blank line."""
    characters = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
    in_word = characters > ord(" ")
    word_starts = np.flatnonzero(in_word[1:] > in_word[:-1])
    counts = np.diff(np.searchsorted(word_starts, np.flatnonzero(characters == ord("\n"))))
    return counts[counts > 0]


def _replace_decimal_commas(text: str) -> str:
    if (comma := text.find(",")) < 0:
        return text
    word = text[max(0, comma - 12) : comma + 1].split()[-1] + text[comma : comma + 12].split()[0][1:]
    if "." in text:
        raise PartwiseError(f"has both decimal points and commas in its numbers, as in {word!r}; write only points")
    if not _UNAMBIGUOUS_DECIMAL_COMMA.search(text) and _INTEGER.search(text):
        raise PartwiseError(f"the comma in {word!r} could be decimal or mark thousands; write decimal points")
    return text.replace(",", ".")


def parse_count(text: str, name: str) -> int:
    """Parse a non-negative integer of a header or an attribute."""
    if not re.fullmatch(r"\s*\d{1,18}\s*", text, re.ASCII):
        raise PartwiseError(f"has {text[:24]!r} where its {name} should be")
    return int(text)


def as_indices(values: NDArray[Any]) -> Ints:
    """Cast numbers of any type to int64, refusing fractions."""
    indices = values.astype(np.int64)
    if (wrong := np.flatnonzero(indices != values)).size:
        raise PartwiseError(f"has {values[wrong[0]]:g} where a count or an index should be")
    return indices


def pad_degenerate_faces(corners: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Repeat the last corner of faces with only one or two, so that none is lost. Gives corners and (F + 1,) starts."""
    starts, padded = sizes_to_starts(sizes), np.where((sizes == 1) | (sizes == 2), 3, sizes)
    if np.array_equal(padded, sizes) or sizes.max() < 3:  # Edges alone are no mesh.
        return corners, starts
    index = np.minimum(concatenate_ranges(starts[:-1], padded), np.repeat(starts[1:] - 1, padded))
    return corners[index], sizes_to_starts(padded)


def rows_or_default(table: NDArray[Any], index: Ints, missing: float) -> NDArray[Any]:
    """`table[index]`, with `missing` where an index is out of range: a faulty UV, normal or colour is no error."""
    is_valid = (index >= 0) & (index < len(table))
    if is_valid.all():
        return table[index]
    rows = np.full((len(index), table.shape[1]), missing, table.dtype)
    rows[is_valid] = table[index[is_valid]]
    return rows


@contextmanager
def safe_xml_parser() -> Iterator[expat.XMLParserType]:
    """An Expat parser for untrusted XML. It resolves no namespaces, since exporters often use undeclared prefixes."""

    def refuse_entity(name: str, *_: object) -> None:  # Entities can name other files, or grow without bound.
        raise PartwiseError(f"declares the XML entity {name[:40]!r}, and partwise expands none")

    def refuse_attribute_defaults(tag: str, *_: object) -> None:  # They are copied into every such element.
        raise PartwiseError(f"declares XML attributes for {tag[:40]!r}, and partwise expands none")

    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.AttlistDeclHandler = refuse_entity, refuse_attribute_defaults
    parser.buffer_text = True
    try:
        yield parser
    except expat.ExpatError as error:
        raise PartwiseError(f"is cut short or is not valid XML: {error}") from error
    except (LookupError, ValueError) as error:
        raise PartwiseError("is in an encoding that partwise cannot read; save it as UTF-8") from error


def parse_xml(data: bytes) -> Element:
    """Parse untrusted XML. The root's prefix, if it has one, is removed from every tag; other prefixes stay."""
    builder = TreeBuilder()
    with safe_xml_parser() as parser:
        parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
        parser.CharacterDataHandler = builder.data
        parser.Parse(decode_text(data).lstrip(), True)  # Given text, Expat ignores the declared encoding.
    root = builder.close()
    if prefix := root.tag[: root.tag.find(":") + 1]:
        for element in root.iter():
            element.tag = element.tag.removeprefix(prefix)
    return root


def read_json(path: Path) -> Any:
    check_input_file(path)
    if not (text := decode_text(path.read_bytes())).strip():
        raise PartwiseError("is empty")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PartwiseError(f"is cut short or is not valid JSON: {error}") from error
