"""What `save` is asked for: which formats, and where each one goes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

from partwise import defaults
from partwise.api.inputs import ShapeSource, as_shape
from partwise.api.output_files import (
    asset_paths,
    check_outputs,
    check_same_input,
    existing_asset_meshes,
    location_digests,
    make_input_predicate,
    migrate_legacy_png,
    read_previous_parts,
    result_path,
    stale_after_corrections,
    stale_after_run,
    stale_part_files,
    stale_textures,
)
from partwise.errors import PartwiseError, prefix_errors
from partwise.export.formats import (
    ENCODERS,
    FORMAT_SUFFIXES,
    MESH_FORMATS,
    FileEncoders,
    MeshExporter,
    encode_png_lazily,
    format_loss_note,
    mtl_paths,
    part_files_folder,
)
from partwise.export.frames import align_to_datum, metres_per_unit
from partwise.export.step import check_step
from partwise.geometry.measures import part_fractions
from partwise.io.parts_file import PARTS_SUFFIX, answer_digest, encode_parts, read_parts
from partwise.io.read_options import AnyPath, ReadOptions
from partwise.io.writing import remove_stale_temp_files, write_files_atomically
from partwise.parts import Parts, RunRecord
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import Shape


def _ignore_note(line: str) -> None:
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
    poses: Sequence[ShapeSource] = ()
    physics: Physics | None = None
    told: Callable[[str], None] = _ignore_note

    def check(self, is_fitted: bool, is_articulated: bool) -> None:
        """Refuse what no such result could be written as, whatever its shape."""
        formats = normalise_formats(self.to)
        if unknown := [name for name in formats if name not in FORMAT_SUFFIXES]:
            raise PartwiseError(f"cannot write {unknown[0]!r}; the formats are {', '.join(FORMAT_SUFFIXES)}")
        if self.colour not in (None, *defaults.COLOUR_MODES):
            raise PartwiseError(f"cannot colour by {self.colour!r}, only by {', '.join(defaults.COLOUR_MODES)}")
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
        formats = [default] if self.to is None else normalise_formats(self.to)
        return list(dict.fromkeys(formats + ["png"] * (self.colour is not None)))

    def is_separate(self, kind: str) -> bool:
        """Whether that format is written as one file a part. One STL file cannot tell parts apart."""
        return kind == "stl" or (self.separate and kind in MESH_FORMATS)


def normalise_formats(to: str | Sequence[str] | None) -> list[str]:
    return [name.lower().replace("stp", "step") for name in ([to] if to and isinstance(to, str) else to or ())]


# MERGED: Write a result, without ever writing over an input or a person's work.


def save(
    mesh: ShapeSource,
    parts: Parts,
    stem: AnyPath | None = None,
    *,
    to: str | Sequence[str] | None = None,
    colour: str | None = None,
    align: bool = False,
    part_colours: bool = False,
    separate: bool = False,
    cap: bool = False,
    force: bool = False,
    poses: Sequence[ShapeSource] = (),
    physics: Physics | None = None,
    inputs: Sequence[AnyPath] = (),
    told: Callable[[str], None] = lambda line: None,
) -> list[Path]:
    """Write `<stem>.parts.json`, and `<stem>.parts.<format>` for each format in `to`. Returns their paths.

    By default that is a GLB for a mesh, and a PLY for a cloud. OBJ has an MTL beside it. MJCF is `<stem>.parts.xml`,
    and it and URDF each have a folder of meshes beside them.
    An earlier prediction of the same task and input is replaced, unless it has been edited. Anything else needs
    `force`. If its answer was another, its files in the other formats are removed.

    Args:
        stem: by default the mesh's own, in `./parts`.
        colour: draw a PNG too, coloured by "part", or by a fit's "type" or "residual".
        align: give a fit's CSV and STEP in the frame of its main plane and axis.
        part_colours: colour the meshes by part, even where the input has materials or colours.
        separate: write each mesh format as one file a part, in the folder `<stem>.parts`. STL always is.
        cap: make each part a closed solid in the mesh formats. What cannot be one is left out, and `told` hears of it.
        poses: the later poses that `articulate` was given, for the surfaces that only they show.
        physics: the scale, up axis, weight and limits of a URDF or an MJCF. The parts file keeps the first two,
            which hold for GLB, STEP and the pictures too.
        inputs: files that not even `force` replaces, as it does not `mesh` and `poses` where those are paths.
        told: is given each line that says what the formats used, and what they or the reader left out.
    """
    if not isinstance(parts, Parts):
        raise PartwiseError(f"`save` takes the Parts that a task returns, and not {type(parts).__name__}")
    shape = as_shape(mesh)
    parts.check_fits(shape)
    parts = with_up_and_units(shape, parts, physics)
    options = SaveOptions(to, colour, align, part_colours, separate, cap, force, poses, physics, told)
    stem = Path(defaults.OUTPUT_FOLDER, Path(shape.name).stem) if stem is None else Path(stem)
    remove_stale_temp_files(stem.parent)
    run = _make_run_record(parts, stem, [mesh, *poses])
    return write_result(shape, parts, stem, options, [mesh, *inputs], run, with_parts=True)


# MERGED: `export`: any format from a parts file, with no task run.


def export_parts(
    mesh: ShapeSource,
    parts: Parts | AnyPath,
    output: AnyPath = defaults.OUTPUT_FOLDER,
    *,
    count: int | None = None,
    to: str | Sequence[str] | None = None,
    colour: str | None = None,
    align: bool = False,
    part_colours: bool = False,
    separate: bool = False,
    cap: bool = False,
    poses: Sequence[ShapeSource] = (),
    physics: Physics | None = None,
    force: bool = False,
    told: Callable[[str], None] = lambda line: None,
) -> list[Path]:
    """Write saved or corrected parts in each format in `to`, into the folder `output`. Returns the paths.

    The files take the stem of `<stem>.parts.json`, or else the mesh's. The parts file is neither changed nor copied.
    With a `count`, that level of a split is written instead, and has a parts file of its own in `output`.
    The other options are those of `save`.
    """
    options = SaveOptions(to, colour, align, part_colours, separate, cap, force, poses, physics, told)
    if not isinstance(parts, Parts | str | PathLike):
        raise PartwiseError(f"`export_parts` takes Parts or the path of a parts file, and not {type(parts).__name__}")
    path, saved = (None, parts) if isinstance(parts, Parts) else (Path(parts), read_parts(Path(parts)))
    with ReadOptions.of(saved.source.columns).activate():
        shape = as_shape(mesh)
    with prefix_errors(path) if path else nullcontext():
        if path and shape.predicted and shape.name in (f"{path.stem}.glb", f"{path.stem}.obj"):  # It might fit.
            raise PartwiseError(f"{shape.name} is its result, whose faces are in another order; give the original")
        saved.check_fits(shape)
    name = path.name.removesuffix(PARTS_SUFFIX) if path and path.name.endswith(PARTS_SUFFIX) else ""
    stem, inputs = Path(output, name or Path(shape.name).stem), [mesh, path] if path and count is None else [mesh]
    remove_stale_temp_files(stem.parent)
    chosen = with_up_and_units(shape, saved if count is None else saved.at(count), physics)
    run = _make_run_record(chosen, stem, [mesh, *poses])
    return write_result(shape, chosen, stem, options, inputs, run, with_parts=count is not None)


# MERGED: From a result and its options to files on the disk: what `save` and `export_parts` share.

_ALIGNABLE_FORMATS = "csv", "step"
"""The formats that hold a fit's numbers."""
_MAX_LISTED_PATHS = 3


def with_up_and_units(shape: Shape, parts: Parts, physics: Physics | None) -> Parts:
    """With the up axis and the unit that `physics` gives, so that a later export or view has them too."""
    physics, source = physics or Physics(), parts.source
    scale = metres_per_unit(shape, physics) if physics.units or physics.size else source.metres_per_unit
    return replace(parts, source=replace(source, up=physics.up or source.up, metres_per_unit=scale))


def _make_run_record(parts: Parts, stem: Path, inputs: Sequence[ShapeSource]) -> RunRecord:
    """The record of parts that are saved with no task run. One that they have keeps its digests, to show changes."""
    locations = location_digests(_input_paths(inputs), stem)
    if parts.made_by and (run := parts.made_by.run):
        return RunRecord(answer=run.answer, content=run.content, locations=locations)
    return RunRecord(answer=answer_digest(parts), locations=locations)


def write_result(
    shape: Shape,
    parts: Parts,
    stem: Path,
    options: SaveOptions,
    inputs: Sequence[ShapeSource],
    run: RunRecord,
    with_parts: bool,
) -> list[Path]:
    """Write the formats and, `with_parts`, the parts file with its `run`. Remove the files that those outdate.

    Returns the paths, the parts file's first, but not those of an asset's meshes. Nothing is written unless all may be.
    No path among `inputs` and the poses is replaced or removed.
    """
    is_articulated = parts.is_jointed or bool(parts.made_by and parts.made_by.command == "articulate")
    options.check(parts.is_fitted, is_articulated)
    shape = parts.source.apply_up_and_unit(shape)
    formats, physics = options.formats_for(shape), options.physics or Physics()
    physics.check(shape, formats)
    sources = _input_paths([*inputs, *options.poses])
    for line in _format_notes(shape, parts, formats, options):
        options.told(line)

    meshes, stale = _mesh_encoders(shape, parts, stem, formats, options)
    assets, old_meshes = asset_paths(stem, formats), existing_asset_meshes(stem, formats)
    files = meshes | _non_mesh_encoders(shape, parts, stem, formats, options)
    parts_path = Path(f"{stem}{PARTS_SUFFIX}")
    paths = [*[parts_path] * with_parts, *files, *assets]
    check_outputs([*paths, *old_meshes], stem, sources, parts.made_by, options.force)
    if (earlier := read_previous_parts(stem)) and not options.force:
        check_same_input(earlier, parts.sources, run, stem)

    if assets:
        from partwise.export.urdf_mjcf import encode_assets  # here, so that other formats do not wait for it

        shapes = [shape, *_read_later_poses(options.poses, parts, options.told)]
        encoded = encode_assets(shapes, parts, assets, physics, options.told)
        files |= {path: partial(bytes, data) for path, data in encoded.items()}
    if with_parts:
        names = tuple(sorted(path.relative_to(stem.parent).as_posix() for path in files))
        run = replace(run, formats=tuple(sorted(formats)), files=names)
        parts = replace(parts, made_by=parts.made_by and replace(parts.made_by, run=run))
        older, kept = stale_after_run(stem, earlier, parts)
        files = {path: encode for path, encode in migrate_legacy_png(stem).items() if path not in older} | files
        files[parts_path] = partial(encode_parts, parts)  # Last, so that it marks a whole result.
    else:
        older, kept = stale_after_corrections(stem, earlier, parts), []
    is_input = make_input_predicate(sources)
    stale = [path for path in dict.fromkeys(stale + old_meshes + older) if path not in files and not is_input(path)]
    write_files_atomically(files, stale, stem.parent)
    if removed := [path for path in older if not path.exists()]:
        options.told(f"Removed {_abbreviate_paths(removed)}, which this answer outdates")
    if kept := [path for path in kept if path not in files and path.exists()]:
        options.told(f"Kept {_abbreviate_paths(kept)}, which may be a person's work, and not of this answer")
    return paths


def _format_notes(shape: Shape, parts: Parts, formats: list[str], options: SaveOptions) -> Iterator[str]:
    """On what the reader left out, and what each format leaves out or assumes."""
    yield from (f"{shape.name}: {line}" for line in shape.notes)
    for kind in formats:
        if kind == "step":
            yield from filter(None, [check_step(shape, parts)])
        elif kind in (*MESH_FORMATS, *ASSET_FORMATS):
            yield from filter(None, [format_loss_note(shape, kind, not options.part_colours, options.separate)])


def _input_paths(meshes: Sequence[ShapeSource]) -> list[Path]:
    return [Path(mesh) for mesh in meshes if isinstance(mesh, str | PathLike)]


def _abbreviate_paths(paths: Sequence[Path]) -> str:
    names = ", ".join(map(str, paths[:_MAX_LISTED_PATHS]))
    return f"{names} and {len(paths) - _MAX_LISTED_PATHS} more" if len(paths) > _MAX_LISTED_PATHS else names


def _mesh_encoders(
    shape: Shape, parts: Parts, stem: Path, formats: list[str], options: SaveOptions
) -> tuple[FileEncoders, list[Path]]:
    """Those of the mesh formats, and an earlier run's that go unless they are written again."""
    if not (kinds := [kind for kind in formats if kind in MESH_FORMATS]):
        return {}, []
    if options.cap and not shape.is_cloud:
        from partwise.geometry.repair import make_watertight  # here, so that a plain GLB does not wait for SciPy

        shape, parts = make_watertight(shape, parts, options.told)
    meshes = MeshExporter(shape, parts, options.physics or Physics(), options.part_colours, options.told)
    apart = [kind for kind in kinds if options.is_separate(kind)]
    files: FileEncoders = {}
    for kind in kinds:
        files |= meshes.part_files(stem, kind) if kind in apart else meshes.combined_files(stem, kind)
    stale = stale_part_files(part_files_folder(stem), apart, meshes.part_stems.values()) if apart else []
    return files, stale + (stale_textures(mtl_paths(stem)[1]) if "obj" in kinds and not options.separate else [])


def _non_mesh_encoders(
    shape: Shape, parts: Parts, stem: Path, formats: list[str], options: SaveOptions
) -> FileEncoders:
    encoders = ENCODERS | {"png": partial(encode_png_lazily, colour=options.colour or defaults.COLOUR_MODES[0])}
    drawn = align_to_datum(parts, part_fractions(shape, parts)) if options.align else parts
    return {
        result_path(stem, kind): partial(encoders[kind], shape, drawn if kind in _ALIGNABLE_FORMATS else parts)
        for kind in formats
        if kind in encoders
    }


def _read_later_poses(poses: Sequence[ShapeSource], parts: Parts, told: Callable[[str], None]) -> list[Shape]:
    if not poses and parts.later_poses:
        told("surfaces: only the first pose's, as the later poses were not given")
    elif len(poses) != len(parts.later_poses):
        raise PartwiseError(f"poses must be the {len(parts.later_poses)} after the first, but has {len(poses)}")
    shapes = [as_shape(pose) for pose in poses]
    for number, shape in enumerate(shapes, 1):
        with prefix_errors(f"pose {number + 1} of the parts"):
            parts.in_pose(number).check_fits(shape)
    return shapes
