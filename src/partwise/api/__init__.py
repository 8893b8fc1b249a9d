"""The public functions. They take paths, trimesh objects or arrays."""
