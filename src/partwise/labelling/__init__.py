"""`label` and `learn`: named parts, by the Neurally-Guided Shape Parser (NGSP).

Start at `labelling` and `learning`. `paper` has the published networks, and the rest is shared or the default preset's.
"""
