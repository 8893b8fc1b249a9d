"""Grammar files, and the six that are bundled."""

from pathlib import Path

from partwise.errors import PartwiseError, blaming
from partwise.files.limits import check_file
from partwise.files.text import decode
from partwise.grammar import Grammar

_BUNDLED = Path(__file__).parents[1] / "grammars"


def bundled_grammars() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.txt"))}


def read_grammar(source: str | Path) -> Grammar:
    """From a text file or, where there is no such file, from the name of a bundled grammar."""
    path = Path(source) if Path(source).is_file() else bundled_grammars().get(str(source))
    with blaming(source):
        if path is None:
            raise PartwiseError(f"is neither a file nor a bundled grammar ({', '.join(bundled_grammars())})")
        check_file(path)
        return Grammar.parse(decode(path.read_bytes()))
