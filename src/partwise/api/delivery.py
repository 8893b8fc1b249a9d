"""From a result and its options to files on the disk: what `save` and `export_parts` share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from partwise import defaults
from partwise.api.earlier_result import check_same_input, locations_of, outdated_by_corrections, outdated_by_run
from partwise.api.inputs import Mesh, as_shape
from partwise.api.ownership import (
    check_destinations,
    earlier_parts,
    input_test,
    picture_to_seal,
    stale_pieces,
    stale_textures,
)
from partwise.api.save_options import SaveOptions, asset_meshes, asset_paths, result_path
from partwise.errors import PartwiseError, blaming
from partwise.export.datum import aligned
from partwise.export.formats import ENCODERS, MESH_FORMATS, encode_picture
from partwise.export.frame import metres_per_unit
from partwise.export.losses import describe_losses
from partwise.export.meshes import Files, MeshFiles, library_paths, piece_folder
from partwise.export.step import check_step
from partwise.files.atomic import write_together
from partwise.files.parts_file import PARTS_SUFFIX, answer_digest, encode_parts
from partwise.geometry.shares import part_shares
from partwise.parts import Parts, Run
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import Shape

_DRAWINGS = "csv", "step"
"""The formats that hold a fit's numbers."""
_MOST_NAMED = 3


def with_frame(shape: Shape, parts: Parts, physics: Physics | None) -> Parts:
    """With the up axis and the unit that `physics` gives, so that a later export or view has them too."""
    physics, source = physics or Physics(), parts.source
    scale = metres_per_unit(shape, physics) if physics.units or physics.size else source.metres_per_unit
    return replace(parts, source=replace(source, up=physics.up or source.up, metres_per_unit=scale))


def run_of_saving(parts: Parts, stem: Path, inputs: Sequence[Mesh]) -> Run:
    """The record of parts that are saved with no task run. One that they have keeps its digests, to show changes."""
    locations = locations_of(_paths_among(inputs), stem)
    if parts.made_by and (run := parts.made_by.run):
        return Run(answer=run.answer, content=run.content, locations=locations)
    return Run(answer=answer_digest(parts), locations=locations)


def deliver(
    shape: Shape, parts: Parts, stem: Path, options: SaveOptions, inputs: Sequence[Mesh], run: Run, with_parts: bool
) -> list[Path]:
    """Write the formats and, `with_parts`, the parts file with its `run`. Remove the files that those outdate.

    Returns the paths, the parts file's first, but not those of an asset's meshes. Nothing is written unless all may be.
    No path among `inputs` and the poses is replaced or removed.
    """
    is_articulated = parts.is_jointed or bool(parts.made_by and parts.made_by.command == "articulate")
    options.check(parts.is_fitted, is_articulated)
    shape = parts.source.framed(shape)
    formats, physics = options.formats_for(shape), options.physics or Physics()
    physics.check(shape, formats)
    sources = _paths_among([*inputs, *options.poses])
    for line in _notes(shape, parts, formats, options):
        options.told(line)

    meshes, stale = _mesh_files(shape, parts, stem, formats, options)
    assets, old_meshes = asset_paths(stem, formats), asset_meshes(stem, formats)
    files = meshes | _other_files(shape, parts, stem, formats, options)
    parts_path = Path(f"{stem}{PARTS_SUFFIX}")
    paths = [*[parts_path] * with_parts, *files, *assets]
    check_destinations([*paths, *old_meshes], stem, sources, parts.made_by, options.force)
    if (earlier := earlier_parts(stem)) and not options.force:
        check_same_input(earlier, parts.sources, run, stem)

    if assets:
        from partwise.export.asset.bundle import encode_assets  # here, so that other formats do not wait for it

        shapes = [shape, *_later_shapes(options.poses, parts, options.told)]
        encoded = encode_assets(shapes, parts, assets, physics, options.told)
        files |= {path: partial(bytes, data) for path, data in encoded.items()}
    if with_parts:
        names = tuple(sorted(path.relative_to(stem.parent).as_posix() for path in files))
        run = replace(run, formats=tuple(sorted(formats)), files=names)
        parts = replace(parts, made_by=parts.made_by and replace(parts.made_by, run=run))
        older, kept = outdated_by_run(stem, earlier, parts)
        files = {path: encode for path, encode in picture_to_seal(stem).items() if path not in older} | files
        files[parts_path] = partial(encode_parts, parts)  # Last, so that it marks a whole result.
    else:
        older, kept = outdated_by_corrections(stem, earlier, parts), []
    is_input = input_test(sources)
    stale = [path for path in dict.fromkeys(stale + old_meshes + older) if path not in files and not is_input(path)]
    write_together(files, stale, stem.parent)
    if removed := [path for path in older if not path.exists()]:
        options.told(f"Removed {_in_brief(removed)}, which this answer outdates")
    if kept := [path for path in kept if path not in files and path.exists()]:
        options.told(f"Kept {_in_brief(kept)}, which may be a person's work, and not of this answer")
    return paths


def _notes(shape: Shape, parts: Parts, formats: list[str], options: SaveOptions) -> Iterator[str]:
    """On what the reader left out, and what each format leaves out or assumes."""
    yield from (f"{shape.name}: {line}" for line in shape.notes)
    for kind in formats:
        if kind == "step":
            yield from filter(None, [check_step(shape, parts)])
        elif kind in (*MESH_FORMATS, *ASSET_FORMATS):
            yield from filter(None, [describe_losses(shape, kind, not options.part_colours, options.separate)])


def _paths_among(meshes: Sequence[Mesh]) -> list[Path]:
    return [Path(mesh) for mesh in meshes if isinstance(mesh, str | PathLike)]


def _in_brief(paths: Sequence[Path]) -> str:
    names = ", ".join(map(str, paths[:_MOST_NAMED]))
    return f"{names} and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else names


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
