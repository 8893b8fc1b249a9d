"""Remake the bundled region encoder, which is a masked autoencoder of the features of unlabelled shapes.

    python recipes/encoder.py --data DIR

DIR is laid out as `convert_data.py` describes, with the set `artist`. Its groups' names are not read.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from furniture import OTHER, category_of
from open_data import TERMS, describe, open_models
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
WARPS, WARPS_OF_OTHERS = 12, 2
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
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("encoder"))
    options = parser.parse_args()

    rng, samples, used = np.random.default_rng(0), [], []
    for model in open_models(options.data, "artist"):
        if not model.is_skinned and len(regions := oversegment_by_components(model.shape()).regions) in USEFUL_REGIONS:
            unknown, warps = np.full(len(regions), -1), WARPS_OF_OTHERS if category_of(model) == OTHER else WARPS
            samples += [
                LabelledFeatures(region_features(warp_regions(regions, rng)), unknown, unknown) for _ in range(warps)
            ]
            used.append(model)

    torch.manual_seed(0)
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
    card = ModelCard("encoder", ["objects of every kind"], describe(used), TERMS)
    write_atomically(
        options.output, encode_model(ENCODER, {"card": to_record(card)}, stack_ensemble([weights / "encoder"]))
    )


if __name__ == "__main__":
    main()
