"""`train split`: fine-tuning the bundled merge networks on a user's own examples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from partwise.errors import OnStage, prefix_errors
from partwise.export.colours import has_appearance
from partwise.geometry.mesh import face_group_ids
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.sampling import stratified_indices
from partwise.geometry.triangles import triangulate
from partwise.io.appearance import WHITE, linear_to_srgb
from partwise.io.textures import base_colours
from partwise.nn.checkpoint import Checkpoint, Checkpoints
from partwise.nn.layers import Weights
from partwise.parallel.workers import Job, ProgressCallback, WorkerPool, single_threaded
from partwise.parts import Example
from partwise.segmentation.merging import MergePriors
from partwise.segmentation.model import Splitter, bundled_splitter
from partwise.segmentation.networks import MergeNet
from partwise.segmentation.training import MergeSample, draw_merge_samples, train_merge_net
from partwise.shape import Shape
from partwise.synth.forms import Segmented, augment, in_form, numbered_groups
from partwise.synth.painting import paint

MESH_FORMS = {"welded": 0.62, "pieces": 0.12, "given": 0.06, "materials": 0.05, "remeshed": 0.15}
CLOUD_FORMS = {"cloud": 0.45, "oriented": 0.1, "noisy": 0.25, "scan": 0.2}
MESH_DRAWS, CLOUD_DRAWS = 1600, 450
"""How many variations of the examples are drawn, if there are FULL_EXAMPLES or more."""
FULL_EXAMPLES = 40
MAX_MEAN_ELEMENTS = 50_000
"""Larger examples are drawn less often, so that training takes about as long."""
STEPS_PER_DRAW, LEARNING_RATE = 2.0, 1e-3
PAINTED = 0.6
TUNED_FRACTION = 0.6
"""Fine-tuned weights are averaged with the bundled ones (WiSE-FT), or kinds of object not among the examples suffer."""
PRIORS = MergePriors(size_exponent=0.1, seam_log_odds=-0.4, seam_size_exponent=0.15)
"""Weaker than the bundled model's, so that the examples can overrule them."""


def adapt_splitter(
    examples: Sequence[Example],
    effort: float,
    rng: Generator,
    workers: WorkerPool,
    progress: OnStage,
    checkpoints: Checkpoints,
) -> Splitter:
    """The bundled splitter, fine-tuned. Meshes teach its mesh and its cloud networks, and clouds only the latter."""
    start, jobs = bundled_splitter(), list[Job[MergeNet]]()
    meshes = [example for example in examples if not example.shape.is_cloud]
    for noun, nets, chosen, forms, draws in (
        ("meshes", start.mesh_nets, meshes, MESH_FORMS, MESH_DRAWS),
        ("clouds", start.cloud_nets, examples, CLOUD_FORMS, CLOUD_DRAWS),
    ):
        drawn, samples = _choose_examples(chosen, effort * draws), []
        requests = ((example, forms, stream) for example, stream in zip(drawn, rng.spawn(len(drawn)), strict=True))
        for done, batch in enumerate(workers.map(_draw_samples, requests), 1):
            samples += batch
            progress(f"Drawing {noun}", done / len(drawn))
        steps = round(STEPS_PER_DRAW * len(drawn))
        for net in nets:
            jobs.append(partial(_fine_tune, net, samples, steps, checkpoints.of(str(len(jobs)))))
    nets, count = workers.run(jobs, rng, partial(progress, "Training")), len(start.mesh_nets)
    return replace(start, mesh_nets=nets[:count], cloud_nets=nets[count:], priors=PRIORS)


def _fine_tune(
    start: MergeNet,
    samples: Sequence[MergeSample],
    steps: int,
    checkpoint: Checkpoint | None,
    rng: Generator,
    report: ProgressCallback,
) -> MergeNet:
    tuned = train_merge_net(samples, steps, rng, report, start, LEARNING_RATE, checkpoint)
    before, after = start.weights.to_float16(), tuned.weights.to_float16()
    return MergeNet(Weights({key: old + TUNED_FRACTION * (after[key] - old) for key, old in before.items()}))


def _choose_examples(examples: Sequence[Example], draws: float) -> list[Example]:
    """By their weights. A few examples are drawn fewer times in all, or the networks would memorise them."""
    if not examples:
        return []
    size = float(np.mean([example.shape.element_count for example in examples]))
    draws *= min(1, len(examples) / FULL_EXAMPLES) ** 0.7 * min(1, MAX_MEAN_ELEMENTS / size)
    weights = np.array([example.weight for example in examples])
    return [examples[index] for index in stratified_indices(weights, max(len(examples), round(draws)))]


@single_threaded()
def _draw_samples(request: tuple[Example, Mapping[str, float], Generator]) -> list[MergeSample]:
    (example, forms, rng), splitter = request, bundled_splitter()
    with prefix_errors(example.origin):
        drawn = augment(_segmented(example), rng)
        if not drawn.shape.is_cloud:
            drawn = in_form(drawn, rng.choice(list(forms), p=list(forms.values())), rng)
        if drawn.colours is not None and rng.random() < PAINTED:
            drawn = drawn.with_shape(paint(drawn, rng))
        nets = splitter.cloud_nets if drawn.shape.is_cloud else splitter.mesh_nets
        return draw_merge_samples(drawn, splitter.neighbour_net, nets[int(rng.integers(len(nets)))], rng)


def _segmented(example: Example) -> Segmented:
    """Its triangles or points with their marked parts. Nodes become mere groups, since they may be the answer."""
    shape, parts = retract_outliers(example.shape), example.parts
    truth = np.where(parts.is_marked[parts.part_of], parts.part_of, -1)
    colours = linear_to_srgb(base_colours(shape))[:, :3] / WHITE if has_appearance(shape) else None
    whole = Segmented(shape, truth[None], colours)
    if shape.is_cloud:
        kept = np.flatnonzero(shape.is_finite)
        normals = None if shape.normals is None else shape.normals[kept]
        return whole.resampled(Shape.from_points(shape.vertices[kept], normals), kept)
    corners, face = triangulate(shape)
    groups = numbered_groups(face_group_ids(shape, shape.groups, shape.nodes)[face])
    return whole.resampled(Shape.from_arrays(shape.vertices, shape.corners[corners], groups=groups), face)
