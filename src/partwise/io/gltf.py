"""glTF 2.0 and GLB: the default scene in its rest pose, flattened depth first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from partwise.errors import PartwiseError, prefix_errors
from partwise.io.gltf_document import MALFORMED_JSON_ERRORS, GltfDocument, GltfScene, get_extras
from partwise.io.gltf_mesh import (
    MORPHED_ATTRIBUTES,
    GltfMaterialReader,
    GltfMesh,
    count_elements,
    count_morph_vertices,
    read_gltf_mesh,
)
from partwise.io.gltf_rig import LIGHTS_EXTENSION, build_rigged_shape
from partwise.io.parsing import Json, check_element_limit
from partwise.shape import Element, Floats, Shape

# Through instances, a small file can ask for any amount of memory.
_MAX_GLTF_INSTANCES = 1_000_000
_MAX_MORPH_VERTICES = 500_000_000


def read_gltf(data: bytes, path: Path) -> Shape:
    """`data` may be another format's file at `path`, converted. The converter's rig and notes are then not kept."""
    try:
        shape = _read_document(GltfDocument(data, path))
    except KeyError as error:
        raise PartwiseError(f"is damaged glTF: {error} is missing or not understood") from error
    except MALFORMED_JSON_ERRORS as error:
        raise PartwiseError(f"is damaged glTF: a value has the wrong type or size ({error})") from error
    return shape if path.suffix.lower() in (".glb", ".gltf") else replace(shape, rig=None, vertex_fields={}, notes=())


def iter_scene_meshes(document: GltfDocument) -> Iterator[tuple[Json, Floats]]:
    """Each node's mesh in the default scene, in the order of the faces, with its (4, 4) transform."""
    scene = GltfScene(document)
    for place in scene.mesh_nodes:
        yield document.item("meshes", scene.nodes[place]["mesh"]), scene.world_matrices[place]


def _read_document(document: GltfDocument) -> Shape:
    asset = document.root["asset"]
    if not str(asset["version"]).startswith("2"):
        raise PartwiseError(f"is glTF version {asset['version']!r}; partwise reads version 2")
    _check_required_extensions(document)
    scene = GltfScene(document)
    element = _check_size_and_choose_element(document, scene)
    looks = GltfMaterialReader(document)

    @cache
    def mesh_at(index: int) -> GltfMesh | None:
        definition = document.item("meshes", index)
        with prefix_errors(f"meshes[{index}]"):
            return read_gltf_mesh(document, looks, definition, element)

    holders = filter(scene.instance_count, scene.mesh_nodes)
    meshes = {place: mesh for place in holders if (mesh := mesh_at(scene.nodes[place]["mesh"]))}
    notes = _omission_notes(document, scene, element) + looks.notes
    if not meshes:
        raise PartwiseError("; ".join(["has no faces or points", *notes]))
    # The scene's extras outlive a trip through another program, which puts its own name as the generator.
    predicted = str(asset.get("generator")).startswith("partwise") or "made_by" in get_extras(scene.definition)
    shape = build_rigged_shape(document, scene, meshes, predicted)
    return replace(shape, up="y", metres_per_unit=1.0, predicted=predicted, notes=(*notes, *shape.notes))


def _check_size_and_choose_element(document: GltfDocument, scene: GltfScene) -> Element:
    """Faces, or points if there are none. They are counted from the JSON, before any memory is spent on them."""

    @cache
    def counts_in(mesh: int, element: Element) -> tuple[int, int]:
        with prefix_errors(f"meshes[{mesh}]"):
            primitives = document.item("meshes", mesh)["primitives"]
            elements = sum(count_elements(document, primitive, element) for primitive in primitives)
            return elements, sum(count_morph_vertices(document, primitive) for primitive in primitives)

    uses = [(scene.nodes[place]["mesh"], scene.instance_count(place)) for place in scene.mesh_nodes]
    element: Element
    for element in "face", "point":
        count, displacements = (sum(counts_in(mesh, element)[i] * copies for mesh, copies in uses) for i in range(2))
        check_element_limit(count, f"{element}s, counting every instance")
        if sum(copies for _, copies in uses) > _MAX_GLTF_INSTANCES:
            raise PartwiseError(f"has more than {_MAX_GLTF_INSTANCES:,} instances")
        if displacements > _MAX_MORPH_VERTICES:
            raise PartwiseError(f"has more than {_MAX_MORPH_VERTICES:,} vertices in morph targets")
        if count:
            break
    return element


# MERGED: What partwise does not take from a glTF: the extensions that it refuses, and notes on the rest.

_SUPPORTED_EXTENSIONS = {
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_animation_pointer",
    "KHR_draco_mesh_compression",
    "KHR_gaussian_splatting",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_basisu",
    "KHR_texture_transform",
    "MSFT_lod",
    LIGHTS_EXTENSION,
}
_VARIANTS_EXTENSION = "KHR_materials_variants"
_EXTENSIONS_WITH_FALLBACK = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
"""Unless they are required, the file holds the same data unpacked."""
_IGNORABLE_EXTENSION_PREFIXES = (
    *("KHR_materials_", "EXT_materials_", "ADOBE_materials_", "KHR_techniques_webgl"),
    *("EXT_texture_avif", "EXT_texture_astc", "MSFT_texture_dds", "MSFT_packing_"),
    *("EXT_lights_", "KHR_audio", "MSFT_audio_emitter", "KHR_xmp", "KHR_interactivity"),
    *("KHR_node_selectability", "KHR_node_hoverability", "KHR_physics_rigid_bodies", "KHR_implicit_shapes"),
    *("EXT_mesh_features", "EXT_instance_features", "EXT_structural_metadata", "EXT_mesh_manifold"),
)
"""How the names start of those that cannot change which faces there are, or where."""


def _check_required_extensions(document: GltfDocument) -> None:
    required = document.root.get("extensionsRequired", [])
    if unknown := [
        name
        for name in required
        if name not in _SUPPORTED_EXTENSIONS and not name.startswith(_IGNORABLE_EXTENSION_PREFIXES)
    ]:
        raise PartwiseError(f"needs {_join_names(unknown)}, which partwise does not read; export it without")


def _omission_notes(document: GltfDocument, scene: GltfScene, element: Element) -> list[str]:
    """A line for each kind of thing that is left out of a shape made of `element`s."""
    root = document.root
    in_file = sum(node.get("mesh") is not None for node in root.get("nodes", []))
    in_scene = sum(node.get("mesh") is not None for node in scene.nodes[: scene.size])
    meshes = {scene.nodes[place]["mesh"] for place in scene.mesh_nodes}
    primitives = [primitive for mesh in meshes for primitive in document.item("meshes", mesh)["primitives"]]
    modes = {primitive.get("mode") for primitive in primitives}
    morphed = {name for primitive in primitives for target in primitive.get("targets", []) for name in target}
    extensions = [
        name
        for name in map(str, root.get("extensionsUsed") or [])
        if name not in _SUPPORTED_EXTENSIONS | _EXTENSIONS_WITH_FALLBACK
        and (name == _VARIANTS_EXTENSION or not name.startswith("KHR_materials_"))
    ]
    kinds = {
        f"hidden meshes ({in_scene - len(scene.mesh_nodes):,})": in_scene > len(scene.mesh_nodes),
        f"meshes outside the default scene ({in_file - in_scene:,})": in_file > in_scene,
        "lines": modes & {1, 2, 3},
        "points, as it has faces": 0 in modes and element == "face",
        "further sets of vertex colours": any("COLOR_1" in primitive["attributes"] for primitive in primitives),
        "morphing of UVs and colours": morphed - {*MORPHED_ATTRIBUTES},
        f"extensions {_join_names(extensions)}": extensions,
    }
    return [f"left out its {kind}" for kind, is_present in kinds.items() if is_present]


def _join_names(names: list[str]) -> str:
    """On one line, whatever they hold."""
    return ", ".join(ascii(name)[1:-1] for name in names)
