"""`export`: any format from a parts file, with no task run."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from partwise import defaults
from partwise.api.delivery import deliver, run_of_saving, with_frame
from partwise.api.inputs import AnyPath, Mesh, as_shape
from partwise.api.save_options import SaveOptions
from partwise.errors import PartwiseError, blaming
from partwise.files.atomic import clear_drafts
from partwise.files.parts_file import PARTS_SUFFIX, read_parts
from partwise.files.read_options import ReadOptions
from partwise.parts import Parts
from partwise.physics import Physics


def export_parts(
    mesh: Mesh,
    parts: Parts | AnyPath,
    output: AnyPath = defaults.FOLDER,
    *,
    count: int | None = None,
    to: str | Sequence[str] | None = None,
    colour: str | None = None,
    align: bool = False,
    part_colours: bool = False,
    separate: bool = False,
    cap: bool = False,
    poses: Sequence[Mesh] = (),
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
    with ReadOptions.of(saved.source.columns).applied():
        shape = as_shape(mesh)
    with blaming(path) if path else nullcontext():
        if path and shape.predicted and shape.name in (f"{path.stem}.glb", f"{path.stem}.obj"):  # It might fit.
            raise PartwiseError(f"{shape.name} is its result, whose faces are in another order; give the original")
        saved.check_fits(shape)
    name = path.name.removesuffix(PARTS_SUFFIX) if path and path.name.endswith(PARTS_SUFFIX) else ""
    stem, inputs = Path(output, name or Path(shape.name).stem), [mesh, path] if path and count is None else [mesh]
    clear_drafts(stem.parent)
    chosen = with_frame(shape, saved if count is None else saved.at(count), physics)
    run = run_of_saving(chosen, stem, [mesh, *poses])
    return deliver(shape, chosen, stem, options, inputs, run, with_parts=count is not None)
