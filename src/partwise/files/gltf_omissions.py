"""What partwise does not take from a glTF: the extensions that it refuses, and notes on the rest."""

from partwise.errors import PartwiseError
from partwise.files.gltf_document import Document
from partwise.files.gltf_primitives import MORPHED_ATTRIBUTES
from partwise.files.gltf_rig import LIGHTS
from partwise.files.gltf_scene import Scene
from partwise.shape import Element

_SUPPORTED = {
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
    LIGHTS,
}
_VARIANTS = "KHR_materials_variants"
_WITH_FALLBACK = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
"""Unless they are required, the file holds the same data unpacked."""
_HARMLESS = (
    *("KHR_materials_", "EXT_materials_", "ADOBE_materials_", "KHR_techniques_webgl"),
    *("EXT_texture_avif", "EXT_texture_astc", "MSFT_texture_dds", "MSFT_packing_"),
    *("EXT_lights_", "KHR_audio", "MSFT_audio_emitter", "KHR_xmp", "KHR_interactivity"),
    *("KHR_node_selectability", "KHR_node_hoverability", "KHR_physics_rigid_bodies", "KHR_implicit_shapes"),
    *("EXT_mesh_features", "EXT_instance_features", "EXT_structural_metadata", "EXT_mesh_manifold"),
)
"""How the names start of those that cannot change which faces there are, or where."""


def check_extensions(document: Document) -> None:
    required = document.root.get("extensionsRequired", [])
    if unknown := [name for name in required if name not in _SUPPORTED and not name.startswith(_HARMLESS)]:
        raise PartwiseError(f"needs {_listed(unknown)}, which partwise does not read; export it without")


def omissions(document: Document, scene: Scene, element: Element) -> list[str]:
    """A line for each kind of thing that is left out of a shape made of `element`s."""
    root = document.root
    in_file = sum(node.get("mesh") is not None for node in root.get("nodes", []))
    in_scene = sum(node.get("mesh") is not None for node in scene.nodes[: scene.size])
    meshes = {scene.nodes[place]["mesh"] for place in scene.holders}
    primitives = [primitive for mesh in meshes for primitive in document.item("meshes", mesh)["primitives"]]
    modes = {primitive.get("mode") for primitive in primitives}
    morphed = {name for primitive in primitives for target in primitive.get("targets", []) for name in target}
    extensions = [
        name
        for name in map(str, root.get("extensionsUsed") or [])
        if name not in _SUPPORTED | _WITH_FALLBACK and (name == _VARIANTS or not name.startswith("KHR_materials_"))
    ]
    kinds = {
        f"hidden meshes ({in_scene - len(scene.holders):,})": in_scene > len(scene.holders),
        f"meshes outside the default scene ({in_file - in_scene:,})": in_file > in_scene,
        "lines": modes & {1, 2, 3},
        "points, as it has faces": 0 in modes and element == "face",
        "further sets of vertex colours": any("COLOR_1" in primitive["attributes"] for primitive in primitives),
        "morphing of UVs and colours": morphed - {*MORPHED_ATTRIBUTES},
        f"extensions {_listed(extensions)}": extensions,
    }
    return [f"left out its {kind}" for kind, is_present in kinds.items() if is_present]


def _listed(names: list[str]) -> str:
    """On one line, whatever they hold."""
    return ", ".join(ascii(name)[1:-1] for name in names)
