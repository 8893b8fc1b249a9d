"""Finding labelled examples: meshes and clouds with parts files, meshes with named parts, and PartNet folders."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from pathlib import Path, PurePath

from partwise.errors import PartwiseError, blaming
from partwise.files.meshes import SHAPE_SUFFIXES, read_shape
from partwise.files.names import parts_from_names
from partwise.files.partnet import is_partnet_folder, read_partnet
from partwise.files.parts_file import PARTS_SUFFIX, parts_path_beside, read_parts
from partwise.files.step import STEP_SUFFIXES
from partwise.parts import Example, Parts


class _Skip(Enum):
    """Why a file is no example."""

    UNLABELLED = "has no parts file of its own, and its group and node names are not labels"
    PREDICTED = "its labels are partwise's own predictions"
    NO_MESH = "is a prediction with no mesh beside it"


def find_examples(
    sources: Sequence[Path],
    *,
    trust_predictions: bool = False,
    cad_faces: bool = False,
    skipped: Callable[[Path, str], None] = lambda path, reason: None,
) -> Iterator[Example]:
    """Read the examples in folders and mesh files one at a time, each once, in the order of their paths.

    Files that are no example go to `skipped`, with the reason. A damaged file is an error, and so is a source
    with no examples, though that may only show after the last example of the other sources.
    With `cad_faces`, a STEP file that has no parts file is its own truth.
    """
    candidates = {source: {_identity(path): path for path in _candidates(source)} for source in sources}
    for source, found in candidates.items():
        if not found:
            raise PartwiseError(
                f"{source}: has no examples: it holds no meshes or clouds ({', '.join(SHAPE_SUFFIXES)})"
            )

    paths = {identity: path for found in candidates.values() for identity, path in found.items()}
    skips: dict[Path, _Skip] = {}
    for identity, path in sorted(paths.items()):
        outcome = _read_candidate(path, trust_predictions, cad_faces)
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


def _candidates(source: Path) -> list[Path]:
    with blaming(source):
        source.stat()
        if source.name.endswith(PARTS_SUFFIX):
            raise PartwiseError("is a parts file; give its mesh, or the folder that holds both")
    return list(_search(source, set())) if source.is_dir() else [source]


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """PartNet folders, meshes, and parts files that have no mesh. `visited` keeps links from leading in circles."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    with blaming(folder):
        if is_partnet_folder(folder):
            yield folder
            return
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        subfolders = [path for path in entries if path.is_dir()]
    meshes = [path for path in entries if path.suffix.lower() in SHAPE_SUFFIXES and not path.is_dir()]
    claimed = set(map(parts_path_beside, meshes))
    # Our own results, of a shape that is here already.
    copies = {f"{mesh.stem}.parts{suffix}" for mesh in meshes for suffix in (".glb", ".ply", ".step")}
    yield from (mesh for mesh in meshes if mesh.name not in copies)
    yield from (path for path in entries if path.name.endswith(PARTS_SUFFIX) and path not in claimed)
    for subfolder in subfolders:
        yield from _search(subfolder, visited)


def _read_candidate(path: Path, trust_predictions: bool, cad_faces: bool) -> Example | _Skip:
    if path.is_dir():
        return read_partnet(path)
    if not path.name.endswith(PARTS_SUFFIX):
        return _read_mesh(path, trust_predictions, cad_faces)
    if read_parts(path).made_by is None:
        raise PartwiseError(f"{path}: has no mesh or cloud beside it with the same name ({', '.join(SHAPE_SUFFIXES)})")
    return _Skip.NO_MESH


def _read_mesh(mesh: Path, trust_predictions: bool, cad_faces: bool) -> Example | _Skip:
    shape = read_shape(mesh)
    parts_path = parts_path_beside(mesh)
    parts = read_parts(parts_path) if parts_path.exists() else None
    if parts and (trust_predictions or not parts.made_by):
        with blaming(parts_path):
            if _belongs_to(parts, mesh):
                parts.check_fits(shape)
                return Example(shape, parts, str(parts_path))

    if shape.predicted and not trust_predictions:
        return _Skip.PREDICTED
    if cad_faces and mesh.suffix.lower() in STEP_SUFFIXES:
        from partwise.files.step_faces import read_step_faces  # Other examples should not wait for SciPy.

        with blaming(mesh):
            return Example(shape, read_step_faces(mesh, shape), str(mesh))
    if named := parts_from_names(shape):
        return Example(shape, named, str(mesh))
    return _Skip.PREDICTED if parts and parts.made_by and not trust_predictions else _Skip.UNLABELLED


def _belongs_to(parts: Parts, mesh: Path) -> bool:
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
    if _Skip.UNLABELLED in skips:
        return f"no mesh or cloud has a {PARTS_SUFFIX} file beside it, or group or node names that are labels"
    return "it holds only predictions, without the meshes that even --trust-predictions needs beside them"
