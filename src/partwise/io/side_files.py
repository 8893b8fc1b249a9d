"""Resolving the material, buffer and image files that an untrusted mesh names.

A downloaded model could name any photo on the disk, which would then be embedded in a result that is passed on. So it
may name only what is in its asset folders, or in a folder that the user has granted with `--assets`.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from partwise.errors import PartwiseError, abbreviate_list
from partwise.io.appearance import is_image
from partwise.io.parsing import casefold_filename, encode_in_code_pages
from partwise.io.read_options import current_read_options

IMAGE_SUFFIXES = ".png", ".jpg", ".jpeg", ".webp", ".ktx2", ".bmp", ".tga", ".tif", ".tiff", ".gif"
BUFFER_SUFFIXES = ".bin", ".glbin", ".glbuf"
_MAX_IMAGE_BYTES = 2**29
_MAX_NAMES_IN_NOTE = 3
_MAX_LEVELS_UP = 3

_URL_OR_ABSOLUTE = re.compile(r"[a-zA-Z][\w+.-]*:|/")
_TEXTURE_FOLDER = re.compile(r"textures?|materials")
_ASSET_FOLDER = re.compile(
    r"(.*[\W_])?(tex|textur(es?|en|as?))([\W_]?\d+k?)?|materials?|mtl|maps|sourceimages|assets|buffers|bin|mesh(es)?"
)
_ASSET_PARENT_FOLDER = re.compile(r"media|shared|common|resources|data")
# Such a folder holds only an asset's meshes, so the folder above it is the asset's too.
_MESH_FOLDER = re.compile(
    r"(3d[\W_]?)?(models?|mesh(es)?|geometry|source|scenes?|exports?|obj|gltf|glb|dae|ply)([\W_](format|files?))?"
)
_PERSONAL_FOLDER = re.compile(r"downloads?|desktop|documents|pictures|photos|dropbox|onedrive.*")

_UNREAD_CAUSES: ContextVar[dict[str, str]] = ContextVar("unread_causes")


class SideFileError(PartwiseError):
    """`cause` completes "the file ...", and is the same for all files that fail in the same way."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"needs {self.name!r}, which {self.cause}"


def restrict_side_files(folder: Path) -> AbstractContextManager[None]:
    """Within this context, meshes may name no file outside `folder`, unless it has been granted."""
    return replace(current_read_options(), allowed_root=folder.resolve()).activate()


@contextmanager
def collect_unread_notes() -> Iterator[list[str]]:
    """Yield a list that, on exit, has one note for each cause that was given to `note_unread` within."""
    causes, notes = dict[str, str](), list[str]()
    token = _UNREAD_CAUSES.set(causes)
    try:
        yield notes
    finally:
        _UNREAD_CAUSES.reset(token)
    names_by_cause = defaultdict(list)
    for name, cause in causes.items():
        names_by_cause[cause].append(repr(name))
    for cause, (first, *rest) in names_by_cause.items():
        likewise = f"; likewise {abbreviate_list(rest, _MAX_NAMES_IN_NOTE, ', ')}" if rest else ""
        notes.append(f"did not read {first}, which {cause}{likewise}")


def note_unread(name: str, cause: str) -> None:
    """Record a material library or a texture that was not read. It only affects the appearance, so it is no error."""
    _UNREAD_CAUSES.get({}).setdefault(name, cause)


class ImageReader:
    """Reads the images that a mesh names, each file once. One that is missing, damaged or not permitted is noted."""

    def __init__(self, mesh: Path) -> None:
        self._mesh, self._read_file = mesh, cache(_read_image)

    def read(self, name: str, library: str = "") -> bytes | None:
        """`name` is relative to the material `library` or to the mesh, and may be percent-encoded, as in a URI.

        Its author's folders may be gone, so its bare name is then tried there, in `textures`, and in granted folders.
        """
        folder, relative = PurePosixPath(library).parent, PurePosixPath(name.replace("\\", "/"))
        fallbacks = str(folder), ".", "textures", "../textures", *map(Path.as_posix, current_read_options().assets)
        candidates = [folder / relative, relative, *(PurePosixPath(fallback, relative.name) for fallback in fallbacks)]
        causes = []
        for candidate in dict.fromkeys(form for text in map(str, candidates) for form in (text, unquote(text))):
            try:
                return self._read_file(find_side_file(self._mesh, candidate, IMAGE_SUFFIXES))
            except SideFileError as error:
                causes.append(error.cause)
        note_unread(name, causes[0])
        return None


def _read_image(path: Path) -> bytes | None:
    try:
        with side_file_errors(path.name), path.open("rb") as file:
            if path.stat().st_size > _MAX_IMAGE_BYTES or not is_image(file):
                raise SideFileError(path.name, "is no image, or is too large")
            return path.read_bytes()
    except SideFileError as error:
        note_unread(error.name, error.cause)
        return None


def find_side_file(mesh: Path, name: str, suffixes: Sequence[str] = ()) -> Path:
    """Resolve `name` to a permitted real path, whatever its case and Unicode form.

    Where `suffixes` are given, both the name and the file that it leads to must end in one. With none, it is a URDF's
    mesh, which may be anywhere in its package.
    """
    relative, folder = name.replace("\\", "/"), mesh.parent.resolve()
    options = current_read_options()

    def is_granted(path: Path) -> bool:
        return any(map(Path(os.path.realpath(path)).is_relative_to, options.assets))

    def resolve(path: Path) -> Path:
        if not is_granted(path := Path(os.path.realpath(path))):
            if not _is_in_asset_folder(path, folder / mesh.name, is_urdf_mesh=not suffixes):
                raise SideFileError(name, "is outside the model's asset folders (--assets DIR adds one)")
            if options.allowed_root and not path.is_relative_to(options.allowed_root):
                raise SideFileError(name, "is outside the folder that was given (--assets DIR adds one)")
        return path

    if "\0" in relative or (_URL_OR_ABSOLUTE.match(relative) and not is_granted(folder / relative)):
        raise SideFileError(name, "is not named by relative path")
    with side_file_errors(name):
        if not (path := resolve(folder / relative)).exists():
            path = resolve(_match_path_loosely(path))
        if suffixes and not {path.suffix.lower(), PurePath(relative).suffix.lower()} <= set(suffixes):
            raise SideFileError(name, f"is not a {' or '.join(suffixes)} file")
        if not path.is_file():
            raise SideFileError(name, "is missing")
    return path


@contextmanager
def side_file_errors(name: str) -> Iterator[None]:
    """Convert an OSError that is raised within to a SideFileError for `name`."""
    try:
        yield
    except OSError as error:
        raise SideFileError(name, f"cannot be read: {error.strerror}") from error


def _is_in_asset_folder(path: Path, mesh: Path, is_urdf_mesh: bool) -> bool:
    """Whether `path` is in the asset folders of `mesh`. The folders of both are real paths."""
    roots = list(mesh.parents)[: _MAX_LEVELS_UP + 1]
    if (level := next((level for level, root in enumerate(roots) if path.is_relative_to(root)), None)) is None:
        return False
    steps = [step.casefold() for step in path.relative_to(roots[level]).parts[:-1]]
    first, second, *_ = *steps, "", ""
    if level == 0:
        is_named_for_mesh = re.match(rf"{re.escape(mesh.stem.casefold())}([\W_]|$)", first)
        is_asset = (is_named_for_mesh and not _PERSONAL_FOLDER.match(first)) or _ASSET_FOLDER.fullmatch(first)
        return bool(not steps or is_asset or not _contains_home(roots[0]))
    # What a user's personal folders hold is no part of a model that was saved into them.
    ancestors = [root.name.casefold() for root in roots[: level + 1]]
    if _contains_home(roots[level]) or any(map(_PERSONAL_FOLDER.fullmatch, ancestors)):
        return bool(_TEXTURE_FOLDER.fullmatch(first)) or (is_urdf_mesh and level == 1 and "meshes" in steps)
    if _ASSET_FOLDER.fullmatch(second if _ASSET_PARENT_FOLDER.fullmatch(first) else first):
        return True
    is_above_meshes = not steps and _MESH_FOLDER.fullmatch(ancestors[0])
    return level == 1 and bool(is_urdf_mesh or is_above_meshes or first in ("images", "img"))


def _contains_home(folder: Path) -> bool:
    with suppress(RuntimeError):  # There is no home folder.
        return Path.home().resolve().is_relative_to(folder)
    return False


def _match_path_loosely(path: Path) -> Path:
    """Find a path in any case, Unicode form or code page, which files from Windows or macOS often get wrong."""
    match = Path(path.anchor)
    for step in path.parts[1:]:
        if not match.is_dir():
            return path
        if not (match / step).exists():
            names, encodings = sorted(entry.name for entry in match.iterdir()), encode_in_code_pages(step)
            similar = [name for name in names if casefold_filename(name) == casefold_filename(step)]
            if not similar and not step.isascii():
                similar = [name for name in names if encodings & {os.fsencode(name), *encode_in_code_pages(name)}]
            step = similar[0] if similar else step
        match /= step
    return match
