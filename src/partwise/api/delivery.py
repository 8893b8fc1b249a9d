"""From a result and its options to files on the disk: what `save` and `export_parts` share."""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from partwise import defaults
from partwise.api.inputs import Mesh, as_shape
from partwise.api.ownership import check_destinations, input_test, stale_pieces, stale_textures
from partwise.api.save_options import SaveOptions, asset_meshes, asset_paths, result_path
from partwise.errors import PartwiseError, blaming
from partwise.export.datum import aligned
from partwise.export.formats import ENCODERS, MESH_FORMATS, encode_picture
from partwise.export.meshes import Files, MeshFiles, library_paths, piece_folder
from partwise.files.atomic import write_together
from partwise.geometry.shares import part_shares
from partwise.parts import Parts
from partwise.physics import Physics
from partwise.shape import Shape

_DRAWINGS = "csv", "step"
"""The formats that hold a fit's numbers."""


def deliver(
    shape: Shape, parts: Parts, stem: Path, options: SaveOptions, inputs: Sequence[Mesh], last: Files
) -> list[Path]:
    """Write the formats, and then the files of `last`. Returns all the paths but those of an asset's meshes.

    Nothing is written unless all may be. None of `inputs` and the poses that is a path is replaced or removed.
    """
    is_articulated = parts.is_jointed or bool(parts.made_by and parts.made_by.command == "articulate")
    options.check(parts.is_fitted, is_articulated)
    formats, physics = options.formats_for(shape), options.physics or Physics()
    physics.check(shape, formats)
    sources = [Path(each) for each in (*inputs, *options.poses) if isinstance(each, str | PathLike)]

    meshes, stale = _mesh_files(shape, parts, stem, formats, options)
    assets, old_meshes = asset_paths(stem, formats), asset_meshes(stem, formats)
    files = meshes | _other_files(shape, parts, stem, formats, options)
    paths = [*last, *files, *assets]
    check_destinations([*paths, *old_meshes], stem, sources, parts.made_by, options.force)

    if assets:
        from partwise.export.asset.bundle import encode_assets  # here, so that other formats do not wait for it

        shapes = [shape, *_later_shapes(options.poses, parts, options.told)]
        encoded = encode_assets(shapes, parts, assets, physics, options.told)
        files |= {path: partial(bytes, data) for path, data in encoded.items()}
    is_input = input_test(sources)
    write_together(files | last, [path for path in stale + old_meshes if path not in files and not is_input(path)])
    return paths


def _mesh_files(
    shape: Shape, parts: Parts, stem: Path, formats: list[str], options: SaveOptions
) -> tuple[Files, list[Path]]:
    """Those of the mesh formats, and an earlier run's that go unless they are written again."""
    if not (kinds := [kind for kind in formats if kind in MESH_FORMATS]):
        return {}, []
    if options.cap and not shape.is_cloud:
        from partwise.geometry.solids import closed_solids  # here, so that a plain GLB does not wait for SciPy

        shape, parts = closed_solids(shape, parts, options.told)
    meshes = MeshFiles(shape, parts, options.physics or Physics(), options.part_colours, options.told)
    apart = [kind for kind in kinds if options.is_apart(kind)]
    files: Files = {}
    for kind in kinds:
        files |= meshes.pieces(stem, kind) if kind in apart else meshes.whole(stem, kind)
    stale = stale_pieces(piece_folder(stem), apart, meshes.piece_stems.values()) if apart else []
    return files, stale + (stale_textures(library_paths(stem)[1]) if "obj" in kinds and not options.separate else [])


def _other_files(shape: Shape, parts: Parts, stem: Path, formats: list[str], options: SaveOptions) -> Files:
    encoders = ENCODERS | {"png": partial(encode_picture, colour=options.colour or defaults.PAINTS[0])}
    drawn = aligned(parts, part_shares(shape, parts)) if options.align else parts
    return {
        result_path(stem, kind): partial(encoders[kind], shape, drawn if kind in _DRAWINGS else parts)
        for kind in formats
        if kind in encoders
    }


def _later_shapes(poses: Sequence[Mesh], parts: Parts, told: Callable[[str], None]) -> list[Shape]:
    if not poses and parts.later_poses:
        told("surfaces: only the first pose's, as the later poses were not given")
    elif len(poses) != len(parts.later_poses):
        raise PartwiseError(f"poses must be the {len(parts.later_poses)} after the first, but has {len(poses)}")
    shapes = [as_shape(pose) for pose in poses]
    for number, shape in enumerate(shapes, 1):
        with blaming(f"pose {number + 1} of the parts"):
            parts.in_pose(number).check_fits(shape)
    return shapes
