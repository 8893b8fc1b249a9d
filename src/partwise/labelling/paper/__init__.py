"""The `paper` preset: NGSP with its published networks, which need PyTorch to infer as well as to train."""
