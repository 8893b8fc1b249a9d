"""The objects of a batch, and where the results of each go."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from partwise.errors import OnSkip, PartwiseError


class BatchItem(NamedTuple):
    """One object.

    Attributes:
        files: its one file, or its poses.
        folder: the folder that was given, if it was found in one.
        stem: the path of its results, less their suffixes.
        protected: the batch's inputs that lie where those results might go.
    """

    files: tuple[Path, ...]
    folder: Path | None
    stem: Path
    protected: tuple[Path, ...] = ()


def plan_batch(
    sources: Sequence[Path], output: Path, takes_poses: bool = False, passed_over: OnSkip = lambda path, reason: None
) -> list[BatchItem]:
    """Each object once. With `takes_poses`, the named files are one object, and so are each folder's."""
    reasons: dict[Path, str] = {}
    folders = [source for source in sources if source.is_dir()]
    try:
        in_folders = {folder: _find_inputs(folder, output, reasons) for folder in folders}
    finally:  # It matters most in a folder that has no input.
        for path, reason in reasons.items():
            # A link to what is searched anyway, or to the results, hides nothing.
            is_inside = any(_realpath(path).is_relative_to(_realpath(folder)) for folder in folders)
            if not (path.is_dir() and path.is_symlink() and (is_inside or _realpath(path) == _realpath(output))):
                passed_over(str(path), reason)

    found: dict[Path, BatchItem] = {}
    for files, folder in _group_files(sources, in_folders, takes_poses):
        within = files[0].relative_to(folder) if folder else Path(files[0].name)
        absolute = Path(os.path.abspath(files[0]))  # noqa: PTH100 (keeps links)
        found.setdefault(absolute, BatchItem(files, folder, within.with_suffix("")))
    stems = _disambiguate_stems({first: item.stem for first, item in found.items()})
    return _protect_inputs([item._replace(stem=output / stems[first]) for first, item in found.items()])


def _group_files(
    sources: Sequence[Path], in_folders: dict[Path, list[Path]], takes_poses: bool
) -> Iterator[tuple[tuple[Path, ...], Path | None]]:
    if takes_poses and (named := tuple(source for source in sources if source not in in_folders)):
        yield named, None
    for source in sources:
        if source in in_folders:
            objects = defaultdict(list)
            for file in sorted(in_folders[source], key=_natural_sort_key):
                objects[file.parent if takes_poses else file].append(file)
            yield from ((tuple(files), source) for files in objects.values())
        elif not takes_poses:
            yield (source,), None


def _find_inputs(folder: Path, output: Path, reasons: dict[Path, str]) -> list[Path]:
    """The shape files below `folder` and outside `output`. `reasons` gains what is passed over, and why."""
    from partwise.io.datasets import find_shape_files  # A single file does not need the readers of data sets.

    meshes = find_shape_files(folder, reasons.__setitem__)
    if _realpath(folder) not in _realpath(output).parents:
        return meshes
    results = folder / _realpath(output).relative_to(_realpath(folder))
    reasons |= {mesh: "is in the folder for results" for mesh in meshes if mesh.is_relative_to(results)}
    if others := [mesh for mesh in meshes if mesh not in reasons]:
        return others
    raise PartwiseError(f"{folder}: holds meshes only in {results}, which is for results; choose another with -o")


def _natural_sort_key(path: Path) -> list[list[str | int]]:
    """`pose2` comes before `pose10`."""
    names = (re.split(r"(\d+)", name.casefold()) for name in (*path.parent.parts, path.stem, path.suffix))
    return [[int(run) if place % 2 else run for place, run in enumerate(runs)] for runs in names]


def _disambiguate_stems(stems: dict[Path, Path]) -> dict[Path, Path]:
    """The stem of each absolute path. Those that would collide are distinguished by folder, and then by suffix."""

    def clashing() -> list[Path]:
        counts = Counter(str(stem).casefold() for stem in stems.values())  # Some file systems ignore case.
        return [file for file, stem in stems.items() if counts[str(stem).casefold()] > 1]

    folders = defaultdict(set)
    for file in clashing():
        folders[str(stems[file]).casefold()].add(file.parent)
    if files := [file for file in clashing() if len(folders[str(stems[file]).casefold()]) > 1]:
        common = os.path.commonpath([file.parent for file in files])
        stems |= {file: file.relative_to(common).with_suffix("") for file in files}
    stems |= {file: stems[file].with_name(file.name) for file in clashing()}
    if files := clashing():
        raise PartwiseError(f"{files[0]}: its results would have the same name as another file's; give it on its own")
    return stems


def _protect_inputs(items: list[BatchItem]) -> list[BatchItem]:
    """Give each item the inputs whose names look like its results."""
    by_stem = defaultdict(list)
    for file in (file for item in items for file in item.files):
        for suffix in re.finditer(r"\.parts\b", real := os.path.realpath(file)):
            by_stem[real[: suffix.start()]].append(file)
    if not by_stem:
        return items
    return [item._replace(protected=tuple(by_stem[os.path.realpath(item.stem)])) for item in items]


def _realpath(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links.
