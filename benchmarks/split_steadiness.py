"""Does `split` give the same parts when a file is saved another way?

    python benchmarks/split_steadiness.py --data DIR

Each of 20 real files is rotated, rounded to five digits, and, if it is a mesh, subdivided and saved as STL. Agreement
is the mIoU of the parts with those of the file as it came, averaged both ways. An STL holds no colours, materials or
nodes, so it is compared with the mesh without them. Prints a Markdown table.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from reporting import print_table
from scipy.spatial.transform import Rotation

import partwise
from partwise.geometry.grouping import contingency_table
from partwise.geometry.triangles import element_weights, subdivide, triangulate
from partwise.metrics import score_splits
from partwise.shape import FaceTable, Shape

FILES = """
    real/generated/meshy_feralis.glb real/generated/meshy_house.glb real/generated/trellis_coyote.glb
    real/generated/trellis_tiger.glb real/packs/kenney_truck.glb real/packs/pascal_dresser.glb
    real/packs/pascal_microwave.glb real/packs/sword.obj real/printed/x-end-idler.stl
    real/scanned/ycb_b_lego_duplo.obj real/scanned/ycb_mug/ycb_mug.obj real/scanned/ycb_scissors/ycb_scissors.obj
    wild/manifoldplus/chair.off wild/trimesh_models/teapot.stl wild/pcl_data/correspondence_grouping/milk.pcd
    wild/pcl_data/lamppost.pcd wild/shapenet_points/ply/chair1.ply real/depth/flange_2.xyz real/depth/pcl_mug.pcd
    real/printed/PC13.xyz
"""
CHANGES = "Rotated", "Rounded", "Subdivided", "As STL"


def agreement(first, second, weights):
    table = contingency_table(first, second, weights, (first.max() + 1, second.max() + 1))
    return 100 * score_splits([table, table.T]).miou


def subdivided(mesh):
    """With its groups, materials, colours and UVs; and the face that each new one came from."""
    corners, face = triangulate(mesh)
    face, fields = np.repeat(face, 4), {}
    for name in "uvs", "colours":
        if (values := getattr(mesh, name)) is not None:
            columns = [subdivide(np.repeat(column[corners][..., None], 3, axis=2))[..., 0] for column in values.T * 1.0]
            fields[name] = np.reshape(columns, (len(columns), -1)).T.astype(values.dtype)
    for name in "groups", "nodes", "materials":
        fields[name] = (table := getattr(mesh, name)) and FaceTable(table.items, table.of_face[face])
    vertices = subdivide(mesh.vertices[mesh.corners[corners]]).reshape(-1, 3)
    return Shape.from_arrays(vertices, np.arange(len(vertices)).reshape(-1, 3), **fields), face


def agreements(shape, folder, rng):
    """One for each of CHANGES, or NaN."""
    parts, weights = partwise.split(shape).part_of, element_weights(shape)
    rotated = shape.turned(Rotation.random(rng=rng).as_matrix())
    rounded = replace(shape, vertices=np.char.mod("%.5g", shape.vertices).astype(float))
    figures = [agreement(parts, partwise.split(changed).part_of, weights) for changed in (rotated, rounded)]
    if shape.is_cloud:
        return [*figures, np.nan, np.nan]
    finer, face = subdivided(shape)
    figures.append(agreement(parts[face], partwise.split(finer).part_of, element_weights(finer)))
    corners, face = triangulate(shape)
    plain = Shape.from_arrays(shape.vertices, shape.corners[corners])
    trimesh.Trimesh(plain.vertices, shape.corners[corners], process=False).export(path := folder / "saved.stl")
    return [*figures, agreement(partwise.split(plain).part_of, partwise.split(path).part_of, element_weights(plain))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    paths, rng = [parser.parse_args().data / name for name in FILES.split()], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        rows = {path.name: agreements(partwise.read_shape(path), Path(folder), rng) for path in paths}
    overall = np.nanmean(list(rows.values()))
    rows["Mean"] = np.nanmean(list(rows.values()), axis=0)
    print_table(["", *CHANGES], ([name, *(f"{x:.1f}".replace("nan", "") for x in row)] for name, row in rows.items()))
    print(f"The mean of all is {overall:.1f}.")


if __name__ == "__main__":
    main()
