"""The material, buffer and image files that a mesh names. A mesh is not trusted to point anywhere it likes.

A downloaded model could name any photo on the disk, which would then be embedded in a result that is passed on. So it
may name only what is in its asset folders, or in a folder that the user has granted.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from partwise.errors import PartwiseError
from partwise.io.appearance import is_image
from partwise.io.parsing import casefold_filename, encode_in_code_pages
from partwise.io.read_options import current_read_options

IMAGE_SUFFIXES = ".png", ".jpg", ".jpeg", ".webp", ".ktx2", ".bmp", ".tga", ".tif", ".tiff", ".gif"
_URL_OR_ABSOLUTE = re.compile(r"[a-zA-Z][\w+.-]*:|/")
_MAX_IMAGE_BYTES = 2**29
_MAX_NAMES_IN_NOTE = 3

_TEXTURE_FOLDER = re.compile(r"textures?|materials")
_ASSET_FOLDER = re.compile(
    r"(.*[\W_])?(tex|textur(es?|en|as?))([\W_]?\d+k?)?|materials?|mtl|maps|sourceimages|assets|buffers|bin|mesh(es)?"
)
"""The names of folders that hold what models share."""
_CONTAINER_FOLDER = re.compile(r"media|shared|common|resources|data")
"""The names of folders that may hold those."""
_MODEL_FOLDER = re.compile(
    r"(3d[\W_]?)?(models?|mesh(es)?|geometry|source|scenes?|exports?|obj|gltf|glb|dae|ply)([\W_](format|files?))?"
)
"""The names of folders that hold only an asset's meshes, so that the folder above is the asset's too."""
_PERSONAL_FOLDER = re.compile(r"downloads?|desktop|documents|pictures|photos|dropbox|onedrive.*")
_MAX_LEVELS_UP = 3

_UNREAD: ContextVar[dict[str, str] | None] = ContextVar("unread", default=None)


class SideFileError(PartwiseError):
    """`cause` completes "the file ...", and is the same for all files that fail in the same way."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"needs {self.name!r}, which {self.cause}"


def restrict_side_files(folder: Path) -> AbstractContextManager[None]:
    """Meshes that are read inside may name no file outside `folder`, unless it has been granted."""
    return replace(current_read_options(), allowed_root=folder.resolve()).activate()


@contextmanager
def collect_unread_notes() -> Iterator[list[str]]:
    """Gives a list that ends up with a line for each cause for which materials and textures were not read inside."""
    unread, lines = dict[str, str](), list[str]()
    token = _UNREAD.set(unread)
    try:
        yield lines
    finally:
        _UNREAD.reset(token)
    by_cause = defaultdict(list)
    for name, cause in unread.items():
        by_cause[cause].append(repr(name))
    for cause, (first, *others) in by_cause.items():
        more = [f"{len(others) - _MAX_NAMES_IN_NOTE} more"] * (len(others) > _MAX_NAMES_IN_NOTE)
        likewise = f"; likewise {', '.join(others[:_MAX_NAMES_IN_NOTE] + more)}" if others else ""
        lines.append(f"did not read {first}, which {cause}{likewise}")


def note_unread(error: SideFileError) -> None:
    if (unread := _UNREAD.get()) is not None:
        unread.setdefault(error.name, error.cause)


def read_texture(mesh: Path, name: str) -> bytes | None:
    """An image only adds to the look, so one that is missing, is no image, or may not be named, is only noted."""
    return read_image(path) if (path := find_image(mesh, name)) else None


def find_image(mesh: Path, name: str, library: str = "") -> Path | None:
    """Relative to the material `library` that names it, or to the mesh. It may be percent-encoded, as in a URI.

    Its maker's own folders may be gone, so its bare name is then tried there, in `textures`, and in granted folders.
    """
    folder, named = PurePosixPath(library).parent, PurePosixPath(name.replace("\\", "/"))
    homes = (
        str(folder),
        ".",
        "textures",
        "../textures",
        *(granted.as_posix() for granted in current_read_options().assets),
    )
    errors = []
    places = [folder / named, named, *(PurePosixPath(home, named.name) for home in homes)]
    for place in dict.fromkeys(form for each in map(str, places) for form in (each, unquote(each))):
        try:
            return find_side_file(mesh, place, IMAGE_SUFFIXES)
        except SideFileError as error:
            errors.append(error)
    note_unread(SideFileError(name, errors[0].cause))
    return None


def read_image(path: Path) -> bytes | None:
    try:
        with side_file_errors(path.name), path.open("rb") as file:
            if path.stat().st_size > _MAX_IMAGE_BYTES or not is_image(file):
                raise SideFileError(path.name, "is no image, or is too large")
            return path.read_bytes()
    except SideFileError as error:
        note_unread(error)
        return None


def find_side_file(mesh: Path, name: str, suffixes: Sequence[str] = ()) -> Path:
    """The real path of `name`, whatever its case and Unicode form.

    Where `suffixes` are given, both the name and the file that it leads to must end in one. With none, it is a URDF's
    mesh, which may be anywhere in its package.
    """
    relative, folder = name.replace("\\", "/"), mesh.parent.resolve()
    is_granted = "\0" not in relative and _is_in_assets_option(Path(os.path.realpath(folder / relative)))
    if "\0" in relative or (_URL_OR_ABSOLUTE.match(relative) and not is_granted):
        raise SideFileError(name, "is not named by relative path")
    with side_file_errors(name):
        path = _resolve_permitted(folder / relative, folder / mesh.name, name, not suffixes)
        if not path.exists():
            path = _resolve_permitted(_match_path_loosely(path), folder / mesh.name, name, not suffixes)
        if suffixes and not {path.suffix.lower(), PurePath(relative).suffix.lower()} <= set(suffixes):
            raise SideFileError(name, f"is not a {' or '.join(suffixes)} file")
        if not path.is_file():
            raise SideFileError(name, "is missing")
    return path


@contextmanager
def side_file_errors(name: str) -> Iterator[None]:
    """Blame the side file `name` for an operating-system error raised inside."""
    try:
        yield
    except OSError as error:
        raise SideFileError(name, f"cannot be read: {error.strerror}") from error


def _resolve_permitted(path: Path, mesh: Path, name: str, is_mesh: bool) -> Path:
    if _is_in_assets_option(path := Path(os.path.realpath(path))):
        return path
    if not _is_in_asset_folder(path, mesh, is_mesh):
        raise SideFileError(name, "is outside the model's asset folders (--assets DIR adds one)")
    if (confines := current_read_options().allowed_root) and not path.is_relative_to(confines):
        raise SideFileError(name, "is outside the folder that was given (--assets DIR adds one)")
    return path


def _is_in_assets_option(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in current_read_options().assets)


def _is_in_asset_folder(path: Path, mesh: Path, is_mesh: bool) -> bool:
    """Whether `path` is in the asset folders of `mesh`. Both have the real paths of their folders."""
    roots = list(mesh.parents)[: _MAX_LEVELS_UP + 1]
    if (level := next((level for level, root in enumerate(roots) if path.is_relative_to(root)), None)) is None:
        return False
    steps = [step.casefold() for step in path.relative_to(roots[level]).parts[:-1]]
    first, second, *_ = *steps, "", ""
    if level == 0:
        is_its_own = re.match(rf"{re.escape(mesh.stem.casefold())}([\W_]|$)", first) and not _PERSONAL_FOLDER.match(
            first
        )
        return bool(not steps or is_its_own or _ASSET_FOLDER.fullmatch(first)) or not _contains_home(roots[0])
    # What a user's own folders hold is no part of a model that was saved into them.
    passed = [root.name.casefold() for root in roots[: level + 1]]
    if _contains_home(roots[level]) or any(map(_PERSONAL_FOLDER.fullmatch, passed)):
        return bool(_TEXTURE_FOLDER.fullmatch(first)) or (is_mesh and level == 1 and "meshes" in steps)
    if _ASSET_FOLDER.fullmatch(second if _CONTAINER_FOLDER.fullmatch(first) else first):
        return True
    is_above_meshes = not steps and _MODEL_FOLDER.fullmatch(roots[0].name.casefold())
    return level == 1 and bool(is_mesh or is_above_meshes or first in ("images", "img"))


def _contains_home(folder: Path) -> bool:
    with suppress(RuntimeError):  # There is no home folder.
        return Path.home().resolve().is_relative_to(folder)
    return False


def _match_path_loosely(path: Path) -> Path:
    """Files from Windows or macOS often name each other in the wrong case, with other accents or code pages."""
    found = Path(path.anchor)
    for step in path.parts[1:]:
        if not found.is_dir():
            return path
        if not (found / step).exists():
            names, spelled = sorted(entry.name for entry in found.iterdir()), encode_in_code_pages(step)
            recoded = (
                name
                for name in names
                if not step.isascii() and spelled & {os.fsencode(name), *encode_in_code_pages(name)}
            )
            step = next((name for name in names if casefold_filename(name) == casefold_filename(step)), None) or next(
                recoded, step
            )
        found /= step
    return found
