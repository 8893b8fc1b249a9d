from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import axis_angle_matrix, forward_kinematics, make_transform, transform_points
from partwise.synth.mechanisms import make_cabinet, make_carton
from partwise.synth.poses import apply_pose


class Toy(NamedTuple):
    example: object

    def mesh(self, *values, whole=None):
        """With a value for each joint in order, and 0 for the rest."""
        joints = self.example.parts.joints
        motions = forward_kinematics(joints, [0, *values, *[0] * len(joints)])
        shape = apply_pose(self.example.shape, self.example.parts.part_of, motions)
        return shape if whole is None else replace(shape, vertices=transform_points(whole, shape.vertices))

    def cloud(self, *values, seed, whole=None, count=5000, noise=0.002):
        """Points, and the link of each."""
        points, _, face = sample_surface(self.mesh(*values, whole=whole), count, np.random.default_rng(seed), noise)
        return points, self.example.parts.part_of[face]

    def check(self, parts, truth, values, fraction=1.0, slack=1e-6):
        """This fraction of each link is right, and so are the joints. `values` is (poses, joints)."""
        links = [np.bincount(parts.part_of[truth == link]).argmax() for link in range(1 + len(values[0]))]
        assert sorted(links) == list(range(len(parts.parts))) and links[0] == 0
        for link, found in enumerate(links):
            assert np.mean(parts.part_of[truth == link] == found) >= fraction
        for true, found, column in zip(self.example.parts.joints[1:], links[1:], np.transpose(values), strict=False):
            joint = parts.joints[found]
            assert (joint.type, joint.parent) == (true.type, links[true.parent])
            assert joint.axis == pytest.approx(true.axis, abs=slack)
            assert joint.values == pytest.approx(column, abs=slack)
            assert joint.limits == pytest.approx((min(column), max(column)), abs=slack)
            if true.type == "revolute":
                assert np.linalg.norm(np.cross(np.subtract(joint.origin, true.origin), true.axis)) < slack


@pytest.fixture(scope="session")
def toy():
    return Toy


@pytest.fixture(scope="session")
def cabinet():
    """A door, and then two drawers."""
    toy = Toy(make_cabinet(1, ("left", "drawers")))
    assert [joint.type for joint in toy.example.parts.joints[1:]] == ["revolute", "prismatic", "prismatic"]
    return toy


@pytest.fixture(scope="session")
def carton():
    """A lid, and a flap on the lid."""
    return Toy(make_carton(0))


@pytest.fixture(scope="session")
def elsewhere():
    return make_transform(axis_angle_matrix([1, 2, 3], 0.5), [0.3, -0.2, 0.1])
