"""Instance segmentation of labelled regions: a door is one part with its handle, but not with the door beside it."""

import numpy as np

from partwise.geometry.grouping import component_labels, first_indices
from partwise.grammar import Grammar, label_basename
from partwise.labelling.features import MIN_CONTACT, PAIRWISE_FEATURES, SIZE_FEATURES, RegionFeatures
from partwise.nn.forest import Forest
from partwise.parts import Part, numbered_names
from partwise.shape import Floats, Ints, remap_indices

_MIN_CANDIDATE_CONTACT, _MIN_JOIN_PROBABILITY = 0.1, 0.5


def find_instances(classifier: Forest, features: RegionFeatures, terminals: Ints, grammar: Grammar) -> Ints:
    """(R,) each region's instance: the connected components of the adjacent pairs that the classifier joins."""
    larger, smaller, pairs = adjacent_pair_features(features, terminals, grammar)
    probabilities = classifier.predict_proba(pairs, 2)[:, 1]
    # A region joins only its most probable larger neighbour, so a hinge between two doors cannot make them one.
    ranked = np.argsort(-probabilities, kind="stable")
    best = ranked[np.unique(smaller[ranked], return_index=True)[1]]
    best = best[probabilities[best] > _MIN_JOIN_PROBABILITY]
    return component_labels(len(terminals), larger[best], smaller[best])


def adjacent_pair_features(features: RegionFeatures, terminals: Ints, grammar: Grammar) -> tuple[Ints, Ints, Floats]:
    """The larger and the smaller region of each adjacent pair with one terminal, and a row of features for each."""
    rank = np.argsort(np.argsort(-features.area_fractions, kind="stable"))
    same_label = (terminals[:, None] == terminals) & (terminals >= 0)
    larger, smaller = np.nonzero(same_label & (features.contact > _MIN_CANDIDATE_CONTACT) & (rank[:, None] < rank))
    sizes = features.unary[:, :SIZE_FEATURES]
    columns = features.pairwise[larger, smaller], sizes[larger], sizes[smaller], grammar.covers.T[terminals[larger]]
    return larger, smaller, np.column_stack(columns).astype(np.float32)


def pair_feature_count(grammar: Grammar) -> int:
    return PAIRWISE_FEATURES + 2 * SIZE_FEATURES + len(grammar.labels)


def coarsen_instances(instance_of: Ints, contact: Floats, terminals: Ints, labels: Ints, grammar: Grammar) -> Ints:
    """(R,) each region's instance of its row of the grammar's `labels`, which is its terminal or an ancestor.

    An inner label is one part, unless the grammar allows several. Then adjacent parts with different terminals belong
    together: a drawer's front goes with its sides, and not with the front above it.
    """
    is_single = (labels != grammar.terminal_rows[terminals]) & ~np.isin(grammar.labels, grammar.repeats)[labels]
    is_linked = is_single[:, None] | (contact > MIN_CONTACT) & (terminals[:, None] != terminals)
    first, second = instance_of[np.array(np.nonzero(is_linked & (labels[:, None] == labels)))]
    return component_labels(instance_of.max() + 1, first, second)[instance_of]


def instances_to_parts(
    instance_of: Ints, labels: Ints, confidences: Floats, features: RegionFeatures, region_of: Ints, grammar: Grammar
) -> tuple[list[Part], Ints]:
    """From (R,) instances, label rows and confidences: parts named `leg_1` to `leg_4`, and each element's part."""
    areas = features.area_fractions
    confidences = np.round(np.bincount(instance_of, confidences * areas) / np.bincount(instance_of, areas), 3)
    first_region = first_indices(instance_of)
    # In the grammar's order, and then by position, so that the numbers do not depend on the order in the file.
    order = np.lexsort([*np.round(features.boxes[first_region].mean(axis=1), 1).T, labels[first_region]])
    # Half of a quad can be a region, and then has none of the file's faces.
    order = order[np.isin(order, instance_of[region_of[region_of >= 0]])]
    paths = [grammar.labels[row] for row in labels[first_region[order]]]
    names = numbered_names(map(label_basename, paths))  # By the last word, so that no two names are the same.
    parts, part_of_instance = list(map(Part, names, paths, confidences[order].tolist())), np.full(len(first_region), -1)
    part_of_instance[order] = np.arange(len(order))
    return parts, remap_indices(part_of_instance[instance_of], region_of)
