"""Shapes with true parts, and the forms in which `split` may meet them: grouped, fused, coarse, sampled or scanned."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from split_training import MergeSample

from partwise.geometry.grouping import row_ids
from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.sampling import SampledPoints, sample_surface
from partwise.geometry.triangles import face_areas
from partwise.shape import FaceTable, Floats, Ints, Shape
from partwise.synth.assemblies import make_assembly
from partwise.synth.scans import simulate_scan

SETS = "princeton", "partnet", "box-chairs"
JOINTED = "partnet links"
"""PartNet's meshes that have joints but no true parts. Most are boxes and appliances, whose casing is one part."""
TERMS = "Non-commercial research only, as PartNet's are"
SMALL_PIECE = 0.02
GENERATED = "generated"
GENERATED_SEEDS = 1000, 1 << 30
"""Clear of the seeds that the tests use."""

Mixture: TypeAlias = Mapping[str, Mapping[str, float]]
"""How often each form of each set is drawn."""
MESH_MIXTURE: Mixture = {
    "princeton": {"mesh": 20, "rough": 3, "coarse": 6, "groups": 1, "materials": 2, "pages": 3},
    "partnet": {"mesh": 29, "pieces": 4, "coarse": 3, "groups": 5, "materials": 4},
    "box-chairs": {"mesh": 4, "pieces": 1, "groups": 1, "materials": 1},
    GENERATED: {"mesh": 12, "rough": 2, "coarse": 4, "materials": 1, "pages": 2},
}
CLOUD_MIXTURE: Mixture = {
    "princeton": {"cloud": 4, "oriented": 1, "noisy": 3, "scan": 4},
    "partnet": {"cloud": 28, "oriented": 7, "noisy": 22, "scan": 12},
    "box-chairs": {"cloud": 5, "oriented": 1, "noisy": 4, "scan": 2},
    GENERATED: {"cloud": 2, "oriented": 1, "noisy": 2, "scan": 2},
}
JOINTED_MIXTURE: Mixture = {JOINTED: CLOUD_MIXTURE["partnet"]}


class Case(NamedTuple):
    """`truths` is (S, elements): S people's part for each face or point, or -1. A cloud has its true `normals`."""

    shape: Shape
    truths: Ints
    normals: Floats | None = None


@dataclass(frozen=True)
class Archive:
    set: str
    category: str
    path: Path

    def load(self) -> Case:
        with np.load(self.path) as arrays:
            groups = _table(arrays["face_region"]) if "face_region" in arrays else None
            shape = Shape.from_arrays(arrays["vertices"], arrays["faces"], groups=groups)
            if self.set == JOINTED:
                return Case(shape, _from_links(shape, arrays["face_link"].astype(np.int64)))
            return Case(shape, (arrays["cuts"] if "cuts" in arrays else arrays["face_part"][None]).astype(np.int64))


class ShapeSamples(NamedTuple):
    """The training samples from one shape. A generated one has no archive."""

    archive: Archive | None
    samples: list[MergeSample]


def find_archives(data: Path, split: str) -> list[Archive]:
    """Those of SETS that have true parts, and then JOINTED. A cart's frame is one link but many parts, so it is not."""
    with (data / "index.csv").open(newline="") as index:
        rows = [row for row in csv.DictReader(index) if row["set"] in SETS and row["split"] == split]
    archives = [Archive(row["set"], row["category"], data / row["set"] / f"{row['id']}.npz") for row in rows]
    with_parts = [archive for archive in archives if {"cuts", "face_part"} & set(np.load(archive.path))]
    rest = [archive for archive in archives if archive not in with_parts]
    return with_parts + [replace(archive, set=JOINTED) for archive in rest if archive.category != "cart"]


def credits_of(archives: Sequence[Archive]) -> str:
    sets = [archive.set for archive in archives]
    return (
        f"{sets.count('princeton')} meshes cut by crowd workers (Chen, Golovinskiy and Funkhouser 2009), "
        f"{sets.count('partnet')} by PartNet's annotators (Mo et al. 2019), {sets.count('box-chairs')} more as "
        f"StructureNet's boxes, {sets.count(JOINTED)} more by SAPIEN's joints (Xiang et al. 2020), "
        "and shapes from partwise's generator"
    )


def draw_chances(archives: Sequence[Archive]) -> Floats:
    """(archives,) A category with many shapes is drawn more often, but not in proportion."""
    sizes = Counter(archive.category for archive in archives)
    weights = np.array([sizes[archive.category] ** -0.3 for archive in archives])
    return weights / weights.sum()


def draw_case(archives: Sequence[Archive], mixture: Mixture, rng: Generator) -> tuple[Archive | None, Case]:
    """An augmented shape in some form."""
    pairs = [(name, form) for name, forms in mixture.items() for form in forms]
    weights = np.array([mixture[name][form] for name, form in pairs])
    name, form = pairs[rng.choice(len(pairs), p=weights / weights.sum())]
    if name == GENERATED:
        shape, part = make_assembly(int(rng.integers(*GENERATED_SEEDS)), int(rng.integers(70, 110)))
        archive, case = None, Case(shape, part[None])
    else:
        candidates = [archive for archive in archives if archive.set == name]
        archive = candidates[rng.choice(len(candidates), p=draw_chances(candidates))]
        case = archive.load()
    count = int(rng.choice([2048, 4096, 8192, 16384], p=[0.08, 0.17, 0.6, 0.15]))
    return archive, in_form(augment(case, rng), form, rng, count)


def augment(case: Case, rng: Generator) -> Case:
    """Stretched along its axes, perhaps without some of its separate parts, and rotated any way."""
    shape, truths = case.shape, case.truths
    if shape.groups and truths.max() > 3 and rng.random() < 0.3:
        kept = (rng.random(truths.max() + 1) < 0.75)[truths[0]]
        if kept.mean() > 0.2:
            faces, groups = shape.corners.reshape(-1, 3)[kept], _table(shape.groups.of_face[kept])
            shape, truths = Shape.from_arrays(shape.vertices, faces, groups=groups), truths[:, kept]
    vertices = shape.vertices * np.exp(rng.normal(0, 0.22, 3))
    return Case(replace(shape, vertices=Rotation.random(random_state=rng).apply(vertices)), truths)


def in_form(case: Case, form: str, rng: Generator, count: int = 8192) -> Case:
    """`count` is the number of points of a sampled cloud. A scan has about as many for each of its views."""
    shape, truths = case.shape, case.truths
    match form:
        case "groups":
            return case if shape.groups else Case(replace(shape, groups=_table(rng.choice(truths))), truths)
        case "pieces":
            return Case(replace(shape, groups=None), truths)
        case "mesh":
            return Case(weld_and_ungroup(shape), truths)
        case "materials":
            material = rng.integers(rng.integers(2, 5), size=truths.max() + 1)[rng.choice(truths)]
            return Case(replace(weld_and_ungroup(shape), groups=_table(material)), truths)
        case "rough":
            noise = np.linalg.norm(np.ptp(shape.vertices, axis=0)) * rng.uniform(0.0003, 0.002)
            return Case(replace(shape, vertices=rng.normal(shape.vertices, noise)), truths)
        case "pages":  # Groups that have nothing to do with parts, like the pages of a scan's texture.
            seeds = shape.vertices[rng.integers(len(shape.vertices), size=rng.integers(3, 40))]
            nearest = KDTree(seeds).query(shape.vertices[shape.corners].reshape(-1, 3, 3).mean(axis=1))[1]
            return Case(replace(weld_and_ungroup(shape), groups=_table(nearest % rng.integers(2, 9))), truths)
        case "coarse":
            return _decimate(case, rng)
        case "scan":
            views, noise = int(rng.integers(2, 7)), rng.uniform(0.001, 0.006)
            return _cloud(simulate_scan(shape, rng, views, round(1.8 * count**0.5), noise), truths, False)
    noise = rng.uniform(0.003, 0.008) if form == "noisy" else 0
    return _cloud(sample_surface(shape, count, rng, noise), truths, form == "oriented")


def _from_links(shape: Shape, link: Ints) -> Ints:
    """(2, F) two labellings: each rigid link is one part, or its small pieces, such as handles, are parts too."""
    piece, areas = shape.groups.of_face, face_areas(shape)
    is_small = np.bincount(piece, areas)[piece] < SMALL_PIECE * areas.sum()
    return np.array([link, np.where(is_small, link.max() + 1 + piece, link)])


def _table(of_face: Ints) -> FaceTable[str]:
    return FaceTable(tuple(map(str, range(int(of_face.max()) + 1))), of_face.astype(np.int64))


def _decimate(case: Case, rng: Generator) -> Case:
    """A few thousand faces, by vertex clustering on a grid, and now and then rough or with holes."""
    vertices = case.shape.vertices
    size = np.linalg.norm(np.ptp(vertices, axis=0))
    cell = row_ids(np.round(vertices / size * rng.uniform(25, 100)))
    vertices = np.column_stack([np.bincount(cell, axis) / np.bincount(cell) for axis in vertices.T])
    faces = cell[case.shape.corners].reshape(-1, 3)
    kept = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    if rng.random() < 0.3:
        vertices += rng.normal(0, size * 0.001, vertices.shape)
        for hole in vertices[rng.integers(len(vertices), size=5)]:
            kept &= np.linalg.norm(vertices[faces[:, 0]] - hole, axis=1) > size * rng.uniform(0, 0.05)
    return Case(Shape.from_arrays(vertices, faces[kept]), case.truths[:, kept])


def _cloud(sampled: SampledPoints, truths: Ints, with_normals: bool) -> Case:
    shape = Shape.from_points(sampled.points, sampled.normals if with_normals else None)
    return Case(shape, np.where(sampled.face < 0, -1, truths[:, sampled.face]), sampled.normals)
