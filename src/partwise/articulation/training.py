"""Training data: a pair of poses with its true motions and labels."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from partwise.articulation.preprocessing import NormalisedPose, PosePair, PoseSample
from partwise.geometry import transforms
from partwise.parts import Example, Joint
from partwise.shape import Floats, Ints, Shape
from partwise.synth.poses import draw_pose_change, sample_pose_clouds, stretch_example

SCAN_FORM_WEIGHTS = {"plain": 0.35, "noisy": 0.45, "scan": 0.2}


class TrainingPair(NamedTuple):
    """Two poses of K bodies.

    Attributes:
        bodies: for each pose, (N,) the body of each point, or -1 for an outlier.
        motions: (K, 4, 4) from the first pose's surfels to the second's.
        joints: one for each body, in the frame of the first pose's file.
    """

    poses: PosePair
    bodies: tuple[Ints, Ints]
    motions: Floats
    joints: list[Joint | None]

    @classmethod
    def draw(cls, example: Example, rng: Generator, forms: Mapping[str, float] = SCAN_FORM_WEIGHTS) -> Self:
        """The shape is stretched a little, and its second pose is rotated as a whole."""
        example = stretch_example(example, rng)
        change = draw_pose_change(example, rng)
        first, second = sample_pose_clouds(example.shape, change, forms, rng)
        rotation = transforms.rotation_about_line(np.zeros(3), rng.normal(size=3), rng.uniform(0, 0.6))
        clouds = first.points, transforms.transform_points(rotation, second.points)
        samples = [PoseSample.from_shape(Shape.from_points(points)) for points in clouds]
        before, after = (NormalisedPose.from_sample(sample, samples[0].radius) for sample in samples)
        in_file = transforms.forward_kinematics(change.joints, transforms.joint_values_at(change.joints, 1))
        motions = after.normalisation @ rotation @ in_file @ np.linalg.inv(before.normalisation)
        return cls((before, after), (first.body[before.element], second.body[after.element]), motions, change.joints)

    def perturbed_motions(self, rng: Generator, error: float) -> Floats:
        """The motions as a search might find them: off by about `error`, in radians and in radii."""
        count, errors = len(self.motions), error * np.r_[0.2, np.ones(len(self.motions) - 1)]
        rotations = transforms.axis_angle_matrix(rng.normal(size=(count, 3)), rng.normal(0, errors))
        return transforms.make_transform(rotations, rng.normal(0, errors[:, None] / 2, (count, 3))) @ self.motions
