import json

import numpy as np
import pytest

from partwise.io.parts_file import encode_parts, read_parts
from partwise.parts import MadeBy, MergeTree, Parts, Source

TREE = MergeTree(np.array([2, 0, -1, 1]), np.array([[2, 0], [1, 3]]), np.array([0.9, 0.123456], np.float32))
PARTS = Parts.from_tree(TREE, 2, Source("a.xyz", "point"), MadeBy("split"))


def test_a_tree_is_written_compactly_and_can_be_cut_again(write):
    data = encode_parts(PARTS)
    assert b'"merges": [[2,0],[1,3]]' in data and b'"chances": [0.9,0.1235]' in data
    read = read_parts(write("a.parts.json", data))
    assert read.made_by == MadeBy("split")
    assert read.at(3).part_of.tolist() == [2, 0, 3, 1]


def test_a_tree_of_one_leaf(write):
    tree = MergeTree(np.zeros(2, int), np.zeros((0, 2), int), np.zeros(0))
    assert read_parts(write("a.json", encode_parts(Parts.from_tree(tree, 1, Source("a"))))).tree.leaf_count == 1


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"merges": None}, "must be an object with the lists"),
        ({"merges": [[2, 0], [1]]}, "pairs"),
        ({"merges": [[2, 0], [1, True]]}, "merges[1][1] must be a whole number"),
        ({"merges": [[2, 0], [1, 10**30]]}, "does not exist"),
        ({"merges": [[2, 0], [2, 3]]}, "twice"),
        ({"leaf_of": [2, 0, 1]}, "has 3 entries, and part_of 4"),
        ({"leaf_of": [2, 0, 1.5, 1]}, "leaf_of[2] must be a whole number"),
        ({"chances": [0.5, "1"]}, "from 0 to 1"),
        ({"chances": []}, "one for each merge"),
    ],
)
def test_a_damaged_tree_gets_one_line(write, refusal, damage, cause):
    document = json.loads(encode_parts(PARTS))
    document["tree"] |= damage
    assert cause in refusal(write("a.parts.json", json.dumps(document)), read_parts)
