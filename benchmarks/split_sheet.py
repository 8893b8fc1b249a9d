"""Draw what `split` makes of some files, side by side in one picture.

python benchmarks/split_sheet.py FILE ... -o sheet.png
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import partwise
from partwise.export.rendering import render_views

INCHES, DPI = 2.4, 100


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--columns", type=int, default=4)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    rows, columns = -(-len(options.files) // options.columns), options.columns
    figure, grid = plt.subplots(rows, columns, figsize=(INCHES * columns, INCHES * rows), layout="tight", squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, path in zip(grid.flat, options.files, strict=False):
        parts = partwise.split(shape := partwise.read_shape(path))
        axes.imshow(render_views(shape, parts)[0])
        axes.set_title(f"{path.name}: {len(parts.parts)}", fontsize=9)
    figure.savefig(options.output, dpi=DPI)


if __name__ == "__main__":
    main()
