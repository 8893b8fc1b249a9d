"""Defaults that the functions and the command share. This imports nothing slow, so that `--help` stays quick."""

from contextlib import suppress
from pathlib import Path

IMPORT_FOLDER = ""
"""The working folder when partwise was imported, in which a notebook found its modules."""
with suppress(OSError):  # It has been deleted.
    IMPORT_FOLDER = str(Path.cwd())

CATEGORIES = "chair", "table", "lamp", "storage", "vase", "knife"
CATEGORIES_TEXT = f"{', '.join(CATEGORIES[:-1])} or {CATEGORIES[-1]}"
MIN_POINTS_TO_RECOGNISE = 200  # The category of a sparser cloud would only be a guess.
DEFAULT_PROPOSALS = 10_000
MAX_PROPOSALS = 100_000
PAPER_POINTS, PAPER_EPOCHS = 10_000, 400
MAX_TRAINING_WORKERS = 6
SEED_LIMIT = 1 << 62
ANNOTATE_EFFORT = 0.4
DEFAULT_DENSITY = 600.0  # kg/m³, about that of furniture board.
OUTPUT_FOLDER = "parts"
MESH_FORMAT = "glb"
CLOUD_FORMAT = "ply"

# The first of each is the default.
TRAINING_METHODS = "merge", "network"
GEOMETRIC_METHODS = "geometry", "network", "both"
COLOUR_MODES = "part", "type", "residual"
PRESETS = "laptop", "paper"
BACKBONES = "dgcnn", "pointnet++"
HEADS = "embeddings", "masks"
INPUTS = "all", "local", "plain"
AUGMENTATIONS = "cube", "jitter", "rotations", "none"
STRATEGIES = "halving", "reinforce"
REWARDS = "held-out", "gap"

NETWORK_TASKS = "split", "fit", "articulate"  # Those for which `train` makes a point network.
SEARCH_FOLDER = "search"
FINDING_FILE = "finding.json"
SEARCH_FILES = "search.state", FINDING_FILE, "trees.txt", "search.png"

# For a process that has yet to load NumPy. The last tells `single_threaded` that BLAS needs no limit.
SINGLE_THREAD_ENV = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "PARTWISE")}
