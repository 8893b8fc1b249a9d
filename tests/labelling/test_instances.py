import numpy as np

from partwise.grammar import Grammar
from partwise.labelling.dataset import LabelledFeatures
from partwise.labelling.features import region_features
from partwise.labelling.instances import find_instances
from partwise.labelling.regions import oversegment_by_components
from partwise.labelling.training import train_instance_classifier

GRAMMAR = Grammar(("door",))


def test_a_handle_joins_its_door_and_two_doors_stay_two(boxes):
    def doors(width):
        panels = [((0, 0, 0), (width, 2, 0.05)), ((width, 0, 0), (2 * width, 2, 0.05))]
        handles = [((x, 1, 0.05), (x + 0.05, 1.2, 0.1)) for x in (0.2 * width, 1.8 * width)]
        regions, region_of, _ = oversegment_by_components(boxes(panels + handles))
        parts = np.empty(4, int)
        parts[region_of[::6]] = [0, 1, 0, 1]
        return LabelledFeatures(region_features(regions), np.zeros(4, int), parts)

    classifier = train_instance_classifier(
        [doors(width) for width in np.linspace(0.5, 1, 12)], GRAMMAR, np.random.default_rng(0)
    )
    unseen = doors(0.77)
    found = find_instances(classifier, unseen.features, unseen.terminals, GRAMMAR)
    assert ((found[:, None] == found) == (unseen.parts[:, None] == unseen.parts)).all()
