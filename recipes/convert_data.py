"""Write labelled shapes from NumPy archives as OBJ files with parts files, for `learn`, `search` and `train`.

    python recipes/convert_data.py --data DIR box-chairs/chair --split train -o examples

DIR holds `index.csv`, with the columns set, id, split and category, and a `<set>/<id>.npz` for each row. An archive has
`vertices` (V, 3), `faces` (F, 3), `face_part` (F,), `part_label` (parts,) and perhaps `face_region` (F,).
One that several people have cut has `cuts` (people, F) in place of `face_part` and `part_label`, and is written
with the cut that has the median number of parts. A CAD part has `part_type` (parts,) and `part_params` (parts, 8) in
place of `part_label`: a point, an axis, a radius, and a half angle or a minor radius. An artist's model has
`face_colour` (F, 3), `face_group` (F,) and `group_name` in place of `part_label`. The sets `artist` and `cad` each have
a `credits.csv`, which `open_data.py` reads.

With `--joints`, the parts are rigid links with joints, for `train articulate`. Those archives have `face_link` (F,),
`joint_parent` and `joint_type` (links,), `joint_origin` and `joint_axis` (links, 3), and `joint_limits` (links, 2).
"""

import argparse
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
from data_index import read_index

from partwise.export.obj import encode_obj
from partwise.io.parts_file import encode_parts, parts_path_for
from partwise.io.urdf import Link, merge_fixed_links
from partwise.io.writing import write_atomically
from partwise.parts import FREEFORM, PRIMITIVE_PARAMETERS, Example, Part, Parts, Primitive, Source
from partwise.shape import FaceTable, Shape


def load_examples(data: Path, where: str, *splits: str) -> Iterator[Example]:
    """The labelled shapes of `SET` or `SET/CATEGORY`, in the index's order."""
    for name, arrays in _archives(data, where, splits):
        if "cuts" in arrays:
            cuts = sorted(arrays["cuts"], key=lambda cut: len(np.unique(cut)))
            part_of = np.unique(cuts[len(cuts) // 2], return_inverse=True)[1]
            labels = [None] * (part_of.max() + 1)
        elif "part_label" in arrays:
            part_of, labels = arrays["face_part"].astype(np.int64), arrays["part_label"].tolist()
        elif "part_type" in arrays:
            part_of, labels = arrays["face_part"].astype(np.int64), [None] * len(arrays["part_type"])
        else:
            continue
        shape = _shape(name, arrays)
        parts = tuple(Part(f"part_{index}", label or None) for index, label in enumerate(labels))
        if "part_type" in arrays:
            parts = tuple(map(_cad_face, arrays["part_type"].tolist(), arrays["part_params"].tolist()))
        yield Example(shape, Parts(parts, part_of, Source.from_shape(shape)), name)


def load_jointed(data: Path, where: str, *splits: str) -> Iterator[Example]:
    """Likewise the shapes that have links, each with its rigid links as parts. Part 0 is the base."""
    for name, arrays in _archives(data, where, splits):
        if "face_link" not in arrays:
            continue
        parents, kinds, limits = (arrays[f"joint_{key}"].tolist() for key in ("parent", "type", "limits"))
        rows = zip(parents, kinds, arrays["joint_origin"], arrays["joint_axis"], map(tuple, limits), strict=True)
        parts, part_of_link = merge_fixed_links([Link(f"link_{index}", *row) for index, row in enumerate(rows)])
        shape = _shape(name, arrays)
        yield Example(shape, Parts(parts, part_of_link[arrays["face_link"]], Source.from_shape(shape)), name)


def write_example(example: Example, folder: Path) -> None:
    mesh = folder / example.shape.name
    write_atomically(mesh, encode_obj(example.shape))
    write_atomically(parts_path_for(mesh), encode_parts(example.parts))


def _archives(data: Path, where: str, splits: tuple[str, ...]) -> Iterator[tuple[str, Mapping[str, np.ndarray]]]:
    """Each one's id, and its arrays, which stay open until the next is asked for."""
    name, _, category = where.partition("/")
    for entry in read_index(data, [name], splits):
        if category in ("", entry.category):
            with np.load(entry.path) as arrays:
                yield entry.id, arrays


def _shape(name: str, arrays: Mapping[str, np.ndarray]) -> Shape:
    groups = None
    if "face_region" in arrays:
        region = arrays["face_region"].astype(np.int64)
        groups = FaceTable(tuple(f"mesh{i}" for i in range(region.max() + 1)), region)
    return Shape.from_arrays(arrays["vertices"], arrays["faces"], groups=groups, name=f"{name}.obj")


def _cad_face(kind: str, row: list[float]) -> Part:
    kind = kind if kind in PRIMITIVE_PARAMETERS else FREEFORM
    numbers = {"point": tuple(row[:3]), "axis": tuple(row[3:6]), "radius": row[6]}
    return Part(primitive=Primitive(kind, **{name: numbers.get(name, row[7]) for name in PRIMITIVE_PARAMETERS[kind]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("where", metavar="SET[/CATEGORY]", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", default="train")
    parser.add_argument("--limit", type=int, help="only the first so many of each set")
    parser.add_argument("--joints", action="store_true", help="write links and joints in place of labelled parts")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    load = load_jointed if options.joints else load_examples
    for where in options.where:
        for example in islice(load(options.data, where, options.split), options.limit):
            write_example(example, options.output)


if __name__ == "__main__":
    main()
