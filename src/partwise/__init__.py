"""Split a 3D mesh or point cloud into parts, name them, fit CAD surfaces, find joints, and learn new objects.

The public functions load on first use, so that importing this package, and `partwise --help`, cost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from partwise.errors import PartwiseError
from partwise.version import __version__

if TYPE_CHECKING:
    from partwise.api.articulating import articulate as articulate
    from partwise.api.catalogue import models as models
    from partwise.api.demonstration import demo as demo
    from partwise.api.differences import save_differences as save_differences
    from partwise.api.evaluation import evaluate as evaluate
    from partwise.api.exporting import export_parts as export_parts
    from partwise.api.fitting import fit as fit
    from partwise.api.naming import label as label
    from partwise.api.naming import learn as learn
    from partwise.api.naming import load_model as load_model
    from partwise.api.networks import load_network as load_network
    from partwise.api.outputs import save as save
    from partwise.api.searching import search as search
    from partwise.api.splitting import split as split
    from partwise.api.training import train as train
    from partwise.autogpart.presets import Preset as Preset
    from partwise.batch.tasks import articulate_files as articulate_files
    from partwise.batch.tasks import fit_files as fit_files
    from partwise.batch.tasks import label_files as label_files
    from partwise.batch.tasks import split_files as split_files
    from partwise.files.meshes import read_shape as read_shape
    from partwise.files.parts_file import read_parts as read_parts
    from partwise.grammar import Grammar as Grammar
    from partwise.joints import Joint as Joint
    from partwise.nets.cluster import cluster as cluster
    from partwise.parts import MergeTree as MergeTree
    from partwise.parts import Part as Part
    from partwise.parts import Parts as Parts
    from partwise.parts import Pose as Pose
    from partwise.parts import Recognition as Recognition
    from partwise.physics import Physics as Physics
    from partwise.primitives import Primitive as Primitive
    from partwise.shape import Shape as Shape
    from partwise.viewer.annotating import annotate as annotate
    from partwise.viewer.viewing import view as view

_HOMES = {
    "label": "api.naming",
    "label_files": "batch.tasks",
    "split": "api.splitting",
    "split_files": "batch.tasks",
    "fit": "api.fitting",
    "fit_files": "batch.tasks",
    "articulate": "api.articulating",
    "articulate_files": "batch.tasks",
    "learn": "api.naming",
    "view": "viewer.viewing",
    "annotate": "viewer.annotating",
    "load_model": "api.naming",
    "search": "api.searching",
    "train": "api.training",
    "load_network": "api.networks",
    "save": "api.outputs",
    "export_parts": "api.exporting",
    "cluster": "nets.cluster",
    "read_shape": "files.meshes",
    "read_parts": "files.parts_file",
    "evaluate": "api.evaluation",
    "save_differences": "api.differences",
    "models": "api.catalogue",
    "demo": "api.demonstration",
    "Grammar": "grammar",
    "Joint": "joints",
    "MergeTree": "parts",
    "Part": "parts",
    "Parts": "parts",
    "Physics": "physics",
    "Pose": "parts",
    "Preset": "autogpart.presets",
    "Primitive": "primitives",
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
