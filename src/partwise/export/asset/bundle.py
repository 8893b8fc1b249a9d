"""All the files of an asset, and where they go."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from partwise.export.asset.building import build_links
from partwise.export.asset.meshes import encode_meshes
from partwise.export.asset.mjcf import encode_mjcf
from partwise.export.asset.urdf import encode_urdf
from partwise.export.formats import mesh_folder
from partwise.parts import Parts
from partwise.physics import Physics
from partwise.shape import Shape

_ENCODERS = {"urdf": encode_urdf, "mjcf": encode_mjcf}


def encode_assets(
    shapes: Sequence[Shape], parts: Parts, paths: Mapping[Path, str], physics: Physics, told: Callable[[str], None]
) -> dict[Path, bytes]:
    """The file of each format in `paths`, after its meshes. The formats share one decomposition."""
    links = build_links(shapes, parts, physics, told)
    meshes = encode_meshes(links)
    files: dict[Path, bytes] = {}
    for path, kind in paths.items():
        folder = mesh_folder(path)
        files |= {folder / name: data for name, data in meshes.items()}
        files[path] = _ENCODERS[kind](links, path.stem.removesuffix(".parts"), folder.name)
    return files
