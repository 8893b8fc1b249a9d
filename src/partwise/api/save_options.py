"""What `save` is asked for: which formats, and where each one goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from partwise import defaults
from partwise.api.inputs import Mesh
from partwise.errors import PartwiseError
from partwise.export.formats import MESH_FORMATS, SUFFIXES, mesh_folder
from partwise.files.atomic import check_writable
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import Shape


def _tell_nobody(line: str) -> None:
    """Not a lambda, so that any executor can pickle the options."""


@dataclass(frozen=True)
class SaveOptions:
    """Each is the keyword of `save` that has its name."""

    to: str | Sequence[str] | None = None
    colour: str | None = None
    align: bool = False
    part_colours: bool = False
    separate: bool = False
    cap: bool = False
    force: bool = False
    poses: Sequence[Mesh] = ()
    physics: Physics | None = None
    told: Callable[[str], None] = _tell_nobody

    def check(self, is_fitted: bool, is_articulated: bool) -> None:
        """Refuse what no such result could be written as, whatever its shape."""
        formats = format_names(self.to)
        if unknown := [name for name in formats if name not in SUFFIXES]:
            raise PartwiseError(f"cannot write {unknown[0]!r}; the formats are {', '.join(SUFFIXES)}")
        if self.colour not in (None, *defaults.PAINTS):
            raise PartwiseError(f"cannot colour by {self.colour!r}, only by {', '.join(defaults.PAINTS)}")
        if not is_fitted and ("step" in formats or self.colour not in (None, "part")):
            raise PartwiseError("only a result of `fit` has surfaces to write as STEP, or to colour by")
        if not is_articulated and set(formats) & set(ASSET_FORMATS):
            raise PartwiseError("only a result of `articulate` has links to write as URDF or MJCF")
        flag = "separate" if self.separate else "cap" if self.cap else None
        if flag and self.to is not None and set(formats).isdisjoint(MESH_FORMATS):
            raise PartwiseError(f"--{flag} is for meshes; add --to with one of {', '.join(MESH_FORMATS)}")

    def formats_for(self, shape: Shape) -> list[str]:
        """Each once. A `colour` asks for a PNG too."""
        default = defaults.CLOUD_FORMAT if shape.is_cloud else defaults.MESH_FORMAT
        formats = [default] if self.to is None else format_names(self.to)
        return list(dict.fromkeys(formats + ["png"] * (self.colour is not None)))

    def is_apart(self, kind: str) -> bool:
        """Whether that format is written as one file a part. One STL file cannot tell parts apart."""
        return kind == "stl" or (self.separate and kind in MESH_FORMATS)


def format_names(to: str | Sequence[str] | None) -> list[str]:
    return [name.lower().replace("stp", "step") for name in ([to] if to and isinstance(to, str) else to or ())]


def result_path(stem: Path, kind: str) -> Path:
    return Path(f"{stem}.parts{SUFFIXES[kind]}")


def asset_paths(stem: Path, formats: list[str]) -> dict[Path, str]:
    """Each URDF or MJCF file, with its format. One that could not be written is refused."""
    assets = {result_path(stem, kind): kind for kind in formats if kind in ASSET_FORMATS}
    for path in assets:
        if not path.name.isprintable():
            raise PartwiseError(f"{path.name!r} has a character that XML cannot hold; rename the first pose's file")
        check_writable(mesh_folder(path) / path.name)
    return assets


def asset_meshes(stem: Path, formats: list[str]) -> list[Path]:
    """Those that are now in the folders of these formats' assets."""
    folders = [mesh_folder(result_path(stem, kind)) for kind in formats if kind in ASSET_FORMATS]
    return [file for folder in folders for file in sorted(folder.glob("*.parts.obj"))]
