"""`split`: the unnamed parts of any shape. It is cut into small patches, and networks choose which to merge.

Start at `splitter`. The `point_` modules are the point network that `search` and `train` make.
"""
