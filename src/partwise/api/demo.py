"""`demo`: a generated object, labelled and drawn."""

from pathlib import Path

from partwise import defaults
from partwise.api.output_files import FORCE_ADVICE
from partwise.api.saving import save
from partwise.api.tasks import label
from partwise.errors import PartwiseError, prefix_errors
from partwise.export.obj import encode_obj
from partwise.io.loading import read_shape
from partwise.io.read_options import AnyPath
from partwise.io.writing import write_atomically
from partwise.parts import Parts
from partwise.synth.categories import GENERATORS

_DEMO_SEEDS = {"chair": 7432, "table": 26, "lamp": 11, "storage": 14, "vase": 19, "knife": 5}  # These show many labels.


def demo(
    output: AnyPath = defaults.OUTPUT_FOLDER, *, category: str = "chair", force: bool = False
) -> tuple[Parts, list[Path]]:
    """Generate an object, save it as an OBJ with nameless groups, and label that file.

    Returns the parts, and the paths of the OBJ, the parts file, the GLB and the picture.
    """
    if category not in GENERATORS:
        raise PartwiseError(f"there is no demo of {category!r}, only of {', '.join(GENERATORS)}")
    mesh = Path(output, f"demo_{category}.obj")
    data = encode_obj(GENERATORS[category](_DEMO_SEEDS[category]).shape)
    with prefix_errors(mesh):
        if mesh.exists() and mesh.read_bytes() != data and not force:
            raise PartwiseError(f"was not written by the demo; {FORCE_ADVICE}")
    write_atomically(mesh, data)
    shape = read_shape(mesh)
    parts = label(shape)
    return parts, [mesh, *save(shape, parts, mesh.with_suffix(""), to=("glb", "png"), force=force)]
