"""AutoGPart (Liu et al. 2022): the search for intermediate supervision that makes a part network generalise.

`search` samples supervision `trees` and learns their distribution by REINFORCE. `cross_validation` rewards each tree
by `training` a `network` with it. A task plugs in through `data.NetworkTask`.
"""
