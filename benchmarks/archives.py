"""The real shapes with true parts on which `split` is scored. No bundled model has learnt from these."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partwise.shape import Shape
from partwise.synth.forms import Segmented, numbered_groups

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from data_index import read_index


class Archive(NamedTuple):
    set: str
    category: str
    path: Path

    def load(self):
        with np.load(self.path) as arrays:
            groups = numbered_groups(arrays["face_region"]) if "face_region" in arrays else None
            truths = arrays["cuts"] if "cuts" in arrays else arrays["face_part"][None]
            return Segmented(Shape.from_arrays(arrays["vertices"], arrays["faces"], groups=groups), truths.astype(int))


def find_archives(data, split):
    entries = read_index(data, ["princeton", "partnet"], [split])
    archives = [Archive(entry.set, entry.category, entry.path) for entry in entries]
    return [archive for archive in archives if {"cuts", "face_part"} & set(np.load(archive.path))]
