"""Run the Khronos validator on partwise's GLBs: each kind of result, for every shape in the given folders.

    npm install gltf-validator
    NODE_PATH=node_modules python benchmarks/gltf_validation.py [FOLDER...]

The parts are made up and no task is run, since only the writer is tested. It exits with 1 if there is any error.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.glb import encode_glb
from partwise.io.datasets import find_shape_files
from partwise.io.loading import read_shape
from partwise.parts import Joint, MadeBy, Part, Parts, Primitive, Source
from partwise.shape import Shape
from partwise.synth.assemblies import make_assembly

VALIDATE = """
const validator = require("gltf-validator"), fs = require("fs");
(async () => {
  for (const path of process.argv.slice(1)) {
    const report = await validator.validateBytes(new Uint8Array(fs.readFileSync(path)), { maxIssues: 0 });
    console.log(JSON.stringify(report.issues.messages.filter((issue) => issue.severity < 2)));
  }
})();
"""
KINDS = {
    "split": (Part(), Part(), Part()),
    "label": (Part("leg_1", "chair/base/leg", 0.9), Part("seat", "chair/seat", 0.8), Part()),
    "fit": (Part("ball", primitive=Primitive("sphere", (0, 0, 0), radius=1)), Part(), Part()),
    "articulate": (
        Part("base"),
        Part("door", joint=Joint("revolute", 0, (1, 0, 0), (0, 1, 0), (0, 4), (0, 4))),
        Part("bolt", joint=Joint("prismatic", 1, (1, 1, 0), (1, 0, 0), (0, 1), (0, 1))),
    ),
}


def shapes(folders: list[Path]) -> Iterator[tuple[str, Shape]]:
    mesh, _ = make_assembly(0, 32)
    yield "a mesh", replace(mesh, up="z", metres_per_unit=0.001)
    yield "a cloud", Shape.from_points(mesh.vertices + 5e6, mesh.vertices)
    for folder in folders:
        for path in find_shape_files(folder):
            try:
                shape = read_shape(path, assets=folder)
            except PartwiseError as error:
                print(f"not read: {error}")
                continue
            yield str(path), shape


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        written: dict[Path, str] = {}
        for name, shape in shapes(list(map(Path, sys.argv[1:]))):
            part_of = np.arange(shape.element_count) * 3 // shape.element_count
            for kind, entries in KINDS.items():
                parts = Parts(entries, part_of, Source.from_shape(shape), MadeBy(kind))
                written[path := Path(folder, f"{len(written)}.glb")] = f"{name} ({kind})"
                path.write_bytes(encode_glb(shape, parts, by_part=kind == "fit"))
        reports = subprocess.run(["node", "-e", VALIDATE, *written], stdout=subprocess.PIPE, check=True).stdout

    errors, warnings = 0, Counter[str]()
    for name, report in zip(written.values(), reports.splitlines(), strict=True):
        for issue in json.loads(report):
            if issue["severity"]:
                warnings[issue["code"]] += 1
            else:
                errors += 1
                print(f"{name}: {issue.get('pointer')}: {issue['message']}")
    print(f"{len(written)} files, {errors} errors. Warnings: {dict(warnings) or 'none'}")
    return int(errors > 0)


if __name__ == "__main__":
    sys.exit(main())
