"""`label` and `learn`: semantic part labelling by the Neurally-Guided Shape Parser (NGSP; Jones et al. 2022).

Start at `inference` and `training`. `paper` has the published networks, and the rest is shared or the default preset's.
Only `paper` and the two training modules import PyTorch.

In array shapes, R is a shape's regions, T a grammar's terminals, and K labellings. A labelling is (R,) terminals.
"""
