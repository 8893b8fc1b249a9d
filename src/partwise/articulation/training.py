"""A pair of poses with its true motions and bodies, as the learnt steps are trained on."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from partwise.articulation.preprocessing import NormalisedPose, PoseSample
from partwise.geometry.transforms import (
    axis_angle_matrix,
    forward_kinematics,
    joint_values_at,
    make_transform,
    transform_points,
)
from partwise.parts import Example, Joint
from partwise.shape import Floats, Ints, Shape
from partwise.synth.poses import draw_pose_change, sample_pose_clouds, stretch_example

SCAN_FORM_WEIGHTS = {"plain": 0.35, "noisy": 0.45, "scan": 0.2}


class TrainingPair(NamedTuple):
    """Two poses of K bodies.

    Attributes:
        bodies: for each view, (N,) the body of each point, or -1 for an outlier.
        motions: (K, 4, 4) from the first view's surfels to the second's.
        joints: one a body, in the frame of the first view's file.
    """

    poses: tuple[NormalisedPose, NormalisedPose]
    bodies: tuple[Ints, Ints]
    motions: Floats
    joints: list[Joint | None]

    @classmethod
    def draw(cls, example: Example, rng: Generator, forms: Mapping[str, float] = SCAN_FORM_WEIGHTS) -> Self:
        """The shape is stretched a little, and its second pose is turned as a whole."""
        example = stretch_example(example, rng)
        move = draw_pose_change(example, rng)
        first, second = sample_pose_clouds(example.shape, move, forms, rng)
        whole = make_transform(axis_angle_matrix(rng.normal(size=3), rng.uniform(0, 0.6)), np.zeros(3))
        samples = [
            PoseSample.from_shape(Shape.from_points(own))
            for own in (first.points, transform_points(whole, second.points))
        ]
        before, after = (NormalisedPose.from_sample(own, samples[0].radius) for own in samples)
        motions = after.normalisation @ whole @ forward_kinematics(move.joints, joint_values_at(move.joints, 1))
        bodies = first.body[before.element], second.body[after.element]
        return cls((before, after), bodies, motions @ np.linalg.inv(before.normalisation), move.joints)

    def perturbed_motions(self, rng: Generator, error: float) -> Floats:
        """The motions as a search might find them: off by about `error`, in radians and in radii."""
        count, errors = len(self.motions), error * np.r_[0.2, np.ones(len(self.motions) - 1)]
        turns = axis_angle_matrix(rng.normal(size=(count, 3)), rng.normal(0, errors))
        return make_transform(turns, rng.normal(0, errors[:, None] / 2, (count, 3))) @ self.motions
