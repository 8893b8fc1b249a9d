"""Many files at once: where each result goes, and one bad file not stopping the rest."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from partwise import defaults
from partwise.api.inputs import AnyPath
from partwise.api.naming import ModelSource, check_proposals, label, load_model
from partwise.api.outputs import check_formats, save
from partwise.errors import PartwiseError, blaming
from partwise.files.meshes import MESH_SUFFIXES, read_shape
from partwise.parts import Parts


class Labelled(NamedTuple):
    source: Path
    parts: Parts
    written: list[Path]


def label_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.FOLDER,
    model: ModelSource | None = None,
    *,
    category: str | None = None,
    k: int = defaults.PROPOSALS,
    to: str | Sequence[str] = defaults.FORMATS,
    force: bool = False,
) -> Iterator[Labelled | PartwiseError]:
    """Label mesh files, and the meshes in folders, into `output`. Yields each result, or its error, as it is made."""
    check_proposals(k)
    check_formats(to)
    stems = result_stems([Path(sources)] if isinstance(sources, str | os.PathLike) else [*map(Path, sources)])
    namer = load_model(model, category=category)
    for source, stem in stems.items():
        try:
            shape = read_shape(source)
            with blaming(source):
                parts = label(shape, namer, k=k)
            yield Labelled(source, parts, save(shape, parts, Path(output, stem), to=to, force=force))
        except PartwiseError as error:
            yield error


def result_stems(sources: Sequence[Path]) -> dict[Path, Path]:
    """Each mesh, once, with the relative path of its results less their suffixes.

    A folder's files keep their paths within it. Meshes that would collide are told apart by folder, and then by suffix.
    """
    found: dict[str, tuple[Path, Path]] = {}
    for source in sources:
        for mesh in _meshes_in(source) if source.is_dir() else [source]:
            within = mesh.relative_to(source) if source.is_dir() else Path(mesh.name)
            found.setdefault(os.path.abspath(mesh), (mesh, within.with_suffix("")))  # noqa: PTH100 (keeps links)
    stems = {absolute: stem for absolute, (_, stem) in found.items()}

    def clashing() -> list[str]:
        counts = Counter(str(stem).casefold() for stem in stems.values())  # Some file systems ignore case.
        return [absolute for absolute, stem in stems.items() if counts[str(stem).casefold()] > 1]

    if clashing():
        shared = os.path.commonpath([Path(absolute).parent for absolute in clashing()])
        stems |= {absolute: Path(absolute).relative_to(shared).with_suffix("") for absolute in clashing()}
    stems |= {absolute: stems[absolute].with_name(Path(absolute).name) for absolute in clashing()}
    if still := clashing():
        raise PartwiseError(f"{still[0]}: its results would have the same name as another file's; label it on its own")
    return {mesh: stems[absolute] for absolute, (mesh, _) in found.items()}


def _meshes_in(folder: Path) -> list[Path]:
    """All but hidden files and our own results."""
    meshes = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in MESH_SUFFIXES and not path.stem.endswith(".parts") and not path.is_dir()
        if not any(name.startswith(".") for name in path.relative_to(folder).parts)
    ]
    if not meshes:
        raise PartwiseError(f"{folder}: holds no meshes ({', '.join(MESH_SUFFIXES)})")
    return meshes
