"""`view`: any result in the browser, as its files now hold it."""

import hashlib
import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from flask import Blueprint

from partwise import defaults
from partwise.api.inputs import LabelSource, ShapeSource, as_parts, as_shape
from partwise.errors import PartwiseError, prefix_errors
from partwise.export.html import bundle_page, encode_html
from partwise.io.parts_file import PARTS_SUFFIX, is_corrected
from partwise.io.read_options import current_read_options
from partwise.io.results import LoadedResult, load_result
from partwise.io.writing import has_valid_checksum
from partwise.parts import Parts
from partwise.version import __version__
from partwise.viewer.server import serve

_WEB_FOLDER = Path(__file__).with_name("web")

ShowingCallback = Callable[[Path, Sequence[Path]], None]


def view(
    source: ShapeSource,
    parts: LabelSource | None = None,
    *,
    port: int = 0,
    browse: bool = True,
    told: Callable[[str], None] = print,
    showing: ShowingCallback = lambda path, others: None,
) -> None:
    """Show a result in the browser, until interrupted. The page follows changes to its files.

    Args:
        source: a mesh or a cloud. Without `parts`, the path of either it or a result: the other is looked for.
        parts: `Parts`, a parts file, or a label for each face or point.
        port: on loopback. By default any that is free.
        browse: open the page in the usual browser.
        told: is given the page's address.
        showing: is given the file that the parts come from, if any, and the other parts files that fit the mesh.
    """
    serve(view_routes(source, parts, showing), port, browse, told)


def view_routes(source: ShapeSource, parts: LabelSource | None, showing: ShowingCallback) -> Blueprint:
    """What cannot be shown at first is an error. Later, the page says why."""
    routes, lock = Blueprint("view", __name__), threading.Lock()
    page = _LivePage(source, parts, showing)

    @routes.get("/")
    def html() -> bytes:
        with lock:
            return page.html()

    routes.add_url_rule("/version", "version", page.version)
    return routes


class _LivePage:
    """It keeps to the parts file that it finds first, and is made again when that or its mesh changes."""

    def __init__(self, source: ShapeSource, parts: LabelSource | None, showing: ShowingCallback) -> None:
        self._source, self._parts, self._reading = source, parts, current_read_options()
        self._others: Sequence[Path] = ()
        began, path = time.time_ns(), _as_path(source)
        self._snapshot = path if path and parts is None and path.suffix == ".html" else None
        if self._snapshot:
            self._files, self._html, self._version = [self._snapshot], self._encode(""), ""
            showing(self._snapshot, ())
            return

        found = _load_result(source, parts)
        self._files, self._others = found.watched_files, found.other_parts_paths
        if found.parts_path and path:
            self._source, self._parts = (
                (path, found.parts_path) if found.mesh_path == path else (found.parts_path, None)
            )
        elif parts is not None and not found.parts_path:
            self._parts = found.parts
        # Which files to watch is known only once they have been read, and they may have changed meanwhile.
        is_current = all(max(stamp[:2]) < began for stamp in self._stamps())
        self._version = self.version() if is_current else ""
        self._html = self._encode_result(found, self._version)
        if shown := found.parts_path or (found.mesh_path if parts is None else None):
            showing(shown, found.other_parts_paths)

    def version(self) -> str:
        return hashlib.sha256(repr(self._stamps()).encode()).hexdigest()

    def html(self) -> bytes:
        if (version := self.version()) != self._version:
            try:
                with self._reading.activate():
                    self._html, self._version = self._encode(version), version
            except PartwiseError as error:
                return bundle_page(
                    _WEB_FOLDER / "failure.js", "Cannot be shown", {"error": str(error), "version": version}
                )
        return self._html

    def _stamps(self) -> list[tuple[int, ...]]:
        stamps: list[tuple[int, ...]] = [(0,)] * len(self._files)
        for index, path in enumerate(self._files):
            with suppress(OSError):
                status = path.stat()
                stamps[index] = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
        return stamps

    def _encode(self, version: str) -> bytes:
        if path := self._snapshot:
            with prefix_errors(path):
                if not has_valid_checksum(page := path.read_bytes()):
                    raise PartwiseError("is not a page as partwise wrote it")
            return page
        return self._encode_result(_load_result(self._source, self._parts), version)

    def _encode_result(self, found: LoadedResult, version: str) -> bytes:
        served = {
            "version": version,
            "file": found.parts_path and str(found.parts_path),
            "others": [str(path) for path in self._others if path.is_file()],
            "command": found.parts_path and found.parts.tree and _save_level_command(found, found.parts_path),
            "isCopy": bool(found.parts_path and not found.mesh_path),
        }
        with prefix_errors(found.shape.name):
            return encode_html(found.parts.source.apply_up_and_unit(found.shape), found.parts, served)


def _load_result(source: ShapeSource, parts: LabelSource | None) -> LoadedResult:
    mesh, path = _as_path(source), _as_path(parts)
    if mesh and (path or parts is None):
        return load_result(mesh, path)
    if parts is None:
        raise PartwiseError("give the parts to show too")
    shape = as_shape(source)
    with prefix_errors(path or "the parts"):
        return LoadedResult(shape, as_parts(parts, shape), mesh, path)


def _as_path(given: object) -> Path | None:
    return Path(given) if isinstance(given, str | PathLike) else None


# MERGED: The command that saves another level of the split that `view` shows.


def _save_level_command(found: LoadedResult, path: Path) -> str:
    """A shell command, but for `--parts N` at its end, for the parts file at `path`.

    It is the `split` that made the file, where that would give the same tree under the same name. Otherwise it is an
    `export` from the file's own tree. Paths are absolute, but for a mesh that was not found.
    """
    parts, path = found.parts, path.resolve()
    made_by, run = parts.made_by, parts.made_by and parts.made_by.run
    name = Path(parts.source.name or "MESH").name
    mesh = str(found.mesh_path.absolute()) if found.mesh_path else f"./{name}"
    is_protected = not made_by or is_corrected(parts)
    default = defaults.CLOUD_FORMAT if found.shape.is_cloud else defaults.MESH_FORMAT
    formats = [word for kind in run.formats for word in ("--to", kind)] if run and run.formats != (default,) else []

    has_usual_name = path.name == Path(mesh).stem + PARTS_SUFFIX
    if has_usual_name and not is_protected and (options := _split_options(parts, path)) is not None:
        words = ["split", mesh, *options, *formats, "-o", str(path.parent)]
    else:
        folder = path.parent / "level" if is_protected else path.parent
        words = ["export", mesh, str(path), *formats, "-o", str(folder)]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["partwise", *words])


def _split_options(parts: Parts, path: Path) -> list[str] | None:
    """None if they were not recorded, or the code or the model may have changed since."""
    made_by = parts.made_by
    if not (made_by and made_by.run and made_by.run.request) or (made_by.command, made_by.version) != (
        "split",
        __version__,
    ):
        return None
    words = list(made_by.run.options)
    if "--model" not in words[:-1]:
        is_bundled = set(str(made_by.model).split("+")) <= {"split", "split-network"}
        return words if is_bundled else None
    place = words.index("--model") + 1
    words[place] = model = os.path.normpath(path.parent / words[place])
    return words if Path(model).is_file() and Path(model).stat().st_mtime <= path.stat().st_mtime else None
