"""`view`: any result in the browser, reloaded whenever its files change."""

import hashlib
import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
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
from partwise.parts import MadeBy
from partwise.version import __version__
from partwise.viewer.server import WEB_FOLDER, serve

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
    """The page, and the version that it polls. What cannot be shown at first is an error; later, the page says why."""
    routes, page = Blueprint("view", __name__), _LivePage(source, parts, showing)
    routes.add_url_rule("/", "html", page.html)
    routes.add_url_rule("/version", "version", page.version)
    return routes


class _LivePage:
    """A page that keeps to the parts file that it finds first, and is rebuilt when that or its mesh changes."""

    def __init__(self, source: ShapeSource, parts: LabelSource | None, showing: ShowingCallback) -> None:
        self._source, self._parts, self._read_options = source, parts, current_read_options()
        self._lock, start_time, path = threading.Lock(), time.time_ns(), _as_path(source)
        self._saved_page = path if path and parts is None and path.suffix == ".html" else None
        if self._saved_page:
            self._files, self._html, self._version = [self._saved_page], self._encode(""), ""
            showing(self._saved_page, ())
            return

        result = self._load()
        self._files, self._other_paths = result.watched_files, result.other_parts_paths
        if result.parts_path and path and result.mesh_path == path:
            self._source, self._parts = path, result.parts_path
        elif result.parts_path and path:
            self._source, self._parts = result.parts_path, None
        elif parts is not None and not result.parts_path:
            self._parts = result.parts
        # Which files to watch is known only once they have been read, and they may have changed meanwhile.
        is_current = all(max(_file_stamp(file)[:2]) < start_time for file in self._files)
        self._version = self.version() if is_current else ""
        self._html = self._encode(self._version, result)
        if shown := result.parts_path or (result.mesh_path if parts is None else None):
            showing(shown, result.other_parts_paths)

    def version(self) -> str:
        return hashlib.sha256(repr([_file_stamp(file) for file in self._files]).encode()).hexdigest()

    def html(self) -> bytes:
        with self._lock, self._read_options.activate():
            if (version := self.version()) != self._version:
                try:
                    self._html, self._version = self._encode(version), version
                except PartwiseError as error:
                    data = {"error": str(error), "version": version}
                    return bundle_page(WEB_FOLDER / "failure.js", "Cannot be shown", data)
            return self._html

    def _load(self) -> LoadedResult:
        mesh_path, parts_path = _as_path(self._source), _as_path(self._parts)
        if mesh_path and (parts_path or self._parts is None):
            return load_result(mesh_path, parts_path)
        if self._parts is None:
            raise PartwiseError("give the parts to show too")
        shape = as_shape(self._source)
        with prefix_errors(parts_path or "the parts"):
            return LoadedResult(shape, as_parts(self._parts, shape), mesh_path, parts_path)

    def _encode(self, version: str, result: LoadedResult | None = None) -> bytes:
        if self._saved_page:
            with prefix_errors(self._saved_page):
                if not has_valid_checksum(page := self._saved_page.read_bytes()):
                    raise PartwiseError("is not a page as partwise wrote it")
            return page
        result = result or self._load()
        served = {
            "version": version,
            "file": result.parts_path and str(result.parts_path),
            "others": [str(path) for path in self._other_paths if path.is_file()],
            "command": result.parts_path and result.parts.tree and _save_level_command(result, result.parts_path),
            "isCopy": bool(result.parts_path and not result.mesh_path),
        }
        with prefix_errors(result.shape.name):
            return encode_html(result.parts.source.apply_up_and_unit(result.shape), result.parts, served)


def _file_stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return (0,)
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _as_path(given: object) -> Path | None:
    return Path(given) if isinstance(given, str | os.PathLike) else None


def _save_level_command(result: LoadedResult, path: Path) -> str:
    """The shell command that saves another level of the parts file at `path`, but for `--parts N` at its end.

    It is the `split` that made the file, where that would give the same tree under the same name. Otherwise it is an
    `export` from the file's tree. Paths are absolute, but for a mesh that was not found.
    """
    parts, made_by, path = result.parts, result.parts.made_by, path.resolve()
    mesh = str(result.mesh_path.absolute()) if result.mesh_path else f"./{Path(parts.source.name or 'MESH').name}"
    run, is_protected = made_by and made_by.run, not made_by or is_corrected(parts)
    default = defaults.CLOUD_FORMAT if result.shape.is_cloud else defaults.MESH_FORMAT
    formats = [word for kind in run.formats for word in ("--to", kind)] if run and run.formats != (default,) else []
    has_usual_name = path.name == Path(mesh).stem + PARTS_SUFFIX
    if made_by and has_usual_name and not is_protected and (options := _split_options(made_by, path)) is not None:
        words = ["split", mesh, *options, *formats, "-o", str(path.parent)]
    else:
        words = ["export", mesh, str(path), *formats, "-o", str(path.parent / "level" if is_protected else path.parent)]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["partwise", *words])


def _split_options(made_by: MadeBy, path: Path) -> list[str] | None:
    """The options that `split` was given, or None if they were not recorded, or partwise or the model has changed."""
    if not (made_by.command == "split" and made_by.version == __version__ and made_by.run and made_by.run.request):
        return None
    if "--model" not in (words := list(made_by.run.options))[:-1]:
        is_bundled = set(str(made_by.model).split("+")) <= {"split", "split-network"}
        return words if is_bundled else None
    index = words.index("--model") + 1
    words[index] = model = os.path.normpath(path.parent / words[index])
    return words if Path(model).is_file() and Path(model).stat().st_mtime <= path.stat().st_mtime else None
