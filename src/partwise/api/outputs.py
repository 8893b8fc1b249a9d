"""Write a result, without ever writing over an input or a person's work."""

from collections.abc import Callable, Sequence
from pathlib import Path

from partwise import defaults
from partwise.api.delivery import deliver, run_of_saving, with_frame
from partwise.api.inputs import AnyPath, Mesh, as_shape
from partwise.api.save_options import SaveOptions
from partwise.errors import PartwiseError
from partwise.files.atomic import check_writable, clear_drafts
from partwise.nets.store import read_header
from partwise.parts import Parts
from partwise.physics import Physics


def save(
    mesh: Mesh,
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
    poses: Sequence[Mesh] = (),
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
    parts = with_frame(shape, parts, physics)
    options = SaveOptions(to, colour, align, part_colours, separate, cap, force, poses, physics, told)
    stem = Path(defaults.FOLDER, Path(shape.name).stem) if stem is None else Path(stem)
    clear_drafts(stem.parent)
    run = run_of_saving(parts, stem, [mesh, *poses])
    return deliver(shape, parts, stem, options, [mesh, *inputs], run, with_parts=True)


def check_model_output(path: Path, force: bool) -> None:
    """Fail before the training, not after it."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not force:
        try:
            if read_header(path).get("task") == "search":
                raise PartwiseError("is a search's state")
        except PartwiseError as error:
            raise PartwiseError(f"{path}: exists and is not a partwise model; --force replaces it") from error
