"""The optional libraries that some formats need."""

from importlib.util import find_spec

from partwise.errors import PartwiseError

# For each module, its extra and its own package, which is the way for those who have no checkout.
_EXTRA_AND_PACKAGE = {
    "cascadio": ("cad", "cascadio"),
    "laspy": ("scans", "'laspy[lazrs]'"),
    "lazrs": ("scans", "'laspy[lazrs]'"),
    "lzf": ("scans", "python-neo-lzf"),
    "pyproj": ("scans", "pyproj"),
}


def require_extra(module: str, format_name: str) -> None:
    if find_spec(module) is None:
        extra, package = _EXTRA_AND_PACKAGE[module]
        raise PartwiseError(
            f"reading {format_name} needs the `{extra}` extra: "
            f"run pip install '.[{extra}]' in partwise's folder, or pip install {package}"
        )
