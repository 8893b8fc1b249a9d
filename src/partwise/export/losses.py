"""What of the input an output format cannot hold."""

import json
from collections.abc import Iterator

from partwise.export.glb_materials import has_own_look
from partwise.export.obj_textures import maps_of, reading, relative_placement
from partwise.files.gltf_materials import definition_of
from partwise.shape import Material, Shape

_MOST_FIELDS = 8


def describe_losses(shape: Shape, kind: str, keeps_look: bool, is_apart: bool) -> str | None:
    """One line on what a format of meshes or assets leaves out. Without `keeps_look`, part colours were asked for."""
    losses = [*(_look_losses(shape, kind) if keeps_look and has_own_look(shape) else [])]
    if rig := shape.rig:
        losses += rig.motion * (kind != "glb")
        locators = [json.loads(rig.nodes[index]) for index in rig.locators] * (kind != "glb" or is_apart)
        losses += [f"{key}s" for key in ("camera", "light") if any(key in node for node in locators)]
    if shape.is_cloud and kind != "ply" and (count := int((~shape.is_finite).sum())):
        losses.append(f"points with no position ({count:,})")
    if (names := list(shape.vertex_fields)) and kind != "ply":
        more = [f"{len(names) - _MOST_FIELDS} more"] * (len(names) > _MOST_FIELDS)
        losses.append(f"fields ({', '.join(names[:_MOST_FIELDS] + more)}), which --to ply keeps")
    return f"{kind.upper()} leaves out the input's {', '.join(losses)}" if losses else None


def _look_losses(shape: Shape, kind: str) -> Iterator[str]:
    materials = shape.materials.items if shape.materials else ()
    if kind == "obj":
        if not all(map(_fits_mtl, materials)):
            yield "texture maps that an MTL has no place for"
    elif kind != "glb":
        if any(material.texture or material.maps for material in materials):
            yield "materials and textures"
        elif materials:
            yield "materials"
        if shape.colours is not None and kind != "ply":
            yield "vertex colours"
    if shape.extra_uvs is not None and kind in ("obj", "ply"):
        yield "UV sets but one"


def _fits_mtl(material: Material) -> bool:
    with reading(material):
        maps = list(maps_of(material).values())
        held = {each.image for each in maps if relative_placement(each, maps[0])}
    return all(texture.image in held for texture in definition_of(material)[1])
