"""Name the parts of a 3D mesh."""
