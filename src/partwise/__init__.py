"""Split a 3D mesh or point cloud into parts, name them, fit CAD surfaces, find joints, and learn new objects.

The public functions load on first use, so that importing this package, and `partwise --help`, cost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from partwise.errors import PartwiseError
from partwise.version import __version__

if TYPE_CHECKING:
    from partwise.api.catalogue import models as models
    from partwise.api.demo import demo as demo
    from partwise.api.evaluation import evaluate as evaluate
    from partwise.api.evaluation import save_differences as save_differences
    from partwise.api.labelling import label as label
    from partwise.api.learning import learn as learn
    from partwise.api.models import load_model as load_model
    from partwise.api.saving import export_parts as export_parts
    from partwise.api.saving import save as save
    from partwise.api.tasks import articulate as articulate
    from partwise.api.tasks import fit as fit
    from partwise.api.tasks import split as split
    from partwise.api.training import load_network as load_network
    from partwise.api.training import search as search
    from partwise.api.training import train as train
    from partwise.autogpart.presets import Preset as Preset
    from partwise.batch.runner import articulate_files as articulate_files
    from partwise.batch.runner import fit_files as fit_files
    from partwise.batch.runner import label_files as label_files
    from partwise.batch.runner import split_files as split_files
    from partwise.grammar import Grammar as Grammar
    from partwise.io.loading import read_shape as read_shape
    from partwise.io.parts_file import read_parts as read_parts
    from partwise.parallel.cluster import cluster as cluster
    from partwise.parts import Joint as Joint
    from partwise.parts import MergeTree as MergeTree
    from partwise.parts import Part as Part
    from partwise.parts import Parts as Parts
    from partwise.parts import Pose as Pose
    from partwise.parts import Primitive as Primitive
    from partwise.parts import Recognition as Recognition
    from partwise.physics import Physics as Physics
    from partwise.shape import Shape as Shape
    from partwise.viewer.annotate import annotate as annotate
    from partwise.viewer.view import view as view

_HOMES = {
    "label": "api.labelling",
    "label_files": "batch.runner",
    "split": "api.tasks",
    "split_files": "batch.runner",
    "fit": "api.tasks",
    "fit_files": "batch.runner",
    "articulate": "api.tasks",
    "articulate_files": "batch.runner",
    "learn": "api.learning",
    "view": "viewer.view",
    "annotate": "viewer.annotate",
    "load_model": "api.models",
    "search": "api.training",
    "train": "api.training",
    "load_network": "api.training",
    "save": "api.saving",
    "export_parts": "api.saving",
    "cluster": "parallel.cluster",
    "read_shape": "io.loading",
    "read_parts": "io.parts_file",
    "evaluate": "api.evaluation",
    "save_differences": "api.evaluation",
    "models": "api.catalogue",
    "demo": "api.demo",
    "Grammar": "grammar",
    "Joint": "parts",
    "MergeTree": "parts",
    "Part": "parts",
    "Parts": "parts",
    "Physics": "physics",
    "Pose": "parts",
    "Preset": "autogpart.presets",
    "Primitive": "parts",
    "Recognition": "parts",
    "Shape": "shape",
}
__all__ = ["PartwiseError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'partwise' has no attribute {name!r}")
    return getattr(import_module(f"partwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
