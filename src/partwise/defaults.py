"""Defaults that the functions and the command share. This imports nothing, so that `--help` stays quick."""

CATEGORY = "chair"
PROPOSALS = 10_000
MOST_PROPOSALS = 100_000
FOLDER = "parts"
MESH_FORMAT = "glb"
CLOUD_FORMAT = "ply"
