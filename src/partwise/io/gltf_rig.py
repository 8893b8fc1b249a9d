"""Forwards to gltf_document."""

from partwise.io.gltf_document import LIGHTS_EXTENSION, is_mirrored

__all__ = ["LIGHTS_EXTENSION", "is_mirrored"]
