"""The shapes that `split` learns from: real and generated ones, and how often each is drawn in each form."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from lookalikes import make_lookalike
from numpy.random import Generator
from open_data import Model, open_models
from scipy.spatial import ConvexHull
from split_forms import in_forms

from partwise.geometry.grouping import component_labels, mean_by, row_ids
from partwise.geometry.mesh import mesh_components, weld_and_ungroup
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import face_areas
from partwise.geometry.vectors import dot, unit
from partwise.segmentation.surface import surface_graph
from partwise.shape import Floats, Ints, Shape
from partwise.synth.assemblies import make_assembly
from partwise.synth.categories import GENERATORS
from partwise.synth.forms import Segmented, augment
from partwise.synth.painting import paint

GENERATED_SEEDS = 1000, 1 << 30
"""Clear of the seeds that the tests use."""
FURNITURE = {"chair": 0.3, "table": 0.2, "storage": 0.27, "lamp": 0.12, "vase": 0.07, "knife": 0.04}
PART_COUNTS, MIN_PART_AREA = range(2, 46), 0.002
MAX_FACES, MAX_HULL_DIFFERENCE = 40_000, 0.05
PAINTED = 0.55

Mixture: TypeAlias = Mapping[str, Mapping[str, float]]
"""How often each source is drawn in each form."""
MESH_MIXTURE: Mixture = {
    "artist": {
        "remeshed": 27,
        "remeshed rough": 2.5,
        "remeshed simplified": 3,
        "remeshed pages": 0.5,
        "united": 5,
        "welded": 3,
        "welded subdivided": 1,
        "cracked": 4,
        "pieces": 1,
        "given": 1,
        "materials": 1,
    },
    "convex": {"remeshed": 1, "remeshed rough": 1.5, "remeshed simplified": 0.5, "welded subdivided": 0.5},
    "characters": {"remeshed": 3, "remeshed rough": 0.5, "remeshed simplified": 2, "welded": 1.5},
    "furniture": {
        "remeshed": 7,
        "remeshed rough": 1,
        "united": 4,
        "welded": 3,
        "cracked": 5,
        "cracked subdivided": 1,
        "given": 0.7,
        "materials": 0.7,
    },
    "lookalikes": {"remeshed": 2.5, "remeshed rough": 1, "united": 2.5, "cracked": 3},
    "assemblies": {"given": 9, "rough": 2, "decimated": 1, "simplified": 4, "materials": 0.5, "pages": 1},
}
WHOLE_BODY_MIXTURE: Mixture = {
    "cad": {"welded": 20, "welded subdivided": 3, "remeshed": 5, "remeshed rough": 9},
    "hollow": {"remeshed": 2, "remeshed rough": 12, "remeshed simplified": 1},
    "convex": {"remeshed rough": 5, "welded": 2},
    "artist": {"remeshed rough": 12, "remeshed simplified": 5},
    "characters": {"remeshed": 4, "remeshed rough": 3, "remeshed simplified": 4},
    "assemblies": {"given": 6, "rough": 3, "simplified": 4},
}
"""Where a network from the mixture above makes false cuts: along a solid's convex edges, and inside scanned vessels."""
TUNING_MIXTURE: Mixture = {
    "artist": {**MESH_MIXTURE["artist"], "remeshed": 44, "remeshed rough": 4, "welded": 4, "cracked": 5},
    "convex": {"remeshed": 1.5, "remeshed rough": 2, "welded": 0.5},
    "hollow": {"remeshed rough": 2},
    "cad": {"welded": 3, "remeshed rough": 1.5},
    "characters": MESH_MIXTURE["characters"],
    "furniture": {**MESH_MIXTURE["furniture"], "remeshed": 5, "welded": 4, "cracked": 7},
    "lookalikes": {"remeshed": 1.5, "united": 2, "cracked": 3},
    "assemblies": MESH_MIXTURE["assemblies"],
}
"""Both of the above, with more of the artists' models."""
_SCANNED, _SCANNED_COARSE = "scanned rough", "scanned rough simplified"
SCAN_MIXTURE: Mixture = {
    **TUNING_MIXTURE,
    "artist": {**TUNING_MIXTURE["artist"], "remeshed": 50, "remeshed rough": 0, _SCANNED: 3, _SCANNED_COARSE: 7},
    "convex": {"remeshed": 1.5, _SCANNED_COARSE: 1, "welded": 0.5},
    "hollow": {"remeshed": 1.5, _SCANNED: 1.5, _SCANNED_COARSE: 3.5},
    "cad": {"welded": 3, _SCANNED: 0.5, _SCANNED_COARSE: 2},
    "furniture": {**TUNING_MIXTURE["furniture"], "remeshed": 7, "remeshed rough": 0, _SCANNED_COARSE: 2},
    "characters": {**MESH_MIXTURE["characters"], "remeshed simplified": 3, "remeshed rough simplified": 1},
    "assemblies": {**MESH_MIXTURE["assemblies"], "given": 11, "simplified": 8, "rough simplified": 2},
}
"""The same, with simulated reconstructions in place of merely noisy surfaces."""
CLOUD_MIXTURE: Mixture = {
    "artist": {"cloud": 28, "oriented": 5, "noisy": 9, "scan": 9, "lines": 3},
    "convex": {"cloud": 1, "scan": 2, "lines": 1},
    "characters": {"cloud": 2, "noisy": 1, "scan": 2},
    "furniture": {"cloud": 14, "oriented": 3, "noisy": 6, "scan": 4, "lines": 2},
    "lookalikes": {"cloud": 3, "noisy": 2, "scan": 2},
    "assemblies": {"cloud": 2, "oriented": 1, "noisy": 1, "scan": 2},
}
CLOUD_TUNING_MIXTURE: Mixture = {**CLOUD_MIXTURE, "artist": {**CLOUD_MIXTURE["artist"], "cloud": 55}}

_LIMBS = {
    "hand": r"hand|palm|finger|thumb|index|middle|ring|pinky|wrist",
    "foot": r"foot|toe|^ff|ankle",
    "arm": r"arm(?!ature)",
    "leg": r"leg(?!.*(shoulder|pelvis))|thigh|shin|calf",
    "ear": r"\bear",
    "head": r"head|chin|face|eye|jaw|mouth|tongue|nose",
    "tail": r"tail",
    "wing": r"wing",
    "neck": r"neck",
    "torso": "",
}
"""By a skin's joint names. The first match wins."""
_WHOLE_LIMBS = {"hand": "arm", "foot": "leg", "neck": "torso"}
_SIDES = re.compile(r"left|right|front|back|(?<=[._ ])[lr]\b")


class Sources(NamedTuple):
    """The real models that have usable parts, by source."""

    members: Mapping[str, list[Model]]

    @classmethod
    def read(cls, data: Path) -> Self:
        members = defaultdict(list, cad=open_models(data, "cad"))
        for model in open_models(data, "artist"):
            if _is_usable(load_model(model)):
                members["characters" if model.is_skinned else "artist"].append(model)
        return cls(members)

    @property
    def models(self) -> list[Model]:
        return [model for models in self.members.values() for model in models]

    def draw_mesh(self, source: str, rng: Generator) -> Segmented:
        seed = int(rng.integers(*GENERATED_SEEDS))
        match source:
            case "convex":
                return _convex_body(self.draw_mesh("artist", rng)) or self.draw_mesh(source, rng)
            case "hollow":
                is_real = rng.random() < 0.93  # Few of these are hollow, and nearly every vase is.
                vessel = self.draw_mesh("artist", rng) if is_real else _in_pieces(GENERATORS["vase"](seed).shape)
                return vessel if _is_hollow(vessel, rng) else self.draw_mesh(source, rng)
            case "artist" | "characters" | "cad":
                model = (models := self.members[source])[rng.choice(len(models), p=_draw_probabilities(models))]
                return _with_bosses(model.shape()) if source == "cad" else load_model(model)
            case "furniture":
                example = GENERATORS[rng.choice(list(FURNITURE), p=list(FURNITURE.values()))](seed)
                return Segmented(example.shape, example.parts.part_of[None])
            case "lookalikes":
                return _in_pieces(make_lookalike(seed))
        shape, part = make_assembly(seed, int(rng.integers(55, 100)))
        return Segmented(shape, part[None])

    def draw(self, mixture: Mixture, rng: Generator) -> Segmented:
        """An augmented shape in some form, perhaps painted."""
        options = [(source, forms) for source in mixture for forms in mixture[source]]
        weights = np.array([mixture[source][forms] for source, forms in options])
        source, forms = options[rng.choice(len(options), p=weights / weights.sum())]
        drawn = in_forms(augment(self.draw_mesh(source, rng), rng), forms, rng)
        return drawn.with_shape(paint(drawn, rng, "scanned" in forms)) if rng.random() < PAINTED else drawn


def load_model(model: Model) -> Segmented:
    """Its parts are its pieces, or a character's limbs."""
    shape, arrays = model.shape(), model.arrays()
    colours = arrays["face_colour"] / 255 if np.ptp(arrays["face_colour"], axis=0).any() else None
    if model.is_skinned:
        return Segmented(shape, _limbs(shape, arrays["group_name"].tolist(), arrays["face_group"]), colours)
    return _in_pieces(shape)._replace(colours=colours)


def _in_pieces(shape: Shape) -> Segmented:
    return Segmented(shape, shape.groups.of_face[None])


def _with_bosses(solid: Shape) -> Segmented:
    """A CAD solid with two truths: whole, and with what stands out from inside a loop of concave edges apart."""
    surface = surface_graph(solid := weld_and_ungroup(solid), None)
    edges = surface.adjacency.select(surface.adjacency.dihedral < 0.5)
    region = component_labels(len(surface.areas), edges.first, edges.second)
    areas = np.bincount(region, surface.areas)
    offsets = surface.centres - mean_by(region, surface.centres, surface.areas, len(areas))[region]
    is_boss = np.bincount(region, dot(offsets, surface.normals) * surface.areas) > 0.05 * areas**1.5
    bosses = np.where(is_boss[region], region + surface.sheet.max() + 1, surface.sheet)
    bosses[region == areas.argmax()] = surface.sheet[region == areas.argmax()]
    return Segmented(solid, np.array([surface.sheet, bosses])[:, surface.element_of])


def _is_hollow(mesh: Segmented, rng: Generator) -> bool:
    """Whether its largest part is most of it, and faces inwards almost as much as outwards, as a cup or a bowl does."""
    points, normals, face = sample_surface(mesh.shape, 500, rng)
    is_body = (part := mesh.truths[0, face]) == np.bincount(part).argmax()
    facing = dot(unit(points[is_body] - points[is_body].mean(axis=0)), normals[is_body])
    return is_body.mean() > 0.7 and min(np.mean(facing > 0.6), np.mean(facing < -0.6)) > 0.2


def _limbs(shape: Shape, joints: list[str], joint_of: Ints) -> Ints:
    """(2, F) connected limbs: whole, and with hands, feet and necks apart."""
    names = [joint.lower() for joint in joints]
    fine = [next(limb for limb, words in _LIMBS.items() if re.search(words, name)) for name in names]
    triangles, truths = row_ids(shape.vertices)[shape.corners].reshape(-1, 3), []
    for limbs in [_WHOLE_LIMBS.get(limb, limb) for limb in fine], fine:
        sides = [
            "" if limb in ("torso", "head") else _SIDES.findall(name) for limb, name in zip(limbs, names, strict=True)
        ]
        group = np.unique([f"{limb} {side}" for limb, side in zip(limbs, sides, strict=True)], return_inverse=True)[1]
        truths.append(mesh_components(triangles, np.arange(len(shape.vertices)), group[joint_of]))
    return np.array(truths)


def _is_usable(mesh: Segmented) -> bool:
    areas = np.bincount(mesh.truths[0], face_areas(mesh.shape))
    large = areas[areas > MIN_PART_AREA * areas.sum()]
    return len(large) in PART_COUNTS and large.sum() > 0.85 * areas.sum() and mesh.shape.face_count < MAX_FACES


def _convex_body(mesh: Segmented) -> Segmented | None:
    """Its largest piece, if that is nearly convex: a bottle, a crate or a stone, which nobody would cut."""
    areas = np.bincount(mesh.truths[0], face_areas(mesh.shape))
    body = mesh.select(mesh.truths[0] == areas.argmax())
    hull = ConvexHull(body.shape.vertices[body.shape.corners], qhull_options="QJ")
    is_convex, is_bulky = abs(hull.area / areas.max() - 1) < MAX_HULL_DIFFERENCE, hull.volume > 0.03 * hull.area**1.5
    return body if is_convex and is_bulky else None


def _draw_probabilities(models: list[Model]) -> Floats:
    """An author of many models is drawn more often, but not in proportion."""
    counts = Counter(model.author for model in models)
    weights = np.array([counts[model.author] ** -0.25 for model in models])
    return weights / weights.sum()
