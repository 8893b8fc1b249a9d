"""A mesh or a point cloud exactly as its file gives it: nothing is reordered, welded, triangulated or rescaled."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.errors import PartwiseError

Vector: TypeAlias = tuple[float, float, float]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Element: TypeAlias = Literal["face", "point"]

_Item = TypeVar("_Item")
_ATTRIBUTES = "uvs", "extra_uvs", "normals", "corner_normals", "tangents", "colours", "rig_vertices"


@dataclass(frozen=True, eq=False)
class FaceTable(Generic[_Item]):
    """Things that faces belong to. `of_face` is (F,): an index into `items`, or -1 for none."""

    items: tuple[_Item, ...]
    of_face: Ints


@dataclass(frozen=True)
class SceneNode:
    """A scene node or an OBJ object. `parent` indexes the shape's nodes, and parents come first."""

    name: str
    parent: int | None = None


@dataclass(frozen=True)
class Texture:
    """An image file, and the JSON of the glTF sampler that wraps and filters it."""

    image: bytes = field(repr=False)
    sampler: str = "{}"


@dataclass(frozen=True)
class Material:
    """`colour` is linear RGBA from 0 to 1, and `texture` the image file that it multiplies, where there are such.

    If there is more to it, `gltf` is the JSON of the whole as a glTF material, whose textures are indices into `maps`.
    """

    name: str
    colour: tuple[float, float, float, float] | None = None
    texture: bytes | None = field(default=None, repr=False)
    gltf: str | None = None
    maps: tuple[Texture, ...] = ()


class MorphDisplacements(NamedTuple):
    """A morph target's changes to one attribute: (K,) ascending vertices, and their (K, 3) float32 changes."""

    rows: Ints
    values: Floats


class Skin(NamedTuple):
    """(J,) indices into a rig's nodes, and (J, 4, 4) matrices from bind space to each joint's frame."""

    name: str
    joints: Ints
    inverse_bind_matrices: Floats


class AnimationChannel(NamedTuple):
    """The keys of one property of a rig's node, as in glTF: (K,) seconds, and float32 values."""

    node: int
    path: str
    interpolation: str
    times: Floats
    values: Floats


class Animation(NamedTuple):
    name: str
    channels: tuple[AnimationChannel, ...]


@dataclass(frozen=True, eq=False)
class RigBinding:
    """V vertices that move alike, in bind space: their skin's, or else the frame of their anchor.

    Attributes:
        node: the first that they come from, as an index into the rig's nodes.
        first_vertex: the number of its first vertex in `Shape.rig_vertices`.
        matrices: (J, 4, 4) from bind space to the world in the rest pose: one for each joint, or just one.
        attributes: POSITION, and any of NORMAL, TANGENT, JOINTS and WEIGHTS, with V rows each.
        skin: an index into the rig's skins, or None.
        targets: for each morph target, its changes to POSITION, and perhaps to NORMAL and TANGENT.
        weights: (targets,) their weights in the rest pose.
    """

    node: int
    first_vertex: int
    matrices: Floats
    attributes: dict[str, NDArray[Any]]
    skin: int | None = None
    targets: tuple[dict[str, MorphDisplacements], ...] = ()
    target_names: tuple[str, ...] = ()
    weights: Floats = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True, eq=False)
class Rig:
    """What a glTF scene holds beside its rest pose. Its N nodes start with the shape's, and parents come first.

    Attributes:
        nodes: the JSON of each: its name, transform and extras, and the definitions of its camera and its light.
        parents: (N,) -1 for a root.
        anchors: (N,) the nearest of each node and its ancestors that is animated or a joint, or -1 for the world.
        offsets: (N, 4, 4) from each node's frame to its anchor's.
        face_counts: (N, 2) the faces of each node, without and with those of its descendants.
        locators: the nodes that matter with no faces: cameras, lights and empty leaves.
        credits: the JSON of the asset's copyright and extras.
    """

    nodes: tuple[str, ...]
    parents: Ints
    anchors: Ints
    offsets: Floats
    face_counts: Ints
    locators: tuple[int, ...]
    bindings: tuple[RigBinding, ...]
    skins: dict[int, Skin]
    animations: tuple[Animation, ...]
    credits: str

    @property
    def feature_names(self) -> list[str]:
        """Which of "skins", "morph targets" and "animations" it has."""
        is_morphed = any(binding.targets for binding in self.bindings)
        kinds = {"skins": self.skins, "morph targets": is_morphed, "animations": self.animations}
        return [kind for kind, present in kinds.items() if present]


@dataclass(frozen=True, eq=False)
class Shape:
    """Polygons in the file's order, frame and units. Node transforms, skins and morph weights are already applied.

    A shape with no faces is a cloud. Its points may be NaN or infinite, as scanners write them, and keep their places.

    Attributes:
        vertices: (V, 3) float64.
        corners: (C,) the vertex at each corner of each polygon, polygon after polygon.
        face_starts: (F + 1,) face i is `corners[face_starts[i] : face_starts[i + 1]]`.
        uvs: (C, 2) texture coordinates with v pointing up, NaN at corners that have none.
        up: the up axis, such as "z" or "-y", where the file, its format or a user gives one.
        metres_per_unit: likewise for the unit of length.
        name: the file's name, without its folder.
        sha256: of the file's bytes.
        predicted: whether partwise wrote the file, so that its names are guesses and not a person's.
        normals: (V, 3) of a cloud, as the file gives them: they may be zero, not finite, or of any length.
        corner_normals: (C, 3) float32 of a mesh, for shading. NaN at corners that have none.
        colours: uint8 sRGB and alpha: (C, 4) at a mesh's corners, or (V, 4) for a cloud.
        tangents: (C, 4) float32 as in glTF: a direction, and 1 or -1 for the handedness. NaN where there is none.
        extra_uvs: (C, 2 S) S further sets like `uvs`, side by side.
        vertex_fields: (V,) arrays by name, in the file's order and types: what else it says of each vertex or point,
            such as a scanner's intensity or a Gaussian splat's opacity.
        notes: a line for each thing in the file that was left out or not found.
        columns: those of a point table that it was read by, if a user chose them.
        rig: a glTF's pivots, skins, morph targets and animations.
        rig_vertices: (C, 1), or (V, 1) for a cloud, if the rig has bindings: each corner's vertex as the file was read.
            They are floats, as the other attributes are.
    """

    vertices: Floats
    corners: Ints
    face_starts: Ints
    groups: FaceTable[str] | None = None
    nodes: FaceTable[SceneNode] | None = None
    materials: FaceTable[Material] | None = None
    uvs: Floats | None = None
    up: str | None = None
    metres_per_unit: float | None = None
    name: str = "mesh"
    sha256: str | None = None
    predicted: bool = False
    normals: Floats | None = None
    corner_normals: Floats | None = None
    colours: Ints | None = None
    tangents: Floats | None = None
    extra_uvs: Floats | None = None
    vertex_fields: dict[str, NDArray[Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None
    rig: Rig | None = None
    rig_vertices: Floats | None = None

    def __post_init__(self) -> None:
        if self.vertices.ndim != 2 or self.vertices.shape[1] != 3:
            raise PartwiseError(f"vertices must have the shape (V, 3), not {self.vertices.shape}")
        if not self.is_cloud:
            self._check_faces()
        elif not len(self.vertices):
            raise PartwiseError("has no faces or points")
        elif not self.is_finite.any():
            raise PartwiseError("has no point whose position is a finite number")
        elif self.normals is not None and self.normals.shape != self.vertices.shape:
            raise PartwiseError(f"normals must have the points' shape {self.vertices.shape}, not {self.normals.shape}")

    def _check_faces(self) -> None:
        if self.normals is not None:
            raise PartwiseError("only a point cloud takes normals")
        if (short := np.flatnonzero(self.face_sizes < 3)).size:
            raise PartwiseError(f"face {short[0] + 1} has fewer than three corners")
        if (missing := np.flatnonzero((self.corners < 0) | (self.corners >= len(self.vertices)))).size:
            face = np.searchsorted(self.face_starts, missing[0], side="right")
            raise PartwiseError(f"face {face} uses a vertex that does not exist; there are {len(self.vertices)}")
        if not self.is_finite[self.corners].all():
            raise PartwiseError("a face uses a vertex whose position is not a finite number")

    @classmethod
    def from_arrays(cls, vertices: ArrayLike, faces: ArrayLike, **fields: Any) -> Self:
        """From (V, 3) positions and (F, n) vertex indices: triangles, or quads, or any one size of polygon."""
        try:
            positions, polygons = np.asarray(vertices, np.float64), np.asarray(faces)
        except (TypeError, ValueError) as error:
            raise PartwiseError("vertices and faces must each be rows of numbers, all of one length") from error
        if polygons.ndim != 2 or polygons.dtype.kind not in "iu":
            raise PartwiseError(f"faces must be integers of shape (F, n), not {polygons.dtype} {polygons.shape}")
        starts = np.arange(len(polygons) + 1) * polygons.shape[1]
        return cls(positions, polygons.astype(np.int64).ravel(), starts, **fields)

    @classmethod
    def from_points(cls, points: ArrayLike, normals: ArrayLike | None = None, **fields: Any) -> Self:
        """A cloud, from (N, 3) positions and perhaps (N, 3) normals."""
        try:
            positions = np.asarray(points, np.float64)
            directions = None if normals is None else np.asarray(normals, np.float64)
        except (TypeError, ValueError) as error:
            raise PartwiseError("points and normals must each be rows of three numbers") from error
        return cls(positions, np.zeros(0, np.int64), np.zeros(1, np.int64), normals=directions, **fields)

    @property
    def is_cloud(self) -> bool:
        return self.face_count == 0

    @property
    def element(self) -> Element:
        return "point" if self.is_cloud else "face"

    @property
    def element_count(self) -> int:
        return len(self.vertices) if self.is_cloud else self.face_count

    @property
    def is_finite(self) -> Bools:
        """(V,) whether each vertex or point has a position."""
        x, y, z = np.isfinite(self.vertices).T
        return x & y & z

    @property
    def face_count(self) -> int:
        return len(self.face_starts) - 1

    @property
    def face_sizes(self) -> Ints:
        return np.diff(self.face_starts)

    @property
    def attributes(self) -> dict[str, NDArray[Any]]:
        """The fields with a row for each corner, or for each point of a cloud. Whatever moves those must move these."""
        return {name: values for name in _ATTRIBUTES if (values := getattr(self, name)) is not None}

    def uv_set(self, number: int) -> Floats | None:
        """(C, 2) `uvs` for 0, and then each set in `extra_uvs`. None if there is no such set."""
        if number == 0:
            return self.uvs
        if self.extra_uvs is None or 2 * number > self.extra_uvs.shape[1]:
            return None
        return self.extra_uvs[:, 2 * number - 2 : 2 * number]

    def turned(self, rotation: Floats) -> Self:
        """The shape rotated by a (3, 3) matrix that acts on column vectors. The rig, in the old frame, is dropped."""
        return replace(self, rig=None, rig_vertices=None, **self.transformed_fields(rotation[None]))

    def transformed_fields(self, matrices: Floats) -> dict[str, Any]:
        """Positions and directions under each of (N, 3, 3) matrices, which may stretch and mirror, concatenated."""
        for_normals = normal_matrices(matrices)
        with np.errstate(invalid="ignore", divide="ignore"):  # A scanner's missing points stay missing.
            fields: dict[str, Floats] = {"vertices": self.vertices @ matrices.mT}
            if self.normals is not None:
                fields["normals"] = self.normals @ remove_scale(for_normals).mT
            if self.corner_normals is not None:
                fields["corner_normals"] = _transform_directions(self.corner_normals, for_normals)
            if self.tangents is not None:
                signs = self.tangents[:, 3:] * handedness(matrices).astype(np.float32)
                fields["tangents"] = np.dstack([_transform_directions(self.tangents[:, :3], matrices), signs])
        return {name: values.reshape(-1, values.shape[2]) for name, values in fields.items()}


def handedness(matrices: Floats) -> Ints:
    """(N, 1, 1): -1 for each of (N, 3, 3) matrices that mirrors, and otherwise 1."""
    return np.where(np.linalg.det(matrices) < 0, -1, 1)[:, None, None]


def normal_matrices(matrices: Floats) -> Floats:
    """The inverse transposes of (N, 3, 3) but for a positive factor: cofactors, which a singular matrix has too."""
    return np.cross(matrices[:, [1, 2, 0]], matrices[:, [2, 0, 1]]) * handedness(matrices)


def remove_scale(matrices: Floats) -> Floats:
    """(N, 3, 3), each divided by the root mean square of its singular values."""
    return matrices / np.sqrt((matrices**2).sum(axis=(1, 2), keepdims=True) / 3)


def _transform_directions(vectors: Floats, matrices: Floats) -> Floats:
    """(C, 3) under each of (N, 3, 3), as (N, C, 3) float32 of unit length."""
    directions = vectors @ remove_scale(matrices).mT.astype(np.float32)
    return directions / np.sqrt(np.einsum("ncd,ncd->nc", directions, directions))[..., None]


def remap_indices(table: Ints, index: Ints) -> Ints:
    """`table[index]`, where an index of -1, which stands for none, stays -1."""
    return np.append(table, -1)[index]
