"""The command that saves another level of the split that `view` shows."""

import os
import shlex
import subprocess
from pathlib import Path

from partwise import defaults
from partwise.files.parts_file import PARTS_SUFFIX, is_corrected
from partwise.files.results import Found
from partwise.nets.store import BUNDLED_SPLIT_NETWORK, BUNDLED_SPLITTER
from partwise.parts import Parts
from partwise.version import __version__


def level_command(found: Found, path: Path) -> str:
    """A shell command, but for `--parts N` at its end, for the parts file at `path`.

    It is the `split` that made the file, where that would give the same tree under the same name. Otherwise it is an
    `export` from the file's own tree. Paths are absolute, but for a mesh that was not found.
    """
    parts, path = found.parts, path.resolve()
    made_by, run = parts.made_by, parts.made_by and parts.made_by.run
    name = Path(parts.source.name or "MESH").name
    mesh = str(found.mesh.absolute()) if found.mesh else f"./{name}"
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
        is_bundled = set(str(made_by.model).split("+")) <= {BUNDLED_SPLITTER.stem, BUNDLED_SPLIT_NETWORK.stem}
        return words if is_bundled else None
    place = words.index("--model") + 1
    words[place] = model = os.path.normpath(path.parent / words[place])
    return words if Path(model).is_file() and Path(model).stat().st_mtime <= path.stat().st_mtime else None
