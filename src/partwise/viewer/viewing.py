"""`view`: any result in the browser, as its files now hold it."""

import hashlib
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from flask import Blueprint

from partwise.api.inputs import Labels, Mesh, as_parts, as_shape
from partwise.errors import PartwiseError, blaming
from partwise.export.page.bundling import encode_page
from partwise.export.page.result import encode_html
from partwise.files.read_options import current_options
from partwise.files.results import Found, find_result
from partwise.files.seal import is_sealed
from partwise.viewer.level_command import level_command
from partwise.viewer.server import serve

_WEB = Path(__file__).with_name("web")

Showing = Callable[[Path, Sequence[Path]], None]


def view(
    source: Mesh,
    parts: Labels | None = None,
    *,
    port: int = 0,
    browse: bool = True,
    told: Callable[[str], None] = print,
    showing: Showing = lambda path, others: None,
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


def view_routes(source: Mesh, parts: Labels | None, showing: Showing) -> Blueprint:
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

    def __init__(self, source: Mesh, parts: Labels | None, showing: Showing) -> None:
        self._source, self._parts, self._reading = source, parts, current_options()
        self._others: Sequence[Path] = ()
        began, path = time.time_ns(), _path(source)
        self._snapshot = path if path and parts is None and path.suffix == ".html" else None
        if self._snapshot:
            self._files, self._html, self._version = [self._snapshot], self._encode(""), ""
            showing(self._snapshot, ())
            return

        found = _find(source, parts)
        self._files, self._others = found.watched, found.others
        if found.path and path:
            self._source, self._parts = (path, found.path) if found.mesh == path else (found.path, None)
        elif parts is not None and not found.path:
            self._parts = found.parts
        # Which files to watch is known only once they have been read, and they may have changed meanwhile.
        is_current = all(max(stamp[:2]) < began for stamp in self._stamps())
        self._version = self.version() if is_current else ""
        self._html = self._encode_result(found, self._version)
        if shown := found.path or (found.mesh if parts is None else None):
            showing(shown, found.others)

    def version(self) -> str:
        return hashlib.sha256(repr(self._stamps()).encode()).hexdigest()

    def html(self) -> bytes:
        if (version := self.version()) != self._version:
            try:
                with self._reading.applied():
                    self._html, self._version = self._encode(version), version
            except PartwiseError as error:
                return encode_page(_WEB / "failure.js", "Cannot be shown", {"error": str(error), "version": version})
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
            with blaming(path):
                if not is_sealed(page := path.read_bytes()):
                    raise PartwiseError("is not a page as partwise wrote it")
            return page
        return self._encode_result(_find(self._source, self._parts), version)

    def _encode_result(self, found: Found, version: str) -> bytes:
        served = {
            "version": version,
            "file": found.path and str(found.path),
            "others": [str(path) for path in self._others if path.is_file()],
            "command": found.path and found.parts.tree and level_command(found, found.path),
            "isCopy": bool(found.path and not found.mesh),
        }
        with blaming(found.shape.name):
            return encode_html(found.parts.source.framed(found.shape), found.parts, served)


def _find(source: Mesh, parts: Labels | None) -> Found:
    mesh, path = _path(source), _path(parts)
    if mesh and (path or parts is None):
        return find_result(mesh, path)
    if parts is None:
        raise PartwiseError("give the parts to show too")
    shape = as_shape(source)
    with blaming(path or "the parts"):
        return Found(shape, as_parts(parts, shape), mesh, path)


def _path(given: object) -> Path | None:
    return Path(given) if isinstance(given, str | PathLike) else None
