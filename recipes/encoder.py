"""Remake the bundled region encoder, which is a masked autoencoder of the features of unlabelled shapes.

    python recipes/encoder.py [--furniture DIR]

DIR holds the .sh3f files of `sweethome3d-furniture`. Their group names are not read, nor the third that is kept aside.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from furniture import CREDIT, INSTALLED, OTHER, TERMS, load_furniture
from torch import Tensor, nn

from partwise.io.writing import write_atomically
from partwise.labelling.augmentation import warp_regions
from partwise.labelling.dataset import LabelledFeatures
from partwise.labelling.features import UNARY_FEATURES, RegionFeatures, region_features
from partwise.labelling.guide import ENCODER_WIDTH, RegionEncoder
from partwise.labelling.regions import oversegment_by_components
from partwise.labelling.training import make_region_batches
from partwise.nn.layers import PreNorm, Weights, stack_ensemble
from partwise.nn.store import ENCODER, ModelCard, bundled_path, encode_model, to_record
from partwise.nn.training import TrainableWeights, train
from partwise.parallel.workers import single_threaded

STEPS = 12_000
HIDDEN_FEATURES, HIDDEN_REGIONS = 0.5, 0.15
WARPS, WARPS_OF_OTHERS = 20, 5
USEFUL_REGIONS = range(3, 101)


class MaskedAutoencoder:
    def __init__(self, weights: Weights) -> None:
        self.encoder = RegionEncoder(weights / "encoder")
        self.decoder = PreNorm(weights / "decoder", ENCODER_WIDTH, UNARY_FEATURES)

    def loss(self, batch: RegionFeatures) -> Tensor:
        shown = torch.rand_like(batch.unary[:, :1]) > HIDDEN_FEATURES
        shown = shown & (torch.rand_like(batch.area_fractions[..., None]) > HIDDEN_REGIONS)
        decoded = self.decoder(self.encoder(batch, shown / (1 - HIDDEN_FEATURES)))
        errors = nn.functional.smooth_l1_loss(decoded, self.encoder.standardise(batch.unary), reduction="none")
        weights = batch.area_fractions.sqrt()[..., None] * ~shown
        return (errors * weights).sum() / weights.sum()


@single_threaded()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--furniture", type=Path, default=INSTALLED)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("encoder"))
    options = parser.parse_args()

    rng, samples, shapes = np.random.default_rng(0), [], 0
    for category, shape in load_furniture(options.furniture, kept_aside=False):
        if len(regions := oversegment_by_components(shape).regions) in USEFUL_REGIONS:
            unknown, warps = np.full(len(regions), -1), WARPS_OF_OTHERS if category == OTHER else WARPS
            samples += [
                LabelledFeatures(region_features(warp_regions(regions, rng)), unknown, unknown) for _ in range(warps)
            ]
            shapes += 1

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    net = MaskedAutoencoder(weights := TrainableWeights())
    net.encoder.standardise.fit(np.concatenate([sample.features.unary for sample in samples]))
    train(
        weights.module,
        net.loss,
        [features for features, _ in make_region_batches(samples)],
        STEPS,
        rng,
        lambda done: None,
    )
    card = ModelCard("encoder", ["furniture", "household objects"], f"{shapes} unlabelled models from {CREDIT}", TERMS)
    write_atomically(
        options.output, encode_model(ENCODER, {"card": to_record(card)}, stack_ensemble([weights / "encoder"]))
    )


if __name__ == "__main__":
    main()
