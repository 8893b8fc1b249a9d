"""glTF 2.0 and GLB: the default scene in its rest pose, flattened depth first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from partwise.errors import PartwiseError, blaming
from partwise.files.gltf_document import MALFORMED, Document, Json
from partwise.files.gltf_looks import Looks
from partwise.files.gltf_omissions import check_extensions, omissions
from partwise.files.gltf_primitives import Mesh, count_displacements, count_elements, read_mesh
from partwise.files.gltf_rig import rigged_shape
from partwise.files.gltf_scene import Scene, extras_of
from partwise.files.limits import check_count
from partwise.shape import Element, Floats, Shape

# Through instances, a small file can ask for any amount of memory.
_MOST_COPIES = 1_000_000
_MOST_DISPLACEMENTS = 500_000_000


def read_gltf(data: bytes, path: Path) -> Shape:
    """`data` may be another format's file at `path`, converted. The converter's rig and notes are then not kept."""
    try:
        shape = _read_document(Document(data, path))
    except KeyError as error:
        raise PartwiseError(f"is damaged glTF: {error} is missing or not understood") from error
    except MALFORMED as error:
        raise PartwiseError(f"is damaged glTF: a value has the wrong type or size ({error})") from error
    return shape if path.suffix.lower() in (".glb", ".gltf") else replace(shape, rig=None, vertex_fields={}, notes=())


def placed_meshes(document: Document) -> Iterator[tuple[Json, Floats]]:
    """Each node's mesh in the default scene, in the order of the faces, with its (4, 4) transform."""
    scene = Scene(document)
    for place in scene.holders:
        yield document.item("meshes", scene.nodes[place]["mesh"]), scene.world_matrices[place]


def _read_document(document: Document) -> Shape:
    asset = document.root["asset"]
    if not str(asset["version"]).startswith("2"):
        raise PartwiseError(f"is glTF version {asset['version']!r}; partwise reads version 2")
    check_extensions(document)
    scene = Scene(document)
    element = _checked_element(document, scene)
    looks = Looks(document)

    @cache
    def mesh_at(index: int) -> Mesh | None:
        definition = document.item("meshes", index)
        with blaming(f"meshes[{index}]"):
            return read_mesh(document, looks, definition, element)

    holders = filter(scene.copy_count, scene.holders)
    meshes = {place: mesh for place in holders if (mesh := mesh_at(scene.nodes[place]["mesh"]))}
    notes = omissions(document, scene, element) + looks.notes
    if not meshes:
        raise PartwiseError("; ".join(["has no faces or points", *notes]))
    # The scene's extras outlive a trip through another program, which puts its own name as the generator.
    predicted = str(asset.get("generator")).startswith("partwise") or "made_by" in extras_of(scene.definition)
    shape = rigged_shape(document, scene, meshes, predicted)
    return replace(shape, up="y", metres_per_unit=1.0, predicted=predicted, notes=(*notes, *shape.notes))


def _checked_element(document: Document, scene: Scene) -> Element:
    """Faces, or points if there are none. They are counted from the JSON, before any memory is spent on them."""

    @cache
    def counts_in(mesh: int, element: Element) -> tuple[int, int]:
        with blaming(f"meshes[{mesh}]"):
            primitives = document.item("meshes", mesh)["primitives"]
            elements = sum(count_elements(document, primitive, element) for primitive in primitives)
            return elements, sum(count_displacements(document, primitive) for primitive in primitives)

    uses = [(scene.nodes[place]["mesh"], scene.copy_count(place)) for place in scene.holders]
    element: Element
    for element in "face", "point":
        count, displacements = (sum(counts_in(mesh, element)[i] * copies for mesh, copies in uses) for i in range(2))
        check_count(count, f"{element}s, counting every instance")
        if sum(copies for _, copies in uses) > _MOST_COPIES:
            raise PartwiseError(f"has more than {_MOST_COPIES:,} instances")
        if displacements > _MOST_DISPLACEMENTS:
            raise PartwiseError(f"has more than {_MOST_DISPLACEMENTS:,} vertices in morph targets")
        if count:
            break
    return element
