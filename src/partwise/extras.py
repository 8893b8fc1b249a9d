"""The optional libraries: which extra brings each, and the line that says so."""

from importlib.util import find_spec

from partwise.errors import PartwiseError

# For each module, its extra and its packages, which are the way for those who have no checkout.
_LEARN = "learn", "torch scikit-learn matplotlib"
_EXTRA_AND_PACKAGES = {
    "cascadio": ("cad", "cascadio"),
    "laspy": ("scans", "'laspy[lazrs]'"),
    "lazrs": ("scans", "'laspy[lazrs]'"),
    "lzf": ("scans", "python-neo-lzf"),
    "pyproj": ("scans", "pyproj"),
    "distributed": ("cluster", "distributed"),
    "torch": _LEARN,
    "sklearn": _LEARN,
    "matplotlib": _LEARN,
}


def require_extra(purpose: str, *modules: str) -> None:
    """Raise PartwiseError, with the command that mends it, unless these are installed. Nothing is imported."""
    for module in modules:
        if find_spec(module) is None:
            extra, packages = _EXTRA_AND_PACKAGES[module]
            raise PartwiseError(
                f"{purpose} needs the `{extra}` extra: "
                f"run pip install '.[{extra}]' in partwise's folder, or pip install {packages}"
            )
