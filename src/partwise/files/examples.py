"""Finding labelled examples: meshes and clouds with parts files, meshes with named parts, PartNet folders, URDFs."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from pathlib import Path, PurePath
from typing import Literal, TypeAlias

from partwise.errors import PartwiseError, blaming
from partwise.files.example_search import candidates_in
from partwise.files.meshes import SHAPE_SUFFIXES, read_shape
from partwise.files.names import parts_from_names
from partwise.files.partnet import read_partnet
from partwise.files.parts_file import PARTS_SUFFIX, parts_path_beside, read_parts
from partwise.files.step import STEP_SUFFIXES
from partwise.files.urdf import has_parts, read_urdf
from partwise.files.urdf_document import URDF_SUFFIX, XACRO_SUFFIX, is_predicted
from partwise.parts import Example, Parts

Truth: TypeAlias = Literal["parts", "cad_faces", "links"]
"""What a file that can be cut in several ways is cut into. With `cad_faces`, a STEP file that has no parts file is its
own truth. With `links`, a URDF gives its rigid links and their joints, in place of its labelled parts."""


class _Skip(Enum):
    """Why a file is no example."""

    UNLABELLED = "has no parts file of its own, and its group and node names are not labels"
    PREDICTED = "its labels are partwise's own predictions"
    NO_MESH = "is a prediction with no mesh beside it"
    ONE_LINK = "is a URDF with fewer than two links that have faces"
    FREE_JOINT = "is a URDF with a floating or planar joint between its parts"


def find_examples(
    sources: Sequence[Path],
    *,
    trust_predictions: bool = False,
    truth: Truth = "parts",
    skipped: Callable[[Path, str], None] = lambda path, reason: None,
) -> Iterator[Example]:
    """Read the examples in folders and mesh files one at a time, each once, in the order of their paths.

    Files that are no example go to `skipped`, with the reason. A damaged file is an error, and so is a source
    with no examples, though that may only show after the last example of the other sources.
    """
    unread: dict[Path, str] = {}
    candidates = {
        source: {_identity(path): path for path in candidates_in(source, truth == "links", unread.__setitem__)}
        for source in sources
    }
    for source, found in candidates.items():
        if not found:
            raise PartwiseError(
                f"{source}: has no examples: it holds no meshes or clouds ({', '.join(SHAPE_SUFFIXES)}), and no URDF"
            )

    paths = {identity: path for found in candidates.values() for identity, path in found.items()}
    for identity, path in sorted({_identity(path): path for path in unread}.items()):
        if identity not in paths:
            skipped(path, unread[path])
    skips: dict[Path, _Skip] = {}
    for identity, path in sorted(paths.items()):
        outcome = _read_candidate(path, trust_predictions, truth)
        if isinstance(outcome, Example):
            yield outcome
        else:
            skips[identity] = outcome
            skipped(path, outcome.value)

    for source, found in candidates.items():
        if found.keys() <= skips.keys():
            raise PartwiseError(f"{source}: has no examples: {_explain({skips[key] for key in found})}")


def _identity(path: Path) -> Path:
    """The same for every route to a file. A linked mesh stays where the link is, as its parts file lies there."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _read_candidate(path: Path, trust_predictions: bool, truth: Truth) -> Example | _Skip:
    if path.is_dir():
        return read_partnet(path)
    if path.suffix.lower() in (URDF_SUFFIX, XACRO_SUFFIX):
        return _read_urdf(path, trust_predictions, truth)
    if not path.name.endswith(PARTS_SUFFIX):
        return _read_mesh(path, trust_predictions, truth)
    if read_parts(path).made_by is None:
        raise PartwiseError(f"{path}: has no mesh or cloud beside it with the same name ({', '.join(SHAPE_SUFFIXES)})")
    return _Skip.NO_MESH


def _read_urdf(path: Path, trust_predictions: bool, truth: Truth) -> Example | _Skip:
    with blaming(path):
        if is_predicted(path) and not trust_predictions:
            return _Skip.PREDICTED
    if not has_parts(path, truth == "links"):
        return _Skip.ONE_LINK
    urdf = read_urdf(path)
    if truth == "links":
        return _Skip.FREE_JOINT if urdf.has_free_joint else urdf.with_joints()
    return urdf.with_labels()


def _read_mesh(mesh: Path, trust_predictions: bool, truth: Truth) -> Example | _Skip:
    parts_path = parts_path_beside(mesh)
    parts = read_parts(parts_path) if parts_path.exists() else None
    shape = read_shape(mesh, columns=parts.source.columns if parts else None)
    if parts and (trust_predictions or not parts.made_by):
        with blaming(parts_path):
            if belongs_to(parts, mesh):
                parts.check_fits(shape)
                return Example(shape, parts, str(parts_path))

    if shape.predicted and not trust_predictions:
        return _Skip.PREDICTED
    if truth == "cad_faces" and mesh.suffix.lower() in STEP_SUFFIXES:
        from partwise.files.step_faces import read_step_faces  # Other examples should not wait for SciPy.

        with blaming(mesh):
            return Example(shape, read_step_faces(mesh, shape), str(mesh))
    if named := parts_from_names(shape):
        return Example(shape, named, str(mesh))
    return _Skip.PREDICTED if parts and parts.made_by and not trust_predictions else _Skip.UNLABELLED


def belongs_to(parts: Parts, mesh: Path) -> bool:
    """Meshes of one stem share the path of a parts file. Its source's suffix picks one, so a pair can be renamed."""
    own, named = mesh.suffix.lower(), PurePath(parts.source.name).suffix.lower()
    if named == own:
        return True
    others = [
        suffix
        for suffix in SHAPE_SUFFIXES
        if suffix != own and (mesh.with_suffix(suffix).exists() or mesh.with_suffix(suffix.upper()).exists())
    ]
    if named in SHAPE_SUFFIXES:
        if named not in others and not parts.made_by:
            raise PartwiseError(f"is for {parts.source.name}, which is not beside it")
        return False
    if others:
        raise PartwiseError(f'could be for {mesh.name} or {mesh.stem}{others[0]}; say which in its "source" "name"')
    return True


def _explain(skips: set[_Skip]) -> str:
    if _Skip.PREDICTED in skips:
        return (
            "its only labels are partwise's own predictions; "
            'delete "made_by" from each parts file that you have checked, or pass --trust-predictions'
        )
    if _Skip.FREE_JOINT in skips:
        return "a URDF must have no floating or planar joint between its parts"
    if _Skip.ONE_LINK in skips:
        return "a URDF must have two or more links with faces"
    if _Skip.UNLABELLED in skips:
        return f"no mesh or cloud has a {PARTS_SUFFIX} file beside it, or group or node names that are labels"
    return "it holds only predictions, without the meshes that even --trust-predictions needs beside them"
