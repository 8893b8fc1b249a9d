"""The features that the bundled model was trained on."""

import numpy as np

from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, JointConstraint
from partwise.articulation.joint_search import (
    BodyMotion,
    JointCandidate,
    MotionModel,
    UnexplainedPoints,
    hypothesis_features,
)
from partwise.articulation.preprocessing import NormalisedPose, PoseSample
from partwise.articulation.segmentation import PointBodyFeatures, SmoothingGraphs
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import make_transform, rotation_about_line, transform_points
from partwise.nn.store import ARTICULATOR

BASE = (0, 0, 0), (1.13, 0.71, 0.47)
DOOR = (0.03, 0.05, 0.48), (0.52, 0.66, 0.51)
DRAWER = (0.61, 0.12, 0.09), (1.04, 0.37, 0.53)


def test_the_features_of_given_motions_are_pinned(boxes, elsewhere, pin_features):
    door = rotation_about_line([0.03, 0, 0.49], [0.02, 1, 0.01], -0.8)
    motions = elsewhere @ np.array([np.eye(4), door, make_transform(np.eye(3), [0.004, 0.002, 0.23])])
    shape, rng = boxes([BASE, DOOR, DRAWER]), np.random.default_rng(0)
    first, second = (sample_surface(shape, 2500, rng, 0.003) for _ in range(2))
    clouds = first.points, transform_points(motions[second.face // 6], second.points)
    pair = tuple(NormalisedPose.from_sample(PoseSample(points, np.arange(2500)), 0.8) for points in clouds)
    root, door, drawer = pair[1].normalisation @ motions @ np.linalg.inv(pair[0].normalisation)
    joints = [
        BodyMotion(motion, JointConstraint(kind, root, np.zeros(3)), 0)
        for motion, kind in ((door, REVOLUTE_MOTION), (drawer, PRISMATIC_MOTION))
    ]

    model = MotionModel(pair, root)
    samples = [UnexplainedPoints.sample(model, side, rng) for side in range(2)]
    candidates = [JointCandidate.evaluate(pair, samples, joint) for joint in joints]
    evidence = PointBodyFeatures.compute(pair, SmoothingGraphs.from_poses(pair), model.bodies + joints)
    pin_features(
        ARTICULATOR,
        "matching",
        hypotheses=hypothesis_features(model, samples, candidates),
        points=evidence.features(evidence.initial_probabilities()).T,
    )
