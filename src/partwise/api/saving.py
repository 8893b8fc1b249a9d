"""`save` and `export_parts`: write a result in any format, but never over an input or a person's work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from partwise import defaults
from partwise.api import output_files
from partwise.api.inputs import ShapeSource, as_shape, prefix_if_path
from partwise.api.output_files import Destination, result_path
from partwise.api.task_table import TASKS
from partwise.errors import OnNote, PartwiseError, abbreviate_list, prefix_errors
from partwise.export import formats
from partwise.export.formats import FORMAT_SUFFIXES, MESH_FORMATS, FileEncoders
from partwise.export.frames import align_to_datum, metres_per_unit
from partwise.geometry.measures import part_fractions
from partwise.io.parts_file import PARTS_SUFFIX, answer_digest, encode_parts, read_parts
from partwise.io.read_options import AnyPath, ReadOptions
from partwise.io.writing import check_writable, remove_stale_temp_files, write_files_atomically
from partwise.parts import Parts, RunRecord
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import Shape

_ALIGNABLE_FORMATS = "csv", "step"  # They hold a fit's numbers.
_MAX_LISTED_PATHS = 3


@dataclass(frozen=True)
class SaveOptions:
    """Each is the keyword of `save` that has its name."""

    to: str | Sequence[str] | None = None
    colour: str | None = None
    align: bool = False
    part_colours: bool = False
    separate: bool = False
    cap: bool = False
    physics: Physics = field(default_factory=Physics)

    @property
    def requested_formats(self) -> list[str]:
        names = [self.to] if self.to and isinstance(self.to, str) else self.to or ()
        return [name.lower().replace("stp", "step") for name in names]

    def check(self, has_surfaces: bool, has_joints: bool) -> None:
        """Refuse what no such result could be written as, whatever its shape."""
        kinds = self.requested_formats
        if unknown := [kind for kind in kinds if kind not in FORMAT_SUFFIXES]:
            raise PartwiseError(f"cannot write {unknown[0]!r}; the formats are {', '.join(FORMAT_SUFFIXES)}")
        if self.colour not in (None, *defaults.COLOUR_MODES):
            raise PartwiseError(f"cannot colour by {self.colour!r}, only by {', '.join(defaults.COLOUR_MODES)}")
        if not has_surfaces and ("step" in kinds or self.colour not in (None, "part")):
            raise PartwiseError("only a result of `fit` has surfaces to write as STEP, or to colour by")
        if not has_joints and set(kinds) & set(ASSET_FORMATS):
            raise PartwiseError("only a result of `articulate` has links to write as URDF or MJCF")
        flag = "separate" if self.separate else "cap" if self.cap else None
        if flag and self.to is not None and set(kinds).isdisjoint(MESH_FORMATS):
            raise PartwiseError(f"--{flag} is for meshes; add --to with one of {', '.join(MESH_FORMATS)}")

    def formats_for(self, shape: Shape) -> list[str]:
        """The formats to write, each once. A `colour` asks for a PNG too."""
        default = defaults.CLOUD_FORMAT if shape.is_cloud else defaults.MESH_FORMAT
        kinds = [default] if self.to is None else self.requested_formats
        return list(dict.fromkeys([*kinds, "png"] if self.colour else kinds))

    def is_separate(self, kind: str) -> bool:
        """Whether that format is written as one file a part. One STL file cannot keep parts apart."""
        return kind == "stl" or (self.separate and kind in MESH_FORMATS)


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
    told: OnNote = lambda line: None,
) -> list[Path]:
    """Write `<stem>.parts.json`, and `<stem>.parts.<format>` for each format in `to`. Returns their paths.

    By default that is a GLB for a mesh, and a PLY for a cloud. OBJ has an MTL beside it. MJCF is `<stem>.parts.xml`,
    and it and URDF each have a folder of meshes beside them.
    An earlier prediction of the same task and input is replaced, unless it has been edited. Anything else needs
    `force`. If its answer was another, its files in the other formats are removed.

    Args:
        stem: by default the mesh's, in `./parts`.
        colour: draw a PNG too, coloured by "part", or by a fit's "type" or "residual".
        align: give a fit's CSV and STEP in the frame of its main plane and axis.
        part_colours: colour the meshes by part, even where the input has materials or colours.
        separate: write each mesh format as one file a part, in the folder `<stem>.parts`. STL always is.
        cap: make each part a closed solid in the mesh formats. What cannot be one is left out, with a note.
        poses: the later poses that `articulate` was given, for the surfaces that only they show.
        physics: the scale, up axis, weight and limits of a URDF or an MJCF. The parts file keeps the first two,
            which hold for GLB, STEP and the pictures too.
        inputs: files that not even `force` replaces, as it does not `mesh` and `poses` where those are paths.
        told: is given each line that says what the formats used, and what they or the reader left out.
    """
    if not isinstance(parts, Parts):
        raise PartwiseError(f"`save` takes the Parts that a task returns, and not {type(parts).__name__}")
    options = SaveOptions(to, colour, align, part_colours, separate, cap, physics or Physics())
    shape = as_shape(mesh)
    parts.check_fits(shape)
    parts = with_up_and_units(shape, parts, options.physics)
    stem = Path(defaults.OUTPUT_FOLDER, Path(shape.name).stem) if stem is None else Path(stem)
    remove_stale_temp_files(stem.parent)
    destination = Destination(stem, _paths_among(mesh, *inputs, *poses), force)
    return write_result(shape, parts, poses, destination, options, told, _resaved_run(parts, stem, mesh, *poses))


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
    told: OnNote = lambda line: None,
) -> list[Path]:
    """Write saved or corrected parts in each format in `to`, into the folder `output`. Returns the paths.

    The files take the stem of `<stem>.parts.json`, or else the mesh's. The parts file is neither changed nor copied.
    With a `count`, that level of a split is written instead, and has a new parts file in `output`.
    The other options are those of `save`.
    """
    if not isinstance(parts, Parts | str | PathLike):
        raise PartwiseError(f"`export_parts` takes Parts or the path of a parts file, and not {type(parts).__name__}")
    options = SaveOptions(to, colour, align, part_colours, separate, cap, physics or Physics())
    path, saved = (None, parts) if isinstance(parts, Parts) else (Path(parts), read_parts(Path(parts)))
    with ReadOptions.of(saved.source.columns).activate():
        shape = as_shape(mesh)
    with prefix_if_path(path):
        if path and shape.predicted and shape.name in (f"{path.stem}.glb", f"{path.stem}.obj"):  # It might fit.
            raise PartwiseError(f"{shape.name} is its result, whose faces are in another order; give the original")
        saved.check_fits(shape)
    name = path.name.removesuffix(PARTS_SUFFIX) if path and path.name.endswith(PARTS_SUFFIX) else ""
    stem, is_new_level = Path(output, name or Path(shape.name).stem), count is not None
    remove_stale_temp_files(stem.parent)
    chosen = with_up_and_units(shape, saved if count is None else saved.at(count), options.physics)
    destination = Destination(stem, _paths_among(mesh, None if is_new_level else path, *poses), force)
    run = _resaved_run(chosen, stem, mesh, *poses)
    return write_result(shape, chosen, poses, destination, options, told, run, with_parts_file=is_new_level)


def write_result(
    shape: Shape,
    parts: Parts,
    later_poses: Sequence[ShapeSource],
    destination: Destination,
    options: SaveOptions,
    on_note: OnNote,
    run: RunRecord,
    with_parts_file: bool = True,
) -> list[Path]:
    """Write the formats, and the parts file with its `run`, and remove the files that they outdate.

    Returns the paths, the parts file's first, but not those of an asset's meshes. Nothing is written unless all may be.
    """
    task = parts.made_by and TASKS.get(parts.made_by.command)
    options.check(parts.is_fitted, has_joints=parts.is_jointed or bool(task and task.result == "joints"))
    shape = parts.source.apply_up_and_unit(shape)
    stem, kinds = destination.stem, options.formats_for(shape)
    options.physics.check(shape, kinds)
    for line in filter(None, _format_notes(shape, parts, options)):
        on_note(line)

    files, stale = _mesh_encoders(shape, parts, stem, options, on_note)
    assets, old_meshes = _asset_paths(stem, kinds), output_files.existing_asset_meshes(stem, kinds)
    files |= _other_encoders(shape, parts, stem, options)
    paths = [destination.parts_path, *files, *assets] if with_parts_file else [*files, *assets]
    destination.check([*paths, *old_meshes], parts.made_by, parts.sources, run)

    if assets:
        from partwise.export.urdf_mjcf import encode_assets  # Slow to import.

        shapes = [shape, *_read_later_poses(later_poses, parts, on_note)]
        encoded = encode_assets(shapes, parts, assets, options.physics, on_note)
        files |= {path: partial(bytes, data) for path, data in encoded.items()}
    if with_parts_file:
        names = tuple(sorted(path.relative_to(stem.parent).as_posix() for path in files))
        run = replace(run, formats=tuple(sorted(kinds)), files=names)
        parts = replace(parts, made_by=parts.made_by and replace(parts.made_by, run=run))
        outdated, kept = destination.stale_after_run(parts)
        if result_path(stem, "png") not in outdated:
            files = output_files.migrate_legacy_png(stem) | files
        files[destination.parts_path] = partial(encode_parts, parts)  # Last, so that it marks a whole result.
    else:
        outdated, kept = destination.stale_after_corrections(parts), []
    stale = [path for path in dict.fromkeys(stale + old_meshes + outdated) if path not in files]
    write_files_atomically(files, [path for path in stale if not destination.is_input(path)], stem.parent)
    if removed := [path for path in outdated if not path.exists()]:
        on_note(f"Removed {abbreviate_list(removed, _MAX_LISTED_PATHS)}, which this answer outdates")
    if kept := [path for path in kept if path not in files and path.exists()]:
        listed = abbreviate_list(kept, _MAX_LISTED_PATHS)
        on_note(f"Kept {listed}, which may be a person's work, and not of this answer")
    return paths


def with_up_and_units(shape: Shape, parts: Parts, physics: Physics) -> Parts:
    """The parts with the up axis and the unit that `physics` gives, so that a later export or view has them too."""
    scale = metres_per_unit(shape, physics) if physics.units or physics.size else parts.source.metres_per_unit
    return replace(parts, source=replace(parts.source, up=physics.up or parts.source.up, metres_per_unit=scale))


def gather_physics(options: dict[str, Any]) -> dict[str, Any]:
    """The options with one `physics` in place of those that are its fields."""
    given = {field.name: options[field.name] for field in fields(Physics) if field.name in options}
    chosen = {name: value for name, value in given.items() if value is not None}
    physics = replace(options.get("physics") or Physics(), **chosen)
    return {name: value for name, value in options.items() if name not in given} | {"physics": physics}


def _paths_among(*sources: object) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | PathLike)]


def _resaved_run(parts: Parts, stem: Path, *sources: ShapeSource) -> RunRecord:
    """The record of parts that are saved with no task run. An earlier record keeps its digests, to show changes."""
    locations = output_files.location_digests(_paths_among(*sources), stem)
    if parts.made_by and (run := parts.made_by.run):
        return RunRecord(answer=run.answer, content=run.content, locations=locations)
    return RunRecord(answer=answer_digest(parts), locations=locations)


def _format_notes(shape: Shape, parts: Parts, options: SaveOptions) -> Iterator[str | None]:
    """What the reader left out, and what each format leaves out or assumes."""
    yield from (f"{shape.name}: {line}" for line in shape.notes)
    for kind in options.formats_for(shape):
        if kind == "step":
            from partwise.export.step import check_step

            yield check_step(shape, parts)
        elif kind in (*MESH_FORMATS, *ASSET_FORMATS):
            yield formats.format_loss_note(shape, kind, not options.part_colours, options.separate)


def _mesh_encoders(
    shape: Shape, parts: Parts, stem: Path, options: SaveOptions, on_note: OnNote
) -> tuple[FileEncoders, list[Path]]:
    """The encoders of the mesh formats, and the files of an earlier run that go unless they are written again."""
    if not (kinds := [kind for kind in options.formats_for(shape) if kind in MESH_FORMATS]):
        return {}, []
    if options.cap and not shape.is_cloud:
        from partwise.geometry.repair import make_watertight  # Slow to import.

        shape, parts = make_watertight(shape, parts, on_note)
    exporter = formats.MeshExporter(shape, parts, options.physics, options.part_colours, on_note)
    files: FileEncoders = {}
    for kind in kinds:
        files |= exporter.part_files(stem, kind) if options.is_separate(kind) else exporter.combined_files(stem, kind)
    stale: list[Path] = []
    if separate := list(filter(options.is_separate, kinds)):
        stale += output_files.stale_part_files(formats.part_files_folder(stem), separate, exporter.part_stems.values())
    if "obj" in kinds and not options.separate:
        stale += output_files.stale_textures(formats.mtl_paths(stem)[1])
    return files, stale


def _other_encoders(shape: Shape, parts: Parts, stem: Path, options: SaveOptions) -> FileEncoders:
    """The encoders of the formats that are neither meshes nor assets."""
    encoders = formats.ENCODERS | {"png": partial(formats.ENCODERS["png"], colour=options.colour or "part")}
    aligned = align_to_datum(parts, part_fractions(shape, parts)) if options.align else parts
    return {
        result_path(stem, kind): partial(encoders[kind], shape, aligned if kind in _ALIGNABLE_FORMATS else parts)
        for kind in options.formats_for(shape)
        if kind in encoders
    }


def _asset_paths(stem: Path, kinds: list[str]) -> dict[Path, str]:
    """Each URDF or MJCF file, with its format. One that could not be written is refused."""
    assets = {result_path(stem, kind): kind for kind in kinds if kind in ASSET_FORMATS}
    for path in assets:
        if not path.name.isprintable():
            raise PartwiseError(f"{path.name!r} has a character that XML cannot hold; rename the first pose's file")
        check_writable(formats.asset_mesh_folder(path) / path.name)
    return assets


def _read_later_poses(poses: Sequence[ShapeSource], parts: Parts, on_note: OnNote) -> list[Shape]:
    if not poses and parts.later_poses:
        on_note("surfaces: only the first pose's, as the later poses were not given")
    elif len(poses) != len(parts.later_poses):
        raise PartwiseError(f"poses must be the {len(parts.later_poses)} after the first, but has {len(poses)}")
    shapes = [as_shape(pose) for pose in poses]
    for number, shape in enumerate(shapes, 1):
        with prefix_errors(f"pose {number + 1} of the parts"):
            parts.in_pose(number).check_fits(shape)
    return shapes
